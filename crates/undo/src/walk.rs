//! Runs a survey over folders on a few threads, and writes what it finds into the catalog.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use consort_common::lock;

use crate::catalog::Entry;
use crate::error::{Error, Result};
use crate::notify::Notifier;
use crate::state::State;
use crate::store::Transaction;
use crate::survey::{Difference, Finding, Survey, Visit};

/// Findings are passed on once they weigh this many bytes, which bounds memory.
const BATCH_BYTES: u64 = 128 << 10;

type Job = (Visit, HashMap<OsString, Entry>);

struct Batch {
    findings: Vec<Finding>,
    /// Set on a folder's last batch.
    outcome: Option<Result<()>>,
}

pub(crate) struct Walk<'a, 'db> {
    pub survey: &'a Survey<'a>,
    pub db: &'a mut Transaction<'db>,
    /// Dropped if a folder cannot be watched.
    pub notifier: &'a mut Option<Notifier>,
    pub hard_linked: &'a mut BTreeSet<PathBuf>,
    /// Collected while a command is running. They must then be saved in the same transaction as the catalog.
    pub differences: Option<Vec<Difference>>,
    /// Whether a folder that was there all along began or ceased to be covered.
    pub coverage_changed: bool,
    pub began: Instant,
}

impl Walk<'_, '_> {
    /// Visits the folders and every folder found in them. Returns those that were listed whole.
    pub fn run(&mut self, mut waiting: Vec<Visit>) -> Result<Vec<PathBuf>> {
        let threads = std::thread::available_parallelism()
            .map_or(2, usize::from)
            .min(6);
        let (jobs, queue) = mpsc::channel();
        let (queue, survey) = (&Mutex::new(queue), self.survey);
        std::thread::scope(move |scope| {
            let (sender, batches) = mpsc::sync_channel(threads * 4);
            for sender in vec![sender; threads] {
                scope.spawn(move || work(survey, queue, &sender));
            }
            let (mut running, mut listed) = (0, Vec::new());
            while running > 0 || !waiting.is_empty() {
                while running < threads * 4
                    && let Some(visit) = waiting.pop()
                {
                    listed.extend(visit.names.is_none().then(|| visit.folder.clone()));
                    let _ = jobs.send(self.prepare(visit)?);
                    running += 1;
                }
                match batches.recv_timeout(Duration::from_millis(1)) {
                    Ok(Batch { findings, outcome }) => {
                        findings
                            .into_iter()
                            .try_for_each(|finding| self.take(finding, &mut waiting))?;
                        running -= usize::from(outcome.transpose()?.is_some());
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    // Every worker panicked, which the scope passes on.
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                self.keep_to_limits()?;
            }
            Ok(listed)
        })
    }

    fn prepare(&mut self, visit: Visit) -> Result<Job> {
        let Some(names) = &visit.names else {
            // Watching comes before listing, so that no change falls between them.
            self.notifier
                .take_if(|notifier| !notifier.watch(&self.survey.settings.root, &visit.folder));
            return self
                .db
                .entries_in(&visit.folder)
                .map(|known| (visit, known));
        };
        let mut known = HashMap::new();
        for name in names {
            known.extend(
                self.db
                    .entry(&visit.folder.join(name))?
                    .map(|entry| (name.clone(), entry)),
            );
        }
        Ok((visit, known))
    }

    fn take(&mut self, finding: Finding, waiting: &mut Vec<Visit>) -> Result<()> {
        match finding {
            Finding::Folder(visit) => waiting.push(visit),
            Finding::HardLinked(path) => drop(self.hard_linked.insert(path)),
            Finding::Differs(mut difference) => {
                let Difference {
                    path,
                    old,
                    new,
                    content,
                    ..
                } = &mut difference;
                content
                    .take()
                    .map(|content| self.db.save(content))
                    .transpose()?;
                self.db.put_entry(path, new)?;
                self.coverage_changed |= old.state.is_folder() && new.state == State::Uncovered
                    || new.state.is_folder() && old.state == State::Uncovered;
                let emptied = old.state.is_folder() && !new.state.is_folder();
                let below = if emptied {
                    self.db.take_entries_below(path)?
                } else {
                    Vec::new()
                };
                if let Some(differences) = &mut self.differences {
                    differences.extend(
                        below
                            .into_iter()
                            .map(|(path, old)| Difference::gone(path, old)),
                    );
                    differences.push(difference);
                }
            }
        }
        Ok(())
    }

    fn keep_to_limits(&mut self) -> Result<()> {
        let Survey {
            settings, tally, ..
        } = self.survey;
        // Ignored folders have their own limits, and never cost the rest of the project its cover.
        let files = tally
            .files
            .load(Relaxed)
            .saturating_sub(tally.ignored_files.load(Relaxed));
        let excess = if files > settings.max_files {
            Some(format!("more than {} files", settings.max_files))
        } else if tally.copied_bytes.load(Relaxed) > settings.max_bytes {
            Some(format!(
                "more than {} MB that git does not hold",
                settings.max_bytes >> 20
            ))
        } else {
            None
        };
        if excess.is_some() {
            tally.full.store(true, Relaxed);
        }
        // What a command destroyed is recorded whatever else it made.
        if self.differences.is_some() {
            return Ok(());
        }
        let root = settings.root.display();
        if let Some(excess) = excess {
            return Err(Error::TooLarge(format!(
                "{root} has {excess}; list bulky folders in a .gitignore"
            )));
        }
        if self.began.elapsed() > settings.max_scan_time {
            return Err(Error::TooLarge(format!(
                "reading {root} took more than {:?}",
                settings.max_scan_time
            )));
        }
        self.db.give_way()
    }
}

fn work(survey: &Survey, queue: &Mutex<Receiver<Job>>, batches: &SyncSender<Batch>) {
    let next = || lock(queue).recv();
    while let Ok((visit, known)) = next() {
        let (mut findings, mut weight) = (Vec::new(), 0);
        let outcome = survey.visit(&visit, known, &mut |finding| {
            weight += 512;
            if let Finding::Differs(Difference {
                content: Some(content),
                ..
            }) = &finding
            {
                weight += content.size;
            }
            findings.push(finding);
            if weight < BATCH_BYTES {
                return true;
            }
            weight = 0;
            batches
                .send(Batch {
                    findings: std::mem::take(&mut findings),
                    outcome: None,
                })
                .is_ok()
        });
        if batches
            .send(Batch {
                findings,
                outcome: Some(outcome),
            })
            .is_err()
        {
            return;
        }
    }
}
