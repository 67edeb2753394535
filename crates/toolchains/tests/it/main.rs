//! Tests of the crate through its public interface, with real test runners.

mod cargo;
mod commands;
mod edits;
mod detect;
mod go;
mod javascript;
mod junit;
mod node_test;
mod pytest;
mod sample;
mod setup;
mod unittest;
