//! The tool with which a model writes the loop: a script calls tools, and only what it returns enters the context.

use std::{sync::Arc, time::Duration};

use consort_common::{
    now_ms,
    text::{count, one_line},
};
use consort_engine::{
    Context, Flow, InnerCalls, InnerResult, Lane, MAX_NESTING, Tool, ToolError, ToolOutput,
    ToolResult, TypedTool, nests_within,
};
use consort_protocol::{Event, ToolInfo, ToolKind};
use consort_script::tool_script::{
    Delivery, Pause, Request, Returned, ScriptError, Start, ToolScript,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::findings::some_files;

/// How much of a script's result the model reads.
const MAX_SHOWN_BYTES: usize = 30_000;
/// Every result is journaled, and is read back when the turn is resumed.
const MAX_RESULTS_BYTES: usize = 64 << 20;
const SUMMARY_WIDTH: usize = 100;
const FAILURE_WIDTH: usize = 300;
const MAX_REMARKS: usize = 10;

/// The tool `run_script`.
pub fn script_tool() -> Arc<dyn Tool> {
    Arc::new(RunScript)
}

struct RunScript;

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The body of an async function
    code: String,
}

impl TypedTool for RunScript {
    type Input = Input;
    const NAME: &'static str = "run_script";
    const INFO: ToolInfo = ToolInfo::new(ToolKind::Other).verb("Script");
    const DESCRIPTION: &'static str = include_str!("run_script.md").trim_ascii_end();

    fn lane(&self, _: &Input, _: &Context) -> Lane {
        Lane::Script
    }

    fn summary(&self, input: &Input) -> String {
        one_line(&input.code, SUMMARY_WIDTH)
    }

    async fn run(&self, input: Input, context: Context) -> ToolResult {
        let mut run = Run {
            calls: context.inner_calls(),
            context: &context,
            calls_made: 0,
            results_bytes: 0,
            unseen_failures: Vec::new(),
        };
        let ending = run.drive(input.code).await;
        let mut facts = run.calls.finish().await?;
        let mut output = match ending {
            Ok(returned) => present(returned, &run.unseen_failures, &context),
            // The turn can be resumed, and the script then goes on.
            Err(ToolError::Stopped) if !context.is_cancelled() => return Err(ToolError::Stopped),
            Err(ToolError::Stopped) => ToolOutput::error(format!(
                "The script was cancelled before it finished. Whatever its calls did stays.{}",
                list_changes(&facts.changed)
            )),
            Err(ToolError::Failed(reason)) if run.calls_made == 0 => ToolOutput::error(reason),
            Err(ToolError::Failed(reason)) => ToolOutput::error(format!(
                "{reason}\nThe script had made {}. Whatever they did stays.{}",
                count(run.calls_made, "call"),
                list_changes(&facts.changed)
            )),
        };
        output.text += &list_remarks(std::mem::take(&mut facts.remarks));
        output.effects.facts = facts;
        Ok(output)
    }
}

/// One run of a script. After an interruption it starts afresh, and `calls` gives it the recorded results.
struct Run<'a> {
    context: &'a Context,
    calls: InnerCalls,
    calls_made: usize,
    results_bytes: usize,
    /// The errors of calls that failed after the script had returned.
    unseen_failures: Vec<String>,
}

