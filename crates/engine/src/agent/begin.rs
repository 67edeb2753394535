//! Starting a run: the history that it inherits, its system prompt and tools, and its first messages.

use std::sync::Arc;

use consort_protocol::{Message, Prompt, ToolSpec, tags};
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use super::{
    Agent, AgentScope, program::RunningProgram, scope::tools_from_extensions, template::Template,
};
use crate::{
    AgentSpec, Briefing, BriefingRequest, Context, History, Setup, Site, Snapshot, Toolbox,
    conversation::Shared,
    handle::{AgentHandle, MailKind},
    on_demand::AgentTools,
    prompts,
    record::{Record, ReplySource, RunStart, TokenCount},
    running_turn::RunningTurn,
    state::State,
    store::{BlobId, Prefix, Store, digest},
};

/// The tag of [`Briefing::for_prompt`]. Edits outdate what it shows, so pruning does not keep it as it does other context.
pub(super) const FOR_PROMPT: &str = "FOR_PROMPT";

/// What a run is started with.
pub(crate) struct NewRun<'a> {
    pub spec: Arc<AgentSpec>,
    pub site: Arc<Site>,
    pub prompt: Prompt,
    /// See [`RunStart::typed`]. It has been redacted.
    pub typed: Option<String>,
    pub setup: Setup,
    /// What extensions add to the prompt.
    pub context: Vec<String>,
    /// Whether the prompt stays out of the history.
    pub hides_prompt: bool,
    /// The call that starts it, unless it is the root.
    pub parent: Option<&'a Context>,
    /// See [`Assignment::inline`](crate::Assignment::inline).
    pub is_inline: bool,
    /// The same agent's previous run, which has ended.
    pub earlier: Option<State>,
    /// For the root, the number of its turn.
    pub turn_number: u32,
}

/// A history that a run takes over, and what goes with it.
#[derive(Default)]
struct Inherited {
    history: History,
    /// The prefix that the history's reasoning was signed with.
    prefix: Option<BlobId>,
    fork_point: Option<usize>,
    knowledge: Map<String, Value>,
    count: TokenCount,
}

impl Agent {
    /// Journals the start of a run.
    pub async fn begin(
        turn: &Arc<RunningTurn>,
        handle: Arc<AgentHandle>,
        mut new: NewRun<'_>,
    ) -> Self {
        let shared = &*turn.shared;
        let store = &shared.store;
        new.spec = new.setup.apply_to(new.spec);
        // The first record holds the prompt outside any message, where the store does not redact it.
        let redactor = shared.redactor();
        redactor.redact_in_place(&mut new.prompt.text);
        redactor.redact_json(&mut new.prompt.params);

        let mut inherited = new.inherit(shared);
        let (briefing, extension_tools) = tokio::join!(
            new.briefing(&handle, &inherited),
            tools_from_extensions(turn, &handle, &new.spec)
        );
        inherited.knowledge.extend(briefing.knowledge);
        let request = if new.hides_prompt {
            None
        } else {
            prompts::request(&new.prompt)
        };
        let template = Template {
            shared,
            site: &new.site,
            agent: &new.spec.definition,
            prompt: &new.prompt.text,
            new_request: request.as_ref(),
            history: inherited.history.messages(),
            steps_left: shared.limits.settings.steps(),
        };
        let is_pruned = inherited.prefix.is_some_and(|id| store.prefix(id).pruned);
        let tools = AgentTools::new(&new.site, &new.spec, &extension_tools, is_pruned);
        let prefix = new.prefix(&template, tools.specs(shared), is_pruned).await;
        if let Some(later) = briefing.later {
            post_when_ready(turn, &handle, later);
        }
        let instructions = new.instructions(&template, &tools.held).await;

        let mut history = inherited.history;
        let mut fork_point = inherited.fork_point;
        if new.setup.briefing.is_some() && history.messages().is_empty() {
            // The briefing, which comes next, is all that it shares with its siblings.
            fork_point = Some(1);
        }
        if inherited.prefix != Some(prefix) {
            history.unseal();
        }
        let context = [&briefing.now].into_iter().chain(&new.context);
        let context = context.filter_map(|text| context_message(text));
        let for_prompt =
            context_message(&briefing.for_prompt).map(|message| message.tagged(FOR_PROMPT));
        for message in context.chain(for_prompt).chain(request).chain(instructions) {
            history.push(store.put(message));
        }

        let is_parent_read_only = new.parent.is_some_and(|parent| parent.scope.read_only);
        let needs_copy = new.spec.limits.as_ref().is_some_and(|it| it.needs_copy);
        let lacks_copy = needs_copy && !new.site.policy.is_for_worktree();
        if lacks_copy {
            turn.notice(&format!(
                "`{}` is read-only here, because its `isolation` keeps it from changing your files. With --worktree it can edit a copy.",
                new.spec.definition.id
            ));
        }
        let start = RunStart {
            agent_type: new.spec.definition.id.clone(),
            parent: handle.parent.as_ref().map(|parent| parent.id.clone()),
            prompt: new.prompt.text,
            typed: new.typed,
            params: new.prompt.params,
            read_only: new.spec.definition.read_only || is_parent_read_only || lacks_copy,
            prefix,
            history: history.to_ref(),
            fork_point,
            knowledge: inherited.knowledge,
            turn: new.turn_number,
            count: inherited.count,
            setup: new.setup,
        };
        // After a rewind, the root's numbers have a gap.
        let after_earlier = new.earlier.map_or(1, |earlier| earlier.run + 1);
        let run = after_earlier.max(new.turn_number);
        store.append(&handle.id, run, &Record::Began(Box::new(start.clone())));
        let state = State::new(run, start, store);
        let scope = AgentScope::new(turn, handle, new.spec, new.site, extension_tools, &state);
        let mut agent = Self::new(scope, state);
        agent.program = RunningProgram::start(&agent.scope, &agent.state.start);
        agent
    }
}

