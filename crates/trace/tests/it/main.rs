//! Traces of timelines that are made up, so that the right answers are known.

mod chrome;
mod page;
mod path;
mod sketch;
