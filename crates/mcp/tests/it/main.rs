//! Tests against the testkit's MCP server, which needs only `python3`.

mod agent;
mod calls;
mod config;
mod lifecycle;
mod offer;
mod remote;
mod world;
