//! Plans and their progress: to-do lists, and the coordinator's phase, task board and merge queue.

use consort::protocol::{AgentId, MergeState, Phase, Task, TaskStatus};
use ratatui::text::Line;

use super::Agent;
use crate::{
    render::{
        Lines, Spans,
        text::{clip, one_line, rule, span, spread},
    },
    theme::{ACCENT, BAD, BOLD, DIM, FAINT, GOOD, PLAIN, WARN},
    transcript::Report,
};

#[derive(Default)]
pub struct Board {
    pub phase: Option<Phase>,
    tasks: Vec<Task>,
    merges: Vec<(AgentId, MergeState, String)>,
}

impl Board {
    pub fn begin_turn(&mut self) {
        self.phase = None;
        self.merges
            .retain(|(_, state, _)| *state != MergeState::Merged);
    }

    pub fn set_task(&mut self, task: Task) {
        match self.tasks.iter_mut().find(|known| known.id == task.id) {
            Some(known) => *known = task,
            None => self.tasks.push(task),
        }
        self.tasks.retain(|task| task.status != TaskStatus::Deleted);
    }

    pub fn set_merge(&mut self, agent: AgentId, state: MergeState, detail: String) {
        self.merges.retain(|(known, ..)| *known != agent);
        self.merges.push((agent, state, detail));
    }

    fn is_blocked(&self, task: &Task) -> bool {
        let is_open = |id: &String| {
            self.tasks
                .iter()
                .any(|other| other.id == *id && other.status != TaskStatus::Completed)
        };
        task.status == TaskStatus::Pending && task.blocked_by.iter().any(is_open)
    }

    /// A heading and at most `most` rows, unfinished work first.
    pub fn lines(&self, most: usize, width: usize) -> Lines {
        let done = self
            .tasks
            .iter()
            .filter(|task| task.status == TaskStatus::Completed)
            .count();
        if self.phase.is_none() && done == self.tasks.len() && self.merges.is_empty() {
            return Vec::new();
        }
        let merged = self
            .merges
            .iter()
            .filter(|(_, state, _)| *state == MergeState::Merged)
            .count();
        let tallies = [
            (done, self.tasks.len(), "tasks"),
            (merged, self.merges.len(), "merged"),
        ];
        let tallies = tallies
            .iter()
            .filter(|(_, all, _)| *all > 0)
            .map(|(part, all, noun)| format!("{part}/{all} {noun}"));
        let heading = rule(
            self.phases(width),
            &tallies.collect::<Vec<_>>().join(" · "),
            width,
        );

        let mut merges: Vec<_> = self
            .merges
            .iter()
            .filter(|(_, state, _)| *state != MergeState::Merged)
            .collect();
        merges.sort_by_key(|(_, state, _)| *state == MergeState::Queued);
        merges.truncate(most.div_ceil(2));
        let mut tasks: Vec<_> = self.tasks.iter().collect();
        if tasks.len() + merges.len() > most {
            tasks.sort_by_key(|task| {
                (
                    task.status == TaskStatus::Completed,
                    task.status == TaskStatus::Pending,
                )
            });
            tasks.truncate(most - merges.len());
        }
        let merge_row = |(agent, state, detail): &(AgentId, MergeState, String)| {
            let style = if matches!(state, MergeState::Queued | MergeState::Checking) {
                ACCENT
            } else {
                WARN
            };
            let left = vec![
                span(format!("⇢ merge {} ", state.name()), style),
                span(one_line(detail), DIM),
            ];
            spread(left, vec![span(agent.as_str(), DIM)], width)
        };
        let tasks = tasks.into_iter().map(|task| self.task_row(task, width));
        [heading]
            .into_iter()
            .chain(tasks)
            .chain(merges.into_iter().map(merge_row))
            .collect()
    }

    fn phases(&self, width: usize) -> Spans {
        let Some(current) = self.phase else {
            return vec![span("Tasks", BOLD)];
        };
        let all = [
            Phase::Research,
            Phase::Synthesis,
            Phase::Implementation,
            Phase::Verification,
        ];
        let name = |phase: Phase| match phase == current {
            true => span(phase.name().to_uppercase(), ACCENT.patch(BOLD)),
            false => span(phase.name(), DIM),
        };
        let shown = all
            .into_iter()
            .filter(|phase| width >= 100 || *phase == current);
        shown
            .flat_map(|phase| [span(" › ", FAINT), name(phase)])
            .skip(1)
            .collect()
    }

    fn task_row(&self, task: &Task, width: usize) -> Line<'static> {
        let (mark, style) = match task.status {
            TaskStatus::InProgress => (span("● ", ACCENT), PLAIN),
            TaskStatus::Completed => (span("✓ ", GOOD), DIM),
            TaskStatus::Failed => (span("✗ ", BAD), PLAIN),
            TaskStatus::Pending | TaskStatus::Deleted => (span("○ ", DIM), PLAIN),
        };
        let aside = if self.is_blocked(task) {
            "blocked"
        } else {
            task.owner.as_deref().unwrap_or_default()
        };
        spread(
            vec![mark, span(one_line(&task.subject), style)],
            vec![span(one_line(aside), DIM)],
            width,
        )
    }

    /// The whole board and queue.
    pub fn reports(&self) -> Vec<Report> {
        let task = |task: &Task| {
            let status = if self.is_blocked(task) {
                "blocked"
            } else {
                task.status.name()
            };
            [
                status.replace('_', " "),
                task.subject.clone(),
                task.owner.clone().unwrap_or_default(),
            ]
        };
        let merge = |(agent, state, detail): &(AgentId, MergeState, String)| {
            [state.name().to_owned(), agent.to_string(), detail.clone()]
        };
        let reports = [
            Report::new(
                "Tasks",
                &["status", "task", "owner"],
                self.tasks.iter().map(task),
            ),
            Report::new(
                "Merge queue",
                &["state", "worker", "detail"],
                self.merges.iter().map(merge),
            ),
        ];
        reports
            .into_iter()
            .filter(|report| report.rows.len() > 1)
            .collect()
    }
}

impl Agent {
    /// A heading and at most `most` rows around the current item, while any is left to do.
    pub fn todo_lines(&self, most: usize, width: usize) -> Lines {
        let Some(current) = self.todos.iter().position(|todo| !todo.completed) else {
            return Vec::new();
        };
        let done = self.todos.iter().filter(|todo| todo.completed).count();
        let first = current
            .saturating_sub(usize::from(most > 2))
            .min(self.todos.len().saturating_sub(most));
        let rows = self
            .todos
            .iter()
            .enumerate()
            .skip(first)
            .take(most)
            .map(|(place, todo)| {
                let (mark, style) = match todo.completed {
                    true => (span("✓ ", GOOD), DIM),
                    false if place == current => (span("● ", ACCENT), PLAIN),
                    false => (span("○ ", DIM), DIM),
                };
                Line::from(clip(vec![mark, span(one_line(&todo.task), style)], width))
            });
        let heading = rule(
            vec![
                span("To do", BOLD),
                span(format!(" {done}/{}", self.todos.len()), DIM),
            ],
            "",
            width,
        );
        [heading].into_iter().chain(rows).collect()
    }
}
