//! Jobs, as the user and their agents hear of them.

use consort_session::{FrontEnd, Request, SessionEvent};
use consort_testkit::Reply;
use serde_json::json;

use crate::world::{Client, World, assert_has, text_of};

fn background(command: &str) -> Reply {
    let input = json!({ "command": command, "process_type": "BACKGROUND" });
    Reply::tool("run_terminal_command", input)
}

async fn until_running(client: &mut Client, count: usize) {
    let is_count =
        |event: &SessionEvent| (*event == SessionEvent::JobsChanged(count)).then_some(());
    client.until(is_count).await;
}

#[tokio::test]
async fn a_job_that_fails_is_reported_once_to_the_user_and_to_its_agent() {
    let command = "until [ -e go ]; do sleep 0.01; done; echo out of $((6 * 7)) >&2; exit 3";
    let world = World::new([background(command)]);
    let mut client = world.open(FrontEnd::Terminal);
    client.is_remote = true;
    client.turn("Start it.").await;

    world.repo.write("go", "");

    let (has_failed, report) = client
        .until(|event| match event {
            SessionEvent::JobEnded { has_failed, report } => Some((*has_failed, report.clone())),
            _ => None,
        })
        .await;
    assert!(has_failed);
    assert_eq!(
        report,
        format!("Job 1 (`{command}`) exited with 3. Its last lines:\nout of 42")
    );
    until_running(&mut client, 0).await;
    assert_has(
        &text_of(&client.command("/jobs").await),
        "1 main exited with 3",
    );
    assert_has(&text_of(&client.command("/jobs 1").await), "out of 42");
    client.turn("Well?").await;
    client.turn("And now?").await;
    for request in &world.provider.requests()[2..] {
        assert_eq!(request.user_texts().join("\n").matches(&report).count(), 1);
    }
    client.close().await;
}

#[tokio::test]
async fn an_agent_that_has_read_a_jobs_end_is_not_told_again() {
    let world = World::new([
        background("until [ -e go ]; do sleep 0.01; done; exit 3"),
        crate::world::write("go", ""),
        Reply::tool("background_job", json!({ "id": 1, "wait_seconds": 600 })),
    ]);
    let mut client = world.open(FrontEnd::Terminal);
    client.turn("Start it.").await;
    client.turn("Well?").await;

    let requests = world.provider.requests();
    let count = |index: usize| {
        requests[index]
            .user_texts()
            .join("\n")
            .matches("exited with 3")
            .count()
    };
    assert!(requests[3].contains("Exit code 3."));
    // The job may end before the step in which the agent asks for it, but no news follows the answer.
    assert_eq!(count(4), count(2));
    client.close().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_jobs_port_is_listed_and_the_user_can_stop_it() {
    let server = "python3 -uc 'import socket, time; s = socket.create_server((\"127.0.0.1\", 0)); \
                  print(\"port\", s.getsockname()[1]); time.sleep(600)'";
    for mode in [consort_session::Mode::Auto, consort_session::Mode::Full] {
        let world = World::new([background(server)]);
        let mut options = world.options();
        options.permissions = Some(mode);
        let mut client = Client::open(options, FrontEnd::Terminal);
        client.turn("Serve.").await;

        let listed = async {
            loop {
                let output = text_of(&client.command("/jobs 1").await);
                let listing = client.command("/jobs").await;
                if let Some((_, port)) = output.split_once("\nport ")
                    && text_of(&listing).contains(&format!(" {port} python3"))
                {
                    return listing;
                }
            }
        };
        let listing = tokio::time::timeout(crate::world::HANG, listed)
            .await
            .unwrap();

        let stopped = client
            .outcome(crate::world::pick(&listing.dialogs[0], "Stop 1"))
            .await;
        assert_has(&text_of(&stopped), "was stopped.");
        client.turn("Well?").await;
        assert!(world.provider.requests()[2].contains("was stopped."));
        assert_has(&client.refusal("/jobs stop 7").await, "There is no job 7.");
        client.close().await;
    }
}

#[tokio::test]
async fn leaving_a_conversation_names_the_jobs_that_it_stops() {
    let close = Request::Close {
        waits_for_background: true,
    };
    for request in [Request::Command("/new".to_owned()), close] {
        let world = World::new([background("sleep 600")]);
        let mut client = world.open(FrontEnd::Terminal);
        client.turn("Start it.").await;

        let outcome = client.outcome(request).await;

        assert_eq!(text_of(&outcome), "Job 1 (`sleep 600`) was stopped.");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn undo_leaves_the_placeholders_that_confine_a_running_job() {
    let world = World::new([
        crate::world::write("b.txt", "1\n"),
        background("sleep 600; touch c.txt"),
    ]);
    let mut client = world.open(FrontEnd::Terminal);
    client.turn("Start it.").await;
    assert!(world.repo.exists(".claude"));

    let told = text_of(&client.command("/undo").await);

    assert_has(&told, "b.txt");
    assert!(!told.contains(".claude"), "{told}");
    assert!(world.repo.exists(".claude"));
    client.close().await;
}
