//! The files that `transcript_path` and `agent_transcript_path` name: a history as JSON lines in Claude Code's shape.

use std::{fs, io, path::Path, sync::Arc};

use chrono::{DateTime, SecondsFormat};
use consort_conventions::{Call, Event};
use consort_engine::{Context, Snapshot, Toolbox};
use consort_protocol::{Message, Part, Role, ToolCall, tags};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Hooks;

impl Hooks {
    /// Writes the transcripts for one event, and names them in its `input`. They last as long as the folder.
    pub(crate) async fn write_transcripts(
        &self,
        event: Event,
        agent: Option<&Context>,
        input: &mut Value,
    ) -> io::Result<TempDir> {
        self.make_spool().map_err(io::Error::other)?;
        let folder = TempDir::new_in(&self.0.settings.spool)?;
        let mut write = |field: &str, text: String| {
            let path = folder.path().join(format!("{field}.jsonl"));
            input[field] = path.to_string_lossy().into();
            fs::write(path, text)
        };
        let own = agent.map(|agent| {
            let site = agent.site();
            self.json_lines(agent.history(), &site.toolbox, site.environment.root())
        });
        match own {
            Some(own) if event == Event::SubagentStop => {
                write("agent_transcript_path", own)?;
                write("transcript_path", self.transcript_of_lead().await?)?;
            }
            Some(own) => write("transcript_path", own)?,
            None => write("transcript_path", self.transcript_of_lead().await?)?,
        }
        Ok(folder)
    }

    async fn transcript_of_lead(&self) -> io::Result<String> {
        let settings = &self.0.settings;
        let Some(log) = settings.log.upgrade().filter(|log| log.agents() > 0) else {
            return Ok(String::new());
        };
        let snapshot = Snapshot::of(log).await.map_err(io::Error::other)?;
        let history = snapshot.unwrap_or_default().messages;
        let toolbox = consort_tools::toolbox(&self.0.workspace);
        Ok(self.json_lines(&history, &toolbox, &settings.root))
    }

    fn json_lines(&self, history: &[Arc<Message>], toolbox: &Toolbox, root: &Path) -> String {
        let mut text = String::new();
        for message in history {
            let (role, content) = match message.role {
                Role::Assistant => ("assistant", reply_blocks(message, toolbox, root).into()),
                Role::Tool => ("user", json!([result_block(message)])),
                Role::User | Role::System => ("user", message.text().into()),
            };
            let is_from_user = message.has_tag(tags::USER_PROMPT) || message.tags.is_empty();
            let sent = message
                .sent_at
                .and_then(|ms| DateTime::from_timestamp_millis(ms as i64));
            let line = json!({
                "type": role,
                "message": { "role": role, "content": content },
                "isMeta": content.is_string() && !is_from_user,
                "sessionId": self.0.settings.conversation,
                "cwd": root.to_string_lossy(),
                "timestamp": sent.map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true)),
            });
            text += &line.to_string();
            text.push('\n');
        }
        text
    }
}

fn reply_blocks(message: &Message, toolbox: &Toolbox, root: &Path) -> Vec<Value> {
    let mut blocks = Vec::new();
    for part in &message.content {
        match part {
            Part::Text { text, .. } => blocks.push(json!({ "type": "text", "text": text })),
            Part::ToolCall(call) => blocks.extend(call_blocks(call, toolbox, root)),
            _ => {}
        }
    }
    blocks
}

/// One call may stand for several, which then share its id and its result.
fn call_blocks(call: &ToolCall, toolbox: &Toolbox, root: &Path) -> Vec<Value> {
    let tool = &call.tool_name;
    let action = toolbox.describe(tool, &call.input).action;
    let calls = Call::all_of(tool, toolbox.info(tool), action.as_ref(), &call.input, root);
    let block = |foreign: Call| {
        json!({
            "type": "tool_use",
            "id": call.tool_call_id,
            "name": foreign.tool_name,
            "input": foreign.tool_input,
        })
    };
    calls.into_iter().map(block).collect()
}

fn result_block(message: &Message) -> Value {
    let text = message.rendered.clone().unwrap_or_else(|| {
        let spell_out = |part: &Part| match part {
            Part::Text { text, .. } => text.clone(),
            Part::Json { value } => value.to_string(),
            _ => String::new(),
        };
        message.content.iter().map(spell_out).collect()
    });
    json!({
        "type": "tool_result",
        "tool_use_id": message.tool_call_id,
        "content": text,
        "is_error": message.is_error,
    })
}
