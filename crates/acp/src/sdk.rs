//! The `_consort/` methods, which the Node.js SDK calls.

use consort::Options;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::rpc::{Fault, Peer};

pub(crate) struct Sdk;

impl Sdk {
    pub fn new(_: Peer, _: Options) -> Self {
        Self
    }

    pub fn request(&self, method: &str, _: Value) -> BoxFuture<'static, Result<Value, Fault>> {
        Box::pin(std::future::ready(Err(Fault::unknown_method(method))))
    }

    pub fn notify(&self, _: &str, _: Value) {}

    pub async fn close(&self) {}
}
