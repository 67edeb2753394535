//! Going back, forking, choosing a conversation, and what a resumed one shows.

use consort_testkit::{Reply, Repo};
use serde_json::json;

use super::pty::{ESC, Pty};
use crate::world::{World, agent_of, one_file, task_of, write};

#[test]
fn esc_esc_picks_a_prompt_which_returns_to_the_draft() {
    let replies = [
        Reply::say("Hello."),
        write("b.txt", "beta\n"),
        Reply::say("Wrote it."),
    ];
    let world = World::with_replies(one_file(), replies);
    let mut pty = world.open(&[]);
    pty.enters("Hi.").ends_with("Hello.");
    pty.enters("Write b.").ends_with("Wrote it.");

    pty.types(ESC).shows("Press esc again to rewind.");
    pty.types(ESC).shows("Go back to before which prompt?");
    pty.types("\r").shows("Take back 1 turn");
    pty.types("\r").shows("delete b.txt").hides("Wrote it.");

    assert!(!world.repo.exists("b.txt"));
    pty.enters(" Or not.").ends_with("Done.");
    assert_eq!(task_of(&world.last_request()), "Write b. Or not.");
    assert!(!world.last_request().contains("Wrote it."));
}

#[test]
fn a_bare_resume_flag_opens_the_list_and_fork_copies_the_choice() {
    let world = World::with_replies(one_file(), [Reply::say("Hello."), Reply::say("Bye.")]);
    world.ask("Older.");
    world.ask("Newer.");

    let mut pty = world.open(&["--fork", "-r"]);
    pty.shows("Earlier conversations").enters("Older");
    pty.shows("Hello.").shows("This is a fork");

    let listed = world.run(&["history", "--json"]).json();
    assert_eq!(listed[0]["title"], "Older. (fork)");
}

#[test]
fn a_mode_given_with_a_bare_resume_flag_holds_for_the_choice() {
    let world = World::with_replies(one_file(), [Reply::say("Hello."), Reply::say("A plan.")]);
    world.ask("Older.");

    let mut pty = world.open(&["--mode", "plan", "-r"]);
    pty.shows("Earlier conversations").enters("Older");
    pty.shows("Hello.").enters("Go on.").shows("A plan.");

    let requests = world.provider.requests();
    let can_write = |index: usize| {
        requests[index]
            .tools
            .iter()
            .any(|it| it.name == "write_file")
    };
    assert!(can_write(0));
    assert!(!can_write(1));
}

#[test]
fn a_call_that_was_cut_short_is_not_shown_as_failed_after_a_resume() {
    let world = World::new(Repo::git(&[("a.txt", "alpha\n")]), |request| {
        if agent_of(request) == "worker" {
            return Reply::hang();
        }
        let input = json!({ "description": "Read it all", "prompt": "Read.", "phase": "research" });
        Reply::tool("Task", input)
    });
    let running = world.attend(&["--mode", "coordinator", "Go."]);
    world.provider.wait_for(|requests| requests.len() == 2);
    drop(running);

    let mut pty = world.open(&["-c"]);

    pty.shows("○ Task Read it all  did not finish").hides("✗");
}

#[test]
fn memory_opens_the_chosen_file_in_the_users_editor() {
    let world = World::with_replies(one_file(), []);
    let mut command = world.command(&[]);
    command.env("EDITOR", "echo '- Use tabs.' >>");
    let mut pty = Pty::ready(command);

    pty.enters("/memory").shows("Edit which instructions?");
    pty.types("\r").shows("The next turn reads");
    pty.enters("Hi.").ends_with("Done.");

    assert_eq!(world.repo.read("AGENTS.md"), "- Use tabs.\n");
    assert!(world.last_request().system.contains("- Use tabs."));
}