fn context_message(text: &str) -> Option<Message> {
    if text.is_empty() {
        return None;
    }
    Some(Message::user(text).tagged(tags::CONTEXT))
}

/// Mails the slow part of a briefing to its agent, without keeping the conversation alive for it.
fn post_when_ready(
    turn: &RunningTurn,
    handle: &Arc<AgentHandle>,
    text: BoxFuture<'static, String>,
) {
    let shared = Arc::downgrade(&turn.shared);
    let handle = handle.clone();
    tokio::spawn(async move {
        if let Some(message) = context_message(&text.await)
            && let Some(shared) = shared.upgrade()
        {
            handle.post(&shared.store, shared.store.put(message), MailKind::Context);
        }
    });
}

impl Setup {
    /// The agent as this set-up changes it.
    pub(crate) fn apply_to(&self, mut spec: Arc<AgentSpec>) -> Arc<AgentSpec> {
        // `make_mut` copies the roster's spec at the first change, and not at all if there is none.
        if let Some(kept) = &self.tools {
            Arc::make_mut(&mut spec)
                .definition
                .tool_names
                .retain(|name| kept.contains(name));
        }
        if let Some(prompt) = &self.system_prompt {
            Arc::make_mut(&mut spec)
                .definition
                .system_prompt
                .clone_from(prompt);
        }
        if self.model.is_some() {
            Arc::make_mut(&mut spec)
                .definition
                .model
                .clone_from(&self.model);
        }
        if let Some(role) = self.role {
            Arc::make_mut(&mut spec).definition.role = role;
        }
        if self.max_steps.is_some() {
            Arc::make_mut(&mut spec).definition.max_steps = self.max_steps;
        }
        if self.read_only {
            Arc::make_mut(&mut spec).definition.read_only = true;
        }
        spec
    }
}

