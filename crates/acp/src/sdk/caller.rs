//! The program that asked for a run, as the engine reaches it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use consort::{
    CustomTool, Error, Event, ToolOverride,
    tool::{Context, ToolResult, output_from_parts},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::wire::{self, CallerTool, EventUpdate, ToolRequest};
use crate::rpc::{Fault, Peer};

pub struct Caller {
    peer: Peer,
    run_id: u64,
    programs: AtomicU64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OfRun<P> {
    run_id: u64,
    #[serde(flatten)]
    params: P,
}

impl Caller {
    pub fn new(peer: &Peer, run_id: u64) -> Self {
        Self {
            peer: peer.clone(),
            run_id,
            programs: AtomicU64::new(0),
        }
    }

    /// Dropping the future withdraws the request.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, Fault> {
        self.peer
            .request(
                method,
                OfRun {
                    run_id: self.run_id,
                    params,
                },
            )
            .await
    }

    pub fn tell(&self, method: &str, params: impl Serialize) {
        self.peer.notify(
            method,
            OfRun {
                run_id: self.run_id,
                params,
            },
        );
    }

    pub fn emit(&self, event: Event) {
        self.tell(wire::EVENT, EventUpdate { event });
    }

    /// Sends an error that belongs to no agent.
    pub fn report(&self, message: String) {
        self.emit(Event::Error {
            agent_id: None,
            message,
        });
    }

    pub fn next_program_id(&self) -> u64 {
        self.programs.fetch_add(1, Ordering::Relaxed)
    }

    pub fn tool(self: &Arc<Self>, given: CallerTool) -> Result<CustomTool, Error> {
        let (caller, name) = (self.clone(), given.name.clone());
        let handler = move |input, context| caller.call(wire::CALL_TOOL, name, input, context);
        let tool =
            CustomTool::from_schema(&given.name, &given.description, given.input_schema, handler)?;
        let tool = given
            .example_inputs
            .into_iter()
            .fold(tool, CustomTool::example);
        let tool = if given.ends_agent_step {
            tool
        } else {
            tool.concurrent()
        };
        let tool = if given.checks_input {
            tool.unchecked()
        } else {
            tool
        };
        Ok(if given.listed_only {
            tool.listed_only()
        } else {
            tool
        })
    }

    pub fn tool_override(self: &Arc<Self>, name: &str) -> Result<ToolOverride, Error> {
        let (caller, own_name) = (self.clone(), name.to_owned());
        ToolOverride::new(name, move |input, context| {
            caller.call(wire::CALL_OVERRIDE, own_name, input, context)
        })
    }

    async fn call(
        self: Arc<Self>,
        method: &'static str,
        name: String,
        input: Value,
        context: Context,
    ) -> ToolResult {
        let request = ToolRequest {
            name,
            input,
            agent_id: context.agent_id().clone(),
        };
        Ok(output_from_parts(
            self.ask(method, request)
                .await
                .map_err(|fault| fault.message)?,
        ))
    }
}
