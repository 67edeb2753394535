//! The ways to a server that rmcp does not supply as consort needs them.

mod http;
mod legacy;
mod process;

pub(crate) use http::Http;
pub(crate) use legacy::LegacySse;
pub(crate) use process::{Process, Stderr};
