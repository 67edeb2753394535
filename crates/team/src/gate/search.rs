//! Finding the changes that make a batch fail, or that alter its tests.
//!
//! The batch is cut into as many parts as the machine can check at once, and each part that is at fault is cut again.
//! Where the failing tests are known, only those are run.

use std::{path::PathBuf, sync::Arc};

use consort_engine::ToolError;
use consort_toolchains::TestId;
use consort_worktree::Snapshot;
use futures_util::future::try_join_all;

use super::{
    Gate, Ruling, Standing, Submission, Verdict,
    check::Check,
    judge::Rigor,
    queue::{Batch, Queue},
    runs::{Subject, fails},
    submission::Entry,
};

/// When more of the parts than one in this many fail, the cause may be a flake or the crowding of the runs.
const PARTS_FOR_A_CULPRIT: usize = 8;

pub(super) struct Assessment {
    pub verdict: Verdict,
    /// Some change breaks the check, or alters tests that it may not.
    pub is_suspect: bool,
}

/// An index into the batch, and what the check said of that change alone.
type Culprit = (usize, Verdict);

struct Search<'a> {
    gate: &'a Gate,
    check: &'a Check,
    base: &'a Snapshot,
    submissions: &'a [Submission],
    /// The tests to run. Empty for all.
    only: &'a [TestId],
}

impl Gate {
    /// Judges `merged`, which is `base` with these changes.
    pub(super) async fn assess(
        &self,
        check: &Check,
        base: &Snapshot,
        merged: &Snapshot,
        submissions: &[Submission],
        rigor: Rigor,
    ) -> Result<Assessment, ToolError> {
        let verdict = self.judge(check, base, merged, rigor).await?;
        let mut unallowed = submissions.to_vec();
        unallowed.retain(|submission| submission.allowed.is_none());
        let is_suspect = if verdict.is_broken() {
            true
        } else if verdict.test_changes.is_empty() || unallowed.is_empty() {
            false
        } else if unallowed.len() == submissions.len() {
            true
        } else {
            // One change's allowance must not cover another.
            let mut allowed = submissions.to_vec();
            allowed.retain(|submission| submission.allowed.is_some());
            let (with_allowed, _) = self.merge_all(base, &allowed).await?;
            let theirs = self.judge(check, &with_allowed, merged, rigor).await?;
            theirs.is_broken() || !theirs.test_changes.is_empty()
        };
        Ok(Assessment {
            verdict,
            is_suspect,
        })
    }
}

impl Queue {
    /// Takes the changes that are at fault out of a batch, and queues the others again.
    pub async fn find_culprits(&mut self, batch: Batch, verdict: Verdict) {
        let Some(check) = batch.check.clone() else {
            return;
        };
        let found = if batch.entries.len() == 1 {
            Ok(Found::Culprits(vec![(0, verdict)]))
        } else {
            self.gate.search(&check, &batch, verdict).await
        };
        match found {
            Ok(Found::Flake(verdict)) => self.land_or_wait(batch, verdict).await,
            Ok(Found::LandFirst(indexes)) => {
                let mut first = Vec::new();
                let mut others = Vec::new();
                for (index, entry) in batch.entries.into_iter().enumerate() {
                    if indexes.contains(&index) {
                        first.push(entry);
                    } else {
                        others.push(entry);
                    }
                }
                self.apart.push_front(others);
                self.apart.push_front(first);
            }
            Ok(Found::Culprits(mut culprits)) => {
                if culprits.iter().any(|(_, verdict)| verdict.is_broken()) {
                    check.runs.forget(&batch.merged);
                }
                let mut others = Vec::new();
                for (index, entry) in batch.entries.into_iter().enumerate() {
                    match culprits.iter().position(|(culprit, _)| *culprit == index) {
                        Some(found) => self.blame(entry, culprits.swap_remove(found).1),
                        None => others.push(entry),
                    }
                }
                // Joined with the repairs that arrive meanwhile, the cleared ones could fail again and again.
                if !others.is_empty() {
                    self.apart.push_front(others);
                }
                self.requeue(Vec::new());
            }
            Err(error) => self.split_or_fail(batch.entries, error),
        }
    }