impl NewRun<'_> {
    pub fn new(spec: Arc<AgentSpec>, site: Arc<Site>, prompt: Prompt) -> Self {
        Self {
            spec,
            site,
            prompt,
            typed: None,
            setup: Setup::default(),
            context: Vec::new(),
            hides_prompt: false,
            parent: None,
            is_inline: false,
            earlier: None,
            turn_number: 0,
        }
    }

    fn inherit(&self, shared: &Shared) -> Inherited {
        if let Some(earlier) = &self.earlier {
            return Inherited::from_earlier_run(earlier);
        }
        let wants_history = self.is_inline || self.spec.definition.include_message_history;
        match self.parent {
            Some(parent) if wants_history => self.inherit_from_parent(parent, &shared.store),
            Some(_) => Inherited::default(),
            None => match shared.seed.get() {
                Some(seed) => Inherited::from_snapshot(seed, &shared.store),
                None => Inherited::default(),
            },
        }
    }

    fn inherit_from_parent(&self, parent: &Context, store: &Store) -> Inherited {
        // The parent's last reply has open calls. Without it, the history is just what the provider has cached.
        let mut history = History::clone(&parent.history);
        let open_reply = if parent.source == ReplySource::Hidden {
            None
        } else {
            history.pop()
        };
        let fork_point = history.len();
        // An inline child hands the history back, and the parent's reply then returns whole.
        if !self.is_inline {
            let said = open_reply.map(|reply| reply.text()).unwrap_or_default();
            if !said.trim().is_empty() {
                history.push(store.put(Message::assistant(said)));
            }
            history.push(store.put(prompts::handover(&self.spec.definition)));
        }
        Inherited {
            history,
            prefix: Some(parent.scope.prefix_id),
            fork_point: Some(fork_point),
            knowledge: parent.notes.knowledge.clone(),
            count: TokenCount {
                tokens: parent.count.tokens,
                messages: parent.count.messages.min(fork_point),
            },
        }
    }

    async fn briefing(&self, handle: &AgentHandle, inherited: &Inherited) -> Briefing {
        if let Some(shared) = &self.setup.briefing
            && inherited.history.messages().is_empty()
        {
            return Briefing {
                now: shared.clone(),
                ..Briefing::default()
            };
        }
        let is_wanted = self.spec.briefed || handle.id.is_root();
        if !is_wanted || self.hides_prompt {
            return Briefing::default();
        }
        // A history from a snapshot may tell of another folder, or of none.
        let is_first_run_of_root = self.earlier.is_none() && self.parent.is_none();
        let history = inherited.history.messages();
        let request = BriefingRequest {
            agent: &handle.id,
            spec: &self.spec,
            prompt: &self.prompt,
            is_fresh: history.is_empty() || is_first_run_of_root,
            history,
            knowledge: &inherited.knowledge,
        };
        self.site.environment.briefing(request).await
    }

    /// The parent, if this run uses its system prompt.
    fn system_prompt_owner(&self) -> Option<&AgentScope> {
        if !self.is_inline && !self.spec.definition.inherit_parent_system_prompt {
            return None;
        }
        Some(&self.parent?.scope)
    }

    /// The run's system prompt and tools. An earlier prefix is used where possible, since the provider has cached it.
    async fn prefix(&self, template: &Template<'_>, tools: Vec<ToolSpec>, pruned: bool) -> BlobId {
        let shared = template.shared;
        let one_edit_style = self.spec.one_edit_style;
        if let Some(parent) = self.system_prompt_owner() {
            if self.is_shown_all(&tools, &parent.prefix, shared) {
                return parent.prefix_id;
            }
            return shared.store.put_prefix(Prefix {
                tools,
                pruned,
                one_edit_style,
                ..Prefix::clone(&parent.prefix)
            });
        }
        let system_prompt = &self.spec.definition.system_prompt;
        let basis = digest(&template.expand_stable(system_prompt).await);
        if let Some(earlier) = &self.earlier {
            let prefix = shared.store.prefix(earlier.prefix);
            if prefix.basis == basis
                && prefix.tools == tools
                && prefix.one_edit_style == one_edit_style
            {
                return earlier.prefix;
            }
        }
        let system = template.expand(system_prompt).await;
        shared.store.put_prefix(Prefix {
            system,
            tools,
            pruned,
            basis,
            one_edit_style,
        })
    }

    /// Whether another agent's prefix would tell this run's model of all the tools that it must be told of.
    fn is_shown_all(&self, tools: &[ToolSpec], prefix: &Prefix, shared: &Shared) -> bool {
        let definition = &self.spec.definition;
        let mut withheld = Vec::new();
        if !self.spec.one_edit_style
            && let Ok(chosen) = shared
                .models
                .choose(definition.model.as_deref(), definition.role)
        {
            withheld = prefix.withheld_from(&chosen.model, &self.site.toolbox);
        }
        tools
            .iter()
            .all(|tool| prefix.has_tool(&tool.name) && !withheld.contains(&tool.name.as_str()))
    }

    /// The message that follows the request: the definition's instructions, and what the engine must add to them.
    async fn instructions(&self, template: &Template<'_>, tools: &Toolbox) -> Option<Message> {
        let definition = &self.spec.definition;
        let mut paragraphs = vec![template.expand(&definition.instructions_prompt).await];
        if self.system_prompt_owner().is_some() {
            paragraphs.push(prompts::own_tools(tools));
        }
        let spawnable = prompts::spawnable(&template.shared.roster, &self.spec);
        let lists_spawnable = |message: &Arc<Message>| {
            message.has_tag(tags::INSTRUCTIONS_PROMPT) && message.text().contains(&spawnable)
        };
        let is_listed_already =
            self.earlier.is_some() && template.history.iter().rev().any(lists_spawnable);
        if !is_listed_already {
            paragraphs.push(spawnable);
        }
        if let Some(schema) = &definition.output_schema {
            paragraphs.push(prompts::output_shape(schema));
        }

        let paragraphs: Vec<&str> = paragraphs
            .iter()
            .map(|text| text.trim())
            .filter(|text| !text.is_empty())
            .collect();
        if paragraphs.is_empty() {
            return None;
        }
        Some(Message::user(paragraphs.join("\n\n")).tagged(tags::INSTRUCTIONS_PROMPT))
    }
}

impl Inherited {
    fn from_earlier_run(earlier: &State) -> Self {
        let mut history = History::clone(&earlier.history);
        history.remove(|message| message.time_to_live.is_some());
        let is_unchanged = history.len() == earlier.history.len();
        let count = if is_unchanged {
            earlier.count
        } else {
            TokenCount::default()
        };
        for mail in &earlier.held_mail {
            history.push(mail.clone());
        }
        Self {
            history,
            prefix: Some(earlier.prefix),
            fork_point: None,
            knowledge: earlier.notes.knowledge.clone(),
            count,
        }
    }

    fn from_snapshot(snapshot: &Snapshot, store: &Store) -> Self {
        snapshot.reserve_handles(&store.log);
        let mut history = History::default();
        for message in &snapshot.messages {
            if message.time_to_live.is_none() {
                history.push(store.put(Message::clone(message)));
            }
        }
        Self {
            history,
            knowledge: snapshot.knowledge.clone(),
            ..Self::default()
        }
    }
}
