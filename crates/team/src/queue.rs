//! The merge queue. Changes that wait together are merged and checked together, and split only if that fails.

use std::{io, sync::Mutex};

use consort_engine::{Context, ToolError};
use consort_policy::{Access, Mode, Verdict};
use consort_protocol::{AgentId, Event, MergeState};
use consort_worktree::{Change, Content, FileChange, Landing, Merge, Snapshot, Worktrees};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{Team, blocking, check::Judgement, lock};

/// How often a change is merged and checked afresh because the user edited its files during the check.
const STALE_RETRIES: u32 = 2;

#[derive(Default)]
pub(crate) struct Queue {
    waiting: Mutex<Vec<Entry>>,
    /// Whoever holds this works through everything that waits.
    turn: tokio::sync::Mutex<()>,
}

struct Entry {
    agent: AgentId,
    change: Change,
    withdrawn: CancellationToken,
    retries: u32,
    reply: oneshot::Sender<Ruling>,
}

/// What became of a change. The texts are for a model.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ruling {
    Merged(String),
    /// Its worker may be able to mend it.
    Faulty(String),
    /// Its worker cannot help.
    Refused(String),
}

impl Team {
    pub(crate) async fn submit(
        &self,
        agent: &AgentId,
        change: Change,
        withdrawn: &CancellationToken,
        context: &Context,
    ) -> Result<Ruling, ToolError> {
        if let Err(ToolError::Failed(reason)) = self.may_land(&change, context).await {
            return Ok(Ruling::Refused(reason));
        }
        let mut place = Some(context.in_order(agent, "merge").await);
        let names: Vec<_> = change
            .files()
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        context.emit(Event::Merge {
            agent_id: agent.clone(),
            state: MergeState::Queued,
            detail: names.join(", "),
        });
        // Another agent's call may have taken the entry and then been stopped.
        while !context.stop().is_cancelled() {
            let (reply, mut ruling) = oneshot::channel();
            lock(&self.queue.waiting).push(Entry {
                agent: agent.clone(),
                change: change.clone(),
                withdrawn: withdrawn.clone(),
                retries: 0,
                reply,
            });
            drop(place.take());
            let turn = context.wait(self.queue.turn.lock());
            tokio::select! {
                biased;
                ruling = &mut ruling => match ruling {
                    Ok(ruling) => return Ok(ruling),
                    Err(_) => continue,
                },
                Some(_turn) = turn => {
                    let batch = std::mem::take(&mut *lock(&self.queue.waiting));
                    self.work_through(batch, context).await;
                }
                () = context.stop().cancelled() => {}
            }
            if let Ok(ruling) = ruling.try_recv() {
                return Ok(ruling);
            }
        }
        Err(ToolError::Stopped)
    }

    /// A command in a tree can change a file that the worker could not have edited in the user's project.
    async fn may_land(&self, change: &Change, context: &Context) -> Result<(), ToolError> {
        let (site, root) = (context.site(), self.settings.bench.project.root());
        for access in change
            .files()
            .iter()
            .map(|file| Access::Write(root.join(file)))
        {
            // In `ask` mode the user has approved each edit and command already.
            let approved = site.policy.mode() == Mode::Ask
                && matches!(
                    site.policy
                        .judge(&access, context.is_read_only(), &*site.environment),
                    Verdict::Ask(_)
                );
            if !approved {
                context.permit(&access).await?;
            }
        }
        Ok(())
    }

    async fn work_through(&self, batch: Vec<Entry>, context: &Context) {
        let mut groups = vec![batch];
        while let Some(mut group) = groups.pop() {
            group.retain(|entry| !entry.reply.is_closed());
            rule(
                group.extract_if(.., |entry| entry.withdrawn.is_cancelled()),
                &Ruling::Refused("It was stopped.".to_owned()),
            );
            match self.try_group(&mut group, &mut groups, context).await {
                Ok(()) => {}
                Err(ToolError::Failed(reason)) => rule(group, &Ruling::Refused(reason)),
                Err(ToolError::Stopped) => return,
            }
        }
    }

