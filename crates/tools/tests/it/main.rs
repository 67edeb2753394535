//! The tools and the workspaces that they run in, without an engine.

mod checkpoints;
mod descriptions;
mod foreign_names;
mod reading;
mod stream;
mod support;
