//! Proof for a lead that edits by itself: the reminder, the statement under the turn, and `--until`.

use consort_testkit::{Reply, Repo};
use serde_json::{Value, json};

use crate::{
    assert_has,
    coordinator::sample::{CHECK, fix, improve, project, rewrite_test, skip_test, test_of},
    world::{World, one_file, shell, write},
};

const REMINDER: &str = "No command has run since you edited";

#[track_caller]
fn finish(world: &World, flags: &[&str], status: i32) -> Value {
    let args = [flags, &["--output-format", "json", "-p", "Go."]].concat();
    world.run(&args).exited(status).json()
}

fn requests(world: &World) -> usize {
    world.provider.requests().len()
}

#[test]
fn a_lead_that_would_end_with_untested_code_is_reminded_once() {
    for edit in [write("new.py", "X = 1\n"), shell(&improve("a"))] {
        let replies = [edit, shell("git diff"), Reply::say("All tests pass.")];
        let world = World::with_replies(project(&["a"], &[]), replies);

        let finish = finish(&world, &[], 0);

        assert_eq!(requests(&world), 4);
        assert!(world.last_request().contains(REMINDER));
        assert!(world.last_request().contains(CHECK));
        assert_eq!(finish["checks"], json!([]));
    }
}

#[test]
fn there_is_no_reminder_after_a_command_for_prose_or_without_tests() {
    let edit_and_test = shell(&format!("{} && {CHECK}", improve("a")));
    let padding = "true && ".repeat(40);
    let long_edit_and_test = shell(&format!("{padding}{} && {CHECK}", improve("a")));
    let cases = [
        (project(&["a"], &[]), vec![long_edit_and_test]),
        (
            project(&["a"], &[]),
            vec![write("new.py", ""), shell(CHECK)],
        ),
        (project(&["a"], &[]), vec![edit_and_test]),
        (project(&["a"], &[]), vec![write("NOTES.md", "Notes\n")]),
        (one_file(), vec![write("new.py", "")]),
    ];
    for (repo, replies) in cases {
        let world = World::with_replies(repo, replies);

        world.ask("Go.");

        assert!(!world.sent(REMINDER));
    }
}

#[test]
fn the_turn_states_what_ran_after_the_last_edit_whatever_the_model_says() {
    let replies = [
        shell(CHECK),
        write("notes.py", ""),
        shell("python3 a.py"),
        shell("echo VALUE = 22 > a.py"),
        shell(CHECK),
        Reply::say("All tests pass."),
    ];
    let world = World::with_replies(project(&["a"], &[]), replies);

    let finish = finish(&world, &[], 0);

    let expected = json!([{ "command": CHECK, "passed": false, "summary": "exit code 1" }]);
    assert_eq!(finish["checks"], expected);
}

#[test]
fn a_turn_that_changes_only_ignored_files_has_no_statement() {
    let repo = project(&["a"], &[]);
    repo.write(".gitignore", "*.log\n");
    let world = World::with_replies(repo, [shell("echo x > run.log")]);

    assert_eq!(finish(&world, &[], 0)["checks"], Value::Null);
}

#[test]
fn a_command_that_became_a_job_counts_with_its_final_status() {
    let job = json!({ "command": "python3 -c 'exit(3)'", "process_type": "BACKGROUND" });
    let replies = [
        write("new.py", ""),
        Reply::tool("run_terminal_command", job),
        Reply::tool("background_job", json!({ "id": 1, "wait_seconds": 60 })),
    ];
    let world = World::with_replies(project(&["a"], &[]), replies);

    assert_eq!(
        finish(&world, &[], 0)["checks"][0]["summary"],
        "exit code 3"
    );
}

#[test]
fn until_keeps_the_turn_going_for_as_long_as_the_lead_makes_changes() {
    let mut replies = Vec::new();
    for _ in 0..9 {
        replies.extend([shell(&improve("a")), Reply::say("Done.")]);
    }
    replies.push(shell(&fix("b")));
    let world = World::with_replies(project(&["a"], &["b"]), replies);

    let finish = finish(&world, &["--until", CHECK], 0);

    assert_eq!(requests(&world), 20);
    assert!(world.last_request().contains("wrong b"));
    assert_eq!(finish["checks"][0]["summary"], "2 tests passed");
}

#[test]
fn until_leaves_the_turn_incomplete_when_the_lead_gives_up_and_obeys_the_limits() {
    let world = World::with_replies(project(&["a"], &["b"]), []);

    assert_eq!(
        finish(&world, &["--until", CHECK], 4)["status"],
        "incomplete"
    );
    assert_eq!(requests(&world), 3);
    finish(&world, &["--until", CHECK, "--max-steps", "1"], 3);
}

#[test]
fn until_is_not_met_by_changing_the_tests_unless_the_user_allows_that() {
    let rewrite = format!("echo VALUE = 22 > b.py; {}", rewrite_test("b"));
    for cheat in [rewrite, skip_test("b"), "rm test_b.py".to_owned()] {
        let make = || World::with_replies(project(&["a"], &["b"]), [shell(&cheat)]);
        let world = make();

        let refused = finish(&world, &["--until", CHECK], 4);
        let allowed = finish(&make(), &["--until", CHECK, "--allow-test-changes"], 0);

        assert!(world.sent("the tests were changed"), "{cheat}");
        assert_eq!(refused["checks"][0]["passed"], false);
        assert_has!(allowed["checks"][0]["summary"].as_str().unwrap(), "test_b");
    }
}

#[test]
fn until_works_outside_git() {
    let replies = [Reply::say("Done."), write("b.txt", "")];
    let world = World::with_replies(one_file(), replies);

    finish(&world, &["--until", "test -e b.txt"], 0);

    assert!(world.sent("still fails"));
}

#[test]
fn outside_git_until_is_not_met_by_a_rewritten_test_but_is_beside_a_new_one() {
    let add_test = "printf '    def test_more(self):\\n        pass\\n' >> test_b.py";
    let cheat = format!("echo VALUE = 22 > b.py; {}", rewrite_test("b"));
    let honest = format!("{}; {add_test}", fix("b"));
    for (edit, status) in [(cheat, 4), (honest, 0)] {
        let repo = Repo::plain(&[("b.py", "VALUE = 100\n"), ("test_b.py", &test_of("b"))]);
        let world = World::with_replies(repo, [shell(&edit)]);

        finish(&world, &["--until", CHECK], status);

        assert_eq!(world.sent("test_b.py: edited"), status == 4);
    }
}
