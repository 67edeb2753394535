//! What a replay must notice.

use consort_testkit::{Reply, Repo};

use super::{ReplayFixture, notes};
use crate::{
    assert_has,
    world::{agent_of, read, shell, workers},
};

#[test]
fn another_prompt_or_root_agent_fails_before_anything_runs() {
    let fixture = ReplayFixture::simple();
    let world = ReplayFixture::simple().fresh_world();

    let ran = fixture.replay_in(&world, &["Stop."]).exited(1);
    assert_has!(
        ran.stderr,
        "run.jsonl:2",
        "the prompt differs",
        "recorded: Go.",
        "now: Stop.",
        "unused: 4 of 4"
    );
    let ran = fixture
        .replay_in(&world, &["--mode", "fast", "Go."])
        .exited(1);
    assert_has!(ran.stderr, "the root agent is `base-fast`, and was `base`");
    assert!(!world.repo.exists("b.txt"));
}

#[test]
fn a_changed_file_instruction_or_outcome_is_named_with_its_step() {
    let fixture = ReplayFixture::simple();
    for (path, content, pieces) in [
        (
            "a.txt",
            Some("alpha\nwait = 60s\n"),
            [
                "step 2 of `main`",
                "`read_files` differs",
                "60s",
                "3 of 4 (3 for `main`)",
            ],
        ),
        (
            "AGENTS.md",
            Some("Ramble.\n"),
            [
                "step 1 of `main`",
                "`instruction files` differs",
                "Be brief.",
                "Ramble.",
            ],
        ),
        (
            "c.txt",
            Some("delta\n"),
            [
                "step 4 of `main`",
                "`run_terminal_command` differs",
                "recorded: gamma",
                "now: delta",
            ],
        ),
        (
            "c.txt",
            None,
            [
                "step 4 of `main`",
                "is a failure, and was a success",
                "No such file",
                "1 of 4",
            ],
        ),
    ] {
        let world = fixture.fresh_world();
        match content {
            Some(content) => world.repo.write(path, content),
            None => std::fs::remove_file(world.repo.path().join(path)).unwrap(),
        }

        let finish = fixture
            .replay_in(&world, &["--output-format", "json", "Go."])
            .exited(1)
            .json();

        assert_eq!(finish["status"], "failed");
        for piece in &pieces {
            assert_has!(finish["text"].as_str().unwrap(), piece);
        }
    }
}

#[test]
fn a_child_that_strays_is_named_and_stops_the_whole_turn() {
    let fixture = ReplayFixture::new(notes, |request| match (agent_of(request), request.step()) {
        ("lead", 0) => workers(&["a.txt", "c.txt"]),
        ("worker", 0) => read(&[&crate::world::task_of(request)]),
        _ => Reply::say("Done."),
    });
    fixture.record(&["Go."]).succeeded();
    let world = fixture.fresh_world();
    world.repo.write("c.txt", "delta\n");

    assert_has!(
        fixture.replay_in(&world, &[]).exited(1).stderr,
        "step 2 of `worker-2`",
        "delta",
        "1 for `main`"
    );
}

const AGENT: &str = "export default {
  id: 'own', systemPrompt: 'Be kind.', toolNames: ['read_files'], outputMode: 'structured_output',
  *handleSteps() {
    yield 'STEP'
    yield { toolName: 'run_terminal_command', input: { command: 'true' }, includeToolCall: false }
    yield 'STEP'
    yield { toolName: 'set_output', input: { mark: 1 } }
  },
}";

#[test]
fn every_kind_of_change_to_an_agent_is_noticed() {
    let fixture = ReplayFixture::with_replies(|| Repo::plain(&[(".agents/own.ts", AGENT)]), []);
    fixture
        .record(&["--trust", "--agent", "own", "Go."])
        .succeeded();
    let last = "yield { toolName: 'set_output', input: { mark: 1 } }";
    let forget = "yield { toolName: 'set_messages', input: { messages: [] }, includeToolCall: false }; yield 'STEP'";
    for (old, new, said) in [
        ("Be kind.", "Be stern.", "`systemPrompt` differs"),
        (
            "['read_files']",
            "['read_files', 'glob']",
            "`toolNames` differs",
        ),
        (
            "id: 'own',",
            "id: 'own', model: 'openai/gpt-5',",
            "`model` differs",
        ),
        ("'true'", "'false'", "`run_terminal_command` is a failure"),
        ("mark: 1", "mark: 2", "the output differs"),
        (last, "", "did not make the call to `set_output`"),
        (
            last,
            "yield 'STEP'",
            "step 3 of `main`: the recording has no reply",
        ),
        (
            "yield 'STEP'\n    yield { toolName: 'set_output'",
            "return\n    yield { toolName: 'set_output'",
            "ended early",
        ),
        ("yield 'STEP'", forget, "it calls `set_messages`"),
    ] {
        let world = fixture.fresh_world();
        world
            .repo
            .write(".agents/own.ts", AGENT.replacen(old, new, 1));

        assert_has!(
            fixture.replay_in(&world, &["--trust"]).exited(1).stderr,
            said
        );
    }
    let world = fixture.fresh_world();
    world.repo.write(
        ".agents/own.ts",
        format!("// A remark.\n{AGENT}").replace('\n', "\r\n"),
    );
    fixture.replay_in(&world, &["--trust"]).succeeded();
}

#[test]
fn a_loose_replay_notices_only_outcomes_and_can_refresh_the_recording() {
    let fixture = ReplayFixture::simple();
    let reworded = || {
        let world = fixture.fresh_world();
        world.repo.write("AGENTS.md", "Ramble.\n");
        world.repo.write("c.txt", "delta\n");
        world
    };
    let refresh = ["--loose", "--record", &fixture.file()];
    let before = fixture.text();

    let broken = reworded();
    std::fs::remove_file(broken.repo.path().join("c.txt")).unwrap();
    assert_has!(
        fixture.replay_in(&broken, &refresh).exited(1).stderr,
        "is a failure, and was a success"
    );
    assert_eq!(fixture.text(), before);

    fixture.replay_in(&reworded(), &refresh).succeeded();
    fixture.replay_in(&reworded(), &[]).succeeded();
    fixture.replay_in(&fixture.fresh_world(), &[]).exited(1);
}

#[test]
fn after_a_command_values_may_vary_only_in_the_files_that_were_written() {
    let search = Reply::tool("code_search", serde_json::json!({ "pattern": "wait =" }));
    for look in [read(&["log.txt", "a.txt"]), search] {
        let command = shell("echo \"wait = 0.$RANDOM${RANDOM}s\" > log.txt");
        let fixture = ReplayFixture::with_replies(notes, [command, look]);
        fixture.record(&["Go."]).succeeded();
        fixture.replay(&[]);
        let changed = fixture.fresh_world();
        changed.repo.write("a.txt", "alpha\nwait = 60s\n");

        let ran = fixture.replay_in(&changed, &[]).exited(1);

        assert_has!(ran.stderr, "a.txt, which the replay has not written", "60s");
    }
}
