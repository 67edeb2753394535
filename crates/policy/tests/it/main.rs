//! The policy as its callers use it, on projects in temporary folders.

mod commands;
mod derived;
mod files;
mod git;
mod hidden;
mod ignored;
mod network;
mod other_folders;
mod outside;
mod project;
mod properties;
mod read_only;
mod redaction;
mod rules;
mod views;
