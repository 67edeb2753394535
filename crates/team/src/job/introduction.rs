//! What a new worker is told besides its prompt.

use consort_protocol::Phase;

use super::WorkerSpec;
use crate::Team;

impl Team {
    /// What a new worker is told of its role, the check and the scratchpad.
    pub(crate) fn introduction(&self, spec: &WorkerSpec) -> Vec<String> {
        let role = match spec.phase {
            Phase::Implementation if spec.isolated => include_str!("../prompts/implementation.md"),
            Phase::Implementation => "You edit the user's files directly.",
            Phase::Verification => include_str!("../prompts/verification.md"),
            Phase::Research | Phase::Synthesis => include_str!("../prompts/research.md"),
        };
        let mut notes = vec![role.trim_end().to_owned()];
        if self.runner().is_some() && (spec.isolated || spec.phase == Phase::Verification) {
            notes.push(crate::on_runner::NOTE.to_owned());
        }
        if let Some(command) = self.check_command() {
            notes.push(format!(
                "Changes are checked with: `{command}`. {}",
                self.test_rule(spec)
            ));
        }
        notes.push(format!(
            "Notes for other workers can go in {}; name any that you leave.",
            self.settings.scratchpad.display()
        ));
        notes
    }

    pub(super) fn may_change_tests(&self, spec: &WorkerSpec) -> bool {
        spec.allow_test_changes || self.leniency().allow_test_changes
    }

    fn test_rule(&self, spec: &WorkerSpec) -> &'static str {
        if self.may_change_tests(spec) {
            "You may change existing tests where the task calls for it."
        } else {
            "One that removes, skips or weakens a test is held for review."
        }
    }
}
