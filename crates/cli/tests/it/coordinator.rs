//! The coordinator, its workers and teams. A scripted worker does what the lines of its prompt say.

mod background;
mod baseline;
mod best_of;
mod board;
mod branch;
mod exam;
mod in_place;
mod isolation;
mod languages;
mod merging;
mod panes;
mod phases;
mod queue;
mod random;
mod remote;
mod results;
pub mod sample;
mod setup;
mod stand_ins;
mod work;
mod worktree;

use std::{collections::HashSet, sync::Mutex};

use consort_testkit::{Message, Reply, Repo, Request};
use serde_json::{Value, json};

use crate::world::{Ran, World, eventually, shell, task_of};

const COORDINATE: [&str; 2] = ["--mode", "coordinator"];

/// The lead answers by `lead`. Workers and teammates obey these lines in their latest prompt:
///
/// - `MEET n`: wait until n such prompts have been seen, so that all start from the same files.
/// - `RUN command`: run it, and report its output.
/// - `MEND command`: run it whenever the change comes back.
fn world(repo: Repo, lead: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> World {
    let met = Mutex::new(HashSet::new());
    World::new(repo, move |request| {
        if !is_worker(request) {
            return lead(request);
        }
        if let Some(count) = order(&task_of(request), "MEET ") {
            met.lock().unwrap().insert(task_of(request));
            eventually("the workers meet", || {
                met.lock().unwrap().len() >= count.parse::<usize>().unwrap()
            });
        }
        obey(request)
    })
}

/// The lead makes these replies, and then repeats its last results.
fn scripted(repo: Repo, replies: impl IntoIterator<Item = Reply>) -> World {
    let replies: Vec<_> = replies.into_iter().collect();
    world(repo, move |request| {
        replies
            .get(request.step())
            .cloned()
            .unwrap_or_else(|| repeat_results(request))
    })
}

fn obey(request: &Request) -> Reply {
    let prompt = task_of(request);
    let everything = request.user_texts().join("\n");
    let command = if prompt.contains("and test.") {
        order(&everything, "MEND ")
    } else {
        order(&prompt, "RUN ")
    };
    let is_prompt = |message: &Message| matches!(message, Message::User(text) if text.contains("<user_message>"));
    let since_prompt = request.messages.rsplit(is_prompt).next().unwrap();
    let result = since_prompt.iter().rev().find_map(|message| match message {
        Message::Result(result) if !result.text.contains("outcome unknown") => {
            Some(result.text.as_str())
        }
        _ => None,
    });
    match (command, result) {
        (Some(command), None) => shell(&command),
        (_, result) => Reply::say(result.unwrap_or("Nothing to do.")),
    }
}

fn order(text: &str, word: &str) -> Option<String> {
    let line = text
        .lines()
        .rev()
        .find_map(|line| line.trim_start_matches("<user_message>").strip_prefix(word));
    line.map(str::to_owned)
}

fn is_worker(request: &Request) -> bool {
    ["You are a worker", "You are a teammate"]
        .iter()
        .any(|start| request.system.starts_with(start))
}

fn repeat_results(request: &Request) -> Reply {
    let results: Vec<_> = request
        .last_results()
        .iter()
        .map(|result| result.text.as_str())
        .collect();
    Reply::say(format!("Results:\n{}", results.join("\n")))
}

/// The input of a `Task`, with `more` fields.
fn task(prompt: &str, more: Value) -> Value {
    let mut input = json!({ "description": "A part", "prompt": prompt });
    input
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    input
}

fn calls(tool: &str, inputs: impl IntoIterator<Item = Value>) -> Reply {
    inputs
        .into_iter()
        .fold(Reply::new(), |reply, input| reply.call(tool, input))
}

/// One implementation worker for each prompt.
pub fn implement(prompts: &[impl AsRef<str>]) -> Reply {
    calls(
        "Task",
        prompts
            .iter()
            .map(|prompt| task(prompt.as_ref(), json!({}))),
    )
}

/// The ids of the tasks that the lead has created so far.
fn created(request: &Request) -> Vec<String> {
    let id = |text: &str| Some(text.strip_prefix("Created ")?.split_once(':')?.0.to_owned());
    request
        .tool_results()
        .iter()
        .filter_map(|result| id(&result.text))
        .collect()
}

/// The first worker that a result names.
fn first_worker(request: &Request) -> String {
    let words = request
        .tool_results()
        .into_iter()
        .flat_map(|result| result.text.split([' ', ':']));
    words
        .into_iter()
        .find(|word| word.starts_with("worker-"))
        .unwrap()
        .to_owned()
}

#[track_caller]
fn coordinate(world: &World, flags: &[&str]) -> Ran {
    world
        .run(&[&COORDINATE, flags, &["-p", "Go."]].concat())
        .succeeded()
}

/// As [`coordinate`], for a turn that leaves work unmerged.
#[track_caller]
fn coordinate_incompletely(world: &World, flags: &[&str]) -> Ran {
    world
        .run(&[&COORDINATE, flags, &["-p", "Go."]].concat())
        .exited(4)
}

/// Runs the turn to the given exit status, and returns its JSON result.
#[track_caller]
fn finish(world: &World, flags: &[&str], status: i32) -> Value {
    let rest = ["--output-format", "json", "-p", "Go."];
    let ran = world.run(&[&COORDINATE, flags, &rest].concat());
    ran.exited(status).json()
}

/// The state of the change that edits this file.
#[track_caller]
fn state_of<'a>(finish: &'a Value, file: &str) -> &'a str {
    change_of(finish, file)["state"].as_str().unwrap()
}

#[track_caller]
fn change_of<'a>(finish: &'a Value, file: &str) -> &'a Value {
    let mut changes = finish["changes"].as_array().unwrap().iter();
    let found = changes.find(|change| change["files"].as_array().unwrap().contains(&json!(file)));
    found.unwrap_or_else(|| panic!("no change edits {file}: {finish:#}"))
}

fn one_file_in_git() -> Repo {
    Repo::git(&[("a.txt", "alpha\n")])
}

fn unmerged(world: &World) -> Vec<String> {
    world
        .repo
        .run_git(&["for-each-ref", "--format=%(refname)", "refs/consort/"])
        .lines()
        .map(String::from)
        .collect()
}

/// A file as the only unmerged work has it.
#[track_caller]
fn kept_file(world: &World, path: &str) -> String {
    let [reference] = &unmerged(world)[..] else {
        panic!("unmerged: {:?}", unmerged(world))
    };
    world
        .repo
        .run_git(&["show", &format!("{reference}:{path}")])
}

fn statuses(world: &World) -> Vec<String> {
    let tasks = world.run(&["tasks", "--json"]).succeeded().json();
    tasks
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["status"].as_str().unwrap().to_owned())
        .collect()
}

/// Every result that the lead has been given.
fn lead_results(world: &World) -> Vec<String> {
    let last = world
        .provider
        .requests()
        .into_iter()
        .rfind(|request| !is_worker(request))
        .unwrap();
    last.tool_results()
        .iter()
        .map(|result| result.text.clone())
        .collect()
}

/// One field of each event of a type.
fn fields(events: &[Value], kind: &str, field: &str) -> Vec<String> {
    let events = events.iter().filter(|event| event["type"] == kind);
    events
        .map(|event| event[field].as_str().unwrap().to_owned())
        .collect()
}