impl Run<'_> {
    /// Runs the script until it has returned and no call is open.
    async fn drive(&mut self, code: String) -> Result<Option<Returned>, ToolError> {
        let context = self.context;
        let mut tool_names = self.calls.tool_names();
        tool_names.retain(|name| name != <RunScript as TypedTool>::NAME);
        let start = Start {
            code,
            tool_names,
            root: context.site().environment.root().to_owned(),
            seed: self.calls.seed(),
            now_ms: context.remember("start", async { Ok(now_ms()) }).await?,
            ..Start::default()
        };
        let script = ToolScript::new(&start).map_err(ToolError::failed)?;
        let mut pause = self.until_pause(&script, script.begin(&start)).await?;
        while !pause.is_done {
            for request in pause.requests {
                self.add(request);
            }
            let (number, result) = self.calls.next().await?.ok_or(ToolError::Stopped)?;
            if let Err(error) = self.check(&result) {
                self.calls.drop_waiting();
                return Err(error);
            }
            // A command's exit code, or a change that was not merged, is an answer and not an error.
            let failed = result.is_error && result.value.get("errorMessage").is_some();
            if failed && pause.has_returned {
                self.unseen_failures.push(result.text.clone());
            }
            let delivery = Delivery {
                number,
                value: &result.value,
                text: &result.text,
                failed,
                now_ms: result.at_ms,
            };
            pause = self.until_pause(&script, script.deliver(delivery)).await?;
        }
        Ok(pause.result)
    }

    /// Lets the script run for a stretch, and shows the user what it logs.
    async fn until_pause(
        &mut self,
        script: &ToolScript,
        stretch: impl Future<Output = Result<Pause, ScriptError>>,
    ) -> Result<Pause, ToolError> {
        let context = self.context;
        let outcome = context.stop().run_until_cancelled(stretch).await;
        for line in script.take_log() {
            if !self.calls.is_replaying() {
                context.emit(Event::Log {
                    agent_id: context.agent_id().clone(),
                    level: line.level,
                    text: context.redactor().redact(&line.text).into_owned(),
                });
            }
        }
        outcome
            .ok_or(ToolError::Stopped)?
            .map_err(ToolError::failed)
    }

    fn add(&mut self, request: Request) {
        match request {
            Request::Tool { name, input } => {
                // Only input that nests too deeply is unreadable, and no tool takes `null`.
                let input = serde_json::from_str(&input).unwrap_or_default();
                self.calls.add(name, input);
                self.calls_made += 1;
            }
            Request::Timer(ms) => self.calls.add_timer(Duration::from_millis(ms)),
        }
    }

    /// Fails if the script may not go on after this result.
    fn check(&mut self, result: &InnerResult) -> Result<(), ToolError> {
        if result.facts.flow == Flow::EndTurn {
            return Err(format!(
                "A call ended the turn, and with it the script: {}",
                result.text
            )
            .into());
        }
        self.results_bytes += result.text.len();
        if self.results_bytes > MAX_RESULTS_BYTES {
            let limit = MAX_RESULTS_BYTES >> 20;
            return Err(
                format!("The script's calls gave more than its limit of {limit} MB.").into(),
            );
        }
        Ok(())
    }
}

/// What the model reads of a script that has returned.
fn present(
    returned: Option<Returned>,
    unseen_failures: &[String],
    context: &Context,
) -> ToolOutput {
    let mut output = match returned {
        Some(returned) => present_result(returned, context),
        None => ToolOutput::new(
            json!({ "value": null }),
            "The script returned nothing. You see only what it returns, and not what it logs.",
        ),
    };
    if let Some(first) = unseen_failures.first() {
        output.text += &format!(
            "\n[{} that the script did not await failed. The first: {}]",
            count(unseen_failures.len(), "call"),
            one_line(first, FAILURE_WIDTH)
        );
    }
    output
}

fn present_result(returned: Returned, context: &Context) -> ToolOutput {
    let mut text = returned.start;
    if text.len() > MAX_SHOWN_BYTES {
        // Secrets are redacted before the cut, which could leave part of one.
        context.redactor().redact_in_place(&mut text);
        text.truncate(text.floor_char_boundary(MAX_SHOWN_BYTES));
        text += &format!(
            "\n[Cut: the result has {} characters. The script ran to its end. Return less, such as counts.]",
            returned.length
        );
        return ToolOutput::new(json!({ "value": text }), text);
    }
    let mut value = Value::from(text.as_str());
    if returned.is_json
        && let Ok(parsed) = serde_json::from_str(&text)
        && nests_within(&parsed, MAX_NESTING)
    {
        value = parsed;
    }
    if text.is_empty() {
        text = "The script returned an empty string.".to_owned();
    }
    ToolOutput::new(json!({ "value": value }), text)
}

/// A script need not look at what hooks say about its calls, but the model must.
fn list_remarks(mut remarks: Vec<String>) -> String {
    remarks.sort();
    remarks.dedup();
    let mut text = String::new();
    for remark in remarks.iter().take(MAX_REMARKS) {
        text += &format!("\nA hook said of one of its calls: {remark}");
    }
    if remarks.len() > MAX_REMARKS {
        text += &format!("\n[{} more]", remarks.len() - MAX_REMARKS);
    }
    text
}

fn list_changes(changed: &[String]) -> String {
    let mut files = changed.to_vec();
    files.sort();
    files.dedup();
    if files.is_empty() {
        return String::new();
    }
    format!(" Changed: {}.", some_files(&files))
}
