//! Each model is offered its own way to edit, and every way is accepted.

use consort_testkit::{Failure, Flavor, Reply, Request};
use serde_json::{Value, json};

use crate::{
    assert_has,
    world::{World, one_file, replace, spawn},
};

fn patch_text(old: &str, new: &str) -> String {
    format!("*** Begin Patch\n*** Update File: a.txt\n@@\n-{old}\n+{new}\n*** End Patch\n")
}

fn patch(old: &str, new: &str) -> Value {
    json!({ "patch": patch_text(old, new) })
}

fn flat(old: &str, new: &str) -> Value {
    json!({ "path": "a.txt", "old_string": old, "new_string": new })
}

fn edit_tools(request: &Request) -> Vec<&str> {
    let mut names = request.tool_names();
    names.retain(|name| ["str_replace", "write_file", "apply_patch"].contains(name));
    names
}

fn items<'a>(request: &'a Request, kind: &str) -> Vec<&'a Value> {
    let input = request.body["input"].as_array().unwrap();
    input.iter().filter(|item| item["type"] == kind).collect()
}

#[test]
fn a_model_is_offered_one_way_to_edit_and_may_use_any() {
    for flavor in Flavor::PROTOCOLS {
        let reply = Reply::tool("str_replace", flat("alpha", "beta"))
            .call("str_replace", replace("a.txt", "beta", "gamma"))
            .call("apply_patch", patch("gamma", "delta"))
            .call("write_file", json!({ "path": "b.txt", "content": "b" }));
        let world = World::with_replies(one_file(), [reply]).on(flavor);

        world.ask("Edit.");

        let offered: &[&str] = match flavor {
            Flavor::OpenAi => &["apply_patch"],
            _ => &["str_replace", "write_file"],
        };
        assert_eq!(edit_tools(&world.last_request()), offered, "{flavor:?}");
        assert_eq!(world.repo.read("a.txt"), "delta\n");
        assert_eq!(world.repo.read("b.txt"), "b");
        assert_eq!(world.results()[0], "Edited a.txt (+1 -1)");
    }
}

#[test]
fn a_replacement_is_declared_flat_and_half_of_one_changes_nothing() {
    let mut both = replace("a.txt", "alpha", "beta");
    both["old_string"] = "alpha".into();
    both["new_string"] = "gamma".into();
    let reply = Reply::tool(
        "str_replace",
        json!({ "path": "a.txt", "old_string": "alpha" }),
    )
    .call("str_replace", both);
    let world = World::with_replies(one_file(), [reply]);

    world.ask("Edit.");

    let request = world.last_request();
    let tool = request.tools.iter().find(|tool| tool.name == "str_replace");
    let text = json!({ "type": "string" });
    let expected = json!({
        "type": "object",
        "properties": { "path": text, "old_string": text, "new_string": text, "replace_all": { "type": "boolean" } },
        "required": ["path", "old_string", "new_string"],
    });
    assert_eq!(tool.unwrap().schema, expected);
    assert_has!(
        world.results()[0],
        "give both `old_string` and `new_string`"
    );
    assert_has!(world.results()[1], "and not both");
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
}

/// The lead's prompt promises both.
#[test]
fn a_command_sees_the_edits_before_it_and_runs_even_if_one_failed() {
    let show = json!({ "command": "cat a.txt" });
    let reply = Reply::tool("str_replace", flat("alpha", "beta"))
        .call("run_terminal_command", show.clone())
        .call("str_replace", flat("missing", "never"))
        .call("str_replace", flat("beta", "gamma"))
        .call("run_terminal_command", show);
    let world = World::with_replies(one_file(), [reply]);

    world.ask("Edit.");

    let request = world.provider.requests()[1].clone();
    let results = request.tool_results();
    assert_has!(results[1].text, "beta");
    assert!(results[2].is_error);
    assert_has!(results[4].text, "gamma");
}

