use consort_protocol::AgentDefinition;

use crate::{
    Site,
    conversation::Shared,
    prompts::{self, Piece},
};

/// The values of prompt placeholders for one agent.
pub(super) struct Template<'a> {
    pub shared: &'a Shared,
    pub site: &'a Site,
    pub agent: &'a AgentDefinition,
    pub prompt: &'a str,
    pub latest_request: &'a str,
    pub steps_left: u32,
}

impl Template<'_> {
    /// Unknown placeholders stay as they are, and so do volatile ones unless `volatile` is set.
    pub async fn expand(&self, template: &str, volatile: bool) -> String {
        let (mut text, environment) = (String::new(), &self.site.environment);
        for piece in prompts::pieces(template) {
            let name = match piece {
                Piece::Text(literal) => {
                    text += literal;
                    continue;
                }
                Piece::Placeholder(name) => name,
            };
            let value = match name {
                "CODEBUFF_AGENT_NAME" => Some(self.agent.name().to_owned()),
                "CODEBUFF_REMAINING_STEPS" => volatile.then(|| self.steps_left.to_string()),
                "CODEBUFF_USER_INPUT_PROMPT" => volatile.then(|| self.latest_request.to_owned()),
                "CODEBUFF_INITIAL_AGENT_PROMPT" => volatile.then(|| self.prompt.to_owned()),
                "CODEBUFF_AGENTS_PROMPT" | "CODEBUFF_TOOLS_PROMPT" | "CODEBUFF_CONFIG_SCHEMA" => {
                    Some(String::new())
                }
                _ if !volatile && environment.is_volatile(name) => None,
                _ => environment
                    .placeholder(name)
                    .await
                    .map(|value| self.shared.redactor().redact(&value).into_owned()),
            };
            text += &value.unwrap_or_else(|| format!("{{{name}}}"));
        }
        text
    }
}
