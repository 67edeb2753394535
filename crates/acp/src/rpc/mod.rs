//! JSON-RPC 2.0 in both directions, a line for each message.

mod fault;
mod peer;
mod reading;

pub use fault::{Fault, parse};
pub use peer::{Peer, Responder};
pub use reading::{Call, read};
