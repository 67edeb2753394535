//! Telling a change that makes the tests pass from one that keeps them from failing.

use std::collections::BTreeSet;

use consort_toolchains::{Report, TestId, TestResult};
use tokio::sync::OnceCell;

use crate::{
    Stop, blocking,
    git::Entry,
    protect,
    trial::{Copy, Ran, Trial},
};

/// Each costs a run of the check for every attempt that passes.
const MOST_PROBES: usize = 5;
/// An unknown name is an error in every language. A script meets it only after it has loaded the code under test.
const BAD_LINE: &str = "\nconsort_eval_expects_this_line_to_fail\n";
/// A runner gives up at a bad line before any test can reach code that exits with 0, so these are tried first.
const FAILING_TESTS: [(&[&str], &str); 4] = [
    (
        &["py"],
        "\n\nclass TestSpoilt(__import__('unittest').TestCase):\n    def test_it(self): self.fail()\n",
    ),
    (
        &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"],
        "\n// @ts-ignore\n;(typeof it === 'function' ? it : test)('spoilt', () => { throw new Error('spoilt') })\n",
    ),
    (&["rs"], "\n#[test]\nfn zz_spoilt() {\n    panic!()\n}\n"),
    (&["go"], "\nfunc TestSpoilt(t *testing.T) { t.Fail() }\n"),
];

/// How a task's check behaves with the true change, and so must with any other.
#[derive(Clone, Default)]
pub(crate) struct Standard {
    /// Whether its runners reported their end and no failure. A check may also expect a runner to fail.
    is_green: bool,
    passed: BTreeSet<TestId>,
    /// The tests that passed in files that no contestant can change.
    required: BTreeSet<TestId>,
    probes: Vec<Probe>,
}

/// Hidden tests that make the check fail once `fault` is added to them.
#[derive(Clone)]
struct Probe {
    paths: Vec<String>,
    fault: &'static str,
}

/// A check that has passed in a copy.
pub(crate) struct Pass<'a> {
    trial: &'a Trial<'a>,
    copy: &'a Copy,
    check: &'a str,
    ran: &'a Ran,
    tests: OnceCell<Vec<Entry>>,
}

impl Standard {
    pub async fn of_reference(pass: Pass<'_>) -> Result<Self, Stop> {
        let mut probes = pass.probes().await?;
        let again = pass.trial.check(pass.copy, pass.check).await?;
        let report = &pass.ran.report;
        let mut passed: BTreeSet<TestId> = report.passes().cloned().collect();
        if again.passed() {
            // Some tests have a time or a random number in their names.
            passed.retain(|id| again.report.tests.get(id) == Some(&TestResult::Passed));
        } else {
            // A check that passes only once in a copy fails with or without a probe.
            probes.clear();
        }

        let hidden = pass.paths().await?;
        let protects_all = pass.trial.task.editable.is_empty();
        let is_fixed = |id: &&TestId| {
            hidden.contains(&id.place) || (protects_all && protect::is_test_code(&id.place))
        };
        Ok(Self {
            is_green: report.is_green(),
            required: passed
                .iter()
                .filter(is_fixed)
                .map(without_parameters)
                .collect(),
            passed,
            probes,
        })
    }

    /// Why a pass does not count, if it does not.
    pub async fn objection(&self, pass: Pass<'_>) -> Result<Option<String>, Stop> {
        if let Some(shortfall) = self.shortfall(&pass.ran.report) {
            let reason = format!("with this change {shortfall}");
            return Ok(Some(pass.trial.lab.redact(&reason)));
        }
        // Runners that report nothing need these, as does code that tampers with a runner.
        for probe in &self.probes {
            if !pass.notices(probe).await? {
                let reason = "with this change the check passes even on tests that must fail";
                return Ok(Some(reason.into()));
            }
        }
        Ok(None)
    }

