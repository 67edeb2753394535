//! The stage of pruning that puts a summary in place of old steps.

use std::sync::Arc;

use consort_protocol::{Message, ModelRole, Part, Role, tags};

use super::{clip, handle_of};
use crate::{
    agent::{Frame, Stop, model::Question},
    history::BYTES_PER_TOKEN,
    store::{Prefix, Stored},
};

const OPEN: &str = "<conversation_summary>\n";
const CLOSE: &str = "\n</conversation_summary>";
const OUTLINE: &str = "An outline of earlier steps:\n";
/// Of the room for messages, in percent, what a summary may take.
const SHARE: usize = 12;
const LEAST_OUTLINE_BYTES: usize = 1200;
const MOST_TRANSCRIPT_BYTES: usize = 300_000;
const TASK_BYTES: usize = 2000;

/// How many bytes of each kind of thing a transcript shows.
struct Detail {
    words: usize,
    call: usize,
    output: usize,
    error: usize,
}

const FOR_THE_MODEL: Detail = Detail {
    words: 4000,
    call: 400,
    output: 1200,
    error: 1200,
};
const MECHANICAL: Detail = Detail {
    words: 400,
    call: 120,
    output: 0,
    error: 200,
};

/// The fast model's summary or, if that fails or is empty, a mechanical one.
pub(super) async fn write(
    frame: &Frame,
    task: &str,
    dropped: &[Stored],
    room: usize,
) -> Result<Message, Stop> {
    let most = room * SHARE / 100;
    let text = match frame.tape() {
        Some(tape) if tape.is_replay() => tape.summary(&frame.handle.id),
        _ => ask(frame, task, dropped).await?,
    };
    frame
        .tape()
        .zip(text.as_ref())
        .inspect(|(tape, text)| tape.summarised(&frame.handle.id, text));
    let text = match text {
        Some(text) => clip(&text, most.max(6000).min(room / 4), "\n[…]\n"),
        None => format!(
            "{OUTLINE}{}",
            transcript(dropped, &MECHANICAL, most.max(LEAST_OUTLINE_BYTES))
        ),
    };
    Ok(Message::user(format!("{OPEN}{text}{CLOSE}")).tagged(tags::SUMMARY))
}

async fn ask(frame: &Frame, task: &str, dropped: &[Stored]) -> Result<Option<String>, Stop> {
    let shared = &frame.tree.shared;
    let Ok(chosen) = shared.models.choose(None, ModelRole::Fast) else {
        return Ok(None);
    };
    let window = shared
        .models
        .limits(&chosen.model)
        .window
        .unwrap_or(u64::MAX)
        .min(shared.limits.context_tokens);
    let transcript = transcript(
        dropped,
        &FOR_THE_MODEL,
        (window as usize / 2 * BYTES_PER_TOKEN).min(MOST_TRANSCRIPT_BYTES),
    );
    let task = clip(task, TASK_BYTES, " […] ");
    let text =
        format!("<task>{task}</task>\n<transcript>\n{transcript}\n</transcript>\nWrite the notes.");
    let question = Question {
        prefix: &Prefix {
            system: include_str!("summary.md").to_owned(),
            ..Prefix::default()
        },
        input_tokens: (text.len() / BYTES_PER_TOKEN) as u64,
        messages: &[Arc::new(Message::user(text))],
        sealed_from: 0,
        fork_point: None,
        is_step: false,
    };
    let reply = frame.ask_one(&chosen.model, question).await?;
    let reply = reply.inspect_err(|error| {
        frame.tree.notice(&format!(
            "The history was outlined, not summarised: {error}"
        ))
    });
    Ok(reply
        .ok()
        .map(|reply| reply.message.text().trim().to_owned())
        .filter(|text| !text.is_empty()))
}

/// The earlier summary, then as many of the latest messages as fit in `most` bytes.
fn transcript(entries: &[Stored], detail: &Detail, most: usize) -> String {
    let (earlier, steps): (Vec<_>, Vec<_>) = entries
        .iter()
        .partition(|entry| entry.message.has_tag(tags::SUMMARY));
    let earlier: String = earlier.iter().map(|entry| entry.message.text()).collect();
    let earlier = clip(
        earlier
            .trim_start_matches(OPEN)
            .trim_start_matches(OUTLINE)
            .trim_end_matches(CLOSE),
        most / 2,
        "\n[…]\n",
    );
    let mut room = most.saturating_sub(earlier.len());
    let lines = steps
        .iter()
        .rev()
        .map(|entry| describe(entry, detail))
        .filter(|line| !line.is_empty());
    let fitting = lines.map_while(|line| {
        room.checked_sub(line.len() + 1)
            .map(|left| (room = left, line).1)
    });
    let mut lines: Vec<String> = fitting
        .chain((!earlier.is_empty()).then_some(earlier))
        .collect();
    lines.reverse();
    lines.join("\n")
}

fn describe(entry: &Stored, detail: &Detail) -> String {
    let (message, handle) = (&entry.message, handle_of(entry));
    let shown = |most: usize| clip(text_of(message).trim(), most, " […] ");
    match message.role {
        Role::Tool if message.is_error => {
            format!("  failed (recall {handle}): {}", shown(detail.error))
        }
        Role::Tool if detail.output == 0 => format!("  ok (recall {handle})"),
        Role::Tool => format!("  result (recall {handle}): {}", shown(detail.output)),
        Role::Assistant => {
            let words = Some(shown(detail.words))
                .filter(|words| !words.is_empty())
                .map(|words| format!("agent: {words}"));
            let calls = message.calls().map(|call| {
                format!(
                    "{} {}",
                    call.tool_name,
                    clip(&call.input.to_string(), detail.call, "…")
                )
            });
            words
                .into_iter()
                .chain(calls)
                .collect::<Vec<_>>()
                .join("\n")
        }
        Role::User | Role::System if message.has_tag(tags::NUDGE) => String::new(),
        Role::User | Role::System => {
            format!("to the agent (recall {handle}): {}", shown(detail.words))
        }
    }
}

/// What a model reads of a message, apart from its calls.
pub(super) fn text_of(message: &Message) -> String {
    let values = || {
        message.content.iter().filter_map(|part| {
            if let Part::Json { value } = part {
                Some(value.to_string())
            } else {
                None
            }
        })
    };
    message
        .rendered
        .clone()
        .unwrap_or_else(|| message.text() + &values().collect::<String>())
}
