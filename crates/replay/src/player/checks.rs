//! Checks that a replay does what was recorded, and says where it has left the recording.
//!
//! The functions that end in `_difference` return a sentence for that message, or `None` if nothing differs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering,
};

use consort_common::lock;
use consort_protocol::{AgentId, Error, Prompt, TurnStatus};
use serde_json::Value;

use super::TurnPlayer;
use crate::{
    compare::{Tolerance, diff, excerpt, pair_up},
    entry::{Entry, Kind, OrderKey, Request, SeenMessage, Traits},
    untouched,
    volatile::Pairs,
};

/// Their results are the project's files, in which a changed duration or date is a real change.
const FILE_TOOLS: [&str; 6] = [
    "read_files",
    "code_search",
    "read_subtree",
    "str_replace",
    "write_file",
    "apply_patch",
];
const AGENTS_NAMED: usize = 8;

impl TurnPlayer {
    /// Stops the turn, unless it is stopping already.
    pub fn depart(&self, place: &str, line: Option<usize>, difference: &str) {
        if !self.handle.is_halted() {
            tracing::debug!(place, line, "the replay left its recording");
            let message = self.describe(place, line, difference);
            lock(&self.departure).get_or_insert_with(|| message.clone());
            self.handle.abort(TurnStatus::Failed, message);
        }
    }

    fn describe(&self, place: &str, line: Option<usize>, difference: &str) -> String {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        format!(
            "The run left the recording ({}{line}) at {place}: {difference}",
            self.playback.name
        )
    }

    /// Whether what an agent's program does must be what it did.
    pub fn is_strict_with(&self, agent: &AgentId) -> bool {
        !self.is_loose && !self.is_cut_short(agent)
    }

    /// Returns the lines that differ, and learns what volatile values have become.
    fn diff(
        &self,
        agent: &AgentId,
        recorded: &str,
        live: &str,
        tolerance: Tolerance,
    ) -> Option<String> {
        // What was plain text where the recording was made may be one of this machine's paths.
        let mut recorded = self.normalizer.placeholders.insert(recorded);
        if tolerance == Tolerance::Exact && recorded != live {
            recorded = lock(&self.bookmark).aliases.translate(agent, &recorded);
        }
        let mut pairs = Pairs::new();
        let mut lines = None;
        if self.is_loose {
            pair_up(&recorded, live, &mut pairs);
        } else {
            lines = diff(&recorded, live, tolerance, &mut pairs);
        }
        lock(&self.bookmark).aliases.learn(agent, pairs);
        lines
    }

    pub fn check_start(&self, agent_type: &str, prompt: Option<&Prompt>) {
        if let Some(difference) = self.start_difference(agent_type, prompt) {
            self.depart("the start of the turn", Some(self.turn.line), &difference);
        }
    }

    fn start_difference(&self, agent_type: &str, prompt: Option<&Prompt>) -> Option<String> {
        let recorded = &self.turn;
        if recorded.agent_type != agent_type {
            return Some(format!(
                "the root agent is `{agent_type}`, and was `{}`.",
                recorded.agent_type
            ));
        }
        match (&recorded.prompt, prompt) {
            (Some(old), Some(new)) => {
                let root = AgentId::root();
                if let Some(lines) = self.diff(&root, &old.text, &new.text, Tolerance::Exact) {
                    return Some(format!("the prompt differs.{lines}"));
                }
                let lines = self.diff(
                    &root,
                    &format!("{:#}", old.params),
                    &format!("{:#}", new.params),
                    Tolerance::Exact,
                )?;
                Some(format!("the params differ.{lines}"))
            }
            (Some(old), None) => Some(format!(
                "it has no prompt, and had this one:{}",
                excerpt(&old.text)
            )),
            (None, Some(_)) => {
                Some("it has a prompt, and the recorded turn carried the last one on.".to_owned())
            }
            (None, None) => None,
        }
    }

