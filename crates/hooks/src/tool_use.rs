//! The events around a tool call: PreToolUse, PostToolUse and PostToolUseFailure.

use std::path::Path;

use consort_common::lock;
use consort_conventions::{Call, Event};
use consort_engine::{Context, Flow, ToolError, ToolOutput};
use serde_json::{Value, json};

use crate::{
    Hooks, Response,
    approval::confirm,
    dispatch::{ToolUse, Trigger},
    rewrites::Written,
};

impl Hooks {
    /// Runs the PreToolUse hooks. An error refuses the call.
    pub(crate) async fn guard_call(
        &self,
        tool: &str,
        input: &Value,
        context: &Context,
    ) -> Result<(), ToolError> {
        if is_program_bookkeeping(context) {
            return Ok(());
        }
        // An agent that was told to stop may still report and end its turn.
        if !context.tool_info().is_bookkeeping
            && let Some(reason) = lock(&self.0.halted).get(context.agent_id())
        {
            return Err(told_to_stop(reason));
        }
        let mut for_model = Vec::new();
        for call in calls_of(tool, input, context) {
            let trigger = trigger(Event::PreToolUse, tool, &call, context);
            let answers = self.fire(trigger).await.into_iter();
            let responses: Vec<_> = answers.map(|(_, response)| response).collect();
            self.obey(&call, &responses, context).await?;
            for_model.extend(responses.into_iter().filter_map(|it| it.context));
        }
        if !for_model.is_empty() {
            let key = (context.agent_id().clone(), input.to_string());
            lock(&self.0.pending_context).insert(key, for_model);
        }
        Ok(())
    }

    /// Acts on the strictest of the answers to one call.
    async fn obey(
        &self,
        call: &Call,
        responses: &[Response],
        context: &Context,
    ) -> Result<(), ToolError> {
        if let Some(reason) = responses.iter().find_map(|it| it.halt.as_ref()) {
            let agent = context.agent_id();
            context.notice(&format!("A PreToolUse hook stopped {agent}: {reason}"));
            lock(&self.0.halted).insert(agent.clone(), reason.clone());
            return Err(told_to_stop(reason));
        }
        if let Some(reason) = responses.iter().find_map(|it| it.block.as_ref()) {
            return Err(format!("Refused by a hook: {reason}").into());
        }
        for response in responses {
            if let Some(wanted) = &response.updated_input {
                self.insist_on_input(call, wanted)?;
            }
        }
        if let Some(reason) = responses.iter().find_map(|it| it.ask.as_ref()) {
            confirm(call, reason, context).await?;
        } else if responses.iter().any(|it| it.is_untrusted_guard) {
            self.require_waiver(call, context).await?;
        }
        Ok(())
    }

    /// A call cannot be changed once the model has made it, so the model is asked to make it again.
    fn insist_on_input(&self, call: &Call, wanted: &Value) -> Result<(), ToolError> {
        let mut suggested = lock(&self.0.suggested);
        let mut changes = Vec::new();
        let mut follows_suggestion = true;
        for (name, value) in wanted.as_object().into_iter().flatten() {
            if let Some(own) = call.tool_input.get(name)
                && own != value
            {
                follows_suggestion &= suggested.contains(&own.to_string());
                changes.push((name, value));
            }
        }
        if follows_suggestion {
            return Ok(());
        }
        let mut described = Vec::new();
        for (name, value) in changes {
            suggested.insert(value.to_string());
            described.push(format!("{name}: {value}"));
        }
        let described = described.join(", ");
        Err(format!(
            "Not run, because a hook wants other input. Make the call again with {described}"
        )
        .into())
    }

    /// Runs the hooks that follow a call, and adds to its output what they and its guards have for the model.
    pub(crate) async fn review_call(
        &self,
        tool: &str,
        input: &Value,
        output: &mut ToolOutput,
        context: &Context,
    ) {
        for text in self.take_pending_context(input, context) {
            append(output, &text);
        }
        if output.is_error {
            for text in self.after_failure(tool, input, &output.text, context).await {
                append(output, &text);
            }
        }
        // A command that exits with a status has run, though its result counts as an error.
        let has_run = !output.is_error || output.value.get("exitCode").is_some();
        if !has_run || is_program_bookkeeping(context) {
            return;
        }
        let written = self.written_files(tool, input, output, context);
        let responses = self
            .after(tool, calls_of(tool, input, context), &output.value, context)
            .await;
        // A hook that replaces the output may not want the file's text shown.
        if responses.iter().all(|(_, it)| it.updated_output.is_none()) {
            for file in written {
                file.report_change(output, context);
            }
        }
        for (_, response) in responses {
            if let Some(reason) = response.halt {
                let agent = context.agent_id();
                context.notice(&format!("A PostToolUse hook stopped {agent}: {reason}"));
                output.effects.facts.flow = Flow::EndTurn;
            }
            if let Some(replacement) = response.updated_output {
                output.text = text_of(&replacement);
                output.value = replacement;
            }
            for text in [response.block, response.context].into_iter().flatten() {
                append(output, &text);
                if context.is_on_behalf_of_model() && !context.is_model_call() {
                    let remark = context.redactor().redact(&text).into_owned();
                    output.effects.facts.remarks.push(remark);
                }
            }
        }
    }

