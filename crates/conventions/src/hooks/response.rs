//! What a hook's exit status and output mean.

use serde_json::Value;

use super::Event;

pub(super) const NO_REASON: &str = "It gave no reason.";
const MAX_CONTEXT_BYTES: usize = 20_000;

/// What a hook answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    /// It objects, for this reason.
    pub block: Option<String>,
    /// It wants the user asked, for this reason.
    pub ask: Option<String>,
    /// It wants the agent to stop, for this reason.
    pub halt: Option<String>,
    /// Fields that it wants changed in the tool's input.
    pub updated_input: Option<Value>,
    /// What the model is to see in place of the tool's output.
    pub updated_output: Option<Value>,
    /// Text for the model.
    pub context: Option<String>,
    /// It crashed, overran or could not be run, and the notice says which.
    pub failed: bool,
    /// Text for the user.
    pub notice: Option<String>,
}

impl Response {
    /// Reads a hook's standard output. An error says what is wrong with output that was meant as an answer.
    pub(super) fn parse(event: Event, stdout: &str) -> Result<Self, String> {
        let takes_text = matches!(event, Event::SessionStart | Event::UserPromptSubmit);
        let mut answer = serde_json::from_str::<Value>(stdout);
        // A line that a profile or a launcher printed first must not undo a guard's decision.
        if answer.is_err()
            && !takes_text
            && let Some(at) = stdout.rfind("\n{")
        {
            answer = serde_json::from_str(&stdout[at..]);
        }
        if let Ok(answer @ Value::Object(_)) = answer {
            return Self::from_json(&answer);
        }
        let is_like_object = stdout.starts_with('{') && stdout.ends_with('}');
        let names_decision =
            stdout.contains("\"permissionDecision\"") || stdout.contains("\"decision\"");
        if (is_like_object && names_decision) || (!takes_text && (is_like_object || names_decision))
        {
            return Err("printed something that is not one JSON object.".to_owned());
        }
        Ok(Self {
            context: if takes_text { bounded(stdout) } else { None },
            ..Self::default()
        })
    }

    fn from_json(answer: &Value) -> Result<Self, String> {
        let text = |value: &Value| value.as_str().and_then(bounded);
        let specific = &answer["hookSpecificOutput"];
        let reasons = [
            &specific["permissionDecisionReason"],
            &specific["decision"]["message"],
            &answer["reason"],
            &answer["stopReason"],
        ];
        let reason = reasons.into_iter().find_map(text);
        let reason = reason.unwrap_or_else(|| NO_REASON.to_owned());
        let outputs = [
            &specific["updatedToolOutput"],
            &specific["updatedMCPToolOutput"],
        ];
        let mut response = Self {
            halt: (answer["continue"] == false).then(|| reason.clone()),
            updated_input: specific["updatedInput"]
                .is_object()
                .then(|| specific["updatedInput"].clone()),
            updated_output: outputs.into_iter().find(|it| !it.is_null()).cloned(),
            context: text(&specific["additionalContext"]),
            notice: text(&answer["systemMessage"]),
            ..Self::default()
        };
        let decisions = [
            &specific["permissionDecision"],
            &specific["decision"]["behavior"],
            &answer["permissionDecision"],
            &answer["decision"],
        ];
        let mut unknown = None;
        for decision in decisions.into_iter().filter(|it| !it.is_null()) {
            match decision.as_str().map(str::to_ascii_lowercase).as_deref() {
                Some("deny" | "block") => response.block = Some(reason.clone()),
                // A deferred call waits for somebody's word too.
                Some("ask" | "defer") => response.ask = Some(reason.clone()),
                Some("allow" | "approve") => {}
                _ => unknown = Some(decision),
            }
        }
        let objects = response.block.is_some() || response.ask.is_some() || response.halt.is_some();
        match unknown {
            Some(decision) if !objects => Err(format!("gave the unknown decision {decision}.")),
            _ => Ok(response),
        }
    }
}

fn bounded(text: &str) -> Option<String> {
    let end = text.floor_char_boundary(MAX_CONTEXT_BYTES);
    (end > 0).then(|| text[..end].to_owned())
}
