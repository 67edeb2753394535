//! Secrets in the folders outside the project that a command reads.

use std::fs;

use consort_policy::Mode;

use crate::project::{Project, SANDBOXED, check, request};

const SECRET: &str = "~/code/other/api/.env";

fn beside_another() -> Project {
    Project::new(&[
        (SECRET, "DB_PASSWORD=sunshine\n"),
        ("~/code/other/tests/server.key", "for tests\n"),
    ])
}

#[test]
fn a_secret_is_covered_however_a_command_gets_to_its_folder() {
    let project = beside_another();
    for command in [
        "grep -rn PASS ~/code",
        "grep -r PASS $HOME",
        "grep -r PASS ../code/*",
        "cd ../code && rg PASS",
        "find ~/code -type f | xargs cat",
        "find .. -type f -exec cat {} +",
        "python3 scan.py --from=../code",
        "cd ~/code/other && make show",
    ] {
        let policy = project.policy(Mode::Auto, &[], &[]);
        assert_eq!(project.run(&policy, command), SANDBOXED, "{command}");
        let hidden = policy.sandbox_paths().hidden;
        assert_eq!(
            hidden,
            [SECRET, "~/own"].map(|it| project.path(it)),
            "{command}"
        );
    }

    let policy = project.policy(Mode::Full, &[], &[]);
    project.run(&policy, "grep -rh PASS ~/code");
    let redactor = policy.redactor(&[]);
    assert_eq!(redactor.redact("sunshine"), "[redacted DB_PASSWORD]");
}

#[test]
fn a_command_that_only_lists_a_folder_has_nothing_searched() {
    let project = beside_another();
    let policy = project.policy(Mode::Auto, &[], &[]);
    let commands = ["ls -R ~", "du -sh ..", "find ~ -name '*.rs' | grep a"];
    check("allow", &commands, |it| project.run(&policy, it));
    assert_eq!(policy.sandbox_paths().hidden, [project.path("~/own")]);
}

#[test]
fn a_search_of_more_than_can_be_checked_asks() {
    let project = beside_another();
    // Links are quicker to make than files, and a file can have only so many.
    for part in 0..21 {
        let first = format!("~/code/data/{part}/first");
        project.write(&first, "");
        let first = project.path(&first);
        for number in 0..10_000 {
            fs::hard_link(&first, first.with_file_name(number.to_string())).unwrap();
        }
    }
    let policy = project.policy(Mode::Auto, &[], &[]);

    let asked = request(project.run(&policy, "grep -r PASS ~/code"));
    assert!(asked.reason.contains("too large to check"), "{asked:?}");
    let others = ["cd ~/code && make", "cd ~/code && grep -r PASS other"];
    check("allow", &others, |it| project.run(&policy, it));

    policy.allow(&asked.rules);
    assert_eq!(project.run(&policy, "grep -r PASS ~/code"), SANDBOXED);
    let hidden = policy.sandbox_paths().hidden;
    assert!(hidden.contains(&project.path(SECRET)));
}
