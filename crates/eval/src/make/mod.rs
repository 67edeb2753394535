//! Tasks from a repository's own history.
//!
//! A flaky check can get through: one that passes half the time survives three runs on each side in 1 case of 64.

mod candidate;
mod deselect;
mod prompt;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    num::{NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
    time::Duration,
};

use candidate::{Candidate, candidate};
use consort::{Client, Error, ErrorKind, protocol::Usage};
use consort_toolchains::{Report, detect_check};
use consort_worktree::Git;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::{
    Progress, StepError, Task,
    ask::SingleModel,
    blocking,
    budget::Budget,
    context::RunContext,
    git::{Entry, Env},
    origin::{Origin, Origins, is_url},
    run::next,
    tail,
    trial::{CommandResult, OUTPUT_BYTES, Trial},
};

const DESCRIBE: &str = include_str!("describe.md");
const DESCRIBED_BYTES: usize = 60_000;
const UNDESCRIBED: &str = "the model wrote no prompt";

/// How [`make`] goes about it.
#[derive(Clone, Debug)]
pub struct MakeSettings {
    /// A path in the repository, or its URL.
    pub repo: String,
    /// Where the search starts, going back: a commit, or a range such as `v1..main`.
    pub revision: String,
    /// How many tasks are wanted.
    pub limit: NonZeroUsize,
    /// How many commits are looked at, at most.
    pub max_commits: NonZeroUsize,
    /// The command that runs the tests, if not the one that is found at each commit.
    pub check: Option<String>,
    /// The command that prepares a copy.
    pub setup: Option<String>,
    /// How often the check must fail before a commit, and pass after it.
    pub runs: NonZeroU32,
    /// How many commits are tried at once.
    pub jobs: NonZeroUsize,
    /// How long `setup` has, and how long `check` has.
    pub check_timeout: Duration,
    /// Have a model write the prompts, for at most this many USD.
    pub describe_usd: Option<f64>,
}

/// What [`make`] found.
#[derive(Clone, Debug, Default)]
pub struct Made {
    /// Latest first.
    pub tasks: Vec<Task>,
    /// How many commits were passed over, by reason.
    pub passed_over: BTreeMap<&'static str, usize>,
    /// What the latest commit that could not be set up, or whose tests failed, printed.
    pub sample_failure: Option<String>,
    /// What writing the prompts used.
    pub usage: Usage,
}

/// Why a commit is no task.
struct Rejection {
    /// A key of [`Made::passed_over`].
    reason: &'static str,
    /// What a command printed, or another detail for the user.
    output: Option<String>,
}

impl Rejection {
    fn new(reason: &'static str) -> Self {
        Self {
            reason,
            output: None,
        }
    }

    fn with_output(reason: &'static str, output: impl ToString) -> Self {
        Self {
            reason,
            output: Some(output.to_string()),
        }
    }
}

impl From<StepError> for Rejection {
    fn from(error: StepError) -> Self {
        Self::with_output("cannot be set up", error)
    }
}

impl From<consort_worktree::Error> for Rejection {
    fn from(error: consort_worktree::Error) -> Self {
        StepError::from(error).into()
    }
}

/// Finds commits whose tests fail before and pass after, by running them just as [`run`](crate::run) will.
///
/// When `cancel` fires, it gives the tasks found so far. The repository is only read.
pub async fn make(
    client: &Client,
    settings: &MakeSettings,
    progress: &Progress,
    cancel: &CancellationToken,
) -> Result<Made, Error> {
    let writer = match settings.describe_usd {
        Some(usd) => Some((SingleModel::new(client, None)?, Budget::new(usd)?)),
        None => None,
    };
    let mut context = RunContext::new(
        client,
        settings.jobs.get(),
        settings.check_timeout,
        cancel,
        progress,
    )
    .await?;
    let env = context.env.clone();
    let cwd = client.root().to_owned();
    let own = settings.clone();
    let origins = Origins::new(env.clone(), vec![cwd.clone()], client.folders());
    let history = blocking(move || History::read(origins, &env, &cwd, &own))
        .await
        .map_err(|cause| Error::wrap(ErrorKind::Usage, cause))?;
    context.hide(history.places.iter().cloned());

    progress.begin(history.commits.len(), 0);
    let maker = Maker {
        context: &context,
        settings,
        history: &history,
        writer,
        made: RefCell::default(),
    };
    let queue = RefCell::new(history.commits.iter().enumerate());
    let found = RefCell::new(BTreeMap::new());
    // Without its writer, it would go on to verify commits only to drop them.
    let has_lost_writer = || maker.made.borrow().passed_over.contains_key(UNDESCRIBED);
    let wants_more = || {
        found.borrow().len() < settings.limit.get() && !cancel.is_cancelled() && !has_lost_writer()
    };
    let work = async |slot| {
        while let Some((place, (commit, parent))) = next(&queue)
            && wants_more()
        {
            match maker.task(commit, parent, slot).await {
                Ok(task) => {
                    progress.say(&format!("{}  {}", task.id, task.prompt));
                    found.borrow_mut().insert(place, task);
                }
                Err(_) if cancel.is_cancelled() => {}
                Err(rejection) => maker.pass_over(commit, rejection, progress),
            }
            progress.advance(format!(
                "commits; tasks: {} of {}",
                found.borrow().len(),
                settings.limit
            ));
        }
    };
    join_all((0..settings.jobs.get()).map(&work)).await;
    context.close().await;
    let tasks = found
        .into_inner()
        .into_values()
        .take(settings.limit.get())
        .collect();
    Ok(Made {
        tasks,
        ..maker.made.into_inner()
    })
}

