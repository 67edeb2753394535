//! Picks the hooks that an event concerns, and runs them.

use std::{path::Path, sync::Arc};

use consort_common::lock;
use consort_conventions::{Action, Call, Event, Hook};
use consort_engine::Context;
use consort_policy::Mode;
use futures_util::future::join_all;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Hooks, Response};

/// One occurrence of an event.
pub(crate) struct Trigger<'a> {
    pub event: Event,
    /// The agent that it is about.
    pub agent: Option<&'a Context>,
    /// What a matcher is tried on. With none, every hook runs.
    pub subjects: Vec<&'a str>,
    pub tool_use: Option<ToolUse<'a>>,
    /// The event's own part of a hook's input.
    pub fields: Value,
}

/// The tool call that an event is about.
pub(crate) struct ToolUse<'a> {
    pub call: &'a Call,
    /// consort's name for the tool.
    pub tool: &'a str,
    /// The folder that the calling agent works in.
    pub root: &'a Path,
}

impl Hooks {
    /// The hooks that `trigger` concerns. One that is declared twice is listed once.
    pub(crate) fn due(&self, trigger: &Trigger<'_>) -> Vec<&Hook> {
        let mut due: Vec<&Hook> = Vec::new();
        for hook in &self.0.settings.hooks {
            if self.concerns(hook, trigger) && !due.iter().any(|known| self.is_same(known, hook)) {
                due.push(hook);
            }
        }
        due
    }

    fn is_same(&self, one: &Hook, other: &Hook) -> bool {
        self.folder_of(one) == self.folder_of(other)
            && one.handler.action == other.handler.action
            && one.handler.detached == other.handler.detached
            && one.handler.blocks_on_failure == other.handler.blocks_on_failure
            && one.handler.sandbox == other.handler.sandbox
            && one.is_managed == other.is_managed
    }

    fn concerns(&self, hook: &Hook, trigger: &Trigger<'_>) -> bool {
        // An agent's own Stop hook also runs when that agent is a child.
        let is_own_end = hook.agent.is_some()
            && hook.event == Event::Stop
            && trigger.event == Event::SubagentStop;
        if hook.event != trigger.event && !is_own_end {
            return false;
        }
        let agent_type = trigger.agent.map(|agent| &agent.definition().id);
        if hook.agent.is_some() && hook.agent.as_ref() != agent_type {
            return false;
        }
        let subjects = &trigger.subjects;
        if !subjects.is_empty() && !subjects.iter().any(|subject| hook.matches(subject)) {
            return false;
        }
        let Some(ToolUse { call, tool, root }) = trigger.tool_use else {
            return true;
        };
        let home = self.0.settings.home.as_deref();
        hook.concerns(call, tool, root, home, |name| self.0.host.agent_id(name))
    }

    /// Runs the hooks that are due, side by side, and gives each one's name and answer.
    pub(crate) async fn fire(&self, trigger: Trigger<'_>) -> Vec<(String, Response)> {
        let mut due = self.due(&trigger);
        due.retain(|hook| !hook.handler.once || self.is_first_run(hook));
        let mut input = self.input(trigger.event, trigger.fields);
        let mut transcripts = None;
        let can_read_files =
            |hook: &&Hook| !matches!(hook.handler.action, Err(_) | Ok(Action::Prompt(_)));
        if due.iter().any(can_read_files) {
            let writing = self.write_transcripts(trigger.event, trigger.agent, &mut input);
            match writing.await {
                Ok(folder) => transcripts = Some(Arc::new(folder)),
                Err(error) => self.tell_user(format!("Hooks get no transcript: {error}")),
            }
        }
        let input = &input;
        let mut runs = Vec::new();
        for hook in due {
            if hook.handler.detached {
                self.detach(hook.clone(), input.clone(), transcripts.clone());
            } else {
                let name = hook.handler.action.as_ref().map_or("", Action::label);
                runs.push(
                    async move { (name.to_owned(), self.run(hook, input, trigger.agent).await) },
                );
            }
        }
        join_all(runs).await
    }

    /// Adds the fields that every event has.
    fn input(&self, event: Event, mut fields: Value) -> Value {
        let settings = &self.0.settings;
        fields["session_id"] = settings.conversation.as_str().into();
        fields["transcript_path"] = "".into();
        if fields["cwd"].is_null() {
            fields["cwd"] = settings.root.to_string_lossy().into();
        }
        fields["permission_mode"] = match settings.mode {
            Mode::ReadOnly => "plan",
            Mode::Ask => "default",
            Mode::Auto => "acceptEdits",
            Mode::Full => "bypassPermissions",
        }
        .into();
        fields["hook_event_name"] = event.name().into();
        fields
    }

    /// A guard that cannot run asks each time, whatever its `once` says.
    fn is_first_run(&self, hook: &Hook) -> bool {
        let key = format!("{} {:?}", hook.event.name(), hook.handler.action);
        hook.handler.action.is_err() || lock(&self.0.ran_once).insert(key)
    }

    fn detach(&self, hook: Hook, input: Value, transcripts: Option<Arc<TempDir>>) {
        let hooks = self.clone();
        tokio::spawn(async move {
            hooks.run(&hook, &input, None).await;
            drop(transcripts);
        });
    }
}
