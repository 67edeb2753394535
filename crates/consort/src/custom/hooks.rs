//! Runs hooks at the engine's fixed points.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use consort_conventions::{Call, Event, Hook, Launcher, Response, programs_of};
use consort_engine::{Context, Extension, Flow, Stopping, ToolError, ToolOutput};
use consort_models::KEY_VARIABLES;
use consort_policy::Mode;
use consort_protocol::{AgentId, Choice, Prompt, Question};
use consort_tools::Workbench;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{catalog::Owner, lock, root_of, undoable};
use crate::{Client, stored};

/// Programs call these at every step, and they touch nothing outside the agent.
const BOOKKEEPING: [&str; 5] = [
    "set_messages",
    "add_message",
    "set_output",
    "end_turn",
    "spawn_agent_inline",
];
const ALLOW: &str = "Allow";

#[derive(Clone)]
pub(super) struct Hooks(Arc<State>);

struct State {
    client: Client,
    bench: Arc<Workbench>,
    conversation: String,
    resumed: bool,
    started: AtomicBool,
    notices: Mutex<Vec<String>>,
    /// Commands and other inputs that hooks have asked for. A call that follows one is not rewritten again.
    suggested: Mutex<HashSet<String>>,
    /// What PreToolUse hooks have for the model, by agent and input, until the call has a result.
    contexts: Mutex<HashMap<(AgentId, String), Vec<String>>>,
    /// The agents that a PreToolUse hook has told to stop in this turn, each with the reason.
    halted: Mutex<HashMap<AgentId, String>>,
    /// The hooks marked `once` that have run.
    ran_once: Mutex<HashSet<String>>,
}

/// One occasion for hooks.
struct Occasion<'a> {
    event: Event,
    /// The definition's id of the agent concerned.
    agent: Option<&'a str>,
    /// What a matcher is tried on. With none, every hook runs.
    subjects: Vec<&'a str>,
    /// The call, with the folder that its agent works in and consort's name for the tool.
    call: Option<(&'a Call, &'a Path, &'a str)>,
    fields: Value,
}

impl Hooks {
    pub fn new(client: &Client, conversation: &str, bench: &Arc<Workbench>, resumed: bool) -> Self {
        Self(Arc::new(State {
            client: client.clone(),
            bench: bench.clone(),
            conversation: conversation.to_owned(),
            resumed,
            started: AtomicBool::new(false),
            notices: Mutex::default(),
            suggested: Mutex::default(),
            contexts: Mutex::default(),
            halted: Mutex::default(),
            ran_once: Mutex::default(),
        }))
    }

    pub fn exist(&self) -> bool {
        !self.0.client.0.catalog.hooks.is_empty()
    }

    /// The PostToolUse hooks, each with its answer.
    pub async fn after(
        &self,
        tool: &str,
        input: &Value,
        result: &Value,
        context: &Context,
    ) -> Vec<(String, Response)> {
        let mut responses = Vec::new();
        for call in Call::all_of(tool, input, root_of(context)) {
            let mut occasion = of_call(Event::PostToolUse, tool, &call, context);
            if self.due(&occasion).is_empty() {
                continue;
            }
            occasion.fields["tool_response"] = result.clone();
            // What a formatter does to an edit is undone with it.
            responses.extend(match ["Edit", "Write"].contains(&call.tool_name.as_str()) {
                true => undoable(&self.0.bench, self.fire(occasion)).await,
                false => self.fire(occasion).await,
            });
        }
        responses
    }

    /// The PostToolUseFailure hooks' words for the model.
    async fn after_failure(
        &self,
        tool: &str,
        input: &Value,
        error: &str,
        context: &Context,
    ) -> Vec<String> {
        let mut texts = Vec::new();
        for call in Call::all_of(tool, input, root_of(context)) {
            let mut occasion = of_call(Event::PostToolUseFailure, tool, &call, context);
            occasion.fields["error"] = error.into();
            for (_, response) in self.fire(occasion).await {
                texts.extend(response.block);
                texts.extend(response.context);
            }
        }
        texts
    }

