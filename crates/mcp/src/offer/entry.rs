//! One server's tool, its names, and the checks on a call to it.

use std::{collections::HashMap, sync::Arc};

use consort_engine::{Context, Lane, Prepared, ToolError, ToolResult};
use consort_policy::Access;
use serde_json::{Map, Value};

use crate::{ToolInfo, call::Link, digest};

/// OpenAI's limit, the lowest among providers.
const MAX_NAME: usize = 64;
const HASH_DIGITS: usize = 8;
const SUMMARY_CHARS: usize = 120;

#[derive(Clone)]
pub(super) struct Entry {
    /// What the model calls it.
    pub name: String,
    pub tool: Arc<ToolInfo>,
    pub link: Arc<Link>,
}

impl Entry {
    pub fn new(link: Arc<Link>, tool: ToolInfo) -> Self {
        let name = format!("{}__{}", plain(&link.name), plain(&tool.name));
        // Gemini wants a letter or `_` first.
        let name = if name.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
            format!("_{name}")
        } else {
            name
        };
        Self {
            name,
            tool: Arc::new(tool),
            link,
        }
    }

    /// What it would add to every request.
    pub fn bytes(&self) -> usize {
        self.name.len() + self.tool.description.len() + self.tool.input_schema.to_string().len()
    }

    /// What its server says about the use of all its tools.
    pub fn server_instructions(&self) -> Option<String> {
        let text = self.link.slot.instructions()?;
        Some(format!(
            "The server `{}` says about all its tools:\n{text}",
            self.link.name
        ))
    }

    /// Whether the tool part of an entry in `toolNames` means this tool.
    pub fn is_picked_by(&self, pick: &str) -> bool {
        match pick.strip_suffix('*') {
            Some(start) => self.tool.name.starts_with(start),
            None => pick == self.tool.name || pick == plain(&self.tool.name),
        }
    }

    /// Whether `name` is any spelling of its name.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.name
            || selection(&self.link.name, name) == Some(&self.tool.name)
            || name == self.rule_name()
    }

    /// Its name in permission rules.
    pub fn rule_name(&self) -> String {
        format!(
            "mcp__{}__{}",
            plain(&self.link.name),
            plain(&self.tool.name)
        )
    }

    pub fn prepare(&self, input: &Value) -> Result<Prepared, String> {
        let arguments = match input {
            Value::Null => Some(Map::new()),
            Value::Object(arguments) => Some(arguments.clone()),
            // Models often quote an object that has no schema of its own.
            Value::String(quoted) => serde_json::from_str(quoted).ok(),
            _ => None,
        };
        let arguments = arguments.ok_or_else(|| {
            format!(
                "The arguments must be a JSON object, so nothing was done. Expected: {}",
                self.tool.input_schema
            )
        })?;
        let summary = if arguments.is_empty() {
            String::new()
        } else {
            input.to_string().chars().take(SUMMARY_CHARS).collect()
        };
        let entry = self.clone();
        Ok(Prepared {
            lane: if self.tool.read_only {
                Lane::Look
            } else {
                Lane::Run
            },
            summary,
            run: Box::new(move |context| Box::pin(entry.run(arguments, context))),
        })
    }

    async fn run(self, arguments: Map<String, Value>, context: Context) -> ToolResult {
        let name = self.rule_name();
        let read_only = self.tool.read_only;
        if !read_only {
            let input = Value::Object(arguments.clone()).to_string();
            let checked = context.redactor().refuse_markers(&input);
            checked.map_err(|error| format!("The tool was not called: {error}"))?;
        }
        context.permit(&Access::Tool(name.clone())).await?;
        context.permit(&Access::Foreign { name, read_only }).await?;
        if !read_only {
            context.begin_effect().await?;
        }
        match self.link.call(&self.tool.name, arguments, &context).await {
            Ok(output) => Ok(output),
            Err(_) if context.stop().is_cancelled() => Err(ToolError::Stopped),
            Err(failure) => {
                let message = failure.explain(&self.link.name);
                context.notice(&message);
                Err(ToolError::Failed(message))
            }
        }
    }
}

/// Ends a name that is too long, or that two tools share, with a hash of the real one.
pub(super) fn make_names_distinct(entries: &mut [Entry]) {
    let mut uses = HashMap::<String, usize>::new();
    for entry in &*entries {
        *uses.entry(entry.name.clone()).or_default() += 1;
    }
    for entry in entries {
        if entry.name.len() > MAX_NAME || uses[&entry.name] > 1 {
            let hash = digest(&format!("{}\0{}", entry.link.name, entry.tool.name));
            entry.name.truncate(MAX_NAME - HASH_DIGITS - 1);
            entry.name += &format!("_{}", &hash[..HASH_DIGITS]);
        }
    }
}

/// The tool part of `server/tool`, `server__tool` or `mcp__server__tool`; `*` for `mcp__server`.
pub(super) fn selection<'a>(server: &str, listed: &'a str) -> Option<&'a str> {
    let after_separator = |rest: &'a str| rest.strip_prefix('/').or(rest.strip_prefix("__"));
    for server in [server, &plain(server)] {
        if let Some(rest) = listed
            .strip_prefix("mcp__")
            .and_then(|it| it.strip_prefix(server))
        {
            if rest.is_empty() {
                return Some("*");
            }
            if let Some(tool) = after_separator(rest) {
                return Some(tool);
            }
        }
        if let Some(tool) = listed.strip_prefix(server).and_then(after_separator) {
            return Some(tool);
        }
    }
    None
}

/// Only what every provider accepts in a name.
fn plain(name: &str) -> String {
    name.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && letter != '-',
        "_",
    )
}
