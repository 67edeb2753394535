//! Limits on what a turn may use, and on the input that an agent may be given.

use std::collections::BTreeMap;

use consort_protocol::AgentDefinition;
use consort_settings::LimitSettings;
use serde_json::{Value, json};

use crate::{InputError, schema};

/// The longest text of a prompt or a steering message.
pub const MAX_PROMPT_BYTES: usize = 8 << 20;

/// How deep params and a program's tool input may nest.
pub const MAX_NESTING: usize = 64;

/// What one turn may use, over its whole tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// The limits that the user can set, such as the budget and the steps.
    pub settings: LimitSettings,
    /// By agent type, what one such agent and its descendants may spend of the budget.
    pub agent_budgets_usd: BTreeMap<String, f64>,
    /// Whether the budget and the steps stop a turn outright, even when someone could approve more.
    pub firm: bool,
}

/// Checks the size of a request for `agent`, and that its input schema allows the request.
pub(crate) fn check_request(
    agent: &AgentDefinition,
    prompt: &str,
    params: &Value,
) -> Result<(), InputError> {
    check_size(prompt, params)?;
    let check = |field: &'static str, schema: &Value, value: &Value| {
        schema::check(schema, value).map_err(|source| InputError::Schema {
            field,
            agent: agent.id.clone(),
            schema: Box::new(schema.clone()),
            source,
        })
    };
    if let Some(schema) = &agent.input_schema.prompt {
        check("prompt", schema, &prompt.into())?;
    }
    match &agent.input_schema.params {
        Some(schema) if params.is_null() => check("params", schema, &json!({})),
        Some(schema) => check("params", schema, params),
        None => Ok(()),
    }
}

pub(crate) fn check_size(text: &str, params: &Value) -> Result<(), InputError> {
    if text.len() > MAX_PROMPT_BYTES {
        return Err(InputError::TooLong);
    }
    if !nests_within(params, MAX_NESTING) {
        return Err(InputError::TooDeep);
    }
    Ok(())
}

/// Whether a value has no more than this many levels of arrays and objects.
pub fn nests_within(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => {
            levels > 0 && items.iter().all(|item| nests_within(item, levels - 1))
        }
        Value::Object(fields) => {
            levels > 0 && fields.values().all(|field| nests_within(field, levels - 1))
        }
        _ => true,
    }
}
