//! A side question to the root agent's model. Only its cost is stored.
//!
//! The request repeats the agent's own, with the same tools and reasoning, so that it reads the provider's cache.

use std::sync::Arc;

use consort_models::{Model, Reply};
use consort_protocol::{AgentId, Error, Message, Usage};
use tokio_util::sync::CancellationToken;

use super::{AgentScope, RunError, model::ModelCall};
use crate::{
    History,
    handle::AgentHandle,
    history::{BYTES_PER_TOKEN, bytes_of},
    limits,
    on_demand::ExtensionTools,
    prompts,
    record::ReplySource,
    running_turn::RunningTurn,
    state::State,
};

/// What came of a side question.
#[derive(Clone, Debug)]
pub struct Aside {
    /// The model's answer.
    pub answer: Result<String, Error>,
    /// What it cost, even if it failed.
    pub usage: Usage,
}

/// `turn` has the budget. Unless it `is_running`, that is first brought to where the last turn left it.
pub(crate) async fn answer_aside(
    turn: Arc<RunningTurn>,
    is_running: bool,
    question: String,
) -> Aside {
    let mut usage = Usage::default();
    let answer = answer(&turn, is_running, &question, &mut usage).await;
    Aside { answer, usage }
}

async fn answer(
    turn: &Arc<RunningTurn>,
    is_running: bool,
    question: &str,
    usage: &mut Usage,
) -> Result<String, Error> {
    let shared = &turn.shared;
    let store = &shared.store;
    limits::check_size(question, &serde_json::Value::Null).map_err(failed)?;
    let Some(run) = store.load(&AgentId::root(), None).await? else {
        return Err(Error::usage("There is no conversation to ask about yet."));
    };
    if !is_running {
        turn.set_number(run.start.turn);
        turn.budget.restore_turn(&store.log, run.start.turn).await?;
    }
    let state = State::after(&run, store);
    let spec = shared.roster.require(&state.start.agent_type);
    let spec = spec.map_err(failed)?.clone();
    let handle = AgentHandle::new(AgentId::root(), None, CancellationToken::new());
    let scope = AgentScope::new(
        turn,
        handle,
        spec,
        shared.home.clone(),
        ExtensionTools::default(),
        &state,
    );

    let (history, under_way) = settled_history(&state);
    let text = format!(
        "<system_reminder>{}{under_way}</system_reminder>\n<user_message>{question}</user_message>",
        prompts::ASIDE
    );
    let request = Message::user(shared.redactor().redact(&text));
    let added_tokens = (bytes_of(&request) / BYTES_PER_TOKEN) as u64;
    let mut messages = history.messages().to_vec();
    messages.push(Arc::new(request));
    let mut call = ModelCall {
        prefix: &scope.prefix,
        messages: &messages,
        sealed_from: history.sealed_from(),
        fork_point: Some(history.len()),
        input_tokens: state.next_request_tokens(&scope.prefix) + added_tokens,
        is_step: true,
        is_own_work: true,
        cuts: state.cuts,
    };

    // Forbidding calls loses some providers' cache, so that waits until a model has tried one.
    let model = scope.model().map_err(failed)?;
    let mut reply = ask(&scope, &model, call, usage).await.map_err(failed)?;
    if reply.message.calls().next().is_some() {
        call.is_step = false;
        reply = ask(&scope, &model, call, usage).await.map_err(failed)?;
    }
    let text = reply.message.text();
    if text.trim().is_empty() {
        return Err(Error::failed("The model gave no answer."));
    }
    Ok(text)
}

/// The history without a reply whose calls are under way, which no provider accepts, and a few lines on that reply.
fn settled_history(state: &State) -> (History, String) {
    let mut history = History::clone(&state.history);
    let mut under_way = String::new();
    if let Some(open) = &state.open_reply
        && open.source != ReplySource::Hidden
        && !open.calls.is_empty()
    {
        history.pop();
        let reply = &open.reply.message;
        under_way = format!("\nYour latest step has not ended. {}", reply.text());
        for call in reply.calls() {
            let input = call.input.to_string();
            under_way += &format!("\nIt calls {} with {input:.500}", call.tool_name);
        }
    }
    (history, under_way)
}

async fn ask(
    scope: &AgentScope,
    model: &Model,
    call: ModelCall<'_>,
    total: &mut Usage,
) -> Result<Reply, RunError> {
    let send = |cap| async move { scope.send(model, call, cap, &mut |_| {}).await };
    let cap = scope.output_cap(model, call);
    let (usage, result) = scope.pay_aside(model, call.input_tokens, cap, send).await?;
    *total += usage;
    Ok(result?)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::failed(cause.to_string())
}
