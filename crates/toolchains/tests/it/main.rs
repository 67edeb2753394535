//! Tests of the crate through its public interface, with real test runners.

mod cargo;
mod commands;
mod edits;
mod node_test;
mod sample;
mod setup;
mod unittest;
