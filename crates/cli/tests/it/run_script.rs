//! `run_script`: a model's JavaScript, which calls tools.

mod endings;
mod guards;
mod resuming;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use consort_testkit::{MCP_SERVER, Reply, Repo, Request};
use serde_json::json;

use crate::{
    assert_has,
    world::{Ran, World, agent_of, eventually, read, task_of, write},
};

const SCRIPTER: &str = "export default {
    id: 'scripter',
    displayName: 'Scripter',
    toolNames: ['run_script', 'read_files', 'glob', 'write_file', 'run_terminal_command', 'end_turn'],
    spawnableAgents: ['worker'],
}";
const AS_SCRIPTER: [&str; 5] = ["--trust", "--agent", "scripter", "-p", "Go."];
const AS_COORDINATOR: [&str; 5] = ["--trust", "--mode", "coordinator", "-p", "Go."];

fn script(code: &str) -> Reply {
    Reply::tool("run_script", json!({ "code": code }))
}

fn project() -> Repo {
    Repo::git(&[
        (".agents/scripter.ts", SCRIPTER),
        ("a.txt", "alpha\n"),
        ("b.txt", "beta\n"),
    ])
}

/// The lead runs the script, and answers with its result. A worker writes the file that its prompt starts with.
fn answer(code: &str, request: &Request) -> Reply {
    let task = task_of(request);
    let name = task.split_whitespace().next().unwrap_or_default();
    match (agent_of(request), request.step()) {
        ("worker", 0) => write(name, "new\n"),
        ("worker", _) => Reply::say(format!("Wrote {name}.")),
        (_, 0) => script(code),
        _ => Reply::say(&request.tool_results()[0].text),
    }
}

fn world(code: &str) -> World {
    let code = code.to_owned();
    World::new(project(), move |request| answer(&code, request))
}

#[track_caller]
fn run(world: &World, flags: &[&str]) -> Ran {
    world.run(&[flags, &AS_SCRIPTER].concat()).succeeded()
}

/// What the model reads of a script.
#[track_caller]
fn result_of(code: &str) -> String {
    run(&world(code), &[]).stdout.trim_end().to_owned()
}

#[test]
fn only_what_a_script_returns_enters_the_context() {
    let world = world(
        "const { files } = await tools.glob({ pattern: '*.txt' })
        const read = await Promise.all(files.map((path) => tools.read_files({ paths: [path] })))
        console.log('first:', read[0][0].content)
        return new Map(read.map(([file]) => [file.path, file.content.length]))",
    );

    let ran = run(&world, &[]);

    assert_eq!(ran.stdout, "{\"a.txt\":6,\"b.txt\":5}\n");
    assert_eq!(world.provider.requests().len(), 2);
    assert!(!world.sent("alpha"));
    assert_has!(ran.stderr, "read_files b.txt", "info: first: alpha");
}

#[test]
fn the_default_lead_has_it_on_demand() {
    let code = "return (await tools.glob({ pattern: '*.txt' })).files";
    let call = json!({ "name": "run_script", "arguments": { "code": code } });
    let replies = [
        Reply::tool("search_tools", json!({ "query": "run_script" })),
        Reply::tool("call_tool", call),
    ];
    let world = World::with_replies(project(), replies);

    world.ask("Go.");

    assert!(!world.last_request().has_tool("run_script"));
    assert_has!(world.results()[0], "await tools.NAME(input)");
    assert_eq!(world.results()[1], r#"["a.txt","b.txt"]"#);
}

#[test]
fn code_in_a_markdown_fence_runs() {
    assert_eq!(result_of("```js\nreturn `${1 + 1}`\n```\n"), "2");
}

#[test]
fn a_script_edits_a_file_twice_and_tests_it_and_undo_takes_that_back() {
    let world = world(
        "for (const word of ['one', 'two']) {
            const [{ content }] = await tools.read_files({ paths: ['a.txt'] })
            await tools.write_file({ path: 'a.txt', content: content + word })
        }
        await tools.write_file({ path: 'a.txt', content: 'three' })
        return (await tools.run_terminal_command({ command: 'python3 -c \"exit(3)\"' })).exitCode",
    );

    let finish = run(&world, &["--output-format", "json"]).json();

    assert_eq!(finish["text"], "3");
    assert_eq!(finish["checks"][0]["summary"], "exit code 3");
    assert_eq!(world.repo.read("a.txt"), "three");
    world.run(&["undo"]).succeeded();
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
}

