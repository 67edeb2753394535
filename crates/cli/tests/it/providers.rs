//! Models and their failures, as a user meets them.

use consort_testkit::{Failure, Flavor, Reply, Repo};
use serde_json::json;

use crate::{
    assert_has,
    world::{Ran, World, agent_of, one_file, read},
};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
    \0\0\0\nIDAT\x78\x9c\x63\x60\0\0\0\x02\0\x01\x48\xaf\xa4\x71\0\0\0\0IEND\xae\x42\x60\x82";

#[test]
fn one_conversation_passes_through_every_provider() {
    let mut world = World::new(one_file(), |request| {
        if request.last_results().is_empty() {
            Reply::new()
                .reasoning("Look first.")
                .call("read_files", json!({ "paths": ["a.txt"] }))
        } else {
            Reply::new()
                .reasoning("Now answer.")
                .text(format!("From {:?}.", request.flavor))
        }
    });
    world.ask("Begin.");

    for flavor in Flavor::ALL.into_iter().rev() {
        world = world.on(flavor);
        assert_eq!(
            world
                .run(&["-p", "-c", "-m", flavor.model(), "Go on."])
                .succeeded()
                .stdout,
            format!("From {flavor:?}.\n")
        );
    }

    assert_eq!(world.results().len(), 9);
    assert!(world.last_request().contains("From Gemini."));
}

#[test]
fn any_single_key_serves_all_three_roles() {
    for flavor in Flavor::ALL {
        let children = json!([{ "agent_type": "file-picker", "prompt": "alpha" }, { "agent_type": "code-reviewer" }]);
        let world = World::with_replies(
            one_file(),
            [Reply::tool("spawn_agents", json!({ "agents": children }))],
        );
        let world = world.on(flavor);

        world.ask("Go.");

        let [lead, fast, review] =
            ["lead", "file-picker", "code-reviewer"].map(|id| world.requests_of(id).remove(0));
        assert_eq!([lead.flavor, fast.flavor, review.flavor], [flavor; 3]);
        assert_eq!(lead.model, flavor.wire_model());
        assert_eq!(
            fast.model == lead.model,
            matches!(flavor, Flavor::Compatible | Flavor::Ollama)
        );
        assert_eq!(
            world.results(),
            ["## file-picker-1\nDone.\n\n## code-reviewer-2\nDone."]
        );
    }
}

#[test]
fn pictures_reach_the_model_from_the_prompt_and_from_read_files() {
    for flavor in Flavor::PROTOCOLS {
        let world = World::with_replies(one_file(), [read(&["shot.png"])]).on(flavor);
        world.repo.write("shot.png", PNG);

        world
            .run(&["-p", "--image", "shot.png", "What is this?"])
            .succeeded();

        let pictures = |index: usize| {
            world.provider.requests()[index]
                .images()
                .iter()
                .filter(|image| image.data == PNG)
                .count()
        };
        assert_eq!([pictures(0), pictures(1)], [1, 2], "{flavor:?}");
        assert_has!(
            world
                .run(&["-p", "--image", "a.txt", "And this?"])
                .exited(2)
                .stderr,
            "a.txt",
            "not a PNG"
        );
    }
}

#[test]
fn the_fixed_prompt_is_small() {
    for flavor in Flavor::PROTOCOLS {
        let repo = Repo::git(&[(".gitignore", ".venv\n")]);
        for number in 0..99 {
            repo.write(&format!("src/part_{}/module_{number}.py", number % 9), "");
        }
        repo.commit("Add the modules of all nine parts, under a subject of the usual length");
        repo.write(".venv/pyvenv.cfg", "");
        let world = World::with_replies(repo, []).on(flavor);
        for (mode, most) in [("default", 10_000), ("fast", 5_000)] {
            world.run(&["-p", "--mode", mode, "Hi."]).succeeded();
            let request = world.last_request();
            assert!(request.contains("module_0.py"));
            assert!(request.contains(".venv/bin/python"));
            // Git's state may be too late for the first request.
            let mut bytes = request.body.to_string().len();
            if !request.contains("Git, as") {
                bytes += 100;
            }
            println!("{flavor:?}, {mode}: {bytes} bytes");
            assert!(bytes <= most);
        }
    }
}

#[test]
fn a_stalled_stream_is_retried_in_view_and_then_fails() {
    let world = World::new(one_file(), |_| Reply::say("Half").then_hang());
    world.configure("[models]\nidle_timeout_seconds = 1\nmax_retries = 1");

    let ran = world.run(&["-p", "Go."]).exited(1);

    assert_has!(ran.stderr, "[main] retry 1", "error: ");
    assert_eq!(ran.stdout, "");
    assert_eq!(world.provider.requests().len(), 2);
}