    fn blame(&mut self, entry: Entry, verdict: Verdict) {
        if verdict.is_broken() {
            self.rule(entry, Ruling::Faulty(verdict.describe()), Some(verdict));
        } else {
            self.hold(entry, verdict);
        }
    }
}

enum Found {
    Culprits(Vec<Culprit>),
    /// Some changes fail only together. Once these have landed, the fault is another's, whose worker can then see it.
    LandFirst(Vec<usize>),
    /// The batch passed when it was run again.
    Flake(Verdict),
}

impl Gate {
    async fn search(
        &self,
        check: &Check,
        batch: &Batch,
        verdict: Verdict,
    ) -> Result<Found, ToolError> {
        let submissions = batch.submissions();
        let failing = match &verdict.standing {
            Standing::Broken(tests) => &tests[..],
            _ => &[],
        };
        let mut search = Search {
            gate: self,
            check,
            base: &batch.base,
            submissions: &submissions,
            only: failing,
        };
        let culprits = search.run(&verdict).await?;
        if !culprits.is_empty() {
            return Ok(Found::Culprits(culprits));
        }
        let again = self.assess(
            check,
            &batch.base,
            &batch.merged,
            &submissions,
            Rigor::Confirmed,
        );
        let again = again.await?;
        if !again.is_suspect {
            return Ok(Found::Flake(again.verdict));
        }
        search.only = &[];
        // A test may fail only when it runs after the others.
        if !failing.is_empty() || verdict.is_broken() != again.verdict.is_broken() {
            let culprits = search.run(&again.verdict).await?;
            if !culprits.is_empty() {
                return Ok(Found::Culprits(culprits));
            }
        }
        search.bisect(again.verdict).await
    }
}

