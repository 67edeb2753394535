//! Tests of the crate through its public interface, with real test runners.

mod advice;
mod cargo;
mod commands;
mod detect;
mod edits;
mod junit;
mod node_test;
mod runners;
mod sample;
mod setup;
mod unittest;
