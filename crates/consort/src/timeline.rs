//! A conversation's timeline, without its secrets.

use consort_journal::ConversationInfo;
use consort_policy::{Mode, Policy, Redactor};
use consort_protocol::{
    Message, Part, TurnStatus,
    timeline::{State, Timeline},
};
use serde_json::Value;

use crate::{Client, Error, session::RESTRICTIONS};

/// How the keys of well-known services start. The run may have had one that this process was not given.
const KEY_STARTS: [&str; 6] = ["sk-", "AIza", "gsk_", "xai-", "ghp_", "github_pat_"];
const SHORTEST_KEY: usize = 32;

impl Client {
    /// What happened when in the conversation with this id, of any project, or with none in this project's latest. It
    /// may still be running.
    ///
    /// Keys and the values in the project's secret files are redacted, whatever a model was allowed to see. Pictures,
    /// attached files and providers' seals are emptied, because they cannot be searched for secrets.
    pub async fn timeline(&self, id: Option<&str>) -> Result<Timeline, Error> {
        let conversation = self.conversation_to_trace(id).await?;
        let mut contents = self.journal()?.read(&conversation).await?;
        // A session that sits between turns owns its conversation too.
        let stopped = [TurnStatus::Failed, TurnStatus::Limit, TurnStatus::Interrupted];
        contents.owned_at_ms.take_if(|_| stopped.iter().any(|status| status.name() == conversation.status));
        let mut timeline = consort_engine::read_timeline(contents, RESTRICTIONS).map_err(Error::Failed)?;
        // A root that fails is left open, so that it can be carried on.
        let root = timeline.runs.iter_mut().rfind(|run| run.parent.is_none());
        if let Some(root) =
            root.filter(|root| root.state == State::Interrupted && conversation.status == TurnStatus::Failed.name())
        {
            root.state = State::Failed;
        }
        Censor(self.strictest_redactor(&conversation)?).timeline(&mut timeline);
        Ok(Timeline { id: conversation.id, ..timeline })
    }

    async fn conversation_to_trace(&self, id: Option<&str>) -> Result<ConversationInfo, Error> {
        let Some(id) = id else {
            let none =
                "This folder has no conversation to trace. `consort history --all` lists those of other folders.";
            return self.history(false, 1).await?.pop().ok_or_else(|| Error::Invalid(none.to_owned()));
        };
        match self.journal()?.find(id).await? {
            Some(found) => Ok(found),
            None => self.conversation(Some(id)).await,
        }
    }

    /// Consent lets a model see a secret. It does not cover a file that may be passed around.
    fn strictest_redactor(&self, conversation: &ConversationInfo) -> Result<Redactor, Error> {
        let policy = Policy::new(consort_policy::Settings {
            mode: Mode::Ask,
            root: conversation.project.clone(),
            allow: Vec::new(),
            ..self.0.policy_settings(&conversation.id)?
        });
        // This walks the project, which the redactor does not.
        policy.hides(&conversation.project);
        Ok(policy.redactor(&self.0.secrets))
    }
}

struct Censor(Redactor);

impl Censor {
    fn timeline(&self, timeline: &mut Timeline) {
        let Timeline { runs, spans, messages, system_prompts, unplaced, id: _, pauses: _, estimated: _ } = timeline;
        let of_runs = runs.iter_mut().flat_map(|run| {
            [&mut run.agent, &mut run.agent_type, &mut run.prompt, &mut run.reason].into_iter().chain(&mut run.parent)
        });
        let names = spans.iter_mut().map(|span| &mut span.name);
        let spenders = unplaced.iter_mut().flat_map(|spending| [&mut spending.agent_type, &mut spending.model]);
        of_runs.chain(names).chain(spenders).chain(system_prompts.values_mut()).for_each(|text| self.text(text));
        messages.values_mut().for_each(|message| self.message(message));
    }

    fn message(&self, message: &mut Message) {
        let Message { rendered, tool_name, tool_call_id, origin, tags, content, .. } = message;
        [rendered, tool_name, tool_call_id, origin].into_iter().flatten().chain(tags).for_each(|text| self.text(text));
        for part in content {
            match part {
                Part::Text { text, seal } | Part::Reasoning { text, seal } => {
                    self.text(text);
                    *seal = None;
                }
                Part::ToolCall(call) => {
                    let texts = [&mut call.tool_name, &mut call.tool_call_id].into_iter().chain(&mut call.defect);
                    texts.for_each(|text| self.text(text));
                    self.value(&mut call.input);
                    call.seal = None;
                }
                Part::Json { value } => self.value(value),
                Part::Image { image: data, media_type } | Part::Media { data, media_type } => {
                    *data = String::new();
                    self.text(media_type);
                }
                Part::File { data, filename, media_type } => {
                    *data = String::new();
                    filename.iter_mut().chain([media_type]).for_each(|text| self.text(text));
                }
            }
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => {
                for (mut name, mut field) in std::mem::take(fields) {
                    self.text(&mut name);
                    self.value(&mut field);
                    fields.insert(name, field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn text(&self, text: &mut String) {
        let is_boundary = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
        let redacted = self.0.redact(text);
        let mut clean = String::with_capacity(redacted.len());
        for piece in redacted.split_inclusive(is_boundary) {
            // A diff puts a minus sign before it.
            let word = piece.trim_end_matches(is_boundary).trim_start_matches('-');
            if looks_like_a_key(word) {
                clean += &piece.replace(word, "[redacted key]");
            } else {
                clean += piece;
            }
        }
        *text = clean;
    }
}

fn looks_like_a_key(word: &str) -> bool {
    word.len() >= SHORTEST_KEY
        && KEY_STARTS.iter().any(|start| word.starts_with(start))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}
