//! A conversation's timeline, as a page or in Chrome's trace format.
//!
//! [`Trace::new`] takes a [`Timeline`](consort_protocol::timeline::Timeline), cuts out the time in which nothing ran,
//! and works out the [critical path](Trace::critical_path) and where time and money went. [`Trace::page`] and
//! [`Trace::chrome`] write that out. Nothing here reads a journal or knows a secret.

mod chrome;
mod clock;
mod describe;
mod lanes;
mod page;
mod path;
mod summary;
mod trace;
mod transcript;

pub use path::Step;
pub use trace::Trace;
