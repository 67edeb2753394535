//! `--mode max`: several editors, one check, one winner.

use consort_testkit::{Reply, Request};
use serde_json::json;

use super::{one_file_in_git, repeat_results, unmerged};
use crate::{
    assert_has,
    world::{World, agent_of, replace},
};

const MAX: [&str; 4] = ["--mode", "max", "--check", "! grep bad a.txt"];

fn is_selector(request: &Request) -> bool {
    request.contains("You are now the selector")
}

/// Each editor writes its strategy into the file. The selector chooses the last that it is shown.
fn world(strategies: [&'static str; 3]) -> World {
    World::new(one_file_in_git(), move |request| {
        let said = request.user_texts().join("\n");
        let after = |start, end| {
            said.rsplit_once(start)
                .unwrap()
                .1
                .split(end)
                .next()
                .unwrap()
        };
        let has_acted = request
            .last_results()
            .iter()
            .any(|result| !result.text.contains("outcome unknown"));
        match agent_of(request) {
            _ if is_selector(request) && !has_acted => Reply::tool(
                "set_output",
                json!({ "implementationId": after("<implementation id=\"", '"'), "reason": "Best." }),
            ),
            "editor" if !has_acted => Reply::tool(
                "str_replace",
                replace("a.txt", "alpha", after("Your strategy: ", '\n')),
            ),
            "code-reviewer" => Reply::say(format!("Reviewed: {}", after("Focus on ", '.'))),
            "lead" if request.step() == 0 => {
                let agent = json!({ "agent_type": "editor-multi-prompt", "params": { "prompts": strategies } });
                Reply::tool("spawn_agents", json!({ "agents": [agent] }))
            }
            _ => repeat_results(request),
        }
    })
}

#[test]
fn the_selector_sees_only_passing_attempts_and_reviewers_read_the_winner() {
    let world = world(["first", "second", "bad"]);

    let answer = world
        .run(&[&MAX[..], &["-p", "Go."]].concat())
        .succeeded()
        .stdout;

    assert_eq!(world.repo.read("a.txt"), "second\n");
    assert_has!(
        answer,
        "Best.",
        "fails with this change",
        "Reviewed: correctness",
        "Reviewed: security"
    );
    let selector = world
        .provider
        .requests()
        .into_iter()
        .find(|request| is_selector(request))
        .unwrap();
    assert!(selector.contains("+first") && !selector.contains("+bad"));
    let reviewers = world.requests_of("code-reviewer");
    assert!(reviewers.len() == 3 && reviewers.iter().all(|request| request.contains("+second")));
    assert_eq!(unmerged(&world).len(), 2);
}

#[test]
fn when_no_attempt_passes_nothing_is_merged_and_all_are_named() {
    let world = world(["bad1", "bad2", "bad3"]);

    let answer = world
        .run(&[&MAX[..], &["-p", "Go."]].concat())
        .succeeded()
        .stdout;

    assert_eq!(
        (world.repo.read("a.txt").as_str(), unmerged(&world).len()),
        ("alpha\n", 3)
    );
    unmerged(&world)
        .iter()
        .for_each(|reference| assert_has!(answer, "No attempt passed", reference));
}

#[test]
fn a_kill_while_attempts_are_checked_changes_nothing() {
    let world = world(["first", "second", "bad"]);
    let mut live = world.attend(&[&MAX[..], &["Go."]].concat());
    live.expect(json!({ "type": "merge", "state": "checking" }));
    drop(live);

    world.run(&[&MAX[2..], &["-p", "-c"]].concat()).succeeded();

    assert_eq!(
        (world.repo.read("a.txt").as_str(), unmerged(&world).len()),
        ("second\n", 2)
    );
}
