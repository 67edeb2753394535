//! The replay of one turn: what the recording says comes next.

mod checks;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use consort_common::lock;
use consort_engine::{CALL_TOOL, Player, TurnHandle};
use consort_models::{ModelError, Progress, Reply};
use consort_protocol::{AgentId, AgentStatus, Command, Message, Part, Role, TurnStatus, Usage};
use serde::{Deserialize, Serialize};

use crate::{
    Recording,
    entry::{Entry, Kind, OrderKey, Request},
    normalize::{Normalizer, is_ambient},
    placeholders::rewrite,
    reader::Turn,
    recorder::StepCounter,
    recording::Playback,
    schedule::Schedule,
    volatile::Aliases,
};

/// Marks replayed messages, so that a later model is sent no seal for them.
pub const ORIGIN: &str = "recording";
const THINKING_TIME: Duration = Duration::from_millis(900);
const TIME_FOR_A_WORD: Duration = Duration::from_millis(35);
const TIME_FOR_A_CALL: Duration = Duration::from_millis(350);
const MOST_WORDS_PACED: usize = 150;

/// How far a conversation has got in a recording. The journal keeps it, for a later process to go on from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Bookmark {
    pub version: u32,
    pub conversation: String,
    pub turns: usize,
    pub aliases: Aliases,
    /// When the replay began, in milliseconds since the Unix epoch. 0 if that is unknown.
    pub began_ms: u64,
}

/// Names the entries whose place in the order does not matter.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum UnorderedKey {
    Summary {
        agent: AgentId,
    },
    External {
        agent: AgentId,
        call: String,
    },
    Spawn {
        agent: AgentId,
        call: String,
        kind: String,
    },
}

pub(super) struct TurnPlayer {
    pub schedule: Schedule,
    pub bookmark: Mutex<Bookmark>,
    pub steps: Arc<StepCounter>,
    pub playback: Arc<Playback>,
    turn: Arc<Turn>,
    normalizer: Arc<Normalizer>,
    handle: TurnHandle,
    is_loose: bool,
    is_paced: bool,
    /// The indexes of the unordered entries that have not been used.
    unordered: Mutex<HashMap<UnorderedKey, VecDeque<usize>>>,
    /// What each agent was told of the machine, which may reach it at any step.
    context: HashMap<AgentId, String>,
    /// The agents that were stopped in the recording, at a moment that a replay cannot hit exactly.
    stopped: HashSet<AgentId>,
    /// Whether the recorded interruption has been repeated. Any other is the present user's.
    has_interrupted: AtomicBool,
    departure: Mutex<Option<String>>,
}

impl TurnPlayer {
    pub fn new(
        recording: &Recording,
        playback: Arc<Playback>,
        turn: Arc<Turn>,
        bookmark: Bookmark,
        normalizer: Arc<Normalizer>,
        handle: TurnHandle,
    ) -> Self {
        let mut unordered: HashMap<_, VecDeque<_>> = HashMap::new();
        let mut context: HashMap<_, String> = HashMap::new();
        let mut stopped = HashSet::new();
        for (index, (_, entry)) in turn.entries.iter().enumerate() {
            let mut add = |key| unordered.entry(key).or_default().push_back(index);
            match entry {
                Entry::Summary { agent, .. } => add(UnorderedKey::Summary {
                    agent: agent.clone(),
                }),
                Entry::Outside { agent, call, .. } => add(UnorderedKey::External {
                    agent: agent.clone(),
                    call: call.clone(),
                }),
                Entry::Spawn {
                    agent, call, kind, ..
                } => add(UnorderedKey::Spawn {
                    agent: agent.clone(),
                    call: call.clone(),
                    kind: kind.clone(),
                }),
                Entry::Ended {
                    agent,
                    status: AgentStatus::Cancelled,
                } => {
                    stopped.insert(agent.clone());
                }
                Entry::Request(request) => {
                    let told = context.entry(request.agent.clone()).or_default();
                    for seen in request
                        .sees
                        .iter()
                        .filter(|seen| seen.kind == Kind::Context)
                    {
                        told.push_str(&seen.text);
                        told.push('\n');
                    }
                }
                _ => {}
            }
        }
        Self {
            schedule: Schedule::new(&turn, handle.clone()),
            bookmark: Mutex::new(bookmark),
            steps: Arc::default(),
            playback,
            turn,
            normalizer,
            handle,
            is_loose: recording.is_loose,
            is_paced: recording.is_paced,
            unordered: Mutex::new(unordered),
            context,
            stopped,
            has_interrupted: AtomicBool::default(),
            departure: Mutex::default(),
        }
    }

