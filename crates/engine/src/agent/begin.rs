use std::sync::Arc;

use consort_protocol::{Message, Prompt, tags};
use serde_json::{Map, Value};

use super::{Agent, Frame, program::Running, template::Template};
use crate::{
    AgentSpec, Briefing, Context, History, Setup, Site, Toolbox,
    conversation::Shared,
    handle::Handle,
    prompts,
    record::{Opening, Record, Source},
    state::State,
    store::{BlobId, Prefix, digest},
    tree::Tree,
};

/// What a run starts from.
pub(crate) struct Start<'a> {
    pub spec: Arc<AgentSpec>,
    pub site: Arc<Site>,
    pub setup: Setup,
    pub prompt: Prompt,
    /// What extensions add to the prompt.
    pub context: Vec<String>,
    /// Whether the prompt stays out of the history.
    pub silent: bool,
    pub parent: Option<&'a Context>,
    pub inline: bool,
    /// The same agent's previous run, which has ended.
    pub earlier: Option<State>,
    pub turn: u32,
}

/// A history that a run takes over.
#[derive(Default)]
struct Heritage {
    history: History,
    /// The prefix that its reasoning is bound to.
    prefix: Option<BlobId>,
    fork_point: Option<usize>,
    knowledge: Map<String, Value>,
    count: (u64, usize),
}

impl Agent {
    /// Journals the start of a run.
    pub async fn begin(tree: &Arc<Tree>, handle: Arc<Handle>, mut start: Start<'_>) -> Self {
        start.spec = start.setup.adjust(start.spec);
        // The opening holds these beside the history.
        let redactor = tree.shared.redactor();
        redactor.redact_in_place(&mut start.prompt.text);
        redactor.redact_json(&mut start.prompt.params);
        let (shared, definition, site) = (&*tree.shared, &start.spec.definition, &*start.site);
        let store = &shared.store;
        let Heritage {
            mut history,
            prefix: bound_to,
            fork_point,
            knowledge,
            count,
        } = start.heritage(shared);
        let request = prompts::request(&start.prompt).filter(|_| !start.silent);
        let earlier_messages = history.messages().iter().rev().map(Arc::as_ref);
        let latest_request = &prompts::latest_request(request.iter().chain(earlier_messages));
        let (prompt, steps_left) = (&start.prompt.text, shared.limits.steps);
        let template = Template {
            shared,
            site,
            agent: definition,
            prompt,
            latest_request,
            steps_left,
        };

        let briefing = async {
            let wanted = start.spec.briefed && !start.silent;
            // A history from elsewhere may tell of another folder, or of none.
            let fresh = history.len() == 0 || start.earlier.is_none() && start.parent.is_none();
            if wanted {
                site.environment
                    .briefing(&handle.id, &definition.id, fresh)
                    .await
            } else {
                Briefing::default()
            }
        };
        let (briefing, offered) =
            tokio::join!(briefing, Frame::offered_tools(tree, &handle, &start.spec));
        let pruned = bound_to.is_some_and(|id| store.prefix(id).pruned);
        let tools = site.toolbox.held_by(&start.spec, pruned).with(&offered);
        let prefix = start.prefix(&template, &tools, pruned).await;
        if bound_to != Some(prefix) {
            history.unseal();
        }
        if let Some(later) = briefing.later {
            let (shared, handle) = (Arc::downgrade(&tree.shared), handle.clone());
            tokio::spawn(async move {
                let (text, shared) = (later.await, shared.upgrade()?);
                Some(handle.post(
                    &shared.store,
                    shared.store.put(context_message(&text)?),
                    false,
                ))
            });
        }
        let context = [&briefing.now]
            .into_iter()
            .chain(&start.context)
            .filter_map(|text| context_message(text));
        let instructions = start.instructions(&template, &tools, &history).await;
        context
            .chain(request)
            .chain(instructions)
            .for_each(|message| history.push(store.put(message)));

        let opening = Opening {
            agent_type: definition.id.clone(),
            parent: handle.parent.as_ref().map(|parent| parent.id.clone()),
            prompt: start.prompt.text,
            params: start.prompt.params,
            read_only: definition.read_only
                || start.parent.is_some_and(|parent| parent.frame.read_only),
            prefix,
            history: history.to_ref(),
            fork_point,
            knowledge,
            turn: start.turn,
            count,
            setup: start.setup,
        };
        let run = start.earlier.map_or(1, |earlier| earlier.run + 1);
        store.append(&handle.id, run, &Record::Began(Box::new(opening.clone())));
        let state = State::begin(run, opening, store);
        let mut agent = Self::new(
            Frame::new(tree, handle, start.spec, start.site, offered, &state),
            state,
        );
        agent.program = Running::start(&agent.frame, &agent.state.opening);
        agent
    }
}

fn context_message(text: &str) -> Option<Message> {
    (!text.is_empty()).then(|| Message::user(text).tagged(tags::CONTEXT))
}

impl Setup {
    pub(crate) fn adjust(&self, spec: Arc<AgentSpec>) -> Arc<AgentSpec> {
        if (Self {
            site: None,
            label: Value::Null,
            ..self.clone()
        }) == Self::default()
        {
            return spec;
        }
        let mut spec = AgentSpec::clone(&spec);
        let definition = &mut spec.definition;
        definition
            .tool_names
            .retain(|name| self.tools.as_ref().is_none_or(|kept| kept.contains(name)));
        self.system_prompt
            .iter()
            .for_each(|prompt| definition.system_prompt.clone_from(prompt));
        definition.model = self.model.clone().or(definition.model.take());
        definition.max_steps = self.max_steps.or(definition.max_steps);
        definition.read_only |= self.read_only;
        Arc::new(spec)
    }
}

