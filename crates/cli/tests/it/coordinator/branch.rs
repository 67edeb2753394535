//! `--branch`: commits in place of edits to the user's files.

use consort_testkit::{Reply, Repo};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    COORDINATE, calls, change_of, finish, is_worker, lead_results, obey, one_file_in_git,
    repeat_results, sample, scripted, task, unmerged,
};
use crate::{
    assert_has,
    world::{Gate, World, agent_of, eventually, read, replace, shell, task_of, write},
};

const BRANCH: [&str; 2] = ["--branch", "topic/x"];
const NO_BAD: &str = "! grep -r --include=*.txt bad .";

fn git(world: &World, args: &[&str]) -> String {
    world.repo.run_git(args).trim_end().to_owned()
}

/// Of the branch's own commits, sorted.
fn subjects(world: &World) -> Vec<String> {
    let log = git(world, &["log", "--format=%s", "HEAD..topic/x"]);
    let mut subjects: Vec<_> = log.lines().map(String::from).collect();
    subjects.sort();
    subjects
}

/// The user's index, `HEAD`, and every file that differs from them.
fn users_state(world: &World) -> Vec<Vec<u8>> {
    let list = "git rev-parse HEAD; git --no-optional-locks status --short --ignored; cat *.*";
    vec![
        world.repo.sh(list).stdout,
        world.repo.read_bytes(".git/index"),
        world.repo.read_bytes(".git/HEAD"),
    ]
}

fn described(description: &str, prompt: &str) -> Value {
    task(prompt, json!({ "description": description }))
}

/// Runs the default lead on the branch, and returns its JSON result.
#[track_caller]
fn lead(world: &World, flags: &[&str], prompt: &str, status: i32) -> Value {
    let rest = ["--output-format", "json", "-p", prompt];
    let ran = world.run(&[&BRANCH, flags, &rest].concat());
    ran.exited(status).json()
}

#[test]
fn each_task_is_a_commit_and_everyone_sees_the_branch_and_not_the_users_files() {
    let writers = [
        described(
            "Add b",
            "MEET 3\nRUN echo beta > b.txt; echo Wrote the second file.",
        ),
        described("Add c", "MEET 3\nRUN echo gamma > c.txt"),
        task(
            "MEET 3\nRUN echo delta > d.txt",
            json!({ "description": "Add d", "isolation": "none" }),
        ),
    ];
    let readers = ["research", "verification", "implementation"]
        .map(|phase| task("RUN cat a.txt b.txt c.txt", json!({ "phase": phase })));
    let replies = [
        calls("Task", writers),
        calls("Task", readers),
        read(&["a.txt", "b.txt"]),
    ];
    let world = scripted(one_file_in_git(), replies);
    git(&world, &["config", "user.name", "A User"]);
    world.repo.write("a.txt", "bad and uncommitted\n");
    let before = users_state(&world);

    let flags = ["--check", NO_BAD, "--output-format", "json", "-p", "Go."];
    let ran = world
        .run(&[&COORDINATE[..], &BRANCH, &flags].concat())
        .succeeded();

    assert_eq!(users_state(&world), before);
    assert_has!(ran.stderr, "your uncommitted work in 1 file is left out");
    assert_eq!(subjects(&world), ["Add b", "Add c", "Add d"]);
    let finish = ran.json();
    let commit = change_of(&finish, "b.txt")["ref"].as_str().unwrap();
    git(&world, &["merge-base", "--is-ancestor", commit, "topic/x"]);
    let shown = git(&world, &["show", "--format=%an%n%B", "--name-only", commit]);
    assert_has!(shown, "A User\nAdd b\n\n", "Wrote the second file.", NO_BAD);
    assert!(shown.ends_with("\n\nb.txt"), "{shown}");
    let results = lead_results(&world);
    for seen in &results[3..6] {
        assert_has!(seen, "alpha\nbeta\ngamma");
    }
    assert_has!(results[6], "alpha", "beta");
    assert!(!world.sent("and uncommitted"));
    assert_eq!(unmerged(&world), [""; 0]);
}