    /// The next entry with this key, and its line.
    pub fn next(&self, key: &OrderKey) -> Option<&(usize, Entry)> {
        self.turn.entries.get(self.schedule.next(key)?)
    }

    /// Uses up the next entry with this key, and returns it with its line.
    pub fn take_unordered(&self, key: &UnorderedKey) -> Option<&(usize, Entry)> {
        let index = lock(&self.unordered).get_mut(key)?.pop_front()?;
        self.turn.entries.get(index)
    }

    fn request(&self, agent: &AgentId, step: u32) -> Option<(usize, &Request)> {
        match self.next(&OrderKey::Request(agent.clone(), step))? {
            (line, Entry::Request(request)) => Some((*line, request)),
            _ => None,
        }
    }

    fn next_request(&self, agent: &AgentId) -> Option<&Request> {
        let (_, request) = self.request(agent, self.steps.next(agent))?;
        Some(request)
    }

    /// Whether the recording of this agent may break off anywhere.
    fn is_cut_short(&self, agent: &AgentId) -> bool {
        let is_finished = matches!(&self.turn.end, Some((status, _)) if status.is_finished());
        self.stopped.contains(agent) || !is_finished
    }

    /// A recorded text, with this run's paths and ids.
    pub fn localise(&self, agent: &AgentId, text: &str) -> String {
        let translated = lock(&self.bookmark).aliases.translate(agent, text);
        self.normalizer.placeholders.fill(&translated)
    }

    /// The id that the recording gave to the next child of this kind from this call.
    pub fn name_child(&self, agent: &AgentId, call: &str, kind: &str, fresh: &AgentId) -> AgentId {
        let key = UnorderedKey::Spawn {
            agent: agent.clone(),
            call: call.to_owned(),
            kind: kind.to_owned(),
        };
        if let Some((_, Entry::Spawn { child, .. })) = self.take_unordered(&key) {
            return child.clone();
        }
        if self.is_strict_with(agent) {
            let difference = format!("it starts a `{kind}`, which the recording does not have.");
            self.depart(&format!("a call of `{agent}`"), None, &difference);
        }
        // The recording may give `fresh` to another child.
        format!("{fresh}-new").as_str().into()
    }

    /// Does what the user did next.
    pub fn repeat(&self, command: &Command) {
        if *command == (Command::Cancel { agent_id: None }) {
            self.has_interrupted.store(true, Ordering::Relaxed);
        }
        // A file may steer and stop, but it cannot consent.
        if matches!(command, Command::Steer { .. } | Command::Cancel { .. }) {
            self.handle.execute(rewrite(command, &|text| {
                self.localise(&AgentId::root(), text)
            }));
        }
        self.schedule.complete(&OrderKey::User);
    }

    fn localised_reply(&self, agent: &AgentId, content: &[Part]) -> Message {
        let mut content = rewrite(&content.to_vec(), &|text| self.localise(agent, text));
        let aliases = &lock(&self.bookmark).aliases;
        for part in &mut content {
            let Part::ToolCall(call) = part else { continue };
            let mut tool = call.tool_name.clone();
            let mut input = &mut call.input;
            if tool == CALL_TOOL && input["arguments"].is_object() {
                tool = input["name"].as_str().unwrap_or_default().to_owned();
                input = &mut input["arguments"];
            }
            // These tools name things by a bare number, which is known as an alias only with the word before it.
            let (field, word) = match tool.as_str() {
                "recall" => ("handle", "recall "),
                "background_job" => ("id", "job "),
                _ => continue,
            };
            if let Some(number) = input.get_mut(field)
                && let Some(alias) = aliases.of(agent, &format!("{word}{number}"))
                && let Some(digits) = alias.strip_prefix(word)
                && let Ok(renamed) = digits.parse::<u64>()
            {
                *number = renamed.into();
            }
        }
        Message {
            role: Role::Assistant,
            content,
            origin: Some(ORIGIN.to_owned()),
            ..Message::default()
        }
    }

