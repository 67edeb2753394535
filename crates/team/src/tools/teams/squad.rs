//! Named teammates that take tasks from the board until none is left.

use std::sync::atomic::{AtomicUsize, Ordering};

use consort_engine::{Context, Setup, ToolError};
use consort_protocol::{AgentId, AgentStatus, Phase, Task, TaskStatus};
use serde::{Deserialize, Serialize};

use super::{COLORS, CreateInput, Teammate};
use crate::{
    Team,
    board::Draft,
    crew::Shift,
    job::{Charter, Job, Outcome},
    tools::names::own_names,
    work::leftovers,
};

pub(super) const TEAMMATE: &str = "teammate";
const CLAIM: &str = "claim";
/// A teammate keeps these whatever its allow-list says.
const TEAM_TOOLS: [&str; 5] = [
    "SendMessage",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
];

/// What a teammate does next.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    Work {
        prompt: String,
        task: Option<String>,
        mail: Vec<String>,
    },
    Leave,
}

pub(super) struct Squad<'a> {
    pub team: &'a Team,
    pub context: &'a Context,
    pub input: &'a CreateInput,
    pub ids: Vec<AgentId>,
    pub isolated: bool,
    pub board_was_empty: bool,
    /// Teammates that may yet make work for the others.
    pub busy: AtomicUsize,
    /// Held for each piece of work, unless the team works in parallel.
    pub floor: tokio::sync::Mutex<()>,
}