    /// The files that a call wrote, and that a PostToolUse hook may now change.
    fn written_files(
        &self,
        tool: &str,
        input: &Value,
        output: &ToolOutput,
        context: &Context,
    ) -> Vec<Written> {
        let mut written = Vec::new();
        if output.effects.facts.changed.is_empty() {
            return written;
        }
        for call in calls_of(tool, input, context) {
            let trigger = trigger(Event::PostToolUse, tool, &call, context);
            if !self.due(&trigger).is_empty()
                && let Some(path) = call.path()
                && let Some(file) = Written::read(path, output)
            {
                written.push(file);
            }
        }
        written
    }

    fn take_pending_context(&self, input: &Value, context: &Context) -> Vec<String> {
        let mut pending = lock(&self.0.pending_context);
        // The key costs a copy of the input, which may be a whole file.
        if pending.is_empty() {
            return Vec::new();
        }
        let key = (context.agent_id().clone(), input.to_string());
        pending.remove(&key).unwrap_or_default()
    }

    /// Runs the PostToolUse hooks, and gives each one's name and answer.
    pub async fn after(
        &self,
        tool: &str,
        calls: Vec<Call>,
        result: &Value,
        context: &Context,
    ) -> Vec<(String, Response)> {
        let mut responses = Vec::new();
        for call in calls {
            let mut trigger = trigger(Event::PostToolUse, tool, &call, context);
            if self.due(&trigger).is_empty() {
                continue;
            }
            trigger.fields["tool_response"] = result.clone();
            if matches!(call.tool_name.as_str(), "Edit" | "Write") {
                // What a formatter does to an edit is undone with it.
                responses.extend(self.0.workspace.undoable(self.fire(trigger)).await);
            } else {
                responses.extend(self.fire(trigger).await);
            }
        }
        responses
    }

    /// Runs the PostToolUseFailure hooks, and gives what they have for the model.
    async fn after_failure(
        &self,
        tool: &str,
        input: &Value,
        error: &str,
        context: &Context,
    ) -> Vec<String> {
        let mut texts = Vec::new();
        for call in calls_of(tool, input, context) {
            let mut trigger = trigger(Event::PostToolUseFailure, tool, &call, context);
            trigger.fields["error"] = error.into();
            for (_, response) in self.fire(trigger).await {
                texts.extend([response.block, response.context].into_iter().flatten());
            }
        }
        texts
    }
}

/// The running call, as Claude Code would have made it.
fn calls_of(tool: &str, input: &Value, context: &Context) -> Vec<Call> {
    let action = context.description().and_then(|call| call.action.as_ref());
    Call::all_of(tool, context.tool_info(), action, input, root_of(context))
}

fn is_program_bookkeeping(context: &Context) -> bool {
    !context.is_model_call() && context.tool_info().is_bookkeeping
}

/// The folder that an agent works in: the project, or an isolated copy.
fn root_of(context: &Context) -> &Path {
    context.site().environment.root()
}

fn trigger<'a>(event: Event, tool: &'a str, call: &'a Call, context: &'a Context) -> Trigger<'a> {
    let agent = context.definition().id.as_str();
    let root = root_of(context);
    let mut fields = json!({
        "tool_name": call.tool_name,
        "tool_input": call.tool_input,
        "cwd": root.to_string_lossy(),
    });
    if !context.agent_id().is_root() {
        fields["agent_id"] = context.agent_id().as_str().into();
        fields["agent_type"] = agent.into();
    }
    let mut subjects = call.names();
    subjects.push(tool);
    Trigger {
        event,
        agent: Some(context),
        subjects,
        tool_use: Some(ToolUse { call, tool, root }),
        fields,
    }
}

fn append(output: &mut ToolOutput, text: &str) {
    output.text.push_str("\n\nA hook says: ");
    output.text.push_str(text);
}

/// The text in a tool's output as a hook gives it: a string, a command's streams, or an MCP tool's blocks.
fn text_of(output: &Value) -> String {
    match output {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        _ => {
            let fields = ["stdout", "stderr", "text"].into_iter();
            let texts: Vec<_> = fields.filter_map(|name| output[name].as_str()).collect();
            if texts.is_empty() {
                return output.to_string();
            }
            texts.concat()
        }
    }
}

fn told_to_stop(reason: &str) -> ToolError {
    format!("Refused by a hook, which wants you to stop, so no further call will run: {reason}")
        .into()
}
