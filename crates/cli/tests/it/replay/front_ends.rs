//! The terminal interface and the library.

use consort::{Client, Options, Recording, protocol::TurnStatus};
use consort_testkit::Reply;

use super::{Studio, notes};
use crate::{
    assert_has,
    terminal::pty::{Pty, UP},
    world::{World, task_of, write},
};

fn echoing() -> Studio {
    Studio::new(notes, |request| match request.last_results().is_empty() {
        true => write(&task_of(request), "made\n"),
        false => Reply::say(format!("Made {}.", task_of(request))),
    })
}

#[test]
fn the_interface_records_every_conversation_and_replays_without_a_key() {
    let studio = echoing();
    let mut pty = studio.world.open(&["--record", &studio.file()]);
    pty.enters("one")
        .ends_with("Made one.")
        .enters("two")
        .ends_with("Made two.");
    pty.enters("/new")
        .hides("Made two.")
        .enters("three")
        .ends_with("Made three.")
        .enters("/exit")
        .exits(0);

    assert_eq!(
        studio.replay(&[]).1.stdout,
        "Made one.\nMade two.\nMade three.\n"
    );

    let world = studio.elsewhere();
    let mut pty = Pty::ready(world.bare(&["--replay", &studio.file()]));
    pty.shows("replaying a recording")
        .shows("recalls its prompt")
        .types(UP)
        .shows("one")
        .types("\r")
        .ends_with("Made one.");
    pty.enters("other")
        .ends_with("the prompt differs")
        .enters("/exit")
        .exits(1);
    assert!(world.repo.exists("one") && !world.repo.exists("two"));
}

fn client(world: &World, command: &std::process::Command, recording: Recording) -> Client {
    let env = command
        .get_envs()
        .filter_map(|(name, value)| Some((name.into(), value?.into())))
        .collect();
    Client::new(Options {
        cwd: world.repo.path().to_owned(),
        env,
        recording: Some(recording),
        ..Options::default()
    })
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_library_records_runs_side_by_side_and_replays_them_in_any_order() {
    let (studio, path) = (echoing(), Studio::path);
    let recorder = client(
        &studio.world,
        &studio.world.command(&[]),
        Recording::record(path(&studio)).unwrap(),
    );
    let (one, two) = tokio::join!(recorder.run("one"), recorder.run("two"));
    assert_eq!(
        [one, two].map(|finish| finish.unwrap().status),
        [TurnStatus::Completed; 2]
    );

    let (world, recording) = (
        studio.elsewhere(),
        Recording::replay(path(&studio)).unwrap(),
    );
    let player = client(&world, &world.bare(&[]), recording.clone());
    for prompt in ["two", "one"] {
        assert_eq!(
            player.run(prompt).await.unwrap().output.text(),
            format!("Made {prompt}.")
        );
        assert!(world.repo.exists(prompt));
    }
    assert_eq!(recording.departure(), None);

    assert_eq!(player.run("one").await.unwrap().status, TurnStatus::Failed);
    assert_has!(recording.departure().unwrap(), "no further turn");
}
