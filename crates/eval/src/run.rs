//! Every contestant on every task, several at a time.

use std::{cell::RefCell, collections::HashSet, num::NonZeroUsize, path::PathBuf, time::Duration};

use consort::{Client, Error, ErrorKind};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::{
    Attempt, Contestant, Progress, Report, Resume, Status, StepError, TaskFile,
    ask::SingleModel,
    attempt::AttemptRunner,
    blocking,
    budget::Budget,
    context::RunContext,
    fingerprint::{contents, digest, named_files},
    judge::{self, judge},
    origin::{Origin, Origins},
    results::{Line, Plan, PlanEntry, PlannedAttempt, Results},
    vet::RunTask,
};

/// How [`run`] goes about it.
#[derive(Clone, Debug)]
pub struct RunSettings {
    /// Who is compared. The first is the baseline for differences.
    pub contestants: Vec<Contestant>,
    /// The models that score each change.
    pub judges: Vec<String>,
    /// How often each contestant attempts each task.
    pub repeats: u32,
    /// How many attempts run at once.
    pub jobs: NonZeroUsize,
    /// What this call may spend, judges included.
    pub budget_usd: f64,
    /// What one attempt by consort's own agents may spend.
    pub attempt_budget_usd: f64,
    /// How long a contestant has.
    pub timeout: Duration,
    /// How long `setup` has, and how long `check` has.
    pub check_timeout: Duration,
    /// Which earlier results are kept.
    pub resume: Resume,
}

type Located = Vec<Result<Origin, StepError>>;

/// Runs what has no result yet. When `cancel` fires or the money is gone, the rest is reported as skipped.
///
/// `client` gives the agents, models and permissions. Nothing is written to its project or to a task's repository.
pub async fn run(
    client: &Client,
    file: &TaskFile,
    settings: &RunSettings,
    progress: &Progress,
    cancel: &CancellationToken,
) -> Result<Report, Error> {
    let budget = Budget::new(settings.budget_usd)?;
    Budget::check(settings.attempt_budget_usd)?;
    let contestants = contestant_entries(client, settings)?;
    let panel: Vec<_> = settings
        .judges
        .iter()
        .map(|name| SingleModel::new(client, Some(name)))
        .collect::<Result<_, _>>()?;
    let slots = settings
        .jobs
        .get()
        .min(file.tasks.len() * contestants.len() * settings.repeats as usize);
    let mut context =
        RunContext::new(client, slots, settings.check_timeout, cancel, progress).await?;
    let (origins, places) = locate(&context, file).await?;
    let tasks: Vec<_> = file
        .tasks
        .iter()
        .zip(origins)
        .map(|(task, origin)| RunTask::new(task, origin))
        .collect();

    let plan = Plan {
        tasks: tasks
            .iter()
            .map(|run_task| task_entry(&context, run_task))
            .collect(),
        prompts: file
            .tasks
            .iter()
            .map(|task| (task.id.clone(), context.redact(&task.prompt)))
            .collect(),
        contestants,
        repeats: settings.repeats,
        panel: (!panel.is_empty()).then(|| digest(&(&settings.judges, judge::INSTRUCTIONS))),
    };
    let mut results = Results::open(client.folders(), &file.path, &settings.resume, &plan)?;
    context.hide(places);
    context.hide([file.path.clone(), results.path.clone()]);
    results.add(Line::Plan(plan.clone()))?;
    let total = plan.attempts().count();
    let pending: Vec<_> = plan
        .attempts()
        .filter(|which| !results.state.is_done(&plan.key(*which)))
        .collect();
    tracing::debug!(file = ?results.path, total, pending = pending.len(), "the results file is open");
    if pending.len() < total {
        progress.say(&format!(
            "Resuming: {} of {total} attempts have a result. --fresh starts again.",
            total - pending.len()
        ));
    }
    progress.begin(total, total - pending.len());

    let run = Run {
        runner: AttemptRunner {
            context: &context,
            budget: &budget,
            attempt_budget_usd: settings.attempt_budget_usd,
            timeout: settings.timeout,
            highest_costs: RefCell::default(),
        },
        tasks,
        settings,
        plan,
        panel,
        results: RefCell::new(results),
        progress,
    };
    let completed = run.complete_all(pending, slots).await;
    context.close().await;
    completed?;

    let mut results = run.results.into_inner();
    let report = results.report();
    if report.is_finished() && !cancel.is_cancelled() {
        results.add(Line::Finished)?;
    }
    Ok(report)
}

/// Takes from a queue that several slots share, without holding it while they wait.
pub(crate) fn next<I: Iterator>(queue: &RefCell<I>) -> Option<I::Item> {
    queue.borrow_mut().next()
}

fn contestant_entries(client: &Client, settings: &RunSettings) -> Result<Vec<PlanEntry>, Error> {
    let mut names = HashSet::new();
    let mut entries = Vec::new();
    for contestant in &settings.contestants {
        let name = contestant.name.clone();
        if !names.insert(name.clone()) {
            let error = Error::usage(format!("Two contestants are called `{name}`."));
            return Err(error.hint(format!("Name one, as in other={name}.")));
        }
        let fingerprint = digest(&(
            contestant.fingerprint(client)?,
            settings.timeout,
            settings.attempt_budget_usd,
        ));
        entries.push(PlanEntry { name, fingerprint });
    }
    Ok(entries)
}