impl Start<'_> {
    pub fn new(spec: Arc<AgentSpec>, site: Arc<Site>) -> Self {
        let (setup, prompt, context, parent, earlier) = Default::default();
        Self {
            spec,
            site,
            setup,
            prompt,
            context,
            silent: false,
            parent,
            inline: false,
            earlier,
            turn: 0,
        }
    }

    fn heritage(&self, shared: &Shared) -> Heritage {
        if let Some(earlier) = &self.earlier {
            let mut history = History::clone(&earlier.history);
            history.remove(|message| message.time_to_live.is_some());
            let is_whole = history.len() == earlier.history.len();
            let count = if is_whole {
                (earlier.context_tokens, earlier.counted)
            } else {
                (0, 0)
            };
            earlier
                .held
                .iter()
                .for_each(|held| history.push(held.clone()));
            let knowledge = earlier.notes.knowledge.clone();
            return Heritage {
                history,
                prefix: Some(earlier.prefix),
                fork_point: None,
                knowledge,
                count,
            };
        }
        if let Some(seed) = shared.seed.get().filter(|_| self.parent.is_none()) {
            seed.retire_handles(&shared.store.log);
            let mut history = History::default();
            let lasting = seed
                .messages
                .iter()
                .filter(|message| message.time_to_live.is_none());
            lasting.for_each(|message| history.push(shared.store.put(Message::clone(message))));
            return Heritage {
                history,
                knowledge: seed.knowledge.clone(),
                ..Heritage::default()
            };
        }
        let Some(parent) = self
            .parent
            .filter(|_| self.inline || self.spec.definition.include_message_history)
        else {
            return Heritage::default();
        };
        // The parent's last reply has open calls. Without it, the history is just what the provider has cached.
        let mut history = History::clone(&parent.history);
        let open_reply = (parent.source != Source::Hidden)
            .then(|| history.pop())
            .flatten();
        let fork_point = Some(history.len());
        let count = (parent.count.0, parent.count.1.min(history.len()));
        let said = open_reply
            .map(|reply| reply.text())
            .filter(|text| !text.trim().is_empty());
        // An inline child hands the history back, and the parent's reply then returns whole.
        if !self.inline {
            let notes = said
                .map(Message::assistant)
                .into_iter()
                .chain([prompts::handover(&self.spec.definition)]);
            notes.for_each(|message| history.push(shared.store.put(message)));
        }
        Heritage {
            history,
            prefix: Some(parent.frame.prefix_id),
            fork_point,
            knowledge: parent.notes.knowledge.clone(),
            count,
        }
    }

    fn inherits_from(&self) -> Option<&Frame> {
        self.parent
            .filter(|_| self.inline || self.spec.definition.inherit_parent_system_prompt)
            .map(|parent| &*parent.frame)
    }

    async fn prefix(&self, template: &Template<'_>, tools: &Toolbox, pruned: bool) -> BlobId {
        let store = &template.shared.store;
        let specs = || template.shared.tool_specs(tools);
        if let Some(Frame {
            prefix, prefix_id, ..
        }) = self.inherits_from()
        {
            if tools
                .names()
                .all(|name| prefix.tools.iter().any(|shown| shown.name == name))
            {
                return *prefix_id;
            }
            return store.put_prefix(Prefix {
                tools: specs(),
                pruned,
                ..Prefix::clone(prefix)
            });
        }
        let source = &self.spec.definition.system_prompt;
        let (basis, tools) = (digest(&template.expand(source, false).await), specs());
        let earlier = self.earlier.as_ref().map(|earlier| earlier.prefix);
        match earlier
            .filter(|id| (&store.prefix(*id).basis, &store.prefix(*id).tools) == (&basis, &tools))
        {
            Some(unchanged) => unchanged,
            None => store.put_prefix(Prefix {
                system: template.expand(source, true).await,
                tools,
                pruned,
                basis,
            }),
        }
    }

    async fn instructions(
        &self,
        template: &Template<'_>,
        tools: &Toolbox,
        history: &History,
    ) -> Option<Message> {
        let definition = &self.spec.definition;
        let spawnable = prompts::spawnable(&template.shared.roster, definition);
        let latest = history
            .messages()
            .iter()
            .rev()
            .filter(|message| message.has_tag(tags::INSTRUCTIONS_PROMPT));
        let listed = self.earlier.is_some()
            && latest
                .map(|message| message.text())
                .any(|text| text.contains(&spawnable));
        let paragraphs = [
            Some(template.expand(&definition.instructions_prompt, true).await),
            self.inherits_from().map(|_| prompts::own_tools(tools)),
            (!listed).then_some(spawnable),
            definition.output_schema.as_ref().map(prompts::output_shape),
        ];
        let paragraphs: Vec<&str> = paragraphs
            .iter()
            .flatten()
            .map(|text| text.trim())
            .filter(|text| !text.is_empty())
            .collect();
        (!paragraphs.is_empty())
            .then(|| Message::user(paragraphs.join("\n\n")).tagged(tags::INSTRUCTIONS_PROMPT))
    }
}
