use std::sync::Arc;

use consort_protocol::{HostRequest, Instruction, Message};
use serde_json::{Value, json};

use crate::project::{Project, Run, assert_holds, stepping};

#[tokio::test]
async fn each_yield_becomes_its_instruction_and_resumes_with_the_outcome() {
    let mut run = Run::of(
        "const { toolResult } = yield { toolName: 'glob', input: { prompt, n: params.n }, includeToolCall: false }
         const { stepsComplete } = yield 'STEP'
         yield 'STEP_ALL'
         yield { type: 'STEP_TEXT', text: '😀😀'.slice(0, 3) }
         const { nResponses } = yield { type: 'GENERATE_N', n: 2 }
         yield { toolName: 'set_output', input: { toolResult, stepsComplete, nResponses, agentState } }",
    );
    assert_eq!(
        run.next().await,
        Ok(Some(Instruction::hidden_call(
            "glob",
            json!({ "prompt": "go", "n": 2 })
        )))
    );
    run.result = Some(json!({ "count": 1 }));
    assert_eq!(run.next().await, Ok(Some(Instruction::Step)));
    run.steps_complete = true;
    assert_eq!(run.next().await, Ok(Some(Instruction::StepAll)));
    assert_eq!(
        run.next().await,
        Ok(Some(Instruction::StepText("😀\u{fffd}".into())))
    );
    assert_eq!(run.next().await, Ok(Some(Instruction::GenerateN(2))));
    run.responses = vec!["x".into(), "y".into()];
    let expected = json!({
        "toolResult": [{ "type": "json", "value": { "count": 1 } }], "stepsComplete": true, "nResponses": ["x", "y"],
        "agentState": {
            "agentId": "child", "runId": "child", "parentId": "root", "contextTokenCount": 7, "messageHistory": [],
            "systemPrompt": "Be brief.", "toolDefinitions": { "glob": { "description": "Finds.", "inputSchema": {} } },
        },
    });
    assert_eq!(run.input().await, expected);
    assert_eq!(run.next().await, Ok(None));
}

#[tokio::test]
async fn every_form_of_handle_steps_runs() {
    let forms = [
        "handleSteps: function* () { yield move }",
        "opening: move, *handleSteps() { yield this.opening }",
        "handleSteps: () => (function* () { yield* [move] })()",
        "async *handleSteps() { yield await new Promise((resolve) => setTimeout(resolve, 1, move)) }",
        "handleSteps: `function* (context: any) { yield 'STEP' };`",
        "handleSteps: `*handleSteps() { yield 'STEP' }`",
    ];
    for form in forms {
        let project = Project::with(&[(
            "a.ts",
            &format!("const move = 'STEP'\nexport default {{ id: 'a', {form} }}"),
        )]);
        assert_eq!(
            Run::start(&project.program(), 1).next().await,
            Ok(Some(Instruction::Step)),
            "{form}"
        );
    }
    let from_sdk = Project::with(&[])
        .scripts()
        .program_from_source("function* () { yield 'STEP_ALL' }");
    assert_eq!(
        Run::start(&from_sdk, 1).next().await,
        Ok(Some(Instruction::StepAll))
    );
}

#[tokio::test]
async fn a_yields_state_is_a_snapshot_and_the_contexts_follows_the_run() {
    let mut run = Run::of(
        "const first = (yield 'STEP').agentState
         yield 'STEP'
         yield { toolName: 't', input: { lengths: [first.messageHistory.length, agentState.messageHistory.length] } }",
    );
    for _ in 0..2 {
        run.next().await.unwrap();
        run.history.push(Arc::new(Message::user("more")));
    }
    assert_eq!(run.input().await, json!({ "lengths": [1, 2] }));
}

fn history() -> Vec<Arc<Message>> {
    let odd = json!({ "b": 1.0, "2": u64::MAX, "1": [0.1 + 0.2, -0.0, 1e300] });
    let messages = json!([
        { "role": "user", "content": "hi \\ud83d 😀", "tags": ["USER_PROMPT"], "sentAt": 5, "timeToLive": "userPrompt" },
        { "role": "assistant", "origin": "a/b", "content": [
            { "type": "reasoning", "text": "hm", "seal": { "signature": "s" } },
            { "type": "tool-call", "toolCallId": "1", "toolName": "t", "input": odd, "defect": "cut" },
        ] },
        { "role": "tool", "toolCallId": "1", "toolName": "t", "rendered": "long", "isError": true,
          "content": [{ "type": "json", "value": odd }] },
    ]);
    serde_json::from_value(messages).unwrap()
}

#[tokio::test]
async fn unchanged_messages_come_back_byte_for_byte() {
    let mut run = Run::of(
        "yield { toolName: 'set_messages', input: { messages: agentState.messageHistory.map((it) => ({ ...it })) } }",
    );
    run.history = history();
    assert_eq!(
        run.input().await["messages"].to_string(),
        json!(history()).to_string()
    );
}

