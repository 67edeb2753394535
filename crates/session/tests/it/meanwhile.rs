//! What the user can do during a turn: side questions, the queue, commands and settings.

use consort_protocol::{Command, Event, TurnStatus};
use consort_session::{
    Block, FrontEnd, Mode, Queue, Reply, Request, SessionEvent, Submission, Target,
};
use consort_testkit as testkit;
use serde_json::json;

use crate::world::{Client, World, ask, assert_has, start, text_of, write};

fn queue(text: &str) -> Request {
    Request::Queue(Submission {
        typed: text.to_owned(),
        prompt: text.into(),
        ..Submission::default()
    })
}

/// Starts a turn that waits for an answer, and returns the request that gives one.
async fn hold_turn(client: &mut Client) -> Request {
    client.outcome(start("Go.")).await;
    Request::Control(Command::Answer {
        request_id: client.question().await,
        answers: Vec::new(),
    })
}

async fn held_queue(client: &mut Client) -> Queue {
    let held = |event: &SessionEvent| match event {
        SessionEvent::QueueChanged(queue) if queue.is_held => Some(queue.clone()),
        _ => None,
    };
    client.until(held).await
}

#[tokio::test]
async fn a_side_question_sees_the_conversation_reads_its_cache_and_leaves_no_trace() {
    let world = World::new([ask(), testkit::Reply::say("By *client*.")]);
    let mut client = world.open(FrontEnd::Terminal);
    client.is_remote = true;
    assert_has(&client.refusal("/btw why?").await, "no conversation");
    let answer = hold_turn(&mut client).await;

    let outcome = client.command("/btw which is usual?").await;

    assert_eq!(outcome.blocks, [Block::Answer("By *client*.".to_owned())]);
    client.outcome(answer).await;
    assert_eq!(client.finish().await.usage.requests, 2);
    client.turn("And now?").await;
    let requests = world.provider.requests();
    assert!(requests[1].extends(&requests[0]));
    assert!(requests[1].usage().cache_read >= requests[0].usage().cache_write);
    assert!(requests[1].usage().cache_read > 0);
    assert!(requests[1].contains("which is usual?"));
    assert!(requests[1].contains("Limit by what?"));
    for later in &requests[2..] {
        assert!(later.extends(&requests[0]));
        assert!(!later.contains("which is usual?"));
        assert!(!later.contains("By *client*."));
    }
    assert_has(&text_of(&client.command("/usage").await), "btw");
    client.close().await;
}

#[tokio::test]
async fn a_side_question_runs_no_tool_and_can_be_stopped() {
    let world = World::new([
        testkit::Reply::say("Hello."),
        write("b.txt", "beta\n"),
        testkit::Reply::say("I cannot."),
        testkit::Reply::hang(),
    ]);
    let mut client = world.open(FrontEnd::Editor);
    client.turn("Hi.").await;
    assert_eq!(text_of(&client.command("/btw write it").await), "I cannot.");
    assert!(!world.repo.exists("b.txt"));

    let endless = client.send(Request::Command("/btw well?".to_owned()));
    client.command("/jobs").await;
    client.outcome(Request::Stop).await;
    let Ok(Reply::Outcome(outcome)) = client.reply(endless).await else {
        panic!("no outcome");
    };
    assert_eq!(text_of(&outcome), "The side question was stopped.");
    client.close().await;
}

#[tokio::test]
async fn a_side_question_is_paid_from_the_turns_budget() {
    let costly = testkit::Usage {
        output: 1_000_000,
        ..testkit::Usage::default()
    };
    let world = World::new([ask(), testkit::Reply::say("Well…").usage(costly)]);
    let mut options = world.options();
    options.limits.budget_usd = Some(2.0);
    let mut client = Client::open(options, FrontEnd::Terminal);
    hold_turn(&mut client).await;

    client.command("/btw tell me everything").await;

    assert_has(&client.refusal("/btw more").await, "its budget of $2");
    client.outcome(Request::LeaveUnattended).await;
    assert_eq!(client.finish().await.status, TurnStatus::Limit);
    assert_eq!(world.provider.requests().len(), 2);
    client.close().await;
}

#[tokio::test]
async fn queued_prompts_and_commands_start_in_order_after_the_turn() {
    let world = World::new([
        ask(),
        testkit::Reply::say("Done."),
        write("b.txt", "beta\n"),
    ]);
    let mut client = world.open(FrontEnd::Terminal);
    client.is_remote = true;
    let answer = hold_turn(&mut client).await;
    client.outcome(queue("Write it.")).await;
    client.command("/queue /review").await;
    let (_, catch_up) = client.join(None).await;
    let waiting = catch_up.snapshot.unwrap().queue;
    assert_eq!(waiting.prompts, ["Write it.", "/review"]);

    client.outcome(answer).await;

    for _ in 0..3 {
        assert_eq!(client.finish().await.status, TurnStatus::Completed);
    }
    let requests = world.provider.requests();
    assert!(!requests[1].contains("Write it."));
    assert!(requests[2].contains("Write it."));
    assert!(requests[4].contains("Review the changes in this conversation."));
    assert_eq!(
        client.call(Request::Unqueue).await,
        Ok(Reply::Unqueued(Vec::new()))
    );
    client.close().await;
}

