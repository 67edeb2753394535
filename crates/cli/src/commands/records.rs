//! What the journal knows: conversations and spending.

use std::process::ExitCode;

use consort::{Client, ConversationInfo, Grouping, protocol::Usage};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use super::{print, print_exactly};
use crate::{
    failure::Failure,
    text::{one_line, table},
};

const DAY_MS: i64 = 24 * 3600 * 1000;

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// Every folder's, not just this one's
    #[arg(long)]
    all: bool,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 30)]
    limit: u32,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub async fn history(client: &Client, args: HistoryArgs) -> Result<ExitCode, Failure> {
    let conversations = client.history(args.all, args.limit).await?;
    let updated = |known: &ConversationInfo| {
        Timestamp::from_millisecond(known.updated_ms).unwrap_or_default()
    };
    if args.json {
        let object = |known: &ConversationInfo| {
            let (project, updated_at) =
                (known.project.to_string_lossy(), updated(known).to_string());
            json!({ "id": known.id, "project": project, "title": known.title, "status": known.status, "updatedAt": updated_at })
        };
        return print_exactly(&Value::from_iter(conversations.iter().map(object)).to_string());
    }
    let zone = TimeZone::system();
    let row = |known: &ConversationInfo| {
        let time = updated(known)
            .to_zoned(zone.clone())
            .strftime("%F %R")
            .to_string();
        let project = args.all.then(|| known.project.display().to_string());
        [known.id.clone(), time, known.status.clone()]
            .into_iter()
            .chain(project)
            .chain([one_line(&known.title, 70)])
            .collect()
    };
    match conversations.iter().map(row).collect::<Vec<_>>() {
        rows if rows.is_empty() => print("No conversations yet."),
        rows => print(&table(&rows, usize::MAX)),
    }
}

#[derive(clap::Args)]
pub struct UsageArgs {
    /// How far back to count
    #[arg(long, value_name = "N", default_value_t = 30)]
    days: u32,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub async fn usage(client: &Client, args: UsageArgs) -> Result<ExitCode, Failure> {
    let since = Timestamp::now().as_millisecond() - i64::from(args.days) * DAY_MS;
    let (mut object, mut rows, mut total) = (json!({}), Vec::new(), Usage::default());
    for (grouping, title) in [
        (Grouping::Agent, "agent"),
        (Grouping::Model, "model"),
        (Grouping::Day, "day"),
    ] {
        let groups = client.spending(grouping, since).await?;
        total = groups.iter().map(|(_, usage)| *usage).sum();
        object[format!("{title}s")] = groups
            .iter()
            .map(|(name, usage)| json!({ "name": name, "usage": usage, "cost": usage.cost() }))
            .collect();
        rows.push(
            [title, "calls", "tokens in", "cached", "tokens out", "cost"]
                .map(str::to_uppercase)
                .to_vec(),
        );
        rows.extend(groups.iter().map(|(name, usage)| row(name, usage)));
        rows.push(vec![String::new(); 6]);
    }
    rows.push(row("total", &total));
    object["total"] = json!({ "usage": total, "cost": total.cost() });
    match total.requests {
        _ if args.json => print_exactly(&object.to_string()),
        0 => print(&format!("No model calls in the last {} days.", args.days)),
        _ => print(&table(&rows, 1)),
    }
}

fn row(name: &str, usage: &Usage) -> Vec<String> {
    let cached = format!(
        "{}%",
        100 * usage.cache_read_tokens / usage.input_tokens.max(1)
    );
    let [calls, input, output] =
        [usage.requests, usage.input_tokens, usage.output_tokens].map(|count| count.to_string());
    vec![
        name.to_owned(),
        calls,
        input,
        cached,
        output,
        usage.cost_text(),
    ]
}