impl Squad<'_> {
    pub async fn serve(&self, place: usize, shift: Shift<'_>) -> Result<Vec<Outcome>, ToolError> {
        let (team, id) = (self.team, &shift.id);
        if self.isolated {
            team.expect_pane(id, COLORS[place % COLORS.len()], self.context);
        }
        let outcomes = self.work(&self.input.agents[place], &shift).await;
        // From here on, a message to it is an error.
        shift.dismissed.cancel();
        self.rest();
        match &outcomes {
            Ok(_)
                if self.isolated
                    && matches!(team.commit(id, "Unfinished work").await, Ok(None)) =>
            {
                let left = team
                    .release(id)
                    .await
                    .ok()
                    .and_then(|kept| leftovers(&kept));
                left.iter()
                    .for_each(|left| self.context.notice(&format!("{id}: {left}")));
            }
            _ => team.vacate(id).await,
        }
        let outcomes = outcomes?;
        shift.end(outcomes.last(), self.context);
        Ok(outcomes)
    }

    async fn work(&self, me: &Teammate, shift: &Shift<'_>) -> Result<Vec<Outcome>, ToolError> {
        let (team, context, id) = (self.team, self.context, &shift.id);
        let tools = own_names(me.tools.as_deref(), TEAMMATE, context)?
            .map(|names| [names, TEAM_TOOLS.map(str::to_owned).to_vec()].concat());
        let charter = Charter {
            description: format!("Work of {id}"),
            phase: Phase::Implementation,
            isolated: self.isolated,
            allow_test_changes: false,
        };
        let job = Job {
            team,
            context,
            shift,
            agent_type: TEAMMATE.to_owned(),
            charter,
            setup: Setup {
                tools,
                ..Setup::default()
            },
            keeps_tree: true,
        };
        let mut outcomes: Vec<Outcome> = Vec::new();
        // After a failure its tree holds work that must not ride along with another task.
        while outcomes
            .last()
            .is_none_or(|outcome| outcome.status == AgentStatus::Completed)
        {
            let key = format!("{id}/{}", outcomes.len());
            let own_task = me.task.clone().or_else(|| {
                self.board_was_empty
                    .then(|| "Do your part of the team's goal.".to_owned())
            });
            let choosing = async {
                // Before it claims anything, and so that the user can type to it while it is idle.
                if team.panes.expects(&team.tree_name(id)) && !context.stop().is_cancelled() {
                    team.site_named(&team.tree_site(id)).await.transpose()?;
                }
                match own_task.filter(|_| outcomes.is_empty()) {
                    Some(prompt) => Ok(Next::Work {
                        prompt,
                        task: None,
                        mail: Vec::new(),
                    }),
                    None => self.next(shift).await,
                }
            };
            let (prompt, task, mail) = match context.remember(&key, choosing).await {
                Ok(Next::Work { prompt, task, mail }) => (prompt, task, mail),
                Ok(Next::Leave) => break,
                Err(ToolError::Failed(reason)) => {
                    outcomes.push(Outcome::new(AgentStatus::Failed, "could not run", reason));
                    break;
                }
                Err(stopped) => return Err(stopped),
            };
            team.board.update_mail(id, &mail, None);
            let prompt = if outcomes.is_empty() {
                format!("{}\n\n{prompt}", self.introduce(me, id))
            } else {
                prompt
            };
            let _floor = if self.input.parallel == Some(false) {
                context.wait(self.floor.lock()).await
            } else {
                None
            };
            outcomes.push(job.run(&key, prompt, task.as_deref()).await?);
        }
        Ok(outcomes)
    }

    fn introduce(&self, me: &Teammate, id: &AgentId) -> String {
        let role = me
            .role
            .as_ref()
            .map(|role| format!(" Your role: {role}."))
            .unwrap_or_default();
        let others: Vec<_> = self
            .ids
            .iter()
            .filter(|other| *other != id)
            .map(AgentId::as_str)
            .collect();
        format!(
            "You are {id}.{role} Your teammates: {}.\nThe team's goal: {}",
            if others.is_empty() {
                "none".to_owned()
            } else {
                others.join(", ")
            },
            self.input.task
        )
    }

    fn rest(&self) {
        self.busy.fetch_sub(1, Ordering::SeqCst);
        self.team.board.pulse.send_replace(());
    }

    /// Waits, with no model call, for mail or a task. Leaves when no teammate is busy and so none can come.
    async fn next(&self, shift: &Shift<'_>) -> Result<Next, ToolError> {
        let (team, context) = (self.team, self.context);
        let mut pulse = team.board.pulse.subscribe();
        self.rest();
        // Idle teammates race for each task that comes free, so a replay keeps the order in which waits ended.
        context.await_order(&shift.id, CLAIM).await;
        let next = loop {
            pulse.mark_unchanged();
            if shift.dismissed.is_cancelled() || context.is_cancelled() {
                break Ok(Next::Leave);
            }
            if context.is_halted() {
                break Err(ToolError::Stopped);
            }
            if let Some(work) = self.take_work(&shift.id) {
                break Ok(work);
            }
            // An idle teammate with mail or a task is about to become busy.
            let expects_work = |id: &AgentId| {
                team.member(id).is_some()
                    && (!team.board.mail(id).is_empty()
                        || next_task(&team.board.tasks(), id).is_some())
            };
            if self.busy.load(Ordering::SeqCst) == 0 && !self.ids.iter().any(expects_work) {
                shift.dismissed.cancel();
                break Ok(Next::Leave);
            }
            context.wait(pulse.changed()).await;
        };
        self.busy.fetch_add(1, Ordering::SeqCst);
        drop(context.in_order(&shift.id, CLAIM).await);
        next
    }

    fn take_work(&self, id: &AgentId) -> Option<Next> {
        let mail = self.team.board.mail(id);
        if !mail.is_empty() {
            return Some(Next::Work {
                prompt: mail.join("\n"),
                task: None,
                mail,
            });
        }
        let claiming = self.team.change_board(self.context, |draft| {
            next_task(draft, id)
                .map(|task| task.id.clone())
                .map(|task| draft.claim(&task, id.as_str()))
                .transpose()
        });
        let task = claiming.ok()??;
        Some(Next::Work {
            prompt: format!(
                "You have claimed task {}: {}\n{}",
                task.id, task.subject, task.description
            ),
            task: Some(task.id),
            mail,
        })
    }
}

/// One that the teammate has begun, else the first that is free for it.
fn next_task<'a>(board: &'a Draft, id: &AgentId) -> Option<&'a Task> {
    let is_mine =
        |owner: &str| owner == id.as_str() || id.as_str().split('@').next() == Some(owner);
    let mut ready = board
        .all()
        .iter()
        .filter(|task| board.blockers(task).next().is_none());
    let begun = ready.clone().find(|task| {
        task.status == TaskStatus::InProgress && task.owner.as_deref() == Some(id.as_str())
    });
    begun.or_else(|| {
        ready.find(|task| {
            task.status == TaskStatus::Pending && task.owner.as_deref().is_none_or(is_mine)
        })
    })
}
