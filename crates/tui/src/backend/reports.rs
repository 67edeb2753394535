//! What the commands that only look have to show.

use std::{collections::BTreeMap, sync::Arc};

use consort::{
    Error, Grouping,
    protocol::{Message, Part, Role, Usage, tags},
};
use jiff::Timestamp;

use super::{Backend, blocking, project::window};
use crate::{
    commands::MODES,
    dialog::menus,
    messages::{Topic, Update},
    render::{
        text::one_line,
        units::{self, tokens},
    },
    transcript::{Content, Report, Tone},
};

const USAGE_DAYS: i64 = 30;
const MOST_CONVERSATIONS: u32 = 500;
const BYTES_PER_TOKEN: u64 = 4;
const BAR_CELLS: u64 = 30;

fn quiet(text: &str) -> Update {
    Update::note(Tone::Quiet, text)
}

fn report(report: Report) -> Update {
    Update::Show(Content::Report(report))
}

impl Backend {
    pub(super) async fn show(&mut self, topic: Topic) -> Result<(), Error> {
        let client = self.in_force().clone();
        let update = match topic {
            Topic::Context { tokens } => match &self.session {
                Some(session) => {
                    report(context(&session.history().await?, tokens, window(&client)))
                }
                None => quiet("The context is empty."),
            },
            Topic::Usage => {
                let since = Timestamp::now().as_millisecond() - USAGE_DAYS * 24 * 3600 * 1000;
                for (grouping, name) in [(Grouping::Agent, "agent"), (Grouping::Model, "model")] {
                    let totals = client.spending(grouping, since).await?;
                    let title = format!("All conversations, the last {USAGE_DAYS} days, by {name}");
                    if !totals.is_empty() {
                        let header = [name, "calls", "in", "cached", "out", "cost"];
                        self.updates.send(report(Report::new(
                            &title,
                            &header,
                            totals.into_iter().map(spending),
                        )));
                    }
                }
                return Ok(());
            }
            Topic::Diff => match self.session().await?.diff().await {
                diff if diff.trim().is_empty() => quiet("Nothing has changed."),
                diff => Update::Show(Content::Diff(diff)),
            },
            Topic::Mcp => match client.mcp_servers() {
                servers if servers.is_empty() => {
                    quiet("No MCP server is set up. `consort mcp --help` says how to add one.")
                }
                servers => {
                    let rows = servers
                        .into_iter()
                        .map(|server| [server.name, server.state, server.target]);
                    report(Report::new("MCP servers", &["name", "state", "runs"], rows))
                }
            },
            Topic::AgentKinds => {
                let found = blocking(move || Ok(client.agents())).await?;
                let rows = found.agents.into_iter().map(|agent| {
                    let source = if agent.held_back {
                        "needs /trust"
                    } else {
                        agent.source
                    };
                    let as_mode = MODES
                        .iter()
                        .find(|(_, id, _)| *id == agent.id)
                        .map(|(.., about)| *about);
                    let about = one_line(as_mode.unwrap_or(&agent.description));
                    [
                        agent.id,
                        source.to_owned(),
                        about
                            .split_inclusive(". ")
                            .next()
                            .unwrap_or_default()
                            .to_owned(),
                    ]
                });
                self.updates.send(report(Report::new(
                    "Agents",
                    &["id", "from", "purpose"],
                    rows,
                )));
                found
                    .problems
                    .iter()
                    .for_each(|problem| self.updates.note(Tone::Warning, problem));
                quiet(
                    "@id calls one in, /mode id makes it the lead, and ctrl+t shows those of this conversation.",
                )
            }
            Topic::Permissions => {
                let (allow, deny) = client.rules()?;
                let lists = [("Allowed", allow), ("Denied", deny)]
                    .into_iter()
                    .filter(|(_, rules)| !rules.is_empty());
                let rules = lists.map(|(name, rules)| {
                    format!(
                        "{name}: {}",
                        rules
                            .iter()
                            .map(ToString::to_string)
                            .collect::<Vec<_>>()
                            .join(", ")
                    )
                });
                Update::ask(menus::permissions(client.permissions(), rules.collect()))
            }
            Topic::Conversations => {
                let mut all = client.history(false, MOST_CONVERSATIONS).await?;
                all.retain(|known| {
                    !known.title.is_empty()
                        && self
                            .session
                            .as_ref()
                            .is_none_or(|open| open.id() != known.id)
                });
                if all.is_empty() {
                    quiet("This folder has no other conversation.")
                } else {
                    Update::ask(menus::conversations(all))
                }
            }
            Topic::Roles => Update::ask(menus::roles(|role| {
                self.model(role).unwrap_or_else(|_| "none".to_owned())
            })),
            Topic::Models(role) => {
                let names = client.models().names().await;
                Update::ask(menus::models(
                    role,
                    names,
                    &self.model(role).unwrap_or_default(),
                    String::new(),
                ))
            }
            Topic::Trust => self.trust_dialog().map_or_else(
                || quiet("Nothing in this project waits for trust."),
                Update::ask,
            ),
        };
        self.updates.send(update);
        Ok(())
    }
}

fn spending((name, usage): (String, Usage)) -> [String; 6] {
    let [input, cached, output] = [
        usage.input_tokens,
        usage.cache_read_tokens,
        usage.output_tokens,
    ]
    .map(tokens);
    [
        name,
        usage.requests.to_string(),
        input,
        cached,
        output,
        units::cost(&usage),
    ]
}

/// `measured` is the provider's count for the last request, or 0.
fn context(history: &[Arc<Message>], measured: u64, window: Option<u64>) -> Report {
    let mut sizes: BTreeMap<String, u64> = BTreeMap::new();
    for message in history {
        let kind = match (message.role, &message.tool_name) {
            (Role::Tool, Some(tool)) => format!("results of {tool}"),
            (Role::Assistant, _) => "replies and calls".to_owned(),
            _ if message.has_tag(tags::USER_PROMPT) => "your prompts".to_owned(),
            _ => "project notes and reminders".to_owned(),
        };
        let bytes = |part: &Part| match part {
            Part::Text { text, .. } | Part::Reasoning { text, .. } => text.len(),
            Part::ToolCall(call) => call.input.to_string().len(),
            Part::Json { value } => value.to_string().len(),
            Part::Image { .. } | Part::File { .. } | Part::Media { .. } => 0,
        };
        let size = message
            .rendered
            .as_ref()
            .map_or_else(|| message.content.iter().map(bytes).sum(), String::len);
        *sizes.entry(kind).or_default() += (size as u64).div_ceil(BYTES_PER_TOKEN);
    }
    let estimated: u64 = sizes.values().sum();
    sizes.extend((measured > estimated).then(|| {
        (
            "system prompt, tools, pictures".to_owned(),
            measured - estimated,
        )
    }));
    let (total, mut sizes) = (measured.max(estimated), Vec::from_iter(sizes));
    sizes.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let rows = sizes.into_iter().map(|(kind, size)| {
        [
            kind,
            tokens(size),
            "■".repeat((size * BAR_CELLS).div_ceil(total.max(1)) as usize),
        ]
    });
    let of_window = window
        .map(|window| format!(" of {}", tokens(window)))
        .unwrap_or_default();
    Report::new(
        &format!("Context: about {}{of_window} tokens", tokens(total)),
        &[],
        rows,
    )
}
