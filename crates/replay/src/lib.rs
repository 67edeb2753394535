//! Records a run's model replies, and runs the real engine and tools on them again.
//!
//! A [`Recording`] is a file that lists what happened in each turn, in order: what each agent's model was newly shown,
//! what it answered, and when calls began and ended. A replay uses that list in three ways. It compares each request
//! with the recorded one, gives the recorded reply, and holds every reply, call and merge back until everything that
//! came before it has happened again, so that agents race as they did.
//!
//! A [`RecordingExtension`] connects one conversation to a recording. It learns what is particular to this machine,
//! such as paths and secrets, from a [`RunSetup`], and keeps all of that out of the file.

mod compare;
mod entry;
mod error;
mod extension;
mod external;
mod normalize;
mod placeholders;
mod player;
mod reader;
mod recorder;
mod recording;
mod schedule;
mod setup;
mod untouched;
mod volatile;
mod writer;

pub use extension::RecordingExtension;
pub use player::ORIGIN;
pub use recording::{RecordedTurn, Recording, deny_rules};
pub use setup::{ConversationPaths, Paths, RunSetup};