    fn due(&self, occasion: &Occasion<'_>) -> Vec<&(Owner, Hook)> {
        let (mut commands, home) = (HashSet::new(), self.0.client.folders().home.as_deref());
        let id_of = |name: &str| self.0.client.0.agent_id(name);
        let applies = |(_, hook): &&(Owner, Hook)| {
            let is_own_end = hook.agent.is_some()
                && (hook.event, occasion.event) == (Event::Stop, Event::SubagentStop);
            (hook.event == occasion.event || is_own_end)
                && hook
                    .agent
                    .as_deref()
                    .is_none_or(|id| Some(id) == occasion.agent)
                && (occasion.subjects.is_empty()
                    || occasion
                        .subjects
                        .iter()
                        .any(|subject| hook.matches(subject)))
                && occasion
                    .call
                    .is_none_or(|(call, root, tool)| hook.concerns(call, tool, root, home, id_of))
        };
        self.0
            .client
            .0
            .catalog
            .hooks
            .iter()
            .filter(applies)
            .filter(|(_, hook)| {
                commands.insert((
                    hook.folder.as_deref().unwrap_or(self.0.client.root()),
                    &hook.handler.command,
                    hook.handler.detached,
                    hook.handler.blocks_on_failure,
                ))
            })
            .collect()
    }

    /// Runs the hooks that are due, side by side, and gives each one's command and answer.
    async fn fire(&self, occasion: Occasion<'_>) -> Vec<(String, Response)> {
        let (due, client) = (self.due(&occasion), &self.0.client);
        let mode = match client.permissions() {
            Mode::ReadOnly => "plan",
            Mode::Ask => "default",
            Mode::Auto => "acceptEdits",
            Mode::Full => "bypassPermissions",
        };
        let mut input = occasion.fields;
        input["session_id"] = self.0.conversation.as_str().into();
        input["transcript_path"] = "".into();
        if input["cwd"].is_null() {
            input["cwd"] = client.root().to_string_lossy().into();
        }
        input["permission_mode"] = mode.into();
        input["hook_event_name"] = occasion.event.name().into();
        let input = &input;
        let runs = due.into_iter().map(|(owner, hook)| async move {
            if hook.handler.once && !self.is_first_run(hook) {
                return None;
            }
            if !hook.handler.detached {
                return Some((
                    hook.command().to_owned(),
                    self.run(*owner, hook, input).await,
                ));
            }
            let (hooks, owner, hook, input) = (self.clone(), *owner, hook.clone(), input.clone());
            tokio::spawn(async move { hooks.run(owner, &hook, &input).await });
            None
        });
        join_all(runs).await.into_iter().flatten().collect()
    }

    /// A guard that cannot run asks each time, whatever its `once` says.
    fn is_first_run(&self, hook: &Hook) -> bool {
        let key = format!("{} {}", hook.event.name(), hook.command());
        hook.handler.command.is_err() || lock(&self.0.ran_once).insert(key)
    }

    async fn run(&self, owner: Owner, hook: &Hook, input: &Value) -> Response {
        let State { client, bench, .. } = &*self.0;
        let folder = hook.folder.as_deref().unwrap_or(client.root());
        let spool = client.folders().project_data().join("hooks");
        // An agent that could edit a hook's script could run anything outside the sandbox, or switch a guard off.
        let changed = (owner == Owner::Project && hook.handler.command.is_ok())
            .then(|| {
                client
                    .0
                    .catalog
                    .hook_programs
                    .first_changed(programs_of(hook.command(), folder))
            })
            .flatten();
        let changed = changed.map(|path| {
            format!(
                "{} has changed since it was trusted. Read it, run `consort trust`, and start again.",
                bench.project.display(&path)
            )
        });
        let mut response = match changed
            .or_else(|| Some(stored::make_private_folder(&spool).err()?.to_string()))
        {
            Some(cause) => {
                let notice = format!("A {} hook was not run: {cause}", hook.event.name());
                let block = hook.event.is_guard().then(|| notice.clone());
                Response {
                    notice: Some(notice),
                    failed: true,
                    block,
                    ..Response::default()
                }
            }
            None => {
                let catalog = &client.0.catalog;
                let mut variables = catalog.hook_variables.clone();
                variables.retain(|(name, _)| {
                    !KEY_VARIABLES.contains(&name.as_str())
                        && !consort_web::KEY_VARIABLES.contains(&name.as_str())
                        && !catalog.hides_variable(name.as_ref())
                });
                Launcher {
                    shell: &bench.shell,
                    project: folder,
                    spool: &spool,
                    variables: &variables,
                }
                .run(hook, input)
                .await
            }
        };
        lock(&self.0.notices).extend(response.notice.take());
        response
    }

    /// For events whose hooks cannot stop anything: their objections go to the user.
    async fn announce(&self, event: Event, subject: &str, fields: Value) -> Vec<String> {
        let responses = self
            .fire(Occasion {
                event,
                agent: None,
                subjects: vec![subject],
                call: None,
                fields,
            })
            .await;
        let objections = responses
            .iter()
            .filter_map(|(_, response)| response.block.as_ref());
        lock(&self.0.notices)
            .extend(objections.map(|reason| format!("A {} hook says: {reason}", event.name())));
        responses
            .into_iter()
            .filter_map(|(_, response)| response.context)
            .collect()
    }

