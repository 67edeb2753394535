//! What each side of the connection can do.

use serde_json::{Value, json};

use crate::{auth, rpc::Fault};

const PROTOCOL_VERSION: u16 = 1;

/// What the editor offers.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub reads_buffers: bool,
    pub writes_buffers: bool,
    pub shows_notices: bool,
    pub shows_forms: bool,
    /// It can start this program again in a terminal, to sign in.
    pub has_terminal_auth: bool,
}

impl Abilities {
    /// From the params of `initialize`.
    pub fn of(params: &Value) -> Result<Self, Fault> {
        if !params["protocolVersion"].is_u64() {
            return Err(Fault::invalid("`protocolVersion` must be a whole number."));
        }
        let offers = &params["clientCapabilities"];
        Ok(Self {
            reads_buffers: offers["fs"]["readTextFile"] == true,
            writes_buffers: offers["fs"]["writeTextFile"] == true,
            shows_notices: offers["session"]["notices"].is_object(),
            shows_forms: offers["elicitation"]["form"].is_object(),
            has_terminal_auth: offers["auth"]["terminal"] == true,
        })
    }

    /// The result of `initialize`. A client that asked for another version decides whether this one will do.
    pub fn greeting(self) -> Value {
        json!({
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": { "name": "consort", "title": "consort", "version": env!("CARGO_PKG_VERSION") },
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": { "image": true, "embeddedContext": true },
                "mcpCapabilities": { "http": true, "sse": true },
                "sessionCapabilities": { "list": {}, "resume": {}, "close": {} },
                "_meta": { "consort": { "sdk": true } },
            },
            "authMethods": auth::methods(self),
        })
    }
}
