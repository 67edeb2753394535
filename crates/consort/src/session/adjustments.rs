//! What the user may change while a turn runs: the check, the command of `until`, and allow rules.

use consort_engine::lock;
use consort_policy::Rule;
use consort_team::Leniency;

use super::{Restrictions, Session, restrictions};
use crate::Client;

/// How a session differs from its client's options.
#[derive(Clone, Default)]
pub(super) struct Adjustments {
    check: Option<String>,
    /// `Some(None)` turns it off.
    until: Option<Option<String>>,
    leniency: Option<Leniency>,
    allow: Vec<Rule>,
    /// What applies from the next prompt on, while an unfinished turn's options are in force.
    next_until: Option<Option<String>>,
    next_leniency: Option<Leniency>,
}

pub(super) fn leniency_of(client: &Client) -> Leniency {
    let workers = &client.0.config.workers;
    Leniency {
        accept_failing: workers.accept_failing.unwrap_or_default(),
        allow_test_changes: workers.allow_test_changes.unwrap_or_default(),
    }
}

impl Session {
    /// The command that changes are checked with: the one that was named, or else the project's test command.
    pub fn check_command(&self) -> Option<String> {
        self.team.check_command()
    }

    /// Names another check for this conversation, and its running turn.
    pub fn set_check(&self, command: String) {
        lock(&self.adjustments).check = Some(command.clone());
        self.team.set_check(command);
        self.remember_adjustments();
    }

    /// The command that must pass before a turn is over.
    pub fn until(&self) -> Option<String> {
        self.team.until()
    }

    /// Sets or clears that command, for the running turn and the later ones of this session.
    pub fn set_until(&self, command: Option<String>) {
        let mut adjustments = lock(&self.adjustments);
        adjustments.until = Some(command.clone());
        adjustments.next_until = None;
        drop(adjustments);
        self.team.set_until(command);
        self.remember_adjustments();
    }

    /// Adds an allow rule while this session is open, and checks again the changes that wait. Deny rules still win.
    pub fn allow(&self, rule: Rule) {
        self.bench.policy.allow(std::slice::from_ref(&rule));
        lock(&self.adjustments).allow.push(rule);
        self.team.recheck();
    }

    /// `given` is the client before it inherited anything from the conversation.
    pub(super) fn note_inherited_options(&self, given: &Client) {
        let mut adjustments = lock(&self.adjustments);
        if given.options().until != self.client.options().until {
            adjustments.next_until = Some(given.options().until.clone());
        }
        if leniency_of(given) != leniency_of(&self.client) {
            adjustments.next_leniency = Some(leniency_of(given));
        }
    }

    /// What was given for an unfinished turn does not hold for a new request.
    pub(super) fn drop_inherited_options(&self) {
        let mut adjustments = lock(&self.adjustments);
        let until = adjustments.next_until.take();
        let leniency = adjustments.next_leniency.take();
        drop(adjustments);
        if let Some(leniency) = leniency {
            lock(&self.adjustments).leniency = Some(leniency);
            self.team.set_leniency(leniency);
            self.remember_adjustments();
        }
        if let Some(until) = until {
            self.set_until(until);
        }
    }

    /// For a session that replaces `earlier` under another client.
    pub(super) fn take_adjustments_from(&self, earlier: &Self) {
        let adjustments = lock(&earlier.adjustments).clone();
        self.bench.policy.allow(&adjustments.allow);
        if let Some(check) = &adjustments.check {
            self.team.set_check(check.clone());
        }
        if let Some(until) = &adjustments.until {
            self.team.set_until(until.clone());
        }
        if let Some(leniency) = adjustments.leniency {
            self.team.set_leniency(leniency);
        }
        *lock(&self.adjustments) = adjustments;
        self.remember_adjustments();
    }

    fn remember_adjustments(&self) {
        let Adjustments {
            check,
            until,
            leniency,
            ..
        } = lock(&self.adjustments).clone();
        if check.is_none() && until.is_none() && leniency.is_none() {
            return;
        }
        let mut restrictions = Restrictions::of(&self.client);
        restrictions.check = check.or(restrictions.check);
        restrictions.until = until.unwrap_or(restrictions.until);
        if let Some(leniency) = leniency {
            restrictions.accept_failing = leniency.accept_failing.then_some(true);
            restrictions.allow_test_changes = leniency.allow_test_changes.then_some(true);
        }
        restrictions::remember_adjusted(&restrictions, &self.log);
    }
}