    /// A call cannot be changed once the model has made it, so the model is asked to make it again.
    fn rewrite(&self, call: &Call, wanted: &Value) -> Option<String> {
        let fields = wanted.as_object()?.iter();
        let changes: Vec<_> = fields
            .filter(|(name, value)| call.tool_input.get(name).is_some_and(|own| own != *value))
            .collect();
        let mut suggested = lock(&self.0.suggested);
        if changes
            .iter()
            .all(|(name, _)| suggested.contains(&call.tool_input[name].to_string()))
        {
            return None;
        }
        suggested.extend(changes.iter().map(|(_, value)| value.to_string()));
        let changes: Vec<_> = changes
            .iter()
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
        Some(format!(
            "Not run, because a hook wants other input. Make the call again with {}",
            changes.join(", ")
        ))
    }
}

fn of_call<'a>(event: Event, tool: &'a str, call: &'a Call, context: &'a Context) -> Occasion<'a> {
    let agent = context.definition().id.as_str();
    let mut fields = json!({ "tool_name": call.tool_name, "tool_input": call.tool_input });
    fields["cwd"] = root_of(context).to_string_lossy().into();
    if !context.agent_id().is_root() {
        (fields["agent_id"], fields["agent_type"]) =
            (context.agent_id().as_str().into(), agent.into());
    }
    let subjects = [call.names(), vec![tool]].concat();
    Occasion {
        event,
        agent: Some(agent),
        subjects,
        call: Some((call, root_of(context), tool)),
        fields,
    }
}

/// The text in a tool's output as a hook gives it: a string, a command's streams, or an MCP tool's blocks.
fn text_of(output: &Value) -> String {
    match output {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        _ => {
            let texts = ["stdout", "stderr", "text"].map(|name| output[name].as_str());
            if texts.iter().all(Option::is_none) {
                return output.to_string();
            }
            texts.into_iter().flatten().collect()
        }
    }
}

fn told_to_stop(reason: &str) -> ToolError {
    format!("Refused by a hook, which wants you to stop, so no further call will run: {reason}")
        .into()
}

async fn confirm(call: &Call, reason: &str, context: &Context) -> Result<(), ToolError> {
    let question = Question {
        question: format!(
            "A hook wants your approval for {} {:.500}. {reason}",
            call.tool_name,
            call.tool_input.to_string()
        ),
        header: Some("Hook".to_owned()),
        options: ["Refuse", ALLOW]
            .map(|label| Choice {
                label: label.to_owned(),
                description: None,
            })
            .into(),
        multi_select: false,
        validation: None,
    };
    match context.ask_user(vec![question]).await? {
        Some(answers)
            if answers
                .iter()
                .any(|answer| answer.selected_option.as_deref() == Some(ALLOW)) =>
        {
            Ok(())
        }
        Some(_) => Err(
            "The user refused this. Do not try to reach the same end another way."
                .to_owned()
                .into(),
        ),
        None => Err(format!(
            "Refused: a hook wants the user's approval, and nobody is there to give it. {reason}"
        )
        .into()),
    }
}

#[async_trait]
impl Extension for Hooks {
    async fn before_prompt(&self, prompt: &Prompt) -> Result<Option<String>, String> {
        lock(&self.0.halted).clear();
        lock(&self.0.contexts).clear();
        let mut context = Vec::new();
        if !self.0.started.load(Ordering::Relaxed) {
            let source = if self.0.resumed { "resume" } else { "startup" };
            context = self
                .announce(Event::SessionStart, source, json!({ "source": source }))
                .await;
        }
        let fields = json!({ "prompt": prompt.text });
        let occasion = Occasion {
            event: Event::UserPromptSubmit,
            agent: None,
            subjects: Vec::new(),
            call: None,
            fields,
        };
        for (_, response) in self.fire(occasion).await {
            if let Some(reason) = response.halt.or(response.block).or(response.ask) {
                return Err(format!(
                    "A UserPromptSubmit hook refused the prompt: {reason}"
                ));
            }
            context.extend(response.context);
        }
        // Only now is SessionStart's context sure to reach the model.
        self.0.started.store(true, Ordering::Relaxed);
        Ok((!context.is_empty()).then(|| context.join("\n\n")))
    }

