//! The provider is the oracle for other crates' tests, so it is tested here over plain sockets.

mod browser;
mod cache;
mod client;
mod conversation;
mod custom_tools;
mod lookups;
mod reasoning;
mod replies;
mod repos;
mod rules;
mod server;
mod window;
