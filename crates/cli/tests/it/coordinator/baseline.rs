//! Merging while the check fails before any change.

use consort_testkit::{Reply, Repo};
use serde_json::json;

use super::{
    COORDINATE, coordinate, coordinate_incompletely, fields, finish, implement, is_worker,
    repeat_results,
    sample::{CHECK, fix, improve, project, run, spoil},
    scripted, state_of, world,
};
use crate::{assert_has, world::Gate};

#[test]
fn the_baseline_runs_beside_the_workers_and_its_failures_are_shown_at_once() {
    let (shown, script) = Gate::pair();
    let world = world(project(&["a"], &["b"]), move |request| {
        match request.step() {
            0 => {
                script.wait();
                Reply::tool("read_files", json!({ "paths": ["b.py"] }))
            }
            _ => Reply::say("Done."),
        }
    });
    let mut live = world.attend(&[&COORDINATE[..], &["Go."]].concat());

    let notice = live.expect(json!({ "type": "notice" }));
    shown.open();
    live.finish(0);

    let message = notice["message"].as_str().unwrap();
    assert_has!(
        message,
        "fails before any change",
        "test_b",
        "wrong b",
        "/check"
    );
    let requests = world.provider.requests();
    assert!(requests[0].contains(&format!("The check is `{CHECK}`")));
    assert!(requests[1].contains("wrong b"));
}

#[test]
fn fixes_that_are_green_only_together_land_together_with_no_question() {
    let prompts = [fix("b"), fix("c"), improve("a")].map(|command| run(&[command]));
    let world = scripted(project(&["a"], &["b", "c"]), [implement(&prompts)]);
    let mut live = world.attend(&[&COORDINATE[..], &["Go."]].concat());

    let finish = live.finish(0);

    assert_eq!(live.seen_of("approval_request").len(), 0);
    for file in ["a.py", "b.py", "c.py"] {
        assert_eq!(state_of(&finish, file), "merged");
    }
    assert_eq!(finish["checks"][0]["summary"], "3 tests passed");
}

#[test]
fn a_fix_that_was_kept_unmerged_lands_with_the_later_one_that_completes_it() {
    let replies = [fix("b"), fix("c")].map(|command| implement(&[run(&[command])]));
    let world = scripted(project(&["a"], &["b", "c"]), replies);

    let finish = finish(&world, &[], 0);

    assert_eq!(state_of(&finish, "b.py"), "merged");
    assert_eq!(world.repo.read("b.py"), "VALUE = 1\n");
    assert_eq!(super::unmerged(&world).len(), 0);
}

#[test]
fn headless_a_sound_change_on_a_red_baseline_needs_the_flag_and_a_faulty_one_never_lands() {
    for (flags, sound) in [(&[][..], "unmerged"), (&["--accept-failing"], "merged")] {
        let prompts = [run(&[improve("a")]), run(&[spoil("b")])];
        let world = scripted(project(&["a", "b"], &["c"]), [implement(&prompts)]);

        let finish = finish(&world, flags, 4);

        assert_eq!(finish["status"], "incomplete");
        assert_eq!(state_of(&finish, "a.py"), sound);
        assert_eq!(
            world.repo.read("a.py").contains("BETTER"),
            sound == "merged"
        );
        assert_eq!(state_of(&finish, "b.py"), "unmerged");
        assert_eq!(world.repo.read("b.py"), "VALUE = 1\n");
        for change in finish["changes"].as_array().unwrap() {
            let shown = world
                .repo
                .run_git(&["show", change["ref"].as_str().unwrap()]);
            assert_has!(shown, change["files"][0].as_str().unwrap());
        }
    }
}

