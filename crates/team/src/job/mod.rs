//! One worker's way from a prompt to a verdict.
//!
//! Every step is keyed and remembered, so that when the call is run again after a crash it passes through the finished
//! steps without doing them twice.

mod in_place;
mod isolated;
mod outcome;

use std::collections::BTreeSet;

use consort_engine::{Assignment, Context, Report, Setup, Target, ToolError};
use consort_protocol::{AgentStatus, ChangeState, Phase, TaskStatus};
pub(crate) use outcome::Outcome;
use outcome::Verdict;
use serde::{Deserialize, Serialize};

use crate::{Team, crew::Shift, sites::TESTING};

/// How often a conflict or a failed check goes back to the worker.
pub(crate) const RETURNS: u32 = 2;
/// Marks a task that its owner has finished, but whose change has not been merged.
pub(crate) const AWAITS_MERGE: &str = "awaits_merge";

/// What a worker is for. It is kept with the worker, for when it is woken.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Charter {
    pub description: String,
    pub phase: Phase,
    pub isolated: bool,
    /// Its changes may remove or rewrite tests.
    #[serde(default)]
    pub allow_test_changes: bool,
}

pub(crate) struct Job<'a> {
    pub team: &'a Team,
    pub context: &'a Context,
    pub shift: &'a Shift<'a>,
    pub agent_type: String,
    pub charter: Charter,
    pub setup: Setup,
    /// A teammate keeps its tree from one task to the next.
    pub keeps_tree: bool,
}

