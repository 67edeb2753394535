//! What the user wants remembered.

use std::{fs, path::PathBuf};

use consort_protocol::{Command, Decision, Event};
use consort_session::{FrontEnd, Request, SessionEvent};

use crate::world::{World, ask, assert_has, pick, start, text_of, write};

fn users_file(home: &std::path::Path) -> PathBuf {
    home.canonicalize()
        .unwrap()
        .join(".config/consort/AGENTS.md")
}

#[tokio::test]
async fn only_a_prompt_about_remembering_is_told_the_files() {
    let world = World::new([]);
    world.repo.write("CLAUDE.md", "Be brief.\n");
    let users = users_file(world.home.path()).display().to_string();
    let mut client = world.open(FrontEnd::Terminal);

    client.turn("Fix the remembered size.").await;
    assert!(!world.provider.requests()[0].contains(&users));

    client.turn("Remember that we use tabs.").await;
    let hint = format!("add one line to CLAUDE.md, or to {users}");
    assert!(world.provider.requests()[1].contains(&hint));
    client.close().await;
}

#[tokio::test]
async fn a_wish_to_remember_in_mid_turn_is_told_the_files_too() {
    let world = World::new([ask()]);
    let mut client = world.open(FrontEnd::Terminal);
    client.outcome(start("Go.")).await;
    let request_id = client.question().await;

    let steer = Command::Steer {
        agent_id: None,
        text: "Remember that we use tabs.".to_owned(),
    };
    client.outcome(Request::Control(steer)).await;
    let answer = Command::Answer {
        request_id,
        answers: Vec::new(),
    };
    client.outcome(Request::Control(answer)).await;
    client.finish().await;

    let last = world.provider.requests().pop().unwrap();
    assert!(last.contains("add one line to AGENTS.md"));
    client.close().await;
}

#[tokio::test]
async fn the_model_must_ask_to_write_the_users_file_which_the_next_turn_reads() {
    let home = tempfile::tempdir().unwrap();
    let file = users_file(home.path());
    let world = World {
        home,
        ..World::new([write(file.to_str().unwrap(), "- Use tabs.\n")])
    };
    let mut client = world.open(FrontEnd::Terminal);

    client.outcome(start("Remember that I use tabs.")).await;
    let asking = client.until(|event| match event {
        SessionEvent::Turn(Event::ApprovalRequest { request_id, .. }) => Some(*request_id),
        _ => None,
    });
    let request_id = asking.await;
    assert!(!file.exists());
    let decision = Decision::Once;
    let approve = Command::Approve {
        request_id,
        decision,
    };
    client.outcome(Request::Control(approve)).await;
    client.finish().await;

    client.turn("Go on.").await;
    let last = world.provider.requests().pop().unwrap();
    assert_has(&last.system, "- Use tabs.");
    client.close().await;
}

#[tokio::test]
async fn a_line_is_added_only_where_the_user_chooses() {
    let world = World::new([]);
    world.repo.write("AGENTS.md", "# Notes\r\nBe brief.");
    let mut client = world.open(FrontEnd::Terminal);

    let dialog = client.command("/memory Use\ntabs.").await.dialogs.remove(0);
    assert_eq!(world.repo.read("AGENTS.md"), "# Notes\r\nBe brief.");
    let added = client.outcome(pick(&dialog, "In this project")).await;

    assert_has(&text_of(&added), "- Use tabs.");
    assert_eq!(
        world.repo.read("AGENTS.md"),
        "# Notes\r\nBe brief.\r\n- Use tabs.\r\n"
    );
    client.outcome(pick(&dialog, "In all my projects")).await;
    let users = fs::read_to_string(users_file(world.home.path())).unwrap();
    assert_eq!(users, "- Use tabs.\n");
    client.close().await;
}

#[tokio::test]
async fn a_link_that_leaves_the_repository_is_not_written_through() {
    let world = World::new([]);
    let outside = world.home.path().join("notes");
    fs::write(&outside, "mine\n").unwrap();
    std::os::unix::fs::symlink(&outside, world.repo.path().join("AGENTS.md")).unwrap();
    let mut client = world.open(FrontEnd::Terminal);

    let dialog = client.command("/memory Use tabs.").await.dialogs.remove(0);
    let refusal = client.call(pick(&dialog, "In this project")).await;

    assert_has(&refusal.unwrap_err().to_string(), "is a link");
    assert_eq!(fs::read_to_string(outside).unwrap(), "mine\n");
    client.close().await;
}
