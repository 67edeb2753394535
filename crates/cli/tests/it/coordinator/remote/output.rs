//! What is shown of a command's output on a runner.

use consort_testkit::Repo;

use super::{configure, results, workers};
use crate::{
    assert_has,
    coordinator::{COORDINATE, coordinate, one_file_in_git},
    world::Live,
};

#[test]
fn no_part_of_a_named_secret_shows_where_output_is_cut_or_comes_in_pieces() {
    // They are like ordinary words, so only their values give them away.
    const VARIABLE: &str = "marmalade.and.porridge.for.breakfast";
    const IN_FILE: &str = "dumplings.with.gooseberries.at.supper";
    let repo = Repo::git(&[("a.txt", "alpha\n"), (".gitignore", ".env\n")]);
    repo.write(".env", format!("DB_PASSWORD={IN_FILE}\n"));
    repo.write(
        "long.sh",
        r#". ./.env; for _ in $(seq 2000); do printf '%s ' $API_SECRET $DB_PASSWORD; done"#,
    );
    repo.write(
        "slow.sh",
        r#"printf %s "${API_SECRET:0:20}"; sleep 2; echo "${API_SECRET:20}""#,
    );
    let world = workers(
        repo,
        &[&[
            "bash long.sh",
            r#"@run_terminal_command {"command": "bash slow.sh", "timeout_seconds": 1}"#,
            r#"@background_job {"id": 1, "wait_seconds": 60}"#,
        ]],
    );
    configure(&world, "env = ['API_SECRET']\nfiles = ['.env']");
    let flags = ["--runner", "far", "--check", "", "-p", "Go."];
    let mut command = world.command(&[&COORDINATE[..], &flags].concat());
    command.env("API_SECRET", VARIABLE);

    let mut live = Live::start(command);
    live.finish(0);

    let mut shown = results(&world).concat();
    assert_has!(
        shown,
        "bytes left out",
        "[redacted API_SECRET]",
        "[redacted DB_PASSWORD]"
    );
    for event in live.seen_of("tool_progress") {
        shown += &event.to_string();
    }
    for word in [VARIABLE, IN_FILE]
        .join(".")
        .split('.')
        .filter(|word| word.len() > 4)
    {
        assert!(!shown.contains(word), "`{word}` was shown");
    }
}

#[test]
fn a_test_runs_passing_lines_are_left_out() {
    let repo = one_file_in_git();
    let lines = "for n in $(seq 200); do echo \"test case_$n ... ok\"; done; echo 'test result: ok. 200 passed; 0 failed'";
    repo.write("cargo", lines);
    let world = workers(repo, &[&["chmod +x cargo", "./cargo test"]]);
    configure(&world, "");

    coordinate(&world, &["--runner", "far", "--check", ""]);

    let result = &results(&world)[1];
    assert_has!(result, "200 passed");
    assert!(!result.contains("case_100"), "{result}");
}
