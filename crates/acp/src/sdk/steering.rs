//! Collects the caller's steering between the root agent's steps.

use std::sync::Arc;

use consort::{
    Control, Extension, Stopping, async_trait,
    protocol::AgentId,
    tool::{Context, ToolOutput},
};
use serde_json::Value;
use tokio::sync::SetOnce;

use super::{
    caller::Caller,
    wire::{self, Nothing},
};

pub struct Steering {
    pub caller: Arc<Caller>,
    /// Set once the turn has started.
    pub control: Arc<SetOnce<Control>>,
}

impl Steering {
    /// The agent waits meanwhile, so what is collected joins its very next request.
    async fn drain(&self, agent: &AgentId) {
        if agent.is_root() {
            let control = self.control.wait().await;
            match self
                .caller
                .ask::<Vec<String>>(wire::DRAIN_STEERING, Nothing {})
                .await
            {
                Ok(texts) => texts.into_iter().for_each(|text| control.steer(text)),
                Err(fault) => control.reject(format!("`drainSteeringMessages` failed: {fault}")),
            }
        }
    }
}

#[async_trait]
impl Extension for Steering {
    async fn after_tool(&self, _: &str, _: &Value, _: &mut ToolOutput, context: &Context) {
        self.drain(context.agent_id()).await;
    }

    async fn before_stop(&self, stopping: Stopping<'_>) -> Option<String> {
        self.drain(stopping.agent).await;
        None
    }
}
