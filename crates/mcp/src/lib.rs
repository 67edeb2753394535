//! consort's client for the Model Context Protocol.
//!
//! [`parse`] reads a configuration file into [`Server`]s. A [`Hub`] starts each server when it is first wanted, shares
//! it among all agents, and turns its tools into an [`Offer`] of engine tools. [`Servers`] is the engine extension
//! around a hub. Both run whatever they are given, so the caller decides what is trusted. `docs/reference/mcp.md` is the manual.
//!
//! ```no_run
//! use consort_mcp::{Hub, Settings, Wanted};
//!
//! # async fn example(settings: Settings) {
//! let (servers, problems) = consort_mcp::parse(r#"{"mcpServers": {"notes": {"command": "notes-server"}}}"#);
//! let hub = Hub::new(settings);
//! let offer = hub.tools_for(Wanted { shared: &servers, ..Wanted::default() }).await;
//! println!("{} tools; {:?} {problems:?}", offer.tools.len(), offer.notices);
//! hub.shutdown().await;
//! # }
//! ```

#![cfg_attr(
    not(feature = "client"),
    expect(dead_code, reason = "much of an entry is read only to connect")
)]

#[cfg(feature = "client")]
mod call;
mod config;
#[cfg(feature = "client")]
mod connection;
#[cfg(feature = "client")]
mod elicit;
#[cfg(feature = "client")]
mod extension;
#[cfg(feature = "client")]
mod failure;
#[cfg(feature = "client")]
mod hub;
#[cfg(feature = "client")]
mod oauth;
#[cfg(feature = "client")]
mod offer;
#[cfg(feature = "client")]
mod output;
#[cfg(feature = "client")]
mod settings;
#[cfg(feature = "client")]
mod slot;
#[cfg(feature = "client")]
mod transport;

pub use config::{
    EditError, EntryError, InvalidServer, Problem, Server, add_server, is_tool_name, parse,
    remove_server, servers_of,
};
#[cfg(feature = "client")]
use consort_common::lock;
#[cfg(feature = "client")]
pub use {
    call::Caller,
    connection::ToolInfo,
    consort_engine::Offer,
    extension::{Host, Servers},
    failure::Failure,
    hub::{Hub, Status},
    oauth::Login,
    offer::{MAX_DIRECT_BYTES, MAX_DIRECT_TOOLS, Wanted},
    output::MAX_TEXT_BYTES,
    settings::{Settings, Waits},
};

/// The SHA-256 of `text`, in hexadecimal.
fn digest(text: &str) -> String {
    format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest(text))
}
