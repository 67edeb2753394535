//! Asks a project's language servers which errors an edit brought in.
//!
//! [`definitions`] lists the servers, and [`Definition::locate`] finds one on this machine. A [`Server`] starts it for
//! its first [check](Server::check), which is given the text that the edited files had before. [`report`] puts what it
//! finds into a few lines for a model.
//!
//! A check asks for the errors in the edited files and in those that may use them. Only if there are any does it show
//! the server the earlier texts, and ask again. No list of errors is kept between checks, so there is none for a
//! command or an undo to outdate.

mod check;
mod client;
mod compare;
mod connection;
mod definition;
mod error;
mod files;
mod installation;
mod process;
mod related;
mod report;
mod server;

pub use check::{Findings, Originals};
pub use compare::Diagnostic;
pub use definition::{Definition, definitions};
pub use error::Error;
pub use files::{TooLarge, read_text};
pub use installation::{Availability, Installation, Machine};
pub use report::{report, without_report};
pub use server::{Launch, RunningCheck, Server, Site};
