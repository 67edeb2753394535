//! Tests of the crate through its public interface, with real test runners.

mod cargo;
mod commands;
mod node_test;
mod sample;
mod unittest;
