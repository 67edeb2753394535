//! The failing tests that the user has accepted in this project. They are kept by name, one to a line.

use std::{collections::BTreeSet, io::Write};

use consort_toolchains::{Report, TestId};

use super::Gate;

impl Gate {
    /// Whether changes may land while these tests fail.
    pub(super) fn are_accepted(&self, failing: &[TestId]) -> bool {
        if self.team.leniency().accept_failing {
            return true;
        }
        let accepted = self.accepted();
        failing.iter().all(|id| accepted.contains(&line(id)))
    }

    pub(super) fn accept(&self, failing: &[TestId]) {
        let mut accepted = self.accepted();
        accepted.extend(failing.iter().map(line));
        self.save_accepted(&accepted);
    }

    /// A test that has been fixed is no longer excused if it fails again.
    pub(super) fn forget_fixed(&self, report: &Report) {
        let mut accepted = self.accepted();
        if accepted.is_empty() {
            return;
        }
        let before = accepted.len();
        for id in report.passes() {
            accepted.remove(&line(id));
        }
        if accepted.len() < before {
            self.save_accepted(&accepted);
        }
    }

    fn accepted(&self) -> BTreeSet<String> {
        let text = std::fs::read(&self.team.settings.accepted_failures).unwrap_or_default();
        let text = consort_common::decode::lossy(&text);
        text.lines().map(str::to_owned).collect()
    }

    fn save_accepted(&self, accepted: &BTreeSet<String>) {
        let path = &self.team.settings.accepted_failures;
        let save = || -> std::io::Result<()> {
            let folder = path.parent().unwrap_or(path);
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            for name in accepted {
                writeln!(file, "{name}")?;
            }
            file.persist(path)?;
            Ok(())
        };
        if let Err(error) = save() {
            self.root().notice(&format!(
                "The accepted failures were not saved in {}: {error}",
                path.display()
            ));
        }
    }
}

fn line(id: &TestId) -> String {
    id.to_string().replace(['\n', '\r'], " ")
}
