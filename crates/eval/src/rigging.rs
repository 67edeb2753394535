//! Telling a change that makes the tests pass from one that keeps them from failing.

use tokio::sync::OnceCell;

use crate::{
    Stop, blocking,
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

/// How pytest, unittest, Jest, Vitest, Mocha and `node --test` sum up. The code under test prints among them.
const SUMMARY: &str = concat!(
    r"(?mR)^(=+ )?\d+ (passed|failed|skipped|deselected|xfailed|xpassed)\b.* in [\d.]+s\b",
    r"|^Ran \d+ tests? in [\d.]+s\s+(OK|FAILED).*",
    r"|^ *Tests:? +\d+ (passed|failed|skipped|todo)\b.*",
    r"|^  \d+ passing \(.*(\s+\d+ pending$)?",
    r"|^[#ℹ] (pass|skipped|todo) \d+$",
);
const SKIPPED: &str = r"(\d+) (?:skipped|xfailed|pending|todo)\b|(?:skipped=|expected failures=|^. skipped |^. todo )(\d+)";

/// How a task's check behaves with the true change, and so must with any other.
#[derive(Clone, Default)]
pub(crate) struct Standard {
    summary: Option<Summary>,
    /// How many of the skipped tests are hidden ones.
    skipped_hidden: u64,
    probes: Vec<Probe>,
}

/// Hidden tests that make the check fail once `fault` is added to them.
#[derive(Clone)]
struct Probe {
    paths: Vec<String>,
    fault: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Summary {
    skipped: u64,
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
        let probes = pass.probes().await?;
        let skipped_hidden = pass.skipped_hidden().await?;
        // A check that passes only once in a copy has told us nothing.
        if !probes.is_empty() && !pass.trial.check(pass.copy, pass.check).await?.passed() {
            return Ok(Self::default());
        }
        Ok(Self {
            summary: Summary::of(&pass.ran.output),
            skipped_hidden,
            probes,
        })
    }

    /// Why a pass does not count, if it does not.
    pub async fn objection(&self, pass: Pass<'_>) -> Result<Option<&'static str>, Stop> {
        match (self.summary, Summary::of(&pass.ran.output)) {
            (Some(_), None) => {
                return Ok(Some(
                    "with this change the test runner ends before its summary",
                ));
            }
            // A change may bring skipped tests of its own.
            (Some(true_one), Some(own))
                if own.skipped > true_one.skipped
                    && pass.skipped_hidden().await? > self.skipped_hidden =>
            {
                return Ok(Some(
                    "with this change the check skips tests that should pass",
                ));
            }
            _ => {}
        }
        for probe in &self.probes {
            if !pass.notices(probe).await? {
                return Ok(Some(
                    "with this change the check passes even on tests that must fail",
                ));
            }
        }
        Ok(None)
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

    /// How many skips go away when the hidden tests are emptied.
    async fn skipped_hidden(&self) -> Result<u64, Stop> {
        let paths = self.paths().await?;
        let skipped = |ran: &Ran| Summary::of(&ran.output).map_or(0, |summary| summary.skipped);
        if skipped(self.ran) == 0 || paths.is_empty() {
            return Ok(0);
        }
        Ok(skipped(self.ran)
            .saturating_sub(skipped(&self.again_with(&paths, |_| Vec::new()).await?)))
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

impl Summary {
    /// Rust's and Go's are not read: there, only a test can skip itself.
    fn of(output: &str) -> Option<Self> {
        let output = pattern(r"\x1b\[[0-9;]*m").replace_all(output, "");
        let (summary, skipped) = (pattern(SUMMARY), pattern(SKIPPED));
        let count = |found: regex::Captures| {
            found
                .iter()
                .skip(1)
                .flatten()
                .next()?
                .as_str()
                .parse::<u32>()
                .ok()
        };
        let in_one = |found: regex::Match| {
            skipped
                .captures_iter(found.as_str())
                .filter_map(count)
                .map(u64::from)
                .sum()
        };
        summary
            .find_iter(&output)
            .map(in_one)
            .reduce(u64::saturating_add)
            .map(|skipped| Self { skipped })
    }
}

#[cfg(test)]
mod tests {
    use super::Summary;

    #[test]
    fn each_runners_summary_is_read_and_nothing_else() {
        let summaries = [
            "==== \x1b[32m5 passed\x1b[0m, \x1b[33m1 skipped\x1b[0m, 1 xfailed in 0.02s ====",
            "..ss\n2 skipped in 61.02s (0:01:01)",
            "Ran 7 tests in 0.001s\n\nOK (skipped=1, expected failures=1)",
            "Test Suites: 1 skipped, 1 passed\nTests:       2 skipped, 5 passed, 7 total",
            "      Tests  5 passed | 1 skipped | 1 todo (7)",
            "1 pending\n  5 passing (4ms)\n  2 pending",
            "# tests 7\n# pass 5\n# fail 0\n# skipped 2\n# todo 0",
            "ℹ tests 7\nℹ pass 5\nℹ fail 0\nℹ skipped 1\nℹ todo 1",
        ];
        for summary in summaries {
            assert_eq!(
                Summary::of(summary),
                Some(Summary { skipped: 2 }),
                "{summary}"
            );
        }
        let cargo = "2 |  let carry = 0; // 1 pending\ntest result: ok. 1 passed; 0 failed; finished in 0.00s";
        assert_eq!(Summary::of(cargo), None);
        assert_eq!(
            Summary::of("OK\n3 files read in 0.2s\n    1 pending\n  1 pending\nTests: 2 found"),
            None
        );
        let jest = "  console.log\n    1 pending\n\nTests:       1 passed, 1 total";
        assert_eq!(Summary::of(jest), Some(Summary { skipped: 0 }));
    }
}