impl Search<'_> {
    /// Finds the changes that are at fault each by itself.
    async fn run(&self, verdict: &Verdict) -> Result<Vec<Culprit>, ToolError> {
        let mut parts = self.first_parts(verdict);
        let mut culprits = Vec::new();
        let mut tried = 0;
        while !parts.is_empty() {
            tried += parts.len();
            let probes = parts.iter().map(|part| self.probe(part, Rigor::FirstLook));
            let verdicts = try_join_all(probes).await?;
            // A test that needs an earlier one fails alone whatever the change, and so tells nothing.
            let is_first_round = tried == parts.len();
            if is_first_round
                && !self.only.is_empty()
                && verdicts.iter().all(Option::is_some)
                && self.probe(&[], Rigor::FirstLook).await?.is_some()
            {
                return Ok(Vec::new());
            }
            let mut at_fault = Vec::new();
            for (part, verdict) in parts.into_iter().zip(verdicts) {
                match (&part[..], verdict) {
                    (_, None) => {}
                    ([only], Some(verdict)) => culprits.push((*only, verdict)),
                    (_, Some(_)) => at_fault.push(part),
                }
            }
            let width = self.check.runs.slots.width() / at_fault.len().max(1);
            parts = at_fault.iter().flat_map(|part| cut(part, width)).collect();
        }
        let is_doubtful = culprits.len() > 1 && culprits.len() * PARTS_FOR_A_CULPRIT > tried;
        tracing::debug!(
            tried,
            culprits = culprits.len(),
            is_doubtful,
            "searched a failing batch"
        );
        let mut confirmed = Vec::new();
        for (index, mut verdict) in culprits {
            if is_doubtful && verdict.is_broken() {
                let Some(again) = self.probe(&[index], Rigor::Confirmed).await? else {
                    continue;
                };
                verdict = again;
            }
            if verdict.is_broken() {
                self.check.runs.forget(&self.merge(&[index]).await?);
            }
            confirmed.push((index, verdict));
        }
        Ok(confirmed)
    }

    /// For changes that are at fault only together: finds the first one whose addition breaks those before it.
    async fn bisect(&self, mut failing: Verdict) -> Result<Found, ToolError> {
        let mut order: Vec<_> = (0..self.submissions.len()).collect();
        order.sort_by_key(|index| {
            let is_allowed = self.submissions[*index].allowed.is_some();
            (!is_allowed, self.edits_altered_tests(*index, &failing))
        });
        let mut sound = 0;
        let mut can_land = false;
        let mut unsound = order.len();
        while unsound - sound > 1 {
            let middle = sound.midpoint(unsound);
            let assessment = self.assess(&order[..middle], Rigor::Confirmed).await?;
            if assessment.is_suspect {
                unsound = middle;
                failing = assessment.verdict;
            } else {
                sound = middle;
                can_land = self.gate.may_merge(&assessment.verdict);
            }
        }
        Ok(if can_land {
            Found::LandFirst(order[..sound].to_vec())
        } else {
            Found::Culprits(vec![(order[sound], failing)])
        })
    }

    fn edits_altered_tests(&self, index: usize, verdict: &Verdict) -> bool {
        let files = self.submissions[index].change.files();
        verdict
            .test_changes
            .iter()
            .any(|change| files.contains(&PathBuf::from(&change.place)))
    }

    /// Where tests were altered, each change to their files is tried alone, and all the others together.
    fn first_parts(&self, verdict: &Verdict) -> Vec<Vec<usize>> {
        let all: Vec<_> = (0..self.submissions.len()).collect();
        let (named, others): (Vec<usize>, Vec<usize>) = all
            .iter()
            .partition(|index| self.edits_altered_tests(**index, verdict));
        if named.is_empty() {
            return cut(&all, self.check.runs.slots.width());
        }
        let mut parts: Vec<_> = named.into_iter().map(|index| vec![index]).collect();
        if !others.is_empty() {
            parts.push(others);
        }
        parts
    }

    /// What is wrong with these changes, if anything.
    async fn probe(&self, part: &[usize], rigor: Rigor) -> Result<Option<Verdict>, ToolError> {
        if self.only.is_empty() {
            let assessment = self.assess(part, rigor).await?;
            if !assessment.is_suspect {
                return Ok(None);
            }
            return Ok(Some(assessment.verdict));
        }
        let merged = self.merge(part).await?;
        let is_exclusive = rigor == Rigor::Confirmed;
        let subject = Subject::Copy(&merged);
        let mut run = self
            .gate
            .run(self.check, subject, self.only, is_exclusive)
            .await?;
        let mut failing = self.only.to_vec();
        failing.retain(|id| fails(&run.report, id));
        if failing.is_empty() {
            return Ok(None);
        }
        // A run of a few tests may well miss a demand on the whole, such as for coverage.
        run.report.unfinished = None;
        Ok(Some(Verdict {
            command: self.check.command.clone(),
            standing: Standing::Broken(failing),
            test_changes: Vec::new(),
            test_files: Vec::new(),
            after: Arc::new(run),
        }))
    }

    async fn assess(&self, part: &[usize], rigor: Rigor) -> Result<Assessment, ToolError> {
        let merged = self.merge(part).await?;
        let chosen = self.choose(part);
        self.gate
            .assess(self.check, self.base, &merged, &chosen, rigor)
            .await
    }

    fn choose(&self, part: &[usize]) -> Vec<Submission> {
        let chosen = part.iter().map(|index| self.submissions[*index].clone());
        chosen.collect()
    }

    async fn merge(&self, part: &[usize]) -> Result<Snapshot, ToolError> {
        Ok(self.gate.merge_all(self.base, &self.choose(part)).await?.0)
    }
}

/// At least two parts of about the same size, and at most `count` if that is more.
fn cut(indexes: &[usize], count: usize) -> Vec<Vec<usize>> {
    let size = indexes.len().div_ceil(count.max(2));
    indexes.chunks(size).map(<[usize]>::to_vec).collect()
}