    pub fn check_request(&self, live: &Request, traits: Option<&Traits>) {
        let agent = &live.agent;
        let place = format!("step {} of `{agent}`", live.step);
        let Some((line, recorded)) = self.request(agent, live.step) else {
            if !self.is_cut_short(agent) {
                let mut difference = "the recording has no reply for it.".to_owned();
                if let Some(last) = live.sees.last() {
                    difference += &format!(" It has just been given:{}", excerpt(&last.text));
                }
                self.depart(&place, None, &difference);
            }
            return;
        };
        self.learn_aliases(recorded, live);
        let difference = self
            .traits_difference(recorded, traits)
            .or_else(|| self.messages_difference(line, recorded, live))
            .or_else(|| self.kept_difference(recorded, live))
            .or_else(|| self.skip_to(agent, &OrderKey::Request(agent.clone(), live.step)));
        if let Some(difference) = difference {
            self.depart(&place, Some(line), &difference);
        }
    }

    /// Learns from what is not compared: the handles that pruning left, and remarks on the machine.
    fn learn_aliases(&self, recorded: &Request, live: &Request) {
        let mut pairs = Pairs::new();
        for (old, new) in recorded.handles.iter().rev().zip(live.handles.iter().rev()) {
            pairs.push((format!("recall {old}"), format!("recall {new}")));
        }
        let told = self.context.get(&live.agent).map_or("", String::as_str);
        for seen in live.sees.iter().filter(|seen| seen.kind == Kind::Context) {
            pair_up(told, &seen.text, &mut pairs);
        }
        lock(&self.bookmark).aliases.learn(&live.agent, pairs);
    }

    fn traits_difference(&self, recorded: &Request, live: Option<&Traits>) -> Option<String> {
        if self.is_loose {
            return None;
        }
        let old = self
            .playback
            .file
            .definitions
            .get(recorded.definition.as_ref()?)?;
        let new = live?;
        let is_digest = |name: &str| name.starts_with("tool ") || name.starts_with("child ");
        // Texts come first, because their differences can be shown.
        let mut names: Vec<_> = old.keys().chain(new.keys()).collect();
        names.sort_by_key(|name| is_digest(name));
        for name in names {
            let how = match (old.get(name), new.get(name)) {
                // The user's configuration has chosen it.
                (None, _) | (_, None) if name == "model" => continue,
                (None, _) if is_digest(name) => "is new.".to_owned(),
                (_, None) if is_digest(name) => "is gone.".to_owned(),
                (old, new) if is_digest(name) && old != new => {
                    "is described differently.".to_owned()
                }
                (old, new) => {
                    let old = old.map_or("", String::as_str);
                    let new = new.map_or("", String::as_str);
                    let Some(lines) = self.diff(&recorded.agent, old, new, Tolerance::Exact) else {
                        continue;
                    };
                    format!("differs.{lines}")
                }
            };
            return Some(format!("the agent has changed: `{name}` {how}"));
        }
        None
    }

    fn messages_difference(
        &self,
        line: usize,
        recorded: &Request,
        live: &Request,
    ) -> Option<String> {
        let is_compared = |seen: &&SeenMessage| match seen.kind {
            Kind::Context => false,
            Kind::Message => !self.is_loose,
            Kind::Prompt | Kind::Result | Kind::Mail => true,
        };
        let mut live_messages = live.sees.iter().filter(is_compared);
        for old in recorded.sees.iter().filter(is_compared) {
            let new = live_messages.next();
            let Some(new) = new.filter(|new| new.kind == old.kind && new.tool == old.tool) else {
                return Some(format!("{} is missing:{}", name(old), excerpt(&old.text)));
            };
            let lines = self.diff(
                &live.agent,
                &old.text,
                &new.text,
                self.tolerance_for(old, line),
            );
            if old.failed != new.failed {
                let lines = lines.unwrap_or_else(|| excerpt(&new.text));
                return Some(flipped(&name(new), new.failed) + &lines);
            }
            if let Some(lines) = lines {
                return Some(format!("{} differs.{lines}", name(new)));
            }
            if let Some(difference) = self.file_difference(old, new) {
                return Some(difference);
            }
        }
        let new = live_messages.next()?;
        Some(format!("{} is new:{}", name(new), excerpt(&new.text)))
    }

