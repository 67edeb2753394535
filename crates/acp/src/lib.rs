//! consort as a server of the [Agent Client Protocol](https://agentclientprotocol.com), version 1.
//!
//! [`serve`] speaks JSON-RPC to one client, a line for each message. An editor opens threads, each a
//! [`consort::Session`] whose events become `session/update` notifications and whose approvals become permission
//! requests. The Node.js SDK uses the same connection, through methods that start with `_consort/`.

mod abilities;
mod auth;
mod clients;
mod editor;
mod opening;
mod rpc;
mod sdk;
mod server;
mod thread;
mod view;

pub use server::{Launch, serve};

use consort_common::lock;

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, consort::Error> + Send + 'static,
) -> Result<T, rpc::Fault> {
    Ok(tokio::task::spawn_blocking(work)
        .await
        .map_err(rpc::Fault::failed)??)
}