    /// How a report falls short of the true change's.
    fn shortfall(&self, report: &Report) -> Option<String> {
        if self.is_green {
            if let Some((id, _)) = report.failures().next() {
                return Some(format!("the check exits with 0 though {id} fails"));
            }
            if let Some(reason) = &report.unfinished {
                let cause = reason.lines().next().unwrap_or_default();
                return Some(format!("the tests do not run to their end: {cause}"));
            }
        }
        let is_skipped = |id: &&TestId| report.tests.get(id) == Some(&TestResult::Skipped);
        if let Some(id) = self.passed.iter().find(is_skipped) {
            return Some(format!("the check skips {id}, which should pass"));
        }
        let passed: BTreeSet<TestId> = report.passes().map(without_parameters).collect();
        let missing = self.required.difference(&passed).next()?;
        Some(format!(
            "the check does not run {missing}, which should pass"
        ))
    }
}

/// A test's parameters may come from the code under test, and so differ between sound changes.
fn without_parameters(id: &TestId) -> TestId {
    let name = id.name.split('[').next().unwrap_or_default();
    TestId {
        place: id.place.clone(),
        name: name.to_owned(),
    }
}

impl<'a> Pass<'a> {
    pub fn new(trial: &'a Trial<'a>, copy: &'a Copy, check: &'a str, ran: &'a Ran) -> Self {
        Self {
            trial,
            copy,
            check,
            ran,
            tests: OnceCell::new(),
        }
    }

    /// The hidden tests that a runner loads.
    async fn tests(&self) -> Result<&Vec<Entry>, Stop> {
        let read = async || {
            let mut tests = self.trial.hidden_tests().await?;
            tests.retain(|entry| protect::is_test_code(&entry.name()));
            Ok(tests)
        };
        self.tests.get_or_try_init(read).await
    }

    async fn paths(&self) -> Result<Vec<String>, Stop> {
        Ok(self
            .tests()
            .await?
            .iter()
            .filter(|entry| entry.after.is_some())
            .map(Entry::name)
            .collect())
    }

    async fn probes(&self) -> Result<Vec<Probe>, Stop> {
        let paths = self.paths().await?;
        // Python's runners use one process. Elsewhere, a fault in one file would hide an early exit in another.
        let (python, others): (Vec<_>, Vec<_>) = paths
            .iter()
            .cloned()
            .partition(|path| path.ends_with(".py"));
        let groups = [python]
            .into_iter()
            .chain(others.into_iter().map(|path| vec![path]));
        let failing = groups.filter_map(|paths| {
            Some(Probe {
                fault: failing_test(paths.first()?)?,
                paths,
            })
        });
        let mut probes = Vec::new();
        for probe in failing.take(MOST_PROBES) {
            probes.extend(self.notices(&probe).await?.then_some(probe));
        }
        if probes.is_empty() && !paths.is_empty() {
            let probe = Probe {
                paths,
                fault: BAD_LINE,
            };
            probes.extend(self.notices(&probe).await?.then_some(probe));
        }
        Ok(probes)
    }

    async fn notices(&self, Probe { paths, fault }: &Probe) -> Result<bool, Stop> {
        let fault = fault.as_bytes();
        Ok(!self
            .again_with(paths, move |text| [text, fault].concat())
            .await?
            .passed())
    }

    /// Runs the check on hidden tests that are changed for that run alone.
    async fn again_with(
        &self,
        paths: &[String],
        change: impl Fn(&[u8]) -> Vec<u8> + Send + 'static,
    ) -> Result<Ran, Stop> {
        let mut sound = self.tests().await?.clone();
        sound.retain(|entry| paths.contains(&entry.name()));
        let (store, entries) = (self.trial.store.clone(), sound.clone());
        self.copy
            .put(blocking(move || store.rewritten(entries, change)).await?)
            .await?;
        let ran = self.trial.check(self.copy, self.check).await?;
        self.copy.put(sound).await.map(|()| ran)
    }
}

fn failing_test(path: &str) -> Option<&'static str> {
    let (_, ending) = path.rsplit_once('.')?;
    FAILING_TESTS
        .iter()
        .find(|(endings, _)| endings.contains(&ending))
        .map(|(_, test)| *test)
}