    /// Nothing may vary in a file that the replay has not written.
    fn file_difference(&self, recorded: &SeenMessage, live: &SeenMessage) -> Option<String> {
        if self.is_loose || !is_of_files(recorded) || recorded.text == live.text {
            return None;
        }
        let began_ms = lock(&self.bookmark).began_ms;
        let root = self.normalizer.project();
        let (file, line) = untouched::first_difference(&recorded.text, &live.text, root, began_ms)?;
        Some(format!(
            "{} differs. {file}, which the replay has not written, now has:{}",
            name(live),
            excerpt(line)
        ))
    }

    /// Once a command has run, a file may hold values that vary. [`Self::file_difference`] then tells which files can.
    fn tolerance_for(&self, recorded: &SeenMessage, line: usize) -> Tolerance {
        let is_before_commands = self
            .playback
            .file
            .first_command
            .is_none_or(|command| line < command);
        let has_placeholder = recorded.text.contains('⟦');
        if is_of_files(recorded) && is_before_commands && !has_placeholder {
            Tolerance::Exact
        } else {
            Tolerance::Volatile
        }
    }

    fn kept_difference(&self, recorded: &Request, live: &Request) -> Option<String> {
        let old = recorded.kept?;
        let new = live.kept?;
        if old == new || self.is_loose {
            return None;
        }
        Some(format!(
            "its program has kept {new} earlier messages, and kept {old}."
        ))
    }

    pub fn check_agent_end(&self, agent: &AgentId) {
        if let Some(difference) = self.skip_to(agent, &OrderKey::Ended(agent.clone())) {
            self.depart(&format!("the end of `{agent}`"), None, &difference);
        }
    }

    /// Moves an agent on to the entry with `key`. It differs if the recorded agent made a call on the way there.
    fn skip_to(&self, agent: &AgentId, key: &OrderKey) -> Option<String> {
        let index = self.schedule.next(key)?;
        self.calls_difference(&self.schedule.skip_to(agent, index))
    }

    fn calls_difference(&self, unused: &BTreeSet<usize>) -> Option<String> {
        for index in unused {
            if let (line, Entry::Result { agent, tool, .. }) = &self.turn.entries[*index]
                && self.is_strict_with(agent)
            {
                return Some(format!(
                    "`{agent}` did not make the call to `{tool}` on line {line}."
                ));
            }
        }
        None
    }

    /// Results are checked as they come, because a program may act on one that no model sees.
    pub fn check_result(
        &self,
        agent: &AgentId,
        call: &str,
        tool: &str,
        failed: bool,
        output: impl Fn() -> String,
    ) {
        if !self.is_strict_with(agent) {
            return;
        }
        let place = format!("a call of `{agent}`");
        match self.next(&OrderKey::Result(agent.clone(), call.to_owned())) {
            Some((line, Entry::Result { tool: old, .. })) if old != tool => {
                self.depart(
                    &place,
                    Some(*line),
                    &format!("it calls `{tool}`, and called `{old}`."),
                );
            }
            Some((line, Entry::Result { failed: old, .. }))
                if *old != failed && call.starts_with("step_") =>
            {
                let difference = flipped(&format!("the result of `{tool}`"), failed);
                self.depart(
                    &place,
                    Some(*line),
                    &format!("{difference}{}", excerpt(&output())),
                );
            }
            Some(_) => {}
            None => self.depart(
                &place,
                None,
                &format!("it calls `{tool}`, and the recording has no such call."),
            ),
        }
    }

    pub fn check_input(
        &self,
        agent: &AgentId,
        line: usize,
        tool: &str,
        recorded: &Value,
        live: &Value,
    ) {
        if let Some(lines) = self.diff(
            agent,
            &format!("{recorded:#}"),
            &format!("{live:#}"),
            Tolerance::Volatile,
        ) {
            self.depart(
                &format!("a call of `{agent}`"),
                Some(line),
                &format!("the input of `{tool}` differs.{lines}"),
            );
        }
    }