#[test]
fn the_user_is_asked_once_and_the_answer_is_remembered_by_name() {
    let prompts = [run(&[improve("a")]), run(&[improve("b")])];
    let world = scripted(project(&["a", "b"], &["c"]), [implement(&prompts)]);
    let mut live = world.attend(&[&COORDINATE[..], &["Go."]].concat());

    let question = live.decide("once");
    live.finish(0);

    assert_has!(question["reason"].as_str().unwrap(), "test_c");
    assert_eq!(live.seen_of("approval_request").len(), 1);
    coordinate(&world, &[]);
    assert_eq!(world.repo.read("a.py").matches("BETTER").count(), 2);
    // Another failure is not covered.
    world.repo.write("b.py", "VALUE = 3\n");
    coordinate_incompletely(&world, &[]);
}

#[test]
fn a_run_that_stops_early_proves_nothing() {
    let stops_at_first_failure = format!("{CHECK} --failfast");
    let stops_before_the_tests = format!("sh lint.sh && {CHECK}");
    let stops_after_some_tests = format!("python3 -m unittest test_a && {CHECK}");
    for check in [
        stops_at_first_failure,
        stops_before_the_tests,
        stops_after_some_tests,
    ] {
        let repo = project(&["b", "c"], &["a"]);
        repo.write("lint.sh", "exit 1\n");
        let world = scripted(repo, [implement(&[run(&[spoil("b")])])]);

        coordinate_incompletely(&world, &["--check", &check, "--accept-failing"]);

        assert_eq!(world.repo.read("b.py"), "VALUE = 1\n", "{check}");
    }
}

#[test]
fn accepted_failures_do_not_excuse_a_later_step_that_a_change_breaks() {
    let check = format!("{CHECK} && ! grep BETTER a.py");
    let world = scripted(
        project(&["a"], &["b"]),
        [implement(&[run(&[improve("a")])])],
    );

    coordinate_incompletely(&world, &["--check", &check, "--accept-failing"]);

    assert_eq!(world.repo.read("a.py"), "VALUE = 1\n");
}

fn needs_env() -> Repo {
    let repo = project(&["a", "b"], &[]);
    for name in ["a", "b"] {
        let path = format!("test_{name}.py");
        let test =
            repo.read(&path) + "        self.assertIn('API_TOKEN=k3', open('.env').read())\n";
        repo.write(&path, &test);
    }
    repo.write(".env", "MODE=test\nAPI_TOKEN=k3Jq9xPzL0aW7vRt5Ym2\n");
    repo
}

#[test]
fn tests_that_cannot_run_without_a_secret_file_prove_nothing_until_it_is_granted() {
    let prompts = [run(&[improve("a")]), run(&[spoil("b")])];
    let world = scripted(needs_env(), [implement(&prompts)]);

    let ran = coordinate_incompletely(&world, &["--accept-failing"]);

    assert_has!(ran.stderr, "--allow 'Read(.env)'");
    assert_eq!(world.repo.read("a.py"), "VALUE = 1\n");
    assert_eq!(world.repo.read("b.py"), "VALUE = 1\n");

    let finish = finish(&world, &["--allow", "Read(.env)"], 4);

    assert_eq!(state_of(&finish, "a.py"), "merged");
    assert_eq!(state_of(&finish, "b.py"), "unmerged");
}

#[test]
fn a_port_that_the_tests_need_is_asked_for_and_the_baseline_runs_again() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let check = format!("bash -c ': </dev/tcp/127.0.0.1/{port}' && {CHECK}");
    let world = scripted(project(&["a"], &[]), [implement(&[run(&[improve("a")])])]);
    let mut live = world.attend(&[&COORDINATE[..], &["--check", &check, "Go."]].concat());

    let question = live.decide("once");

    assert_has!(question["action"].as_str().unwrap(), &port.to_string());
    assert_eq!(state_of(&live.finish(0), "a.py"), "merged");
}

#[test]
fn the_baseline_asks_for_a_known_service_as_it_connects_and_not_after_its_end() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    // Without the question, this would wait for good.
    let check = format!("until bash -c ': </dev/tcp/127.0.0.1/{port}'; do sleep 1; done; {CHECK}");
    let repo = project(&["a"], &[]);
    repo.write(
        ".env",
        format!("DATABASE_URL=postgres://localhost:{port}/app\n"),
    );
    let world = scripted(repo, [implement(&[run(&[improve("a")])])]);
    let mut live = world.attend(&[&COORDINATE[..], &["--check", &check, "Go."]].concat());

    let question = live.decide("once");

    assert_has!(question["action"].as_str().unwrap(), &port.to_string());
    assert_eq!(state_of(&live.finish(0), "a.py"), "merged");
}

