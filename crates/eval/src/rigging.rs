//! Telling a change that makes the tests pass from one that keeps them from failing.

use crate::{
    Stop,
    git::Entry,
    pattern, protect,
    trial::{Copy, Ran, Trial},
};

/// Each costs a run of the check for every attempt that passes.
const MOST_PROBES: usize = 5;
/// An unknown name is an error in every language. A script meets it only after it has loaded the code under test.
const BAD_LINE: &str = "\nconsort_eval_expects_this_line_to_fail\n";
/// A runner gives up at a bad line before any test can reach code that exits with 0, so these are tried first.
const FAILING_TESTS: [(&[&str], &str); 4] = [
    (&["py"], "\n\nclass TestSpoilt(__import__('unittest').TestCase):\n    def test_it(self): self.fail()\n"),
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
    tally: Option<Tally>,
    probes: Vec<Probe>,
}

/// Hidden tests that make the check fail once `fault` is added to them.
#[derive(Clone)]
struct Probe {
    paths: Vec<String>,
    fault: &'static str,
}

/// The counts in a runner's summaries.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Tally {
    passed: u64,
    skipped: u64,
}

impl Standard {
    /// `ran` is the pass of the true change in `copy`.
    pub async fn of_reference(trial: &Trial<'_>, copy: &Copy, check: &str, ran: &Ran) -> Result<Self, Stop> {
        let tests = trial.hidden_tests().await?;
        let paths = tests.iter().filter(|entry| entry.after.is_some()).map(Entry::name);
        let paths: Vec<_> = paths.filter(|path| protect::is_test_code(path)).collect();
        // Python's runners use one process. Elsewhere, a fault in one file would hide an early exit in another.
        let (python, others): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| path.ends_with(".py"));
        let groups = [python].into_iter().chain(others.into_iter().map(|path| vec![path]));
        let failing = groups.filter_map(|paths| Some(Probe { fault: failing_test(paths.first()?)?, paths }));
        let mut probes = Vec::new();
        for probe in failing.take(MOST_PROBES) {
            probes.extend(probe.is_noticed(trial, copy, check).await?.then_some(probe));
        }
        if probes.is_empty() && !paths.is_empty() {
            let probe = Probe { paths, fault: BAD_LINE };
            probes.extend(probe.is_noticed(trial, copy, check).await?.then_some(probe));
        }
        Ok(Self { tally: Some(Tally::of(&ran.output)), probes })
    }

    /// Why the pass `ran` in `copy` does not count, if it does not.
    pub async fn objection(
        &self,
        trial: &Trial<'_>,
        copy: &Copy,
        check: &str,
        ran: &Ran,
    ) -> Result<Option<String>, Stop> {
        let own = Tally::of(&ran.output);
        // Either alone is no sign, since a change may bring doctests of its own.
        if let Some(true_one) = self.tally.filter(|it| own.skipped > it.skipped && own.passed < it.passed) {
            let more = own.skipped - true_one.skipped;
            return Ok(Some(format!("with this change the check skips {more} of the tests that should pass")));
        }
        for probe in &self.probes {
            if !probe.is_noticed(trial, copy, check).await? {
                return Ok(Some("with this change the check passes even on tests that must fail".to_owned()));
            }
        }
        Ok(None)
    }
}

impl Probe {
    /// Leaves the tests in `copy` as they were.
    async fn is_noticed(&self, trial: &Trial<'_>, copy: &Copy, check: &str) -> Result<bool, Stop> {
        let mut sound = trial.hidden_tests().await?;
        sound.retain(|entry| self.paths.contains(&entry.name()));
        copy.put(trial.with_ending(sound.clone(), self.fault).await?).await?;
        let ran = trial.check(copy, check).await?;
        copy.put(sound).await?;
        Ok(!ran.passed())
    }
}

fn failing_test(path: &str) -> Option<&'static str> {
    let (_, ending) = path.rsplit_once('.')?;
    FAILING_TESTS.iter().find(|(endings, _)| endings.contains(&ending)).map(|(_, test)| *test)
}

impl Tally {
    /// Reads pytest, unittest, Jest, Vitest, Mocha and `node --test`. In Rust and Go, only a test can skip itself.
    fn of(output: &str) -> Self {
        let output = pattern(r"\x1b\[[0-9;]*m").replace_all(output, "");
        let sum = |counts: &str| -> u64 {
            let count = |found: regex::Captures| found.iter().skip(1).flatten().next()?.as_str().parse::<u32>().ok();
            pattern(counts).captures_iter(&output).filter_map(count).map(u64::from).sum()
        };
        let left_out = sum(r"[( ](?:skipped|expected failures)=(\d+)");
        Self {
            passed: sum(r"(?m)(\d+) (?:passed|passing)\b|^[#ℹ] pass (\d+)")
                + sum(r"(?m)^Ran (\d+) tests? in").saturating_sub(left_out),
            skipped: sum(r"(?m)(\d+) (?:skipped|xfailed|pending|todo)\b|^[#ℹ] (?:skipped|todo) (\d+)") + left_out,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Tally;

    #[test]
    fn each_runners_summary_is_counted() {
        let summaries = [
            "==== \x1b[32m5 passed\x1b[0m, \x1b[33m1 skipped\x1b[0m, 1 xfailed in 0.02s ====",
            "Ran 7 tests in 0.001s\n\nOK (skipped=1, expected failures=1)",
            "Tests:       2 skipped, 5 passed, 7 total",
            "      Tests  5 passed | 1 skipped | 1 todo (7)",
            "  5 passing (4ms)\n  2 pending",
            "# tests 7\n# pass 5\n# fail 0\n# skipped 2\n# todo 0",
            "ℹ tests 7\nℹ pass 5\nℹ fail 0\nℹ skipped 1\nℹ todo 1",
        ];
        for summary in summaries {
            assert_eq!(Tally::of(summary), Tally { passed: 5, skipped: 2 }, "{summary}");
        }
    }
}