    /// Fails if the turn has left the recording, now or earlier.
    pub fn check_end(&self, status: TurnStatus, output: &str) -> Result<(), Error> {
        self.schedule.end();
        let unused = self.schedule.unused();
        let earlier_departure = lock(&self.departure).clone();
        let is_abandoned =
            status == TurnStatus::Interrupted && !self.has_interrupted.load(Ordering::Relaxed);
        let mut message = match earlier_departure {
            Some(message) => message,
            None if is_abandoned => {
                self.playback.is_abandoned.store(true, Ordering::Relaxed);
                return Ok(());
            }
            None => match self.end_difference(status, output, &unused) {
                Some(difference) => self.describe("the end of the turn", None, &difference),
                None => return Ok(()),
            },
        };
        if let Some(replies) = self.unused_replies(&unused) {
            message += &replies;
        }
        let made_by = &self.playback.file.made_by;
        let version = env!("CARGO_PKG_VERSION");
        if made_by != version {
            message +=
                &format!("\nThe recording was made by consort {made_by}, and this is {version}.");
        }
        lock(&self.playback.departure).get_or_insert_with(|| message.clone());
        Err(Error::failed(message))
    }

    fn end_difference(
        &self,
        status: TurnStatus,
        output: &str,
        unused: &BTreeSet<usize>,
    ) -> Option<String> {
        if let Some((old, _)) = &self.turn.end
            && *old != status
        {
            return Some(format!(
                "its status is `{}`, and was `{}`.{}",
                status.name(),
                old.name(),
                excerpt(output)
            ));
        }
        if self.unused_replies(unused).is_some() {
            return Some("it has ended early.".to_owned());
        }
        let (_, recorded_output) = self.turn.end.as_ref()?;
        if !status.is_finished() {
            return None;
        }
        if let Some(difference) = self.calls_difference(unused) {
            return Some(difference);
        }
        let lines = self.diff(
            &AgentId::root(),
            recorded_output,
            output,
            Tolerance::Volatile,
        )?;
        Some(format!("the output differs.{lines}"))
    }

    /// A line that counts the recorded replies that were never asked for, if there are any.
    fn unused_replies(&self, unused: &BTreeSet<usize>) -> Option<String> {
        let mut by_agent: BTreeMap<&AgentId, usize> = BTreeMap::new();
        let mut total = 0;
        for (index, (_, entry)) in self.turn.entries.iter().enumerate() {
            if let Entry::Reply { agent, .. } = entry {
                total += 1;
                if unused.contains(&index) {
                    *by_agent.entry(agent).or_default() += 1;
                }
            }
        }
        if by_agent.is_empty() {
            return None;
        }
        let mut named = Vec::new();
        for (agent, count) in by_agent.iter().take(AGENTS_NAMED) {
            named.push(format!("{count} for `{agent}`"));
        }
        if by_agent.len() > AGENTS_NAMED {
            named.push("and more".to_owned());
        }
        let count: usize = by_agent.values().sum();
        Some(format!(
            "\nReplies left unused: {count} of {total} ({}).",
            named.join(", ")
        ))
    }
}

fn is_of_files(seen: &SeenMessage) -> bool {
    let tool = seen.tool.as_deref();
    tool.is_some_and(|tool| FILE_TOOLS.contains(&tool))
}

fn name(seen: &SeenMessage) -> String {
    match (seen.kind, &seen.tool) {
        (_, Some(tool)) => format!("the result of `{tool}`"),
        (Kind::Prompt, _) => "the prompt".to_owned(),
        (Kind::Mail, _) => "a message from the user or another agent".to_owned(),
        _ => "a message from a program or hook".to_owned(),
    }
}

fn flipped(subject: &str, failed: bool) -> String {
    format!(
        "{subject} is {}.",
        if failed {
            "a failure, and was a success"
        } else {
            "a success, and was a failure"
        }
    )
}
