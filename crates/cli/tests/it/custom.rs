//! What users bring: agents, skills, commands, instructions, hooks and MCP servers.

mod agent_limits;
mod agents;
mod examples;
mod hook_forms;
mod hook_types;
mod hooks;
mod managed;
mod mcp;
mod prompts;
mod restrictions;
mod saved;
mod scripts;
mod trust;

use consort_testkit::{Reply, Repo};
use serde_json::{Value, json};

use crate::world::{Ran, World};

/// A project with these files, whose model makes these replies and then says "Done.".
fn project(files: &[(&str, &str)], replies: impl IntoIterator<Item = Reply>) -> World {
    World::with_replies(Repo::plain(files), replies)
}

fn write_home(world: &World, name: &str, text: &str) {
    let path = world.home().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

fn markdown(fields: &str, body: &str) -> String {
    format!("---\ndescription: Does a thing.\n{fields}\n---\n{body}\n")
}

/// Claude Code's settings, with one hook for each `(event, matcher, command)`.
fn settings(hooks: &[(&str, &str, &str)]) -> String {
    let mut events = json!({});
    for (event, matcher, command) in hooks {
        let mut groups = events[event].as_array().cloned().unwrap_or_default();
        groups.push(
            json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }),
        );
        events[event] = groups.into();
    }
    json!({ "hooks": events }).to_string()
}

/// Runs a trusted request with the default lead.
fn ask(world: &World, prompt: &str) -> Ran {
    world.run(&["-p", "--trust", prompt]).succeeded()
}

/// The structured output of a trusted root agent.
fn output_of(world: &World, agent: &str, params: Value) -> Value {
    let args = [
        "-p",
        "--trust",
        "--output-format",
        "json",
        "--agent",
        agent,
        "--params",
        &params.to_string(),
        "Go.",
    ];
    world.run(&args).succeeded().json()["output"]["value"].take()
}