fn task_entry(context: &RunContext, run_task: &RunTask<'_>) -> PlanEntry {
    let task = run_task.task;
    let commands = [&task.check, &task.setup].into_iter().flatten();
    let scripts = contents(commands.flat_map(|command| named_files(command)));
    let commit = run_task.origin.as_ref().ok().map(|origin| &origin.commit);
    PlanEntry {
        name: task.id.clone(),
        fingerprint: digest(&(
            task,
            commit,
            scripts,
            context.check_timeout,
            context.confined,
        )),
    }
}

/// Each task's origin or what is wrong with it, and the places that hold later work.
async fn locate(context: &RunContext, file: &TaskFile) -> Result<(Located, Vec<PathBuf>), Error> {
    let cwd = context.client.root().to_owned();
    let mut bases = Vec::new();
    if let Some(folder) = file.path.parent() {
        bases.push(folder.to_owned());
    }
    bases.push(cwd.clone());
    let mut origins = Origins::new(context.env.clone(), bases, context.client.folders());
    let cancel = context.cancel.clone();
    let wanted: Vec<_> = file
        .tasks
        .iter()
        .map(|task| (task.repo.clone(), task.commit.clone()))
        .collect();
    let find = move || {
        let mut located = Located::new();
        for (repo, commit) in &wanted {
            if cancel.is_cancelled() {
                located.push(Err(StepError::Interrupted));
            } else {
                located.push(origins.locate(repo, commit));
            }
        }
        let places = origins.places(&cwd, located.iter().flatten());
        Ok((located, places))
    };
    blocking(find)
        .await
        .map_err(|cause| Error::wrap(ErrorKind::Failed, cause))
}

struct Run<'a> {
    runner: AttemptRunner<'a>,
    tasks: Vec<RunTask<'a>>,
    settings: &'a RunSettings,
    plan: Plan,
    panel: Vec<SingleModel>,
    results: RefCell<Results>,
    progress: &'a Progress,
}

impl Run<'_> {
    /// Works through `pending` in every slot at once. If one slot fails, the others are cancelled.
    async fn complete_all(&self, pending: Vec<PlannedAttempt>, slots: usize) -> Result<(), Error> {
        let cancel = &self.runner.context.cancel;
        let queue = RefCell::new(pending.into_iter());
        let work = async |slot| {
            while !cancel.is_cancelled()
                && let Some(which) = next(&queue)
            {
                if let Err(error) = self.complete(which, slot).await {
                    cancel.cancel();
                    return Err(error);
                }
            }
            Ok(())
        };
        join_all((0..slots).map(&work)).await.into_iter().collect()
    }

    /// Makes the attempt unless that has been done, and has it judged.
    async fn complete(&self, which: PlannedAttempt, slot: usize) -> Result<(), Error> {
        let key = self.plan.key(which);
        let earlier = self.results.borrow().state.final_attempt(&key).cloned();
        let attempt = match earlier {
            Some(attempt) => attempt,
            None => self.make_attempt(which, slot).await?,
        };
        if attempt.status.is_final() {
            self.judge_attempt(which, &attempt).await?;
        }
        let spent = self.results.borrow().state.spent;
        self.progress.advance(format!("${spent:.2}"));
        Ok(())
    }

    async fn make_attempt(&self, which: PlannedAttempt, slot: usize) -> Result<Attempt, Error> {
        let run_task = &self.tasks[which.task];
        let kind = &self.settings.contestants[which.contestant].kind;
        let mut attempt = self.plan.blank(which);
        self.runner
            .attempt(&mut attempt, run_task, kind, slot)
            .await;
        self.results.borrow_mut().add(Line::Attempt {
            key: self.plan.key(which),
            attempt: attempt.clone().into(),
        })?;
        self.announce(&attempt);
        Ok(attempt)
    }

    async fn judge_attempt(&self, which: PlannedAttempt, attempt: &Attempt) -> Result<(), Error> {
        let run_task = &self.tasks[which.task];
        let Some(panel) = self.plan.panel.clone() else {
            return Ok(());
        };
        let Ok(origin) = &run_task.origin else {
            return Ok(());
        };
        let judging = judge(
            &self.panel,
            self.runner.budget,
            run_task.task,
            origin,
            attempt,
        );
        let Some(judging) = self
            .runner
            .context
            .cancel
            .run_until_cancelled(judging)
            .await
        else {
            return Ok(());
        };
        for verdict in &judging.verdicts {
            if verdict.scores.is_none() {
                self.progress.say(&format!(
                    "unjudged   {}  {}: {}",
                    attempt.id, verdict.judge, verdict.reasons
                ));
            }
        }
        let key = self.plan.key(which);
        self.results.borrow_mut().add(Line::Judging {
            key,
            panel,
            judging,
        })
    }

    fn announce(&self, attempt: &Attempt) {
        if attempt.status == Status::Skipped {
            return;
        }
        let status = attempt.status.name();
        let mut line = format!("{status:<9}  {}  {}", attempt.id, attempt.contestant);
        if !attempt.reason.is_empty() {
            line += &format!(": {}", attempt.reason);
        }
        self.progress.say(&line);
    }
}