    async fn before_tool(
        &self,
        tool: &str,
        input: &Value,
        context: &Context,
    ) -> Result<(), ToolError> {
        if !context.is_model_call() && BOOKKEEPING.contains(&tool) {
            return Ok(());
        }
        if let Some(reason) = lock(&self.0.halted).get(context.agent_id())
            && !BOOKKEEPING.contains(&tool)
        {
            return Err(told_to_stop(reason));
        }
        let mut for_model = Vec::new();
        for call in Call::all_of(tool, input, root_of(context)) {
            let responses = self
                .fire(of_call(Event::PreToolUse, tool, &call, context))
                .await;
            let responses = || responses.iter().map(|(_, response)| response);
            if let Some(reason) = responses().find_map(|response| response.halt.as_ref()) {
                let agent = context.agent_id();
                context.notice(&format!("A PreToolUse hook stopped {agent}: {reason}"));
                lock(&self.0.halted).insert(agent.clone(), reason.clone());
                return Err(told_to_stop(reason));
            }
            if let Some(reason) = responses().find_map(|response| response.block.as_ref()) {
                return Err(format!("Refused by a hook: {reason}").into());
            }
            if let Some(request) = responses()
                .find_map(|response| self.rewrite(&call, response.updated_input.as_ref()?))
            {
                return Err(request.into());
            }
            if let Some(reason) = responses().find_map(|response| response.ask.as_ref()) {
                confirm(&call, reason, context).await?;
            }
            for_model.extend(responses().filter_map(|response| response.context.clone()));
        }
        if !for_model.is_empty() {
            let key = (context.agent_id().clone(), input.to_string());
            lock(&self.0.contexts).insert(key, for_model);
        }
        Ok(())
    }

    async fn after_tool(
        &self,
        tool: &str,
        input: &Value,
        output: &mut ToolOutput,
        context: &Context,
    ) {
        {
            let mut contexts = lock(&self.0.contexts);
            if !contexts.is_empty() {
                let key = (context.agent_id().clone(), input.to_string());
                for text in contexts.remove(&key).unwrap_or_default() {
                    output.text.extend(["\n\nA hook says: ", &text]);
                }
            }
        }
        if output.is_error {
            for text in self.after_failure(tool, input, &output.text, context).await {
                output.text.extend(["\n\nA hook says: ", &text]);
            }
        }
        // A command that exits with a status has run, though its result counts as an error.
        let has_run = !output.is_error || output.value.get("exitCode").is_some();
        if !has_run || !context.is_model_call() && BOOKKEEPING.contains(&tool) {
            return;
        }
        for (_, response) in self.after(tool, input, &output.value, context).await {
            if let Some(reason) = response.halt {
                context.notice(&format!(
                    "A PostToolUse hook stopped {}: {reason}",
                    context.agent_id()
                ));
                output.effects.facts.flow = Flow::EndTurn;
            }
            if let Some(replacement) = response.updated_output {
                output.text = text_of(&replacement);
                output.value = replacement;
            }
            for text in [response.block, response.context].into_iter().flatten() {
                output.text.extend(["\n\nA hook says: ", &text]);
            }
        }
    }

    async fn before_stop(&self, stopping: Stopping<'_>) -> Option<String> {
        let mut fields = json!({ "stop_hook_active": stopping.times_sent_back > 0, "last_assistant_message": stopping.last_words });
        let (mut event, mut subjects) = (Event::Stop, Vec::new());
        if !stopping.agent.is_root() {
            (event, subjects) = (Event::SubagentStop, vec![stopping.agent_type]);
            (fields["agent_id"], fields["agent_type"]) =
                (stopping.agent.as_str().into(), stopping.agent_type.into());
        }
        let responses = self
            .fire(Occasion {
                event,
                agent: Some(stopping.agent_type),
                subjects,
                call: None,
                fields,
            })
            .await;
        let halted = responses
            .iter()
            .any(|(_, response)| response.halt.is_some());
        let reasons: Vec<_> = responses
            .into_iter()
            .filter_map(|(_, response)| response.block)
            .collect();
        if halted || reasons.is_empty() {
            return None;
        }
        lock(&self.0.notices).push(format!(
            "A {} hook sent {} back: {:.200}",
            event.name(),
            stopping.agent,
            reasons[0]
        ));
        Some(format!(
            "A hook says that you are not done: {}",
            reasons.join("\n")
        ))
    }

    async fn before_compaction(&self, _: &AgentId, manual: bool) {
        let trigger = if manual { "manual" } else { "auto" };
        self.announce(
            Event::PreCompact,
            trigger,
            json!({ "trigger": trigger, "custom_instructions": "" }),
        )
        .await;
    }

    fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0.notices))
    }
}
