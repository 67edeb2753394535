//! The default lead's small prompt, and the tools and agents that it gets on demand.

use consort_testkit::{Flavor, Reply, Repo};
use serde_json::{Value, json};

use crate::{
    assert_has,
    world::{World, one_file, spawn},
};

fn call_tool(name: &str, arguments: Value) -> Reply {
    Reply::tool("call_tool", json!({ "name": name, "arguments": arguments }))
}

fn search(query: &str) -> Reply {
    Reply::tool("search_tools", json!({ "query": query }))
}

#[test]
fn the_system_prompt_and_the_tools_take_at_most_7000_bytes() {
    for flavor in Flavor::PROTOCOLS {
        let world = World::with_replies(one_file(), []).on(flavor);

        world.ask("Hi.");

        let request = world.last_request();
        let bytes = request.system.len() + request.body["tools"].to_string().len();
        println!("{flavor:?}: {bytes} bytes");
        assert!(bytes <= 7000, "{flavor:?}: {bytes}");
        assert!(request.has_tool("spawn_agents"));
        assert!(!request.contains("Agents that you can spawn"));
    }
}

#[test]
fn a_tool_on_demand_is_called_by_name_or_through_call_tool_and_the_cache_holds() {
    for flavor in Flavor::PROTOCOLS {
        let replies = [
            Reply::tool("glob", json!({ "pattern": "*.txt" })),
            call_tool("glob", json!({ "pattern": "*.txt" })),
            call_tool("glob", r#"{"pattern": "*.txt"}"#.into()),
            search("glob"),
        ];
        let world = World::with_replies(one_file(), replies).on(flavor);

        world.ask("Look.");
        world.run(&["-p", "-c", "Thanks."]).succeeded();

        let results = world.results();
        assert_eq!(results[..3], ["a.txt"; 3]);
        assert_has!(results[3], "glob: ", r#""required":["pattern"]"#);
        let requests = world.provider.requests();
        assert!(!requests[0].has_tool("glob"));
        assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    }
}

#[test]
fn call_tool_gives_the_parameters_that_a_call_needs() {
    let world = World::with_replies(one_file(), []);

    world.ask("Hi.");

    let request = world.last_request();
    assert_has!(
        request.tools.last().unwrap().description,
        "\nwrite_todos {todos:[{task,completed",
        "\nbackground_job {id,wait_seconds?,stop?}",
        "\ncoordinate {}"
    );
}

#[test]
fn rules_and_events_see_the_tool_that_call_tool_carries() {
    let world = World::with_replies(one_file(), [call_tool("glob", json!({ "pattern": "*" }))]);
    let args = [
        "-p",
        "--deny",
        "glob",
        "--output-format",
        "stream-json",
        "Look.",
    ];

    let ran = world.run(&args).succeeded();

    assert_has!(world.results()[0], "Refused");
    assert_has!(ran.stdout, r#""toolName":"glob""#);
    assert!(!ran.stdout.contains(r#""toolName":"call_tool""#));
}

#[test]
fn a_bad_call_through_call_tool_says_how_to_mend_it() {
    let replies = [
        Reply::tool("call_tool", json!({})),
        Reply::tool("call_tool", json!({ "name": "glob", "pattern": "*" })),
        call_tool("glob", json!([1])),
        call_tool("glob", json!({})),
        call_tool("globb", json!({})),
        call_tool("set_messages", json!({ "messages": [] })),
    ];
    let world = World::with_replies(one_file(), replies);

    world.ask("Look.");

    let results = world.results();
    assert_has!(results[0], "Give `name`");
    assert_has!(results[1], "Put `pattern` inside `arguments`");
    assert_has!(results[2], "must be a JSON object");
    assert_has!(results[3], "missing field `pattern`", "Expected: {");
    assert_has!(results[4], "You have no tool `globb`", "`glob`");
    assert_has!(results[5], "You have no tool `set_messages`");
}

#[test]
fn followups_through_call_tool_cost_no_further_step() {
    let todos = json!({ "todos": [{ "task": "Look", "completed": true }] });
    let followups = json!({ "followups": [{ "prompt": "More?" }] });
    let reply = Reply::say("Finished.")
        .call(
            "call_tool",
            json!({ "name": "write_todos", "arguments": todos }),
        )
        .call(
            "call_tool",
            json!({ "name": "suggest_followups", "arguments": followups }),
        );
    let world = World::with_replies(one_file(), [reply]);

    assert_eq!(world.ask("Look.").stdout, "Finished.\n");
    assert_eq!(world.provider.requests().len(), 1);
}

#[test]
fn the_lead_becomes_the_coordinator_through_call_tool() {
    let reply = Reply::tool("call_tool", json!({ "name": "coordinate" }));
    let world = World::with_replies(Repo::git(&[("a.txt", "")]), [reply]);

    world.ask("Split it.");

    assert!(world.last_request().has_tool("Task"));
}

#[test]
fn specialists_are_described_by_a_search_and_spawned_without_one() {
    let replies = [
        search("commander"),
        search("agents"),
        search("zebra"),
        spawn(&["file-lister"]),
    ];
    let world = World::with_replies(one_file(), replies);

    world.ask("Look.");

    let results = world.results();
    assert_has!(results[0], "- commander: ", "params: {command: string");
    assert!(!results[0].contains("- thinker"));
    assert_eq!(results[1].matches("\n- ").count(), 10, "{}", results[1]);
    assert_has!(results[2], "Nothing matches", "read_subtree");
    assert_has!(results[3], "## file-lister");
}

#[test]
fn a_users_agents_are_described_up_front_and_get_the_tools_that_they_list() {
    let agent = |name: &str| {
        format!("---\nname: {name}\ndescription: is mine\ntools: Glob, Edit\n---\nWork.\n")
    };
    let repo = Repo::plain(&[
        (".claude/agents/own.md", &agent("own")),
        (".claude/agents/thinker.md", &agent("thinker")),
    ]);
    let reply = Reply::tool("own", json!({ "prompt": "Go." }));
    let world = World::with_replies(repo, [reply]);

    world.run(&["-p", "--trust", "Go."]).succeeded();

    let requests = world.provider.requests();
    assert!(requests[0].contains("- own: is mine"));
    assert!(requests[0].contains("- thinker: is mine"));
    assert!(!requests[0].contains("- editor: "));
    assert_eq!(
        requests[1].tool_names(),
        ["glob", "str_replace", "apply_patch"]
    );
}