#[test]
fn gpt_writes_a_patch_as_plain_text_which_survives_a_resume() {
    let replies = [
        Reply::new()
            .reasoning("Hm.")
            .raw_call("apply_patch", &patch_text("alpha", "\"é\\n\"")),
        Reply::error(Failure::OutOfMoney),
    ];
    let world = World::with_replies(one_file(), replies).on(Flavor::OpenAi);
    world.run(&["-p", "Edit."]).exited(1);

    world.run(&["-p", "-c"]).succeeded();

    assert_eq!(world.repo.read("a.txt"), "\"é\\n\"\n");
    let requests = world.provider.requests();
    let call = items(&requests[2], "custom_tool_call")[0];
    assert_eq!(call["input"], patch_text("alpha", "\"é\\n\""));
    assert!(call["id"].as_str().unwrap().starts_with("ctc_"));
    assert_eq!(items(&requests[2], "custom_tool_call_output").len(), 1);
    assert_eq!(requests[2].turns()[0].reasoning, ["Hm."]);
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert_eq!(world.provider.drops(), [""; 0]);
}

#[test]
fn patches_survive_a_switch_of_model_in_both_directions() {
    let replies = [
        Reply::new()
            .reasoning("Hm.")
            .call("apply_patch", patch("alpha", "beta")),
        Reply::error(Failure::OutOfMoney),
        Reply::tool("apply_patch", patch("beta", "gamma")),
        Reply::error(Failure::OutOfMoney),
    ];
    let world = World::with_replies(one_file(), replies).on(Flavor::OpenAi);
    world.run(&["-p", "Edit."]).exited(1);

    let world = world.on(Flavor::Anthropic);
    world
        .run(&["-p", "-c", "-m", Flavor::Anthropic.model()])
        .exited(1);
    let claudes = world.last_request();
    let world = world.on(Flavor::OpenAi);
    world
        .run(&["-p", "-c", "-m", Flavor::OpenAi.model()])
        .succeeded();

    assert_eq!(edit_tools(&claudes), ["str_replace", "write_file"]);
    assert_eq!(
        claudes.turns()[0].calls[0].arguments,
        patch("alpha", "beta")
    );
    let gpts = world.last_request();
    assert_eq!(edit_tools(&gpts), ["apply_patch"]);
    assert_eq!(items(&gpts, "custom_tool_call").len(), 2);
    assert_eq!(world.repo.read("a.txt"), "gamma\n");
}

#[test]
fn a_free_form_patch_that_was_cut_off_is_not_run() {
    let cut = Reply::new()
        .reasoning("Hm.")
        .raw_call("apply_patch", &patch_text("alpha", "beta"))
        .length_stop();
    let world = World::with_replies(one_file(), [cut]).on(Flavor::OpenAi);

    world.ask("Edit.");

    assert_has!(world.results()[0], "output limit");
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
}

#[test]
fn a_gateway_that_refuses_custom_tools_gets_a_function_even_for_earlier_calls() {
    let refusal = r#"{"error":{"message":"Unsupported Responses tool type: 'custom'","type":"invalid_request_error"}}"#;
    let replies = [
        Reply::new()
            .reasoning("Hm.")
            .call("apply_patch", patch("alpha", "beta")),
        Reply::raw(400, refusal),
        Reply::tool("apply_patch", patch("beta", "gamma")),
    ];
    let world = World::with_replies(one_file(), replies).on(Flavor::OpenAi);

    world.ask("Edit.");

    let last = world.last_request();
    assert!(last.tools.iter().all(|tool| !tool.is_custom));
    assert_eq!(items(&last, "function_call").len(), 2);
    assert_eq!(world.repo.read("a.txt"), "gamma\n");
}

#[test]
fn a_child_on_another_model_gets_that_models_way() {
    let world = World::with_replies(one_file(), [spawn(&["editor"])]);
    world.configure(format!(
        "[agents.editor]\nmodel = \"{}\"\n",
        Flavor::OpenAi.model()
    ));
    let mut command = world.command(&["-p", "Edit."]);
    command.envs(world.provider.env(Flavor::OpenAi));

    assert!(command.output().unwrap().status.success());

    assert_eq!(edit_tools(&world.requests_of("editor")[0]), ["apply_patch"]);
    assert_eq!(
        edit_tools(&world.last_request()),
        ["str_replace", "write_file"]
    );
}