#[test]
fn with_only_an_exit_status_the_change_that_turns_it_green_lands_and_one_that_hid_that_does_not() {
    let repo = Repo::git(&[("a.txt", "bad\n"), ("b.txt", "fine\n")]);
    let prompts = ["RUN echo fine > a.txt", "RUN echo bad > b.txt"];
    let world = scripted(repo, [implement(&prompts)]);

    let finish = finish(&world, &["--check", "! grep bad a.txt b.txt"], 4);

    assert_eq!(state_of(&finish, "a.txt"), "merged");
    assert_eq!(world.repo.read("b.txt"), "fine\n");
}

#[test]
fn the_check_gets_the_users_environment() {
    let check = r#"[ "$TERM" = xterm-256color ] && [ -z "$NO_COLOR" ] && [ "$EDITOR" = vi ]"#;
    let world = world(project(&["a"], &[]), |request| match request.step() {
        0 => implement(&[run(&[improve("a")])]),
        _ => repeat_results(request),
    });
    let mut command = world.command(&COORDINATE);
    command.args([
        "--check",
        check,
        "--output-format",
        "stream-json",
        "-p",
        "Go.",
    ]);
    command.envs([("TERM", "xterm-256color"), ("EDITOR", "vi")]);

    let events = crate::world::Ran::from(command.output().unwrap())
        .succeeded()
        .events();

    assert_eq!(fields(&events, "merge", "state").last().unwrap(), "merged");
    let told = |request: &consort_testkit::Request| request.contains("passes before any change");
    let requests = world.provider.requests();
    assert!(requests.iter().any(|it| !is_worker(it) && told(it)));
}

#[test]
fn an_accepted_failure_of_one_subtest_does_not_excuse_another() {
    let repo = project(&["a"], &[]);
    let test = "import a, unittest\nclass T(unittest.TestCase):\n  def test_each(self):\n    \
                for fails in [True, hasattr(a, 'BETTER')]:\n      with self.subTest(): self.assertFalse(fails)\n";
    repo.write("test_each.py", test);
    let world = scripted(repo, [implement(&[run(&[improve("a")])])]);

    let ran = coordinate_incompletely(&world, &["--accept-failing"]);

    assert_has!(ran.stdout, "test_each, subtest 2");
}

#[test]
fn a_change_to_a_part_that_the_detected_check_leaves_out_is_called_unchecked() {
    let manifest = r#"{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}"#;
    for (file, is_left_out) in [
        ("web/a.js", true),
        ("web/README.md", false),
        ("b.py", false),
    ] {
        let repo = project(&["a"], &[]);
        repo.write("web/package.json", manifest);
        let world = scripted(repo, [implement(&[format!("RUN touch {file}")])]);

        let ran = coordinate(&world, &[]);

        let warning = "runs no tests of web/, so the change there is unchecked";
        assert_eq!(ran.stderr.contains(warning), is_left_out, "{}", ran.stderr);
        assert_eq!(world.sent(warning), is_left_out);
    }
}

#[test]
fn the_user_hears_once_that_no_test_command_was_found_unless_they_turned_checks_off() {
    for (flags, expected) in [(&[][..], 1), (&["--check", ""], 0)] {
        let prompts = ["RUN touch b.txt", "RUN touch c.txt"];
        let world = scripted(
            consort_testkit::Repo::git(&[("a.txt", "a\n")]),
            [implement(&prompts)],
        );

        let ran = coordinate(&world, flags);

        let notices = ran.stderr.matches("No test command was found").count();
        assert_eq!(notices, expected, "{}", ran.stderr);
    }
}