struct History {
    /// As tasks will name it.
    repo: String,
    origin: Origin,
    /// Each commit that has one parent, with that parent.
    commits: Vec<(String, String)>,
    places: Vec<PathBuf>,
}

impl History {
    fn read(
        mut origins: Origins,
        env: &Env,
        cwd: &Path,
        settings: &MakeSettings,
    ) -> Result<Self, StepError> {
        let mut repo = settings.repo.clone();
        if !is_url(&repo) {
            let folder = cwd.join(repo.trim_start_matches("file://"));
            let ask = |what| Git::new(env, &folder).line(&["rev-parse", what]);
            let root = ask("--show-toplevel").or_else(|_| ask("--absolute-git-dir"));
            repo = root.map_err(|cause| {
                StepError::because(format!("{repo} is not in a git repository"), cause)
            })?;
        }
        let newest = settings
            .revision
            .rsplit("..")
            .next()
            .filter(|name| !name.is_empty())
            .unwrap_or("HEAD");
        let origin = origins.locate(&repo, newest)?;
        let most = format!("--max-count={}", settings.max_commits);
        let listing = origin.repository.git().line(&[
            "rev-list",
            "--parents",
            "--no-merges",
            &most,
            "--end-of-options",
            &settings.revision,
            "--",
        ])?;
        let commits = listing
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(commit, parent)| (commit.to_owned(), parent.to_owned()));
        Ok(Self {
            commits: commits.collect(),
            places: origins.places(cwd, [&origin].into_iter()),
            repo,
            origin,
        })
    }
}

struct Maker<'a> {
    context: &'a RunContext,
    settings: &'a MakeSettings,
    history: &'a History,
    writer: Option<(SingleModel, Budget)>,
    made: RefCell<Made>,
}

