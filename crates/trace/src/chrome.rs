//! Chrome's Trace Event Format. Slices on one thread must nest, so each track of a lane is a thread of its own.

use std::ops::Range;

use consort_protocol::{Usage, timeline::Kind};
use serde_json::{Value, json};

use crate::{Trace, describe};

const PROCESS: usize = 1;
/// Thread 1 would count as the process's main thread.
const TURNS: usize = 2;
const PATH: usize = 3;

impl Trace {
    /// The timeline as JSON for Perfetto and `chrome://tracing`. It has no transcripts.
    pub fn chrome(&self) -> String {
        let mut events = Vec::new();
        let first_threads = self.name_threads(&mut events);
        let thread_of_run = |run: usize| first_threads[self.layout.lane_of_run[run]];
        let thread_of_span = |span: usize| {
            thread_of_run(self.timeline.spans[span].run) + self.layout.track_of_span[span]
        };
        let mut slices = self.overview();
        for (index, run) in self.timeline.runs.iter().enumerate() {
            let args = json!({ "prompt": describe::one_line(&run.prompt), "state": run.state, "parent": run.parent });
            slices.push(slice(
                thread_of_run(index),
                "run",
                &run.agent_type,
                &run.time,
                args,
            ));
        }
        let mut spans: Vec<_> = self.timeline.spans.iter().enumerate().collect();
        spans.sort_by_key(|(_, span)| span.within.is_some());
        for (index, span) in spans {
            let mut args = if span.kind == Kind::Model {
                usage_args(span.usage)
            } else {
                json!({})
            };
            args["state"] = json!(span.state);
            if matches!(span.kind, Kind::Tool | Kind::Check) {
                args["input"] = describe::subject(&self.timeline, span).into();
            }
            slices.push(slice(
                thread_of_span(index),
                json!(span.kind),
                describe::name(span),
                &span.time,
                args,
            ));
        }
        // Of two that start together, viewers take the first for the outer one.
        slices.sort_by_key(|slice| {
            (
                slice["ts"].as_u64(),
                std::cmp::Reverse(slice["dur"].as_u64()),
            )
        });
        events.extend(slices);
        for (index, run) in self.timeline.runs.iter().enumerate() {
            let Some(span) = run.spawned_by else { continue };
            let from = self.timeline.spans[span].time.start.min(run.time.start);
            events.push(event(
                "s",
                thread_of_span(span),
                "spawn",
                from,
                json!({ "cat": "spawn", "id": index }),
            ));
            // Without `bp`, the end binds to the next slice, and one that starts at the same time may not count.
            let end = json!({ "cat": "spawn", "id": index, "bp": "e" });
            events.push(event(
                "f",
                thread_of_run(index),
                "spawn",
                run.time.start,
                end,
            ));
        }
        events.extend(self.counters());
        let lines: Vec<_> = events.iter().map(Value::to_string).collect();
        let about =
            json!({ "conversation": self.timeline.id, "startedAtMs": self.clock.gaps[0].until });
        format!(
            "{{\"traceEvents\":[\n{}\n],\"displayTimeUnit\":\"ms\",\"otherData\":{about}}}\n",
            lines.join(",\n")
        )
    }

    /// Returns each lane's first thread.
    fn name_threads(&self, events: &mut Vec<Value>) -> Vec<usize> {
        let mut names = vec!["Turns".to_owned(), "Critical path".to_owned()];
        let mut first_threads = Vec::new();
        for lane in &self.layout.lanes {
            first_threads.push(TURNS + names.len());
            names.push(lane.agent.clone());
            names.extend((2..=lane.tracks).map(|track| format!("{} ({track})", lane.agent)));
        }
        let metadata =
            |thread, name, args: Value| event("M", thread, name, 0, json!({ "args": args }));
        events.push(metadata(
            TURNS,
            "process_name",
            json!({ "name": format!("consort {}", self.timeline.id) }),
        ));
        for (thread, name) in (TURNS..).zip(names) {
            events.push(metadata(thread, "thread_name", json!({ "name": name })));
            events.push(metadata(
                thread,
                "thread_sort_index",
                json!({ "sort_index": thread }),
            ));
        }
        first_threads
    }

    /// The turns and the critical path.
    fn overview(&self) -> Vec<Value> {
        let turns = self.turns.iter().map(|turn| {
            let prompt = describe::one_line(&self.timeline.runs[turn.run].prompt);
            let name = if prompt.is_empty() { "turn" } else { &prompt };
            slice(
                TURNS,
                "turn",
                name,
                &turn.time,
                json!({ "state": turn.state }),
            )
        });
        let steps = self.critical_path().iter().map(|step| {
            let name = step.span.map_or("between steps", |span| {
                describe::name(&self.timeline.spans[span])
            });
            slice(
                PATH,
                "critical path",
                name,
                &step.time,
                json!({ "agent": self.timeline.runs[step.run].agent }),
            )
        });
        turns.chain(steps).collect()
    }

    /// Running totals, and a mark where idle time was cut out.
    fn counters(&self) -> Vec<Value> {
        let idle = |length: u64| json!({ "s": "t", "args": { "ms": length } });
        let gaps = self.clock.gaps.iter().skip(1);
        let mut events: Vec<_> = gaps
            .map(|gap| event("i", TURNS, "idle", gap.at, idle(gap.length)))
            .collect();
        let mut calls: Vec<_> = self
            .timeline
            .spans
            .iter()
            .filter(|span| span.usage.requests > 0)
            .collect();
        calls.sort_by_key(|span| span.time.end);
        let mut total = Usage::default();
        for span in calls {
            total += span.usage;
            // Viewers stack a counter's series, so these must not overlap.
            let (cached, out) = (total.cache_read_tokens, total.output_tokens);
            let tokens = json!({ "uncached": total.input_tokens.saturating_sub(cached), "cached": cached, "out": out });
            let cost = (total.known_cost > 0.0)
                .then(|| ("known cost", json!({ "USD": total.known_cost })));
            let counts = [("tokens", tokens)].into_iter().chain(cost);
            events.extend(counts.map(|(name, args)| {
                event("C", TURNS, name, span.time.end, json!({ "args": args }))
            }));
        }
        events
    }
}

fn usage_args(usage: Usage) -> Value {
    json!({
        "inputTokens": usage.input_tokens,
        "cacheReadTokens": usage.cache_read_tokens,
        "cacheWriteTokens": usage.cache_write_tokens,
        "outputTokens": usage.output_tokens,
        "cost": usage.cost().filter(|_| usage.requests > 0).map_or_else(|| json!("unknown"), Value::from),
    })
}

fn slice(
    thread: usize,
    category: impl Into<Value>,
    name: &str,
    time: &Range<u64>,
    args: Value,
) -> Value {
    event(
        "X",
        thread,
        name,
        time.start,
        json!({ "dur": (time.end - time.start) * 1000, "cat": category.into(), "args": args }),
    )
}

/// The format counts in microseconds.
fn event(phase: &str, thread: usize, name: &str, at_ms: u64, mut more: Value) -> Value {
    let common = [
        ("name", json!(name)),
        ("ph", json!(phase)),
        ("ts", json!(at_ms * 1000)),
    ];
    for (field, value) in common
        .into_iter()
        .chain([("pid", json!(PROCESS)), ("tid", json!(thread))])
    {
        more[field] = value;
    }
    more
}
