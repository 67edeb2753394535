//! Every way to a model, the journal, a trace or a recording passes the one judge.

use std::fs;

use consort_testkit::{Reply, Repo};
use serde_json::json;

use super::assert_withheld;
use super::samples::{Samples, leaks};
use crate::assert_has;
use crate::world::{World, read, replace, shell};

#[test]
fn no_source_of_text_gets_a_secret_to_a_model_or_a_stored_file() {
    let mut samples = Samples::new(1);
    let mut secrets = Vec::new();
    let mut from = |source: &str| {
        let token = samples.github_token();
        secrets.push(token.clone());
        format!("{source} says {token}\n")
    };
    let hook = |command: &str| json!([{ "hooks": [{ "type": "command", "command": command }] }]);
    let hooks = json!({ "hooks": {
        "UserPromptSubmit": hook("cat before.txt"),
        "PostToolUse": hook("cat after.txt >&2; exit 2"),
    }});
    let repo = Repo::git(&[
        (".claude/settings.json", &hooks.to_string()),
        ("before.txt", &from("one hook")),
        ("after.txt", &from("another hook")),
        ("AGENTS.md", &from("the guide")),
        ("a.txt", &from("a file")),
        ("failure.txt", &from("a failure")),
        ("changed.txt", ""),
    ]);
    repo.write("changed.txt", from("a diff"));
    let prompt = from("the prompt");
    let piped = from("the pipe");
    let replies = [
        read(&["a.txt"]),
        Reply::tool(
            "propose_str_replace",
            replace("a.txt", "a file", "the file"),
        ),
        shell("git diff"),
        shell("touch b.txt; cat failure.txt; exit 1"),
    ];
    let world = World::with_replies(repo, replies);
    let recording = world.home().join("run.jsonl");

    let arguments = [
        "-p",
        "--trust",
        "--output-format",
        "stream-json",
        "--record",
        recording.to_str().unwrap(),
        &prompt,
    ];
    let events = world.run_with_input(&arguments, piped).succeeded().stdout;

    assert_withheld(&world, &secrets);
    for source in [
        "one hook",
        "another hook",
        "the guide",
        "a file",
        "a failure",
        "a diff",
        "the prompt",
        "the pipe",
    ] {
        assert!(
            world.sent(&format!("{source} says [redacted GitHub token]")),
            "{source}"
        );
    }
    let mut journal = String::new();
    for file in fs::read_dir(world.consort_home().join("journal")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        journal += &String::from_utf8_lossy(&bytes);
    }
    let trace = world.run(&["trace", "-o", "-"]).succeeded().stdout;
    let recording = fs::read_to_string(recording).unwrap();
    for (name, text) in [
        ("events", events),
        ("journal", journal),
        ("trace", trace),
        ("recording", recording),
    ] {
        assert!(
            text.contains("a file says [redacted"),
            "the {name} lack the result"
        );
        for secret in &secrets {
            assert!(!leaks(&text, secret), "{secret} is in the {name}");
        }
    }
}

#[test]
fn long_output_is_redacted_before_it_is_cut_or_spilled() {
    let mut samples = Samples::new(2);
    // With nothing but secrets, every cut falls in one.
    let mut secrets: Vec<String> = (0..1200).map(|_| samples.github_token()).collect();
    let (key, lines) = samples.private_key("");
    let repo = Repo::plain(&[("long.txt", &format!("{}\n{key}", secrets.join(" ")))]);
    secrets.extend(lines);
    let replies = [
        shell("cat long.txt"),
        shell("tail -c 300 $TMPDIR/output-*.log | head -c 200; head -c 30 $TMPDIR/output-*.log"),
        read(&["long.txt"]),
        Reply::tool("code_search", json!({ "pattern": &secrets[600][4..9] })),
    ];
    let world = World::with_replies(repo, replies);

    world.ask("Go.");

    let results = world.results().join("\n");
    assert!(
        !secrets.iter().any(|secret| leaks(&results, secret)),
        "{results}"
    );
    assert_has!(
        world.results()[0],
        "bytes left out",
        "The full output is in"
    );
    assert_has!(
        world.results()[1],
        "[redacted private key]",
        "[redacted GitHub token]"
    );
    assert_has!(world.results()[3], "long.txt", "[redacted GitHub token]");
}

#[test]
fn a_job_that_is_read_in_the_middle_of_a_secret_gives_neither_half() {
    let token = Samples::new(3).github_token();
    let repo = Repo::plain(&[
        ("first", &format!("got {}", &token[..22])),
        ("second", &token[22..]),
    ]);
    let job = "cat first; touch begun; until [ -e go ]; do sleep 0.01; done; cat second";
    let replies = [
        Reply::tool(
            "run_terminal_command",
            json!({ "command": job, "process_type": "BACKGROUND" }),
        ),
        shell("until [ -e begun ]; do sleep 0.01; done"),
        Reply::tool("background_job", json!({ "id": 1 })),
        shell("touch go"),
        Reply::tool("background_job", json!({ "id": 1, "wait_seconds": 60 })),
    ];
    let world = World::with_replies(repo, replies);

    world.ask("Go.");

    assert_withheld(&world, &[token]);
    assert_has!(world.results()[4], "[redacted GitHub token]");
}