#[test]
fn a_commit_names_accepted_test_changes_and_no_secret() {
    let command = sample::run(&[sample::spoil("a"), sample::rewrite_test("a")]);
    let secret = "hunter2-9f8e7d6c5b4a";
    let replies = [calls(
        "Task",
        [described(&format!("Use {secret}"), &command)],
    )];
    let world = scripted(sample::project(&["a"], &[]), replies);
    world.repo.write(".env", format!("PASSWORD={secret}\n"));
    let flags = ["--check", sample::CHECK, "--allow-test-changes"];

    finish(&world, &[&BRANCH[..], &flags].concat(), 0);

    let message = git(&world, &["log", "-1", "--format=%B", "topic/x"]);
    assert_has!(
        message,
        "1 test passed",
        "It changes the tests:",
        "test_a",
        "--allow-test-changes"
    );
    assert!(!message.contains(secret), "{message}");
}

#[test]
fn a_teammate_makes_a_commit_for_each_task_on_the_board() {
    let tasks = [
        ("Add b", "RUN echo b > b.txt"),
        ("Add c", "RUN echo c > c.txt"),
    ]
    .map(|(subject, description)| json!({ "subject": subject, "description": description }));
    let team = json!({ "team_name": "docs", "task": "Add.", "agents": [{ "name": "one" }] });
    let replies = [calls("TaskCreate", tasks), Reply::tool("TeamCreate", team)];
    let world = scripted(one_file_in_git(), replies);

    finish(&world, &BRANCH, 0);

    assert_eq!(subjects(&world), ["Add b", "Add c"]);
}

#[test]
fn a_leads_own_edits_are_mended_and_committed_and_the_conversation_keeps_its_branch() {
    let replies = [
        write("b.txt", "bad\n"),
        Reply::say("Added it."),
        shell("echo beta > b.txt"),
        Reply::say("Added a good b."),
        shell("cat b.txt a.txt > c.txt"),
    ];
    let world = World::with_replies(one_file_in_git(), replies);
    let before = users_state(&world);

    let first = lead(&world, &["--check", NO_BAD], "Add b\n\nMake it good.", 0);
    world.run(&["-p", "-c", "Add c"]).succeeded();

    assert_eq!(users_state(&world), before);
    assert!(world.sent("Your edits were not committed"));
    assert_eq!(subjects(&world), ["Add b", "Add c"]);
    assert_eq!(git(&world, &["show", "topic/x:c.txt"]), "beta\nalpha");
    let commit = git(&world, &["rev-parse", "topic/x~"]);
    assert_eq!(change_of(&first, "b.txt")["ref"], commit.as_str());
    let checks = json!([{ "command": NO_BAD, "passed": true, "summary": "exit code 0" }]);
    assert_eq!(first["checks"], checks);
    assert_has!(git(&world, &["log", "-1", &commit]), "Added a good b.");
}

#[test]
fn a_leads_edits_that_fail_stay_off_the_branch_and_can_be_taken_up_after_a_drop() {
    let world = World::new(one_file_in_git(), |request| match request.step() {
        0 => write("b.txt", "bad\n"),
        _ if task_of(request) == "Mend it" && request.last_results().is_empty() => {
            shell("sed -i s/bad/good/ b.txt")
        }
        _ => Reply::say("Done."),
    });

    let finish = lead(&world, &["--check", NO_BAD], "Add b", 4);

    assert_eq!(subjects(&world), [""; 0]);
    assert_eq!(
        change_of(&finish, "b.txt")["ref"],
        unmerged(&world)[0].as_str()
    );
    let dropped = world.run(&["work", "drop", "main"]).succeeded().stdout;
    assert!(
        world
            .repo
            .sh(dropped.lines().last().unwrap())
            .status
            .success()
    );
    world.run(&["-p", "-c", "Mend it"]).succeeded();
    assert_eq!(git(&world, &["show", "topic/x:b.txt"]), "good");
}

#[test]
fn a_file_that_git_would_filter_stays_off_the_branch_for_the_user_to_commit() {
    let repo = Repo::git(&[(".gitattributes", "b.txt filter=crypt\n")]);
    let world = World::with_replies(repo, [write("b.txt", "plain\n")]);

    let finish = lead(&world, &["--check", "true"], "Add b", 4);

    assert_eq!(subjects(&world), [""; 0]);
    assert_has!(finish.to_string(), "b.txt through the filter `crypt`");
    world.run(&["work", "apply", "main"]).succeeded();
    assert_eq!(world.repo.read("b.txt"), "plain\n");
}

