//! `/status`: where the conversation stands, and what it runs with.

use consort::{Mode, SandboxKind};
use consort_common::text::count;
use consort_protocol::Error;

use super::SlashCommand;
use crate::{
    Block, Outcome, Table,
    display::{mode_name, units::tokens},
    host::{Host, blocking},
};

pub const STATUS: SlashCommand = SlashCommand::new(
    &["status"],
    "Show the conversation, the model and the settings in force",
    |host, _| Box::pin(status(host)),
);

async fn status(host: &Host) -> Result<Outcome, Error> {
    let client = host.client();
    let setup = host.setup();
    let totals = host.hub.totals();
    let mut table = Table::new(concat!("consort ", env!("CARGO_PKG_VERSION")), &[]);
    let mut add = |name: &str, value: String| table.push([name.to_owned(), value]);

    let mut lead = host.lead().map(str::to_owned);
    match (host.open_session(), host.summary().await?) {
        (Some(session), Some(summary)) => {
            let turns = count(session.turns().await?.len(), "turn");
            add("conversation", format!("{}, {turns}", summary.id));
            if !summary.title.is_empty() {
                add("title", summary.title);
            }
            lead = lead.or(session.lead().await?);
        }
        _ => add("conversation", "not begun".to_owned()),
    }
    add("folder", client.root().display().to_string());
    if let Some(branch) = &client.options().branch {
        add("delivers to", branch.clone());
    }
    if let Some(lead) = &lead {
        add("mode", mode_name(lead).to_owned());
    }
    let model = setup.model.as_deref().unwrap_or("none; /login adds one");
    add("model", model.to_owned());
    if let Some(effort) = setup.effort {
        add("effort", effort.name().to_owned());
    }
    add("permissions", setup.permissions.name().to_owned());
    add("sandbox", sandbox(host).await?);
    if !client.held_back().is_empty() {
        let files = count(client.held_back().len(), "file");
        add("trust", format!("{files} unused until /trust"));
    }
    if totals.context_tokens > 0 {
        let mut context = tokens(totals.context_tokens);
        if let Some(window) = host.window() {
            context += &format!(" of {}", tokens(window));
        }
        add("context", format!("{context} tokens"));
    }
    add("since opened", totals.spend().to_string());
    add(
        "settings",
        client.folders().config_file().display().to_string(),
    );
    Ok(Block::Table(table).into())
}

async fn sandbox(host: &Host) -> Result<String, Error> {
    let client = host.client().clone();
    if client.permissions() == Mode::Full {
        return Ok("off".to_owned());
    }
    blocking(move || {
        Ok(match client.sandbox_kind() {
            Ok(SandboxKind::Full) => "on".to_owned(),
            Ok(SandboxKind::Basic) => "basic, as the full one is not available".to_owned(),
            Err(reason) => format!("none: {reason}"),
        })
    })
    .await
}