    async fn stream(&self, message: &Message, show: &mut (dyn for<'a> FnMut(Progress<'a>) + Send)) {
        self.pace(THINKING_TIME).await;
        for part in &message.content {
            match part {
                Part::Text { text, .. } if self.is_paced => {
                    for (count, word) in text.split_inclusive(' ').enumerate() {
                        show(Progress::Text(word));
                        let pause = if count < MOST_WORDS_PACED {
                            TIME_FOR_A_WORD
                        } else {
                            Duration::ZERO
                        };
                        self.pace(pause).await;
                    }
                }
                Part::Text { text, .. } => show(Progress::Text(text)),
                Part::Reasoning { text, .. } => show(Progress::Reasoning(text)),
                _ => self.pace(TIME_FOR_A_CALL).await,
            }
        }
    }

    async fn pace(&self, pause: Duration) {
        if self.is_paced {
            tokio::time::sleep(pause).await;
        }
    }

    /// Is called where the recording has no reply. If that is because the agent was stopped first, the same will happen
    /// here. Otherwise the run has left the recording.
    pub async fn wait_to_be_stopped(&self, agent: &AgentId, place: &str) {
        while self.is_cut_short(agent) && self.may_still_be_stopped() {
            self.schedule.pause().await;
        }
        match &self.turn.end {
            // A replay spends nothing, and so cannot run out of money by itself. The file says which limit was met only
            // in its message.
            Some((TurnStatus::Limit, reason)) if reason.contains("--max-budget-usd") => {
                self.handle.abort(TurnStatus::Limit, reason.clone());
            }
            Some(_) => self.depart(place, None, "the recording has no reply for it."),
            None => self.depart(
                place,
                None,
                "the recording ends here. The run that made it was cut off.",
            ),
        }
    }

    fn may_still_be_stopped(&self) -> bool {
        !self.handle.is_halted() && !self.schedule.is_exhausted() && !self.schedule.is_stuck()
    }
}

#[async_trait]
impl Player for TurnPlayer {
    fn due_mail(
        &self,
        agent: &AgentId,
        waiting: &[&Message],
        has_background_work: bool,
    ) -> Option<Vec<usize>> {
        let Some(request) = self.next_request(agent) else {
            return Some((0..waiting.len()).collect());
        };
        let (mut due, mut others): (Vec<_>, Vec<_>) =
            (0..waiting.len()).partition(|index| is_ambient(waiting[*index]));
        let mut has_all = true;
        for mail in request.sees.iter().filter(|seen| seen.kind == Kind::Mail) {
            let has_same_sender =
                |index: &usize| sender(&waiting[*index].text()) == sender(&mail.text);
            match others.iter().position(has_same_sender) {
                Some(found) => due.push(others.remove(found)),
                None => has_all = false,
            }
        }
        if !has_all && (has_background_work || !self.schedule.is_stuck()) {
            return None;
        }
        Some(due)
    }

    fn was_pruned(&self, agent: &AgentId) -> bool {
        self.next_request(agent)
            .is_some_and(|request| request.pruned)
    }

    fn has_ended(&self, agent: &AgentId) -> bool {
        self.next_request(agent).is_none()
    }

    async fn reply(
        &self,
        agent: &AgentId,
        step: u32,
        show: &mut (dyn for<'a> FnMut(Progress<'a>) + Send),
    ) -> Option<Result<Reply, ModelError>> {
        let key = OrderKey::Outcome(agent.clone(), step);
        let result = match self.next(&key) {
            Some((
                _,
                Entry::Reply {
                    content,
                    stop,
                    tokens,
                    ..
                },
            )) => {
                let message = self.localised_reply(agent, content);
                self.stream(&message, show).await;
                Ok(Reply {
                    message,
                    usage: Usage::default(),
                    context_tokens: *tokens,
                    stop: *stop,
                    seals_rejected: false,
                })
            }
            Some((
                _,
                Entry::Failure {
                    kind,
                    message,
                    status,
                    ..
                },
            )) => Err(ModelError {
                kind: *kind,
                message: self.localise(agent, message),
                status: *status,
                usage: Usage::default(),
                unknown_model: false,
            }),
            _ => {
                self.wait_to_be_stopped(agent, &format!("step {step} of `{agent}`"))
                    .await;
                return None;
            }
        };
        self.schedule.wait_for(&key).await;
        Some(result)
    }

    fn summary(&self, agent: &AgentId) -> Option<String> {
        match self.take_unordered(&UnorderedKey::Summary {
            agent: agent.clone(),
        })? {
            (_, Entry::Summary { text, .. }) => Some(self.localise(agent, text)),
            _ => None,
        }
    }
}

/// Whose mail it is, as far as its first lines say. The user's has no such line.
fn sender(mail: &str) -> &str {
    let between = |open: &str, close: &str| Some(mail.strip_prefix(open)?.split_once(close)?.0);
    between("<task-notification>\n<task-id>", "<")
        .or_else(|| between("<message from=", ">"))
        .unwrap_or_default()
}