#[test]
fn until_runs_in_the_leads_copy_and_guards_its_tests() {
    let cheat = shell(&sample::skip_test("a"));
    let mend = shell(&format!("sed -i /skip/d test_a.py; {}", sample::fix("a")));
    let replies = [cheat, Reply::say("Done."), mend];
    let world = World::with_replies(sample::project(&[], &["a"]), replies);
    let before = users_state(&world);

    lead(&world, &["--until", sample::CHECK], "Fix a", 0);

    assert!(world.sent("the tests were changed"));
    assert_eq!(
        git(&world, &["diff", "--name-only", "HEAD", "topic/x"]),
        "a.py"
    );
    assert_eq!(users_state(&world), before);
}

#[test]
fn max_mode_commits_the_winner_and_its_reviewers_read_it() {
    let world = World::new(one_file_in_git(), |request| {
        let has_acted = !request.last_results().is_empty();
        match agent_of(request) {
            "editor" if !has_acted => {
                Reply::tool("str_replace", replace("a.txt", "alpha", "omega"))
            }
            "lead" if request.step() == 0 => {
                let params = json!({ "prompts": ["Keep it small"] });
                let agent = json!({ "agent_type": "editor-multi-prompt", "params": params });
                Reply::tool("spawn_agents", json!({ "agents": [agent] }))
            }
            _ => Reply::say("Done."),
        }
    });

    lead(&world, &["--mode", "max"], "Say omega", 0);

    assert_eq!(subjects(&world), ["Say omega"]);
    assert_eq!(world.repo.read("a.txt"), "alpha\n");
    assert!(world.requests_of("code-reviewer")[0].contains("+omega"));
}

#[test]
fn a_killed_run_goes_on_with_its_branch_and_commits_nothing_twice() {
    let (gate, waiting) = Gate::pair();
    let world = World::new(one_file_in_git(), move |request| {
        if is_worker(request) {
            if request.step() > 0 && request.contains("c.txt") {
                waiting.wait();
            }
            return obey(request);
        }
        match request.step() {
            0 => calls("Task", [described("Add b", "RUN echo beta > b.txt")]),
            1 => calls("Task", [described("Copy b", "RUN cp b.txt c.txt")]),
            _ => repeat_results(request),
        }
    });
    let before = users_state(&world);
    let live = world.attend(&[&COORDINATE[..], &BRANCH, &["--check", NO_BAD, "Go."]].concat());
    eventually("the second worker has edited", || {
        let requests = world.provider.requests();
        let mut of_workers = requests.iter().filter(|it| is_worker(it));
        of_workers.any(|it| it.step() > 0 && it.contains("c.txt"))
    });
    live.signal(Signal::KILL);
    drop(live);
    gate.open();

    let resumed = world.run(&["-p", "-c", "--output-format", "json"]);

    let finish = resumed.succeeded().json();
    assert_eq!(subjects(&world), ["Add b", "Copy b"]);
    for (file, revision) in [("b.txt", "topic/x~"), ("c.txt", "topic/x")] {
        let commit = git(&world, &["rev-parse", revision]);
        assert_eq!(change_of(&finish, file)["ref"], commit.as_str());
    }
    assert_eq!(users_state(&world), before);
}

#[test]
fn a_branch_that_cannot_be_made_is_a_usage_error_before_any_model_call() {
    let with_branch = one_file_in_git();
    with_branch.run_git(&["branch", "topic/x"]);
    let without_commits = Repo::plain(&[("a.txt", "")]);
    without_commits.run_git(&["init", "-q"]);
    for (repo, name, cause) in [
        (with_branch, "topic/x", "already exists"),
        (one_file_in_git(), "two words", "not a valid name"),
        (one_file_in_git(), "", "not a valid name"),
        (
            Repo::plain(&[("a.txt", "")]),
            "x",
            "not in a git repository",
        ),
        (without_commits, "x", "no commit yet"),
    ] {
        let world = World::with_replies(repo, []);

        let refused = world.run(&["--branch", name, "-p", "Go."]).exited(2);

        assert_has!(refused.stderr, cause);
        assert_eq!(world.provider.requests().len(), 0);
    }
}