#[tokio::test]
async fn the_queue_is_held_after_an_interrupt_or_a_prompt_that_cannot_start() {
    let world = World::new([ask(), ask()]);
    let mut client = world.open(FrontEnd::Terminal);
    hold_turn(&mut client).await;
    client.outcome(queue("Later.")).await;
    let cancel = Request::Control(Command::Cancel { agent_id: None });
    client.outcome(cancel).await;
    assert_eq!(held_queue(&mut client).await.prompts, ["Later."]);
    let Ok(Reply::Unqueued(taken)) = client.call(Request::Unqueue).await else {
        panic!("nothing was given back");
    };
    assert_eq!(taken[0].prompt.text, "Later.");

    let answer = hold_turn(&mut client).await;
    client.outcome(queue("/nonsense")).await;
    client.outcome(queue("Last.")).await;
    client.outcome(answer).await;
    let failure = client.until(|event| match event {
        SessionEvent::QueueOutcome(outcome) => Some(text_of(outcome)),
        _ => None,
    });
    assert_has(&failure.await, "There is no command /nonsense.");
    assert_eq!(
        held_queue(&mut client).await.prompts,
        ["/nonsense", "Last."]
    );
    assert_eq!(world.provider.requests().len(), 3);
    client.close().await;
}

#[tokio::test]
async fn the_users_command_joins_the_running_turn() {
    let world = World::new([ask()]);
    let mut client = world.open(FrontEnd::Terminal);
    let answer = hold_turn(&mut client).await;

    let shell = Request::Shell("echo $((6 * 7))".to_owned());
    client.call(shell).await.unwrap();

    client.outcome(answer).await;
    client.finish().await;
    client.turn("Again.").await;
    for request in &world.provider.requests()[1..] {
        let texts = request.user_texts().join("\n");
        assert_eq!(texts.matches("`echo $((6 * 7))`:\n42").count(), 1);
    }
    client.close().await;
}

#[tokio::test]
async fn permissions_bind_the_running_turn_and_a_model_waits_for_the_next() {
    let world = World::new([
        ask(),
        write("refused.txt", "1\n"),
        ask(),
        write("allowed.txt", "1\n"),
    ]);
    let mut options = world.options();
    options.permissions = Some(Mode::Full);
    let mut client = Client::open(options, FrontEnd::Terminal);
    let answer = hold_turn(&mut client).await;

    client.command("/permissions read-only").await;
    let outcome = client.command("/model anthropic/claude-haiku-5-5").await;
    assert_has(&text_of(&outcome), "That holds from the next turn.");
    client.outcome(answer).await;
    let request_id = client.question().await;
    client.command("/permissions auto").await;
    let answers = Vec::new();
    let answer = Request::Control(Command::Answer {
        request_id,
        answers,
    });
    client.outcome(answer).await;
    client.finish().await;

    assert!(!world.repo.exists("refused.txt"));
    assert!(world.repo.exists("allowed.txt"));
    let used_haiku =
        || world.provider.requests().pop().unwrap().body["model"] == "claude-haiku-5-5";
    assert!(!used_haiku());
    client.turn("Again.").await;
    assert!(used_haiku());
    let is_approval = |(_, event): &(u64, SessionEvent)| {
        matches!(event, SessionEvent::Turn(Event::ApprovalRequest { .. }))
    };
    assert!(!client.events.iter().any(is_approval));
    client.close().await;
}

#[tokio::test]
async fn a_stricter_mode_chosen_in_mid_turn_holds_when_the_conversation_is_opened_again() {
    let world = World::new([ask(), write("refused.txt", "1\n")]);
    let mut client = world.open(FrontEnd::Terminal);
    hold_turn(&mut client).await;
    client.command("/permissions read-only").await;
    client.close().await;

    let mut client = world.open(FrontEnd::Terminal);
    client.outcome(Request::Switch(Target::Latest)).await;
    client.turn("Write it.").await;

    assert_eq!(world.provider.requests().len(), 3);
    assert!(!world.repo.exists("refused.txt"));
    client.close().await;
}

#[tokio::test]
async fn stand_ins_from_before_a_switch_to_full_mode_are_pointed_out() {
    let command = || testkit::Reply::tool("run_terminal_command", json!({ "command": "true" }));
    let world = World::new([command(), ask(), command()]);
    world.repo.write(".env", "PASSWORD=hunter2-9f8e7d6c5b4a\n");
    let mut options = world.options();
    options.worktree = true;
    let mut client = Client::open(options, FrontEnd::Terminal);
    let answer = hold_turn(&mut client).await;

    client.command("/permissions full").await;
    client.outcome(answer).await;
    client.finish().await;

    let last = world.provider.requests().pop().unwrap();
    assert!(last.contains("the secrets in .env are stand-ins"));
    client.close().await;
}