    /// Rules on the entries of `group`, or puts them in `later`, whose last group is tried next.
    async fn try_group(
        &self,
        group: &mut Vec<Entry>,
        later: &mut Vec<Vec<Entry>>,
        context: &Context,
    ) -> Result<(), ToolError> {
        if group.is_empty() {
            return Ok(());
        }
        let trees = self.require_trees().await?;
        let (base, merged) = merge_all(&trees, group, later).await?;
        if group.is_empty() {
            return Ok(());
        }
        let check = self.check(context).await?;
        for (entry, check) in group
            .iter()
            .zip(std::iter::repeat(&check).map_while(Option::as_ref))
        {
            context.emit(Event::Merge {
                agent_id: entry.agent.clone(),
                state: MergeState::Checking,
                detail: check.command.clone(),
            });
        }
        let note = match self.judge(check.as_ref(), &base, &merged, context).await? {
            Judgement::Good(note) => note,
            Judgement::Bad(_) if group.len() > 1 => {
                later.extend([group.split_off(group.len() / 2), std::mem::take(group)]);
                return Ok(());
            }
            Judgement::Bad(reason) => {
                rule(group.drain(..), &Ruling::Faulty(reason));
                return Ok(());
            }
            Judgement::Unclear(reason) => {
                let agents: Vec<_> = group.iter().map(|entry| entry.agent.as_str()).collect();
                if !context
                    .confirm(
                        format!("Merge the change of {}", agents.join(", ")),
                        reason.clone(),
                    )
                    .await?
                {
                    let advice =
                        "Only the user can accept that, or name a better command with --check.";
                    return Err(format!("{reason}\n{advice}").into());
                }
                "The check fails, as it did before; the user accepted the change.".to_owned()
            }
        };
        if context.stop().is_cancelled() {
            return Err(ToolError::Stopped);
        }
        if group.iter().any(|entry| entry.withdrawn.is_cancelled()) {
            later.push(std::mem::take(group));
            return Ok(());
        }
        match self
            .land(
                trees,
                base,
                merged,
                group.iter().map(|entry| entry.change.clone()).collect(),
            )
            .await?
        {
            Landing::Landed { .. } => rule(group.drain(..), &Ruling::Merged(note)),
            Landing::Stale { .. } if group.iter().any(|entry| entry.retries < STALE_RETRIES) => {
                group.iter_mut().for_each(|entry| entry.retries += 1);
                // One by one, so that only the change that is in the user's way is refused.
                later.extend(group.drain(..).rev().map(|entry| vec![entry]));
            }
            Landing::Stale { files } => {
                return Err(
                    format!("The user is editing {files:?}, or has ignored files there.").into(),
                );
            }
        }
        Ok(())
    }

    async fn land(
        &self,
        trees: Worktrees,
        base: Snapshot,
        merged: Snapshot,
        changes: Vec<Change>,
    ) -> Result<Landing, String> {
        let turn = self.settings.bench.turn();
        let checkpoint = move |file: &FileChange| {
            let [old, new] = [&file.old, &file.new].map(|content| {
                content
                    .as_ref()
                    .map(|Content { bytes, .. }| bytes.as_slice())
            });
            turn.iter()
                .try_for_each(|turn| turn.edit(&file.path, old, new))
                .map_err(io::Error::other)
        };
        blocking(move || trees.land(&base, &merged, &changes, checkpoint)).await
    }
}

/// Merges the group onto the user's files as they are now, and leaves in it only what merged.
async fn merge_all(
    trees: &Worktrees,
    group: &mut Vec<Entry>,
    later: &mut Vec<Vec<Entry>>,
) -> Result<(Snapshot, Snapshot), String> {
    let (trees, changes): (_, Vec<_>) = (
        trees.clone(),
        group.iter().map(|entry| entry.change.clone()).collect(),
    );
    let (base, merged, conflicts) = blocking(move || -> consort_worktree::Result<_> {
        let base = trees.snapshot()?;
        let (mut merged, mut conflicts) = (base.clone(), Vec::new());
        for change in &changes {
            conflicts.push(match trees.merge(&merged, change)? {
                Merge::Merged(next) => (merged = next, None).1,
                Merge::Conflict(conflict) => Some((conflict.text, merged == base)),
            });
        }
        Ok((base, merged, conflicts))
    })
    .await?;
    let mut undecided = Vec::new();
    for (entry, conflict) in std::mem::take(group).into_iter().zip(conflicts) {
        match conflict {
            None => group.push(entry),
            Some((text, true)) => rule(
                [entry],
                &Ruling::Faulty(format!(
                    "It conflicts with changes made since it began:\n{text}"
                )),
            ),
            // What it conflicts with may yet fail its check.
            Some((_, false)) => undecided.push(entry),
        }
    }
    later.push(undecided);
    Ok((base, merged))
}

fn rule(entries: impl IntoIterator<Item = Entry>, ruling: &Ruling) {
    entries
        .into_iter()
        .for_each(|entry| drop(entry.reply.send(ruling.clone())));
}