#[tokio::test]
async fn an_edited_tool_result_loses_the_text_that_would_hide_the_edit() {
    let mut run = Run::of(
        "agentState.messageHistory[2].content[0].value = 'short'
         yield { toolName: 'set_messages', input: { messages: agentState.messageHistory } }",
    );
    run.history = history();
    let edited: Message = serde_json::from_value(run.input().await["messages"][2].take()).unwrap();
    assert_eq!(
        (edited.rendered, json!(edited.content)),
        (None, json!([{ "type": "json", "value": "short" }]))
    );
}

#[tokio::test]
async fn a_replay_yields_the_same_even_beside_another_run() {
    let body = "while (true) yield { toolName: 't', input: {
        calls: ++calls, global: (globalThis.count = (globalThis.count ?? 0) + 1), random: Math.random(),
        id: crypto.randomUUID(), now: Date.now(), date: new Date(), same: performance.now() } }";
    let program =
        Project::with(&[("a.ts", &format!("let calls = 0\n{}", stepping(body)))]).program();
    let mut runs = [1, 1, 2].map(|seed| Run::start(&program, seed));
    let mut yields: [Vec<Value>; 3] = Default::default();
    for _ in 0..2 {
        for (run, yields) in runs.iter_mut().zip(&mut yields) {
            yields.push(run.input().await);
        }
    }
    assert_eq!(yields[0], yields[1]);
    assert_ne!(yields[0][0]["random"], yields[2][0]["random"]);
    assert_ne!(yields[0][0]["random"], yields[0][1]["random"]);
    assert_eq!(yields[0][1]["date"], "1970-01-03T00:00:00.000Z");
    assert_eq!(
        *runs[0].host.requests.lock().unwrap(),
        [HostRequest::Now, HostRequest::Now]
    );
}

#[tokio::test]
async fn files_and_the_log_go_through_the_host() {
    let mut run = Run::of(
        "const fs = require('node:fs'), path = require('path')
         fs.writeFileSync(path.join(process.cwd(), 'out/a.txt'), 'one')
         fs.appendFileSync('out/a.txt', ' two')
         logger.info({ n: 1 }, 'wrote')
         console.error(fs.readFileSync('./out/../out/a.txt', 'utf8'), new Error('odd'))
         try { fs.readFileSync('gone') } catch (error) { logger.warn(error.code) }",
    );
    assert_eq!(run.next().await, Ok(None));
    assert_eq!(run.host.files.lock().unwrap()["out/a.txt"], "one two");
    assert_eq!(
        *run.host.lines.lock().unwrap(),
        [
            r#"info: wrote {"n":1}"#,
            "error: one two Error: odd",
            "warn: ENOENT"
        ]
    );
    assert!(
        !run.host
            .requests
            .lock()
            .unwrap()
            .contains(&HostRequest::Now)
    );
}

#[tokio::test]
async fn a_throw_names_the_authors_lines() {
    let helper = "interface Unused {\n  a: 1\n}\n\nexport function fail(): never {\n  throw new Error('no')\n}";
    let agent = format!(
        "import {{ fail }} from './helper'\ntype A = 1\n\n{}",
        stepping("\n\nconst x = [1]\n.map(() =>\nfail())")
    );
    let project = Project::with(&[("a.ts", &agent), ("helper.ts", helper)]);
    let error = Run::start(&project.program(), 1).next().await.unwrap_err();
    assert_holds(
        &error,
        "Error: no\n    at fail (.agents/helper.ts:6)\n    at .agents/a.ts:9\n",
    );
}

#[tokio::test]
async fn common_mistakes_are_named() {
    let mistakes = [
        (
            "yield { tool: 'glob', input: {} }",
            "yield { toolName: 'glob'",
        ),
        ("yield 'step'", "\"step\" is not an instruction"),
        (
            "yield { toolName: 'glob', input: '*' }",
            "must be an object",
        ),
        ("yield { type: 'GENERATE_N', n: 0 }", "above 0"),
        ("yield (function* () {})()", "yield*"),
        (
            "(yield 'STEP').toolResult.split('\\n')",
            "`toolResult` is a list of parts",
        ),
        (
            "require('child_process').execSync('true')",
            "`child_process` is not available",
        ),
        ("await new Promise(() => {})", "nothing will settle"),
    ];
    for (body, expected) in mistakes {
        let mut run = Run::of(body);
        let error = match run.next().await {
            Ok(_) => run.next().await.unwrap_err(),
            Err(error) => error,
        };
        assert_holds(&error, expected);
    }
    let mut run = Run::of("yield { toolName: 'code_search', input: { searchQueries: [] } }");
    run.input().await;
    assert_holds(&run.host.lines.lock().unwrap()[0], "takes one `pattern`");
}
