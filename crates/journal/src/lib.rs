//! consort's durable store: one SQLite database that several processes share.
//!
//! A [`Journal`] lists conversations and what they spent. A [`Log`] is the sole right to write one conversation. It
//! holds *blobs*, each stored once, and *records*, kept in order for each run of each agent. Both are opaque text here.
//!
//! Writes are queued and stored in order by one thread, many to a transaction. [`Log::flush`] waits until all that
//! came before it would survive `kill -9`. After one write fails no later one is stored, so a log never has a gap.

mod contents;
mod error;
mod journal;
mod log;
mod schema;
mod spending;
mod writer;

pub use contents::{Contents, Entry};
pub use error::Error;
pub use journal::{ConversationInfo, Journal};
pub use log::{Log, Run};
pub use schema::FORMAT_VERSION;
pub use spending::{Charge, Grouping};
