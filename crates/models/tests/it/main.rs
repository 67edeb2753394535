//! The model layer against loopback servers. Every fixture here is model-written.

mod account;
mod catalog;
mod choosing;
mod failures;
mod histories;
mod local;
mod outside;
mod replies;
mod schemas;
mod search;
mod support;
mod transport;