#[test]
fn a_turn_that_the_provider_failed_goes_on_with_the_same_request() {
    let world = World::with_replies(
        one_file(),
        [read(&["a.txt"]), Reply::error(Failure::OutOfMoney)],
    );
    world.run(&["-p", "Go."]).exited(1);

    assert_eq!(world.run(&["-p", "-c"]).succeeded().stdout, "Done.\n");

    let requests = world.provider.requests();
    assert_eq!(requests.len(), 3);
    assert_eq!(requests[2].messages, requests[1].messages);
}

#[test]
fn a_cut_off_or_malformed_call_is_not_run_and_the_model_is_told() {
    for flavor in [Flavor::Anthropic, Flavor::OpenAi, Flavor::Compatible] {
        let cut = Reply::new().cut_off_call(
            "write_file",
            json!({ "path": "a.txt", "content": "x".repeat(200) }),
        );
        let malformed =
            Reply::new().raw_call("write_file", r#"{"path": "a.txt", "content": oops}"#);
        let world = World::with_replies(one_file(), [cut, malformed]).on(flavor);

        world.ask("Write.");

        assert_has!(world.results()[0], "not run", "output limit");
        assert_has!(world.results()[1], "JSON");
        assert_eq!(world.repo.read("a.txt"), "alpha\n");
    }
}

#[test]
fn calls_with_no_ids_or_a_plain_stop_run_with_distinct_ids() {
    for flavor in [Flavor::Compatible, Flavor::Gemini] {
        let twice = read(&["a.txt"])
            .call("read_files", json!({ "paths": ["a.txt"] }))
            .without_ids()
            .plain_stop();
        let world = World::with_replies(one_file(), [twice.clone(), twice]).on(flavor);

        let events = world
            .run(&["-p", "--output-format", "stream-json", "Read."])
            .succeeded()
            .events();

        let calls = events.iter().filter(|event| event["type"] == "tool_call");
        assert_eq!(
            calls
                .map(|call| call["toolCallId"].to_string())
                .collect::<std::collections::HashSet<_>>()
                .len(),
            4
        );
        assert_eq!(world.results(), ["==> a.txt <==\nalpha\n"; 4]);
    }
}

#[test]
fn a_small_local_window_is_an_error_and_never_a_silent_cut() {
    let mut world = World::with_replies(one_file(), []).on(Flavor::Ollama);
    world.provider = world.provider.window(4096);

    // This mode's instructions follow the request, so that Ollama would drop the request and keep them.
    let ran = world
        .run(&["-p", "--mode", "max", &"many words ".repeat(3000)])
        .exited(1);

    assert_has!(ran.stderr, "4096", "OLLAMA_CONTEXT_LENGTH");
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_misspelt_model_gets_a_suggestion() {
    let world = World::new(one_file(), |_| Reply::error(Failure::UnknownModel));

    let provider_slip = world
        .run(&["-p", "-m", "antropic/claude-opus-5-6", "Hi."])
        .exited(2);
    let model_slip = world
        .run(&["-p", "-m", "anthropic/claude-opsu-5-6", "Hi."])
        .exited(1);

    for Ran { stderr, .. } in [provider_slip, model_slip] {
        assert_has!(stderr, "Did you mean `anthropic/claude-opus-5-6`?");
    }
}

#[test]
fn the_configuration_sets_a_roles_model_or_one_agents_and_the_flag_beats_both() {
    let world = World::new(one_file(), |request| {
        match (agent_of(request), request.step()) {
            ("lead", 0) => crate::world::workers(&["Work."]),
            _ => Reply::say("Done."),
        }
    });
    world.configure(
        "[models]\nlead = 'anthropic/claude-sonnet-5-6'\n[agents.worker]\nmodel = 'anthropic/claude-haiku-5-5'",
    );

    world.ask("Go.");
    world
        .run(&["-p", "-m", "anthropic/claude-opus-5-6", "Go."])
        .succeeded();

    let models: Vec<_> = world
        .provider
        .requests()
        .iter()
        .map(|request| request.model.replace("claude-", ""))
        .collect();
    assert_eq!(
        models,
        [
            "sonnet-5-6",
            "haiku-5-5",
            "sonnet-5-6",
            "opus-5-6",
            "opus-5-6",
            "opus-5-6"
        ]
    );
}