impl Maker<'_> {
    fn pass_over(&self, commit: &str, rejection: Rejection, progress: &Progress) {
        let Rejection { reason, output } = rejection;
        tracing::debug!(commit, reason, "a commit makes no task");
        if reason == UNDESCRIBED {
            let cause = output.as_deref().unwrap_or_default();
            progress.say(&format!("Stopping, as {reason}: {cause}"));
        }
        let mut made = self.made.borrow_mut();
        *made.passed_over.entry(reason).or_default() += 1;
        if made.sample_failure.is_none()
            && let Some(output) = output
        {
            made.sample_failure = Some(format!("{commit:.10}: {output}"));
        }
    }

    async fn task(&self, commit: &str, parent: &str, slot: usize) -> Result<Task, Rejection> {
        let template = Task {
            repo: self.history.repo.clone(),
            check: self.settings.check.clone(),
            setup: self.settings.setup.clone(),
            ..Task::default()
        };
        let origin = Origin {
            commit: parent.to_owned(),
            ..self.history.origin.clone()
        };
        let source = origin.clone();
        let commit = commit.to_owned();
        let split = move || {
            Ok(candidate(
                &source.repository,
                &commit,
                &source.commit,
                template,
            ))
        };
        let found = blocking(split).await??;

        let mut trial = Trial::new(self.context, found.task.clone(), origin, slot).await?;
        let solution = trial.reference_change().await?;
        let check = passing_check(&trial, &solution, &found.test_patch).await?;
        trial.task.check = Some(check.clone());
        let before = self.verify(&trial, &check, &solution).await?;
        let prompt = self.prompt(&found, &before).await?;
        Ok(Task {
            prompt,
            ..trial.task.clone()
        })
    }

    /// Makes sure that the check, which has passed once with the solution, depends on it. Gives a run without it.
    async fn verify(
        &self,
        trial: &Trial<'_>,
        check: &str,
        solution: &[Entry],
    ) -> Result<CommandResult, Rejection> {
        let run = async |change: &[Entry]| trial.check(&trial.stage(change).await?.0, check).await;
        let before = run(&[]).await?;
        if before.passed() {
            return Err(Rejection::new("its tests pass without it"));
        }
        for _ in 1..self.settings.runs.get() {
            if !run(solution).await?.passed() || run(&[]).await?.passed() {
                return Err(Rejection::new("its tests are flaky"));
            }
        }
        Ok(before)
    }

    async fn prompt(&self, found: &Candidate, before: &CommandResult) -> Result<String, Rejection> {
        let evidence = &found.evidence;
        if let Some((writer, budget)) = &self.writer {
            let tests = &found.test_patch[..found.test_patch.floor_char_boundary(DESCRIBED_BYTES)];
            let question = format!(
                "<message>\n{}\n</message>\n<tests>\n{tests}</tests>",
                found.message
            );
            let mut usage = Usage::default();
            let reply = self
                .context
                .cancel
                .run_until_cancelled(writer.ask(DESCRIBE, &[], &question, budget, &mut usage))
                .await;
            self.made.borrow_mut().usage += usage;
            let reply = reply
                .ok_or(StepError::Interrupted)?
                .map_err(|problem| Rejection::with_output(UNDESCRIBED, problem))?;
            let request = reply.text().trim().to_owned();
            if !request.is_empty() && !evidence.is_given_away_by(&request) {
                return Ok(
                    prompt::compose(Some(request), &BTreeSet::new(), &found.new_names)
                        .unwrap_or_default(),
                );
            }
        }
        let behaviours = evidence.behaviours(failing_tests(&before.report));
        let prompt = prompt::compose(
            evidence.request(&found.message),
            &behaviours,
            &found.new_names,
        );
        prompt.ok_or(Rejection::new(
            "it cannot be described without its solution",
        ))
    }
}

/// The user's check or the project's own, once it has passed with the solution.
async fn passing_check(
    trial: &Trial<'_>,
    solution: &[Entry],
    test_patch: &str,
) -> Result<String, Rejection> {
    let (copy, _) = trial.stage(solution).await?;
    let found = trial
        .task
        .check
        .clone()
        .or_else(|| project_check(&copy.checkout.root));
    let mut check = found.ok_or(Rejection::new("no test command was found; give --check"))?;
    let mut result = trial.check(&copy, &check).await?;
    drop(copy);
    let can_leave_out =
        !result.passed() && trial.task.check.is_none() && check.ends_with("-m pytest");
    if can_leave_out
        && let Some(failing) = failing_tests(&result.report)
        && let Some(arguments) = deselect::arguments(&failing, test_patch)
    {
        let narrower = check.clone() + &arguments;
        let again = trial
            .check(&trial.stage(solution).await?.0, &narrower)
            .await?;
        // pytest leaves out every test whose id starts with a given one.
        if result.report.passes().eq(again.report.passes()) {
            check = narrower;
            result = again;
        }
    }
    if result.passed() {
        return Ok(check);
    }
    let reason = match result.missing_tool(&check) {
        Some(_) => "its test runner is not installed",
        None => "its tests fail after it",
    };
    let output = format!(
        "`{check}` {}\n{}",
        result.ending(),
        tail(&result.output, OUTPUT_BYTES)
    );
    Err(Rejection::with_output(reason, output))
}

/// Their ids, or `None` if no test was reported as failing.
fn failing_tests(report: &Report) -> Option<BTreeSet<String>> {
    let ids: BTreeSet<String> = report.failures().map(|(id, _)| id.to_string()).collect();
    (!ids.is_empty()).then_some(ids)
}

fn project_check(root: &Path) -> Option<String> {
    let check = detect_check(root)?;
    // Otherwise Python would test an installed version of the project, or find none.
    let is_in_src = check.contains("python") && root.join("src").is_dir();
    Some(if is_in_src {
        format!("export PYTHONPATH=\"$PWD/src\"; {check}")
    } else {
        check
    })
}