impl Job<'_> {
    /// Runs the worker on `prompt` and settles its change, then closes its tasks on the board.
    pub async fn run(
        &self,
        key: &str,
        prompt: String,
        task: Option<&str>,
    ) -> Result<Outcome, ToolError> {
        let working = async {
            let outcome = match self.rounds(key, prompt).await {
                Ok(outcome) => outcome,
                Err(ToolError::Failed(reason)) => self.cut_short(&reason).await,
                Err(ToolError::Stopped) if self.context.is_cancelled() => {
                    self.cut_short("It was cut short.").await
                }
                Err(ToolError::Stopped) => {
                    // The turn may never be carried on.
                    self.keep().await;
                    return Err(ToolError::Stopped);
                }
            };
            self.close_tasks(task, &outcome)?;
            Ok(outcome)
        };
        self.context
            .remember(&format!("{key}/outcome"), working)
            .await
    }

    async fn rounds(&self, key: &str, mut prompt: String) -> Result<Outcome, ToolError> {
        let (team, context) = (self.team, self.context);
        let writes_in_place = self.charter.phase == Phase::Implementation && !self.charter.isolated;
        let _pen = match writes_in_place {
            true => {
                self.shift
                    .dismissed
                    .run_until_cancelled(context.wait(team.pen.lock()))
                    .await
            }
            false => None,
        };
        let writes_in_tree = self.charter.phase == Phase::Implementation && self.charter.isolated;
        let mut at_work = None;
        if writes_in_tree && let Some(gate) = team.gate() {
            at_work = Some(gate.at_work());
            gate.expect_change(&self.shift.id).await?;
        }
        if !context.has_begun(&format!("{key}/0")) {
            self.may_begin()?;
            prompt += &self.prepare().await?;
            if self.charter.isolated {
                prompt += &team.set_up_worker(&self.shift.id, context).await?;
            }
        }
        let start = if writes_in_place {
            let starting = async {
                let started = context.wait(self.start_in_place()).await;
                started.ok_or(ToolError::Stopped)?
            };
            context.remember(&format!("{key}/start"), starting).await?
        } else {
            None
        };
        let (mut round, mut edited, mut said) = (0, BTreeSet::new(), String::new());
        loop {
            let (key, may_return) = (format!("{key}/{round}"), round < RETURNS);
            let report = self.run_worker(&key, prompt).await?;
            edited.extend(report.changed.iter().filter(|_| writes_in_place).cloned());
            let settling = async {
                match (self.charter.isolated, writes_in_place) {
                    (true, _) => self.settle(&key, &report, round, &mut at_work).await,
                    (_, true) => {
                        self.settle_in_place(&report, start.as_ref(), may_return)
                            .await
                    }
                    _ => Ok(Verdict::NothingToMerge),
                }
            };
            match context
                .remember(&format!("{key}/verdict"), settling)
                .await?
            {
                Verdict::Returned(next) => {
                    // Its later reports tell only of the mending.
                    said += &format!(
                        "{}\n\nIts change was sent back to it. Then it said:\n",
                        report.output.text()
                    );
                    (prompt, round) = (next, round + 1);
                }
                verdict => {
                    return Ok(self.outcome(
                        &said,
                        Report {
                            changed: Vec::from_iter(edited),
                            ..report
                        },
                        verdict,
                    ));
                }
            }
        }
    }

    fn may_begin(&self) -> Result<(), ToolError> {
        match (
            self.context.stop().is_cancelled(),
            self.shift.dismissed.is_cancelled(),
        ) {
            (true, _) => Err(ToolError::Stopped),
            (_, true) => Err("It was stopped.".to_owned().into()),
            _ => Ok(()),
        }
    }

    /// Readies the worker's place, and returns what it must know about it.
    async fn prepare(&self) -> Result<String, String> {
        let (team, id, mut notes) = (self.team, &self.shift.id, Vec::new());
        let (scratchpad, is_new) = (
            &team.settings.scratchpad,
            self.context.child(id).await.is_none(),
        );
        std::fs::create_dir_all(scratchpad)
            .map_err(|error| format!("cannot create {}: {error}", scratchpad.display()))?;
        if is_new {
            let role = match (self.charter.phase, self.charter.isolated) {
                (Phase::Implementation, true) => include_str!("../prompts/implementation.md"),
                (Phase::Implementation, false) => "You edit the user's files directly.",
                (Phase::Verification, _) => include_str!("../prompts/verification.md"),
                (Phase::Research | Phase::Synthesis, _) => include_str!("../prompts/research.md"),
            };
            let shared = format!(
                "Notes for other workers can go in {}; name any that you leave.",
                scratchpad.display()
            );
            let check = team.check_command().map(|command| {
                format!(
                    "Changes are checked with: `{command}`. {}",
                    self.test_rule()
                )
            });
            notes.extend(
                [Some(role.trim_end().to_owned()), check, Some(shared)]
                    .into_iter()
                    .flatten(),
            );
        }
        if self.charter.isolated {
            let conflict = team.catch_up(id).await?;
            if let Some(site) = team.site_named(&team.tree_site(id)).await {
                let root = site?.environment.root().to_owned();
                notes.extend((!is_new).then(|| {
                    format!(
                        "Your copy, at {}, now holds the latest files.",
                        root.display()
                    )
                }));
            }
            notes.extend(conflict.map(|conflict| {
                format!(
                    "Your earlier work conflicts with them. {}\n{}",
                    isolated::RESOLVE,
                    conflict.text
                )
            }));
        }
        Ok(if notes.is_empty() {
            String::new()
        } else {
            format!("\n\n{}", notes.join("\n"))
        })
    }

    fn may_change_tests(&self) -> bool {
        self.charter.allow_test_changes || self.team.leniency().allow_test_changes
    }

    fn test_rule(&self) -> &'static str {
        if self.may_change_tests() {
            "You may change existing tests where the task calls for it."
        } else {
            "One that removes, skips or weakens a test is held for review."
        }
    }

    async fn run_worker(&self, key: &str, prompt: String) -> Result<Report, ToolError> {
        let (
            context,
            id,
            Charter {
                phase, isolated, ..
            },
        ) = (self.context, &self.shift.id, &self.charter);
        if !context.has_begun(key) {
            self.may_begin()?;
        }
        let tests_in_place = *phase == Phase::Verification && !context.is_read_only();
        let setup = Setup {
            site: if *isolated {
                Some(self.team.tree_site(id))
            } else {
                tests_in_place.then(|| TESTING.to_owned())
            },
            // In a copy that is never merged, a verifier may build as it likes.
            read_only: *phase != Phase::Implementation && !(*isolated && tests_in_place),
            label: serde_json::json!(self.charter),
            ..self.setup.clone()
        };
        let target = Target::Chosen {
            id: id.clone(),
            agent_type: self.agent_type.clone(),
            setup: Box::new(setup),
        };
        let children = context
            .begin(key, vec![Assignment::new(target, prompt)])
            .await;
        // A worker that is being restored cannot be reached until it runs.
        let obeying = async {
            self.shift.dismissed.cancelled().await;
            let reason = self.team.member(id).and_then(|member| member.why_dismissed);
            self.team
                .wait_until(context, || {
                    context
                        .cancel(id, reason.as_deref().unwrap_or("It was stopped."))
                        .is_ok()
                })
                .await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = obeying => never,
            reports = children.finish() => Ok(reports?.remove(0)?),
        }
    }

    /// Says where the worker's unmerged work is, if it has any.
    async fn keep(&self) -> String {
        if !self.charter.isolated {
            return String::new();
        }
        if !self.keeps_tree {
            self.team.vacate(&self.shift.id).await;
        }
        self.team.keep(&self.shift.id).await
    }

    /// As [`keep`](Self::keep), and tells the user too. Work that is left out on purpose is not missed.
    async fn keep_for_good(&self, reason: &str, is_on_purpose: bool) -> String {
        let kept = self.keep().await;
        let state = if is_on_purpose || self.shift.dismissed.is_cancelled() {
            ChangeState::Dropped
        } else {
            ChangeState::Unmerged
        };
        self.team.mark(&self.shift.id, state, reason);
        if !kept.is_empty() {
            self.context.notice(&format!(
                "The change of {} was not merged. {kept}",
                self.shift.id
            ));
        }
        kept
    }

    async fn cut_short(&self, reason: &str) -> Outcome {
        let kept = self
            .keep_for_good(reason, self.context.is_cancelled())
            .await;
        let text = format!("{reason} {kept}").trim_end().to_owned();
        if self.context.is_cancelled() || self.shift.dismissed.is_cancelled() {
            Outcome::new(AgentStatus::Cancelled, "stopped", text)
        } else {
            Outcome::new(AgentStatus::Failed, "could not run", text)
        }
    }

    fn close_tasks(&self, task: Option<&str>, outcome: &Outcome) -> Result<(), String> {
        self.team.change_board(self.context, |draft| {
            let owned = draft.all_mut().iter_mut().filter(|own| {
                own.status == TaskStatus::InProgress
                    && own.owner.as_deref() == Some(self.shift.id.as_str())
            });
            for own in owned {
                if own.metadata.shift_remove(AWAITS_MERGE).is_some() || task == Some(&own.id) {
                    own.status = if outcome.status == AgentStatus::Completed {
                        TaskStatus::Completed
                    } else {
                        TaskStatus::Failed
                    };
                    own.output = Some(outcome.text.clone());
                }
            }
            Ok(())
        })
    }
}
