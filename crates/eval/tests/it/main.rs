//! The library on generated repositories, with controls and commands as contestants.

mod fixture;
mod formats;
mod grading;
mod making;
mod page;
mod resuming;
mod statistics;
mod vetting;