#[test]
fn what_a_script_has_read_does_not_let_the_model_overwrite_a_change() {
    let change = "await tools.write_file({ path: 'a.txt', content: 'changed' })";
    let replies = [read(&["a.txt"]), script(change), write("a.txt", "stale")];
    let world = World::with_replies(project(), replies);

    run(&world, &[]);

    assert_eq!(world.repo.read("a.txt"), "changed");
}

#[test]
fn a_script_has_only_its_agents_tools_and_permissions() {
    let attempts = "const errors = []
        const write = (path) => tools.write_file({ path, content: 'x' })
        for (const attempt of [() => write('a.txt'), () => tools.run_script({ code: '' }), () => tools.end_turn()]) {
            await attempt().catch((error) => errors.push(error.message))
        }
        return errors.join('\\n')";

    let world = world(attempts);
    let denied = run(&world, &["--deny", "Edit(a.txt)"]).stdout;
    let coordinator = world.run(&AS_COORDINATOR).succeeded().stdout;

    assert_has!(
        denied,
        "write_file: Refused",
        "A script cannot call `run_script`",
        "A script cannot call `end_turn`"
    );
    assert_has!(coordinator, "You have no tool `write_file`");
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
}

#[test]
fn hooks_see_a_scripts_calls_and_the_user_is_asked_about_them() {
    let world = world(
        "const denied = await tools.run_terminal_command({ command: 'touch no' }).catch(String)
        await tools.write_file({ path: 'c.txt', content: 'yes' })
        return denied",
    );
    let hook = json!({ "type": "command", "command": "echo 'No commands.' >&2; exit 2" });
    let settings = json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [hook] }] } });
    world
        .repo
        .write(".claude/settings.json", settings.to_string());

    let mut live = world.attend(&[
        "--trust",
        "--agent",
        "scripter",
        "--permissions",
        "ask",
        "Go.",
    ]);
    let request = live.decide("once");
    let finish = live.finish(0);

    assert_eq!(request["call"]["description"]["summary"], "c.txt");
    assert_has!(
        finish["output"].to_string(),
        "Refused by a hook: No commands."
    );
    assert!(!world.repo.exists("no"));
    assert_eq!(world.repo.read("c.txt"), "yes");
}

#[test]
fn the_coordinator_starts_workers_side_by_side_from_an_mcp_tools_list() {
    let code = "const { names } = JSON.parse(await tools.tea__echo({ names: ['x', 'y', 'z'] }))
        const results = await Promise.all(names.map((name) => tools.Task({ description: name, prompt: `${name}.txt` })))
        return results.map((result) => result.message)";
    let arrived = AtomicUsize::new(0);
    let world = World::new(project(), move |request| {
        if agent_of(request) == "worker" {
            arrived.fetch_add(1, SeqCst);
            eventually("all three are at work", || arrived.load(SeqCst) >= 3);
        }
        answer(code, request)
    });
    let server = json!({ "command": "python3", "args": [MCP_SERVER] });
    let servers = json!({ "mcpServers": { "tea": server } });
    world.repo.write(".mcp.json", servers.to_string());

    let flags = ["--check", "test ! -e y.txt", "--allow", "mcp__tea"];
    let ran = world.run(&[&flags[..], &AS_COORDINATOR].concat()).exited(4);

    assert_eq!(ran.stdout, "[\"merged\",\"not merged\",\"merged\"]\n");
    let landed = ["x.txt", "y.txt", "z.txt"].map(|name| world.repo.exists(name));
    assert_eq!(landed, [true, false, true]);
}

#[test]
fn a_secret_reaches_neither_the_script_nor_the_journal() {
    let key = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let world = world(
        "const [{ content }] = await tools.read_files({ paths: ['notes.txt'] })
        return [...content].join(' ')",
    );
    world.repo.write("notes.txt", format!("token {key}\n"));

    let ran = run(&world, &[]);

    assert_has!(ran.stdout, "r e d a c t e d");
    let holding = "SELECT count(*) FROM records WHERE instr(body, ?1)";
    let count = world.journal().query_row(holding, [key], |row| row.get(0));
    assert_eq!(count, Ok(0));
}

#[test]
fn a_recorded_script_replays_with_the_same_random_numbers() {
    let code = "const prompt = `${Math.random()}.txt`
        await tools.spawn_agents({ agents: [{ agent_type: 'worker', prompt }] })
        return prompt";
    let recorded = world(code);
    let file = recorded.home().join("run.jsonl").display().to_string();
    let name = run(&recorded, &["--record", &file]).stdout;

    let replayed = world(code);
    run(&replayed, &["--replay", &file]);

    assert_eq!(replayed.provider.requests().len(), 0);
    assert_eq!(replayed.repo.read(name.trim_end()), "new\n");
}
