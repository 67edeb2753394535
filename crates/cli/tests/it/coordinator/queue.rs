//! How the queue finds who is at fault, and what it tells them.

use serde_json::json;

use super::{
    COORDINATE, coordinate, coordinate_incompletely, finish, implement,
    sample::{CHECK, fix, improve, project, run, spoil},
    scripted, state_of,
};
use crate::{
    assert_has,
    world::{Gate, World, task_of},
};

/// What the workers were told when their changes came back.
fn returns(world: &World) -> Vec<String> {
    let requests = world.requests_of("worker");
    let mut told: Vec<_> = requests.iter().map(|request| task_of(request)).collect();
    told.retain(|text| text.contains("was not merged"));
    told
}

#[test]
fn a_worker_gets_its_failing_tests_and_their_messages_and_nothing_else() {
    let names: Vec<_> = (0..40).map(|number| format!("m{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let prompt = format!(
        "{}\nMEND {}; {}",
        run(&[spoil("m7")]),
        fix("m7"),
        improve("m7")
    );
    let world = scripted(project(&names, &[]), [implement(&[prompt])]);

    coordinate(&world, &["--check", &format!("{CHECK} -v")]);

    let told = &returns(&world)[0];
    assert_has!(told, "FAILED", "test_m7", "22 != 1 : wrong m7");
    assert!(!told.contains("test_m8"), "{told}");
}

#[test]
fn a_test_that_fails_once_is_run_again_and_named_and_nobody_is_blamed() {
    for workers in [&["a"][..], &["a", "b", "c"]] {
        let repo = project(&["a", "b", "c"], &[]);
        let flaky = "import a, os, unittest\nclass T(unittest.TestCase):\n  def test_flaky(self):\n    \
                     mark = os.environ['TMPDIR'] + '/failed'\n    \
                     if hasattr(a, 'BETTER') and not os.path.exists(mark):\n      \
                     open(mark, 'w').close()\n      self.fail()\n";
        repo.write("test_flaky.py", flaky);
        let prompts: Vec<_> = workers.iter().map(|name| run(&[improve(name)])).collect();
        let world = scripted(repo, [implement(&prompts)]);

        let ran = coordinate(&world, &[]);

        assert_has!(ran.stderr, "Flaky", "test_flaky");
        assert_eq!(returns(&world), [""; 0]);
    }
}

#[test]
fn a_change_that_is_submitted_again_unaltered_is_checked_again() {
    let world = scripted(project(&["a"], &[]), [implement(&[run(&[improve("a")])])]);
    // The change fails its check, the second run, and the one in its worker's copy.
    let check =
        "! grep -q BETTER a.py || { echo >> $TMPDIR/runs; [ $(wc -l < $TMPDIR/runs) -gt 3 ]; }";

    coordinate(&world, &["--check", check]);

    assert_eq!(returns(&world).len(), 1);
}

#[test]
fn a_test_that_fails_only_after_the_others_is_no_flake() {
    let repo = project(&["a", "b", "z"], &[]);
    let pollute = "printf '        import z; z.VALUE = 5\\n' >> test_a.py".to_owned();
    let prompts = [run(&[pollute]), run(&[improve("b")])];
    let world = scripted(repo, [implement(&prompts)]);

    let finish = finish(&world, &[], 4);

    assert_eq!(state_of(&finish, "test_a.py"), "unmerged");
    assert_eq!(state_of(&finish, "b.py"), "merged");
}

#[test]
fn of_two_changes_that_fail_only_together_one_lands() {
    let prompts = ["a", "b"].map(|name| format!("MEET 2\n{}", run(&[improve(name)])));
    let world = scripted(project(&["a", "b"], &[]), [implement(&prompts)]);
    let check = "! { grep BETTER a.py && grep BETTER b.py; }";

    let finish = finish(&world, &["--check", check], 4);

    let mut states = ["a.py", "b.py"].map(|file| state_of(&finish, file));
    states.sort();
    assert_eq!(states, ["merged", "unmerged"]);
}

#[test]
fn sound_changes_land_while_a_faulty_one_is_still_being_mended() {
    let (landed, script) = Gate::pair();
    let mend = format!("MEND {}; {}", fix("c"), improve("c"));
    let prompts = [
        run(&[improve("a")]),
        run(&[improve("b")]),
        format!("{}\n{mend}", run(&[spoil("c")])),
    ];
    let world = World::new(project(&["a", "b", "c"], &[]), move |request| {
        if task_of(request).contains("was not merged") {
            script.wait();
        }
        match request.step() {
            _ if super::is_worker(request) => super::obey(request),
            0 => implement(&prompts),
            _ => super::repeat_results(request),
        }
    });
    let mut live = world.attend(&[&COORDINATE[..], &["Go."]].concat());

    live.expect(json!({ "type": "merge", "state": "merged" }));
    live.expect(json!({ "type": "merge", "state": "merged" }));
    landed.open();

    assert_eq!(state_of(&live.finish(0), "c.py"), "merged");
}

#[test]
fn a_worker_is_told_when_only_the_checks_copy_fails() {
    let repo = project(&["a"], &[]);
    repo.write(".gitignore", "*.out\n");
    repo.write("a.py", "VALUE = 1\n");
    let prompt = "RUN echo 1 > value.out; echo \"VALUE = int(open('value.out').read())\" > a.py";
    let world = scripted(repo, [implement(&[prompt])]);

    let check = format!("touch litter; {CHECK}");
    let ran = coordinate_incompletely(&world, &["--check", &check]);

    assert_has!(returns(&world).concat(), "fails only in the check's");
    assert_has!(ran.stderr, "--setup");
    let kept = world
        .repo
        .run_git(&["show", "--stat", &super::unmerged(&world)[0]]);
    assert!(!kept.contains("litter"), "{kept}");
}

#[test]
fn a_change_lands_on_another_branch_only_if_the_user_says_so() {
    for (decision, status) in [("deny", 4), ("once", 0)] {
        let (switched, script) = Gate::pair();
        let world = World::new(project(&["a"], &[]), move |request| match request.step() {
            _ if super::is_worker(request) => {
                script.wait();
                super::obey(request)
            }
            0 => implement(&[run(&[improve("a")])]),
            _ => super::repeat_results(request),
        });
        let mut live = world.attend(&[&COORDINATE[..], &["Go."]].concat());
        live.expect(json!({ "type": "subagent_start" }));
        world.repo.run_git(&["switch", "-qc", "hotfix"]);
        switched.open();

        let question = live.decide(decision);
        live.finish(status);

        assert_has!(question["reason"].as_str().unwrap(), "now on branch hotfix");
        assert_eq!(world.repo.read("a.py").contains("BETTER"), status == 0);
    }
}

#[test]
fn a_resumed_turn_reports_the_changes_from_before_the_kill() {
    let (killed, script) = Gate::pair();
    let prompts = [run(&[improve("a")]), run(&[spoil("b")])];
    let world = super::world(project(&["a", "b"], &[]), move |request| {
        if request.step() == 0 {
            return implement(&prompts);
        }
        script.wait();
        super::repeat_results(request)
    });
    let mut live = world.attend(&[&COORDINATE[..], &["Go."]].concat());
    for _ in 0..2 {
        live.expect(json!({ "type": "tool_result", "toolName": "Task" }));
    }
    drop(live);
    killed.open();

    let finish = world.run(&["-p", "-c", "--output-format", "json"]);
    let finish = finish.exited(4).json();

    assert_eq!(state_of(&finish, "a.py"), "merged");
    assert_eq!(state_of(&finish, "b.py"), "unmerged");
    assert_eq!(finish["checks"][0]["passed"], true);
}

#[test]
fn on_a_red_baseline_changes_that_fail_only_together_are_not_tried_for_ever() {
    let repo = project(&["a", "b"], &["c"]);
    let test = "import a, b, unittest\nclass T(unittest.TestCase):\n  def test_both(self):\n    \
                self.assertFalse(hasattr(a, 'BETTER') and hasattr(b, 'BETTER'))\n";
    repo.write("test_both.py", test);
    let prompts = ["a", "b"].map(|name| run(&[improve(name)]));
    let world = scripted(repo, [implement(&prompts)]);

    coordinate_incompletely(&world, &[]);

    assert_has!(returns(&world)[0], "test_both");
}

#[test]
fn a_test_that_needs_an_earlier_one_blames_only_the_change_that_breaks_it() {
    let repo = project(&["a", "b"], &[]);
    let test = "import a, unittest\nclass T(unittest.TestCase):\n  def test_1(self): T.is_ready = True\n  \
                def test_2(self): self.assertTrue(T.is_ready and not hasattr(a, 'BETTER'))\n";
    repo.write("test_order.py", test);
    let prompts = ["a", "b"].map(|name| format!("MEET 2\n{}", run(&[improve(name)])));
    let world = scripted(repo, [implement(&prompts)]);

    let finish = finish(&world, &[], 4);

    assert_eq!(state_of(&finish, "b.py"), "merged");
    assert_eq!(returns(&world).len(), 2);
}

#[test]
fn a_change_that_waits_for_another_still_does_after_a_kill() {
    let (killed, script) = Gate::pair();
    let (asked, asking) = Gate::pair();
    let world = super::world(project(&["a"], &["b", "c"]), move |request| {
        match request.step() {
            0 => implement(&[run(&[fix("b")])]),
            1 => {
                asking.open();
                script.wait();
                implement(&[run(&[fix("c")])])
            }
            _ => super::repeat_results(request),
        }
    });
    let mut live = world.attend(&[&COORDINATE[..], &["Go."]].concat());
    live.close_input();
    asked.wait();
    drop(live);
    killed.open();

    world.run(&["-p", "-c"]).succeeded();

    assert_eq!(world.repo.read("b.py"), "VALUE = 1\n");
}
