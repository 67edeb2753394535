//! Custom tools, and overrides of the built-in ones.

use std::sync::{Arc, Mutex};

use consort::{Agent, ClientBuilder, CustomTool, Mode, ToolOverride, json, tool::ToolOutput};
use consort_testkit::{Flavor, Reply};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::world::{World, assert_has, error_of, run_turn};

#[derive(Deserialize, JsonSchema)]
struct Division {
    /// What is shared out
    total: u32,
    by: u32,
}

fn divide() -> CustomTool {
    let run = async |input: Division| {
        Ok(json!({ "each": input.total.checked_div(input.by).ok_or("Not by zero.")? }))
    };
    CustomTool::new("divide", "Divides.", run).unwrap()
}

#[tokio::test]
async fn a_typed_tool_has_a_derived_schema_and_its_failures_reach_the_model() {
    let calls = Reply::tool("divide", json!({ "total": 6, "by": 2 }))
        .call("divide", json!({ "total": 6, "by": 0 }))
        .call("divide", json!({ "total": -1 }));
    let world = World::new(&[], [calls, Reply::say("Done.")]);

    let tool = divide().example(json!({ "total": 4, "by": 2 }));
    run_turn(world.builder().tool(tool).permissions(Mode::Ask)).await;

    let request = world.last_request();
    let shown = request
        .tools
        .iter()
        .find(|tool| tool.name == "divide")
        .unwrap();
    assert_eq!(
        shown.schema["properties"]["total"]["description"],
        "What is shared out"
    );
    assert_eq!(
        shown.description,
        "Divides.\nExample input: {\"total\":4,\"by\":2}"
    );
    assert_eq!(world.results()[..2], [r#"{"each":3}"#, "Not by zero."]);
    assert_has(&world.results()[2], "\"by\" is a required property");
    assert_eq!(
        request
            .tool_results()
            .iter()
            .map(|result| result.is_error)
            .collect::<Vec<_>>(),
        [false, true, true]
    );
}

#[tokio::test]
async fn a_tool_goes_to_the_leads_and_to_agents_that_list_it() {
    let world = World::new(&[], (0..5).map(|_| Reply::say("Hi.")));
    let agents = || {
        world
            .builder()
            .agent(Agent::new("lists").tools(["divide"]))
            .agent(Agent::new("plain"))
    };
    let open = agents().tool(divide()).build().unwrap();
    let closed = agents().tool(divide().listed_only()).build().unwrap();

    for (client, agent, has) in [
        (&open, "base", true),
        (&open, "lists", true),
        (&open, "plain", false),
        (&closed, "base", false),
        (&closed, "lists", true),
    ] {
        client.prompt("Go.").agent(agent).await.unwrap();
        assert_eq!(world.last_request().has_tool("divide"), has, "{agent}");
    }
}

#[tokio::test]
async fn a_deny_rule_refuses_a_custom_tool() {
    let world = World::new(
        &[],
        [
            Reply::tool("divide", json!({ "total": 6, "by": 2 })),
            Reply::say("Done."),
        ],
    );

    run_turn(world.builder().tool(divide()).deny("divide")).await;

    assert_has(&world.results()[0], "Refused");
}

#[tokio::test]
async fn concurrent_calls_of_one_reply_run_together() {
    let world = World::new(
        &[],
        [
            Reply::tool("meet", json!({})).call("meet", json!({})),
            Reply::say("Met."),
        ],
    );
    let both = Arc::new(tokio::sync::Barrier::new(2));
    let meet = CustomTool::from_schema("meet", "Meets.", json!({}), async move |_, _| {
        Ok(ToolOutput::message(
            both.wait().await.is_leader().to_string(),
        ))
    });

    run_turn(world.builder().tool(meet.unwrap().concurrent())).await;

    assert_ne!(world.results()[0], world.results()[1]);
}

#[test]
fn a_tool_that_no_provider_would_take_is_refused_by_name() {
    let tool = |name, schema| {
        error_of(CustomTool::from_schema(name, "", schema, async |_, _| {
            Ok(ToolOutput::default())
        }))
    };

    assert_has(&tool("two words", json!({})), "`two words`");
    assert_has(&tool("odd", json!({ "type": 3 })), "the schema is invalid");
    assert_has(
        &error_of(CustomTool::new("bare", "", async |text: String| Ok(text))),
        "must be an object",
    );
    assert_has(
        &error_of(ToolOverride::new("read_file", async |_, _| {
            Ok(ToolOutput::default())
        })),
        "`read_files`",
    );
}

type Calls = Arc<Mutex<Vec<Value>>>;

/// Overrides these tools with one that notes its input and gives `value`.
fn overriding(builder: ClientBuilder, names: &[&str], value: Value) -> (ClientBuilder, Calls) {
    let calls = Calls::default();
    let noted = calls.clone();
    let handler = async move |input: Value, _| {
        noted.lock().unwrap().push(input);
        Ok(ToolOutput::new(value, "Handled."))
    };
    let overrides = names
        .iter()
        .map(|name| ToolOverride::new(name, handler.clone()).unwrap());
    (
        builder.options(|options| options.overrides.extend(overrides)),
        calls,
    )
}

#[tokio::test]
async fn an_overridden_read_is_asked_only_for_permitted_paths() {
    let paths = json!({ "paths": [{ "path": "a.txt", "offset": 2 }, "gone.txt", "private/b.txt"] });
    let world = World::new(
        &[("a.txt", "on disk")],
        [Reply::tool("read_files", paths), Reply::say("Done.")],
    );
    let files = json!({ "a.txt": "one\ntwo\n", "gone.txt": null, "private/b.txt": "hidden" });
    let (builder, calls) = overriding(
        world.builder().deny("Read(./private/**)"),
        &["read_files"],
        files,
    );

    run_turn(builder).await;

    assert_eq!(
        *calls.lock().unwrap(),
        [json!({ "filePaths": ["a.txt", "gone.txt"] })]
    );
    assert_has(
        &world.results()[0],
        "==> a.txt <==\ntwo\n[Lines 2-2 of 2.]\n\n==> gone.txt <==\n[The file does not exist.]",
    );
    assert!(!world.last_request().contains("hidden"));
}

const CHANGERS: [&str; 4] = [
    "write_file",
    "str_replace",
    "apply_patch",
    "run_terminal_command",
];

fn changes(path: &str) -> Reply {
    Reply::tool("write_file", json!({ "path": path, "content": "x" }))
        .call(
            "str_replace",
            json!({ "path": path, "replacements": [{ "old_str": "x", "new_str": "y" }] }),
        )
        .call(
            "apply_patch",
            json!({ "patch": format!("*** Begin Patch\n*** Delete File: {path}\n*** End Patch") }),
        )
        .call(
            "run_terminal_command",
            json!({ "command": format!("touch {path}") }),
        )
}

#[tokio::test]
async fn overridden_changes_go_to_the_handler_in_codebuffs_spelling() {
    let world = World::new(&[], [changes("a.txt"), Reply::say("Done.")]);
    let (builder, calls) = overriding(
        world.builder().permissions(Mode::Full),
        &CHANGERS,
        json!({}),
    );

    run_turn(builder).await;

    let pair = json!({ "old": "x", "new": "y", "oldString": "x", "newString": "y", "allowMultiple": false });
    let expected = [
        json!({ "path": "a.txt", "content": "x" }),
        json!({ "path": "a.txt", "replacements": [pair] }),
        json!({ "operation": { "type": "delete_file", "path": "a.txt" } }),
        json!({ "command": "touch a.txt" }),
    ];
    assert_eq!(*calls.lock().unwrap(), expected);
    assert!(!world.repo.exists("a.txt"));
}

#[tokio::test]
async fn an_override_passes_the_same_permission_check() {
    let limits: [fn(ClientBuilder) -> ClientBuilder; 3] = [
        |builder| builder.permissions(Mode::ReadOnly),
        |builder| builder.permissions(Mode::Ask),
        |builder| {
            builder
                .permissions(Mode::Full)
                .deny("Edit(./a.txt)")
                .deny("Bash(touch *)")
        },
    ];
    for limit in limits {
        let world = World::new(&[], [changes("a.txt"), Reply::say("Done.")]);
        let (builder, calls) = overriding(limit(world.builder()), &CHANGERS, json!({}));

        run_turn(builder).await;

        assert_eq!(*calls.lock().unwrap(), [] as [Value; 0]);
        assert_eq!(
            world
                .results()
                .iter()
                .filter(|result| result.contains("Refused"))
                .count(),
            4
        );
    }
}

#[tokio::test]
async fn an_overridden_search_stays_out_of_a_denied_folder() {
    let look = |folder: &str| {
        let input = json!({ "pattern": "x", "path": folder });
        Reply::tool("code_search", input.clone())
            .call("glob", input)
            .call("list_directory", json!({ "path": folder }))
    };
    let world = World::new(
        &[("private/a", ""), ("open/a", "")],
        [look("private"), look("open"), Reply::say("Done.")],
    );
    let builder = world.builder().deny("Read(./private)");
    let (builder, calls) = overriding(
        builder,
        &["code_search", "glob", "list_directory"],
        json!({}),
    );

    run_turn(builder).await;

    let search = json!({ "pattern": "x", "cwd": "open" });
    assert_eq!(
        *calls.lock().unwrap(),
        [search.clone(), search, json!({ "path": "open" })]
    );
}

#[tokio::test]
async fn a_derived_schema_suits_every_protocol() {
    #[derive(Debug, Deserialize, JsonSchema)]
    enum Unit {
        Cups,
        Grams(u16),
    }
    #[derive(Deserialize, JsonSchema)]
    struct Recipe {
        unit: Option<Unit>,
        parts: Vec<Recipe>,
    }
    let weigh = CustomTool::new("weigh", "Weighs.", async |input: Recipe| {
        match (input.unit, input.parts.len()) {
            (Some(Unit::Grams(grams)), parts) => Ok(usize::from(grams) + parts),
            (unit, _) => Err(format!("Not {unit:?}.").into()),
        }
    });
    for flavor in Flavor::PROTOCOLS {
        let input = json!({ "unit": { "Grams": 5 }, "parts": [{ "unit": "Cups", "parts": [] }] });
        let world = World::new(&[], [Reply::tool("weigh", input), Reply::say("Done.")]);
        let mut builder = world.builder();
        for (name, value) in world.provider.env(flavor) {
            builder = builder.env(name, value);
        }

        run_turn(builder.model(flavor.model()).tool(weigh.clone().unwrap()))
            .await
            .text()
            .unwrap();

        assert_eq!(world.results(), ["6"], "{flavor:?}");
    }
}

#[tokio::test]
async fn a_model_is_offered_the_way_to_edit_that_is_overridden() {
    let world = World::new(&[], [Reply::say("Done.")]);
    let mut builder = world.builder().model(Flavor::OpenAi.model());
    for (name, value) in world.provider.env(Flavor::OpenAi) {
        builder = builder.env(name, value);
    }
    let (builder, _) = overriding(builder, &["write_file", "str_replace"], json!({}));

    run_turn(builder).await;

    let requests = world.provider.requests();
    let offered = requests[0].tool_names();
    assert!(offered.contains(&"str_replace"), "{offered:?}");
    assert!(!offered.contains(&"apply_patch"), "{offered:?}");
}
