//! Where git commands run, and what they ask.

use consort_policy::{Confinement, Mode, Verdict};

use crate::project::{Project, SANDBOXED, check, request};

fn repository(script: &str) -> Project {
    let project = Project::new(&[("src/a.rs", "")]);
    let start =
        "git init -q -b main; git config user.name test; git config user.email test@example.invalid
        git add -A; git commit -qm One; git update-ref refs/remotes/origin/theirs HEAD";
    let status = std::process::Command::new("sh")
        .args(["-ec", &format!("{start}\n{script}")])
        .current_dir(&project.root)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .status();
    assert!(status.unwrap().success());
    project
}

#[track_caller]
fn assert_asks(project: &Project, confinement: Confinement, commands: &[&str]) {
    let policy = project.policy(Mode::Auto, &[], &[]);
    for command in commands {
        let verdict = project.run(&policy, command);
        let is_expected = matches!(&verdict, Verdict::Ask(it) if it.confinement == confinement);
        assert!(is_expected, "{command}: {verdict:?}");
    }
}

#[test]
fn a_line_of_git_and_filters_asks_to_write_gits_data() {
    let commands = [
        "git commit -m '-Sure'",
        "cd src && git add . && git status | grep -c new",
        "git -C src stash pop",
        "GIT_EDITOR=true git rebase --continue",
        "git -c user.name=x commit",
        "git switch -c new",
        "git switch -c new --no-track origin/theirs",
        "git branch new",
        "git ci",
    ];
    assert_asks(
        &repository("git config alias.ci commit"),
        Confinement::Git,
        &commands,
    );
}

#[test]
fn any_other_line_gets_the_usual_sandbox() {
    let project = repository("git config alias.sh '!git commit'; git config alias.st status");
    let policy = project.policy(Mode::Auto, &["Bash"], &[]);
    for command in [
        "make && git commit",
        "git commit -m \"$(make)\"",
        "git commit > log",
        "git -c core.hooksPath=x commit",
        "git --git-dir=x commit",
        "GIT_DIR=x git commit",
        "./git commit",
        "git rebase -x make main",
        "git bisect run make",
        "git sh",
        "git st",
        "cd $TMPDIR && git commit",
        "git -C .. commit",
        "git branch --contains HEAD",
        "git tag --sort -v:refname",
        "git config user.name",
        "git clean -fd",
        "git init src",
    ] {
        assert_eq!(project.run(&policy, command), SANDBOXED, "{command}");
    }
}

#[test]
fn what_signs_or_writes_settings_asks_to_leave() {
    let remote = "git remote add origin git@example.invalid:app";
    let commands = [
        "git commit -S -m One",
        "git -c commit.gpgSign=true commit",
        "git tag -s v1",
        "git config user.name x",
        "git switch theirs",
        "git checkout -b new origin/theirs",
        "git branch -m other",
        "git remote add other x",
        "git add . && git push",
        "git fetch origin",
    ];
    assert_asks(&repository(remote), Confinement::None, &commands);

    let signing = repository("git config commit.gpgSign yes");
    assert_asks(
        &signing,
        Confinement::None,
        &["git commit", "git merge --ff main"],
    );
    let unsigned = [
        "git add .",
        "git commit --no-gpg-sign",
        "git -c commit.gpgsign=false commit",
    ];
    assert_asks(&signing, Confinement::Git, &unsigned);
}

#[test]
fn only_a_rule_that_names_the_subcommand_lets_it_leave_by_itself() {
    let project = repository("git config commit.gpgSign true");
    let run = |allow, deny: &[&str]| {
        project.run(
            &project.policy(Mode::Auto, &[allow], deny),
            "git commit && git status",
        )
    };
    assert_eq!(
        run("Bash(git commit *)", &[]),
        Verdict::Allow(Confinement::None)
    );
    check("ask", &["Bash(git *)", "Bash"], |rule| {
        project.run(&project.policy(Mode::Auto, &[rule], &[]), "git commit")
    });
    let verdict = run(
        "Bash(git commit *)",
        &["Bash(dangerouslyDisableSandbox:true)"],
    );
    assert!(matches!(verdict, Verdict::Deny(_)), "{verdict:?}");
}

#[test]
fn the_offered_rules_fit_the_next_command_of_the_kind() {
    let project = repository("");
    for (first, next) in [
        ("git checkout -b one", "git checkout -b two"),
        ("git stash push -m one", "git stash pop"),
        ("git -C src commit -m one", "git commit -m two"),
        (
            "git -c user.name=x commit -m one",
            "git -c user.name=x commit -m two",
        ),
        ("git push origin main", "git push origin main"),
        ("git branch -D one", "git branch -D two"),
        ("git stash drop 1", "git stash drop 2"),
    ] {
        let policy = project.policy(Mode::Auto, &[], &[]);
        policy.allow(&request(project.run(&policy, first)).rules);
        check("allow", &[next], |command| project.run(&policy, command));
    }
}

#[test]
fn a_wide_rule_approves_nothing_that_is_lost_for_good_or_runs_a_program() {
    let project = repository("");
    let rules = [
        "Bash(git *)",
        "Bash(git stash *)",
        "Bash(git branch *)",
        "Bash(git rebase *)",
    ];
    let policy = project.policy(Mode::Auto, &rules, &[]);
    let losses = [
        "git stash clear",
        "git stash $VERB",
        "git branch -D old",
        "git branch --delete --force old",
        "git tag -d v1",
        "git update-ref -d refs/stash",
        "git reflog delete HEAD@{1}",
        "git gc",
        "git lfs prune",
    ];
    check("ask", &losses, |command| project.run(&policy, command));
    check("ask", &losses, |command| {
        project.run_outside(&policy, command)
    });
    check("ask", &["git rebase -x make main"], |command| {
        project.run_outside(&policy, command)
    });
}

#[test]
fn hooks_that_no_diff_would_show_are_protected_and_tracked_ones_are_not() {
    let named = "git config core.hooksPath hooks";
    let made = "mkdir hooks; touch hooks/pre-commit";
    let tracked = "touch hooks/pre-push; git add hooks/pre-push";
    for (script, protected) in [
        (format!("{named}; {made}; echo hooks > .gitignore"), "hooks"),
        (
            format!("{named}; {made}; echo '*' > hooks/.gitignore"),
            "hooks",
        ),
        (format!("{named}; echo hooks/ > .gitignore"), "hooks"),
        (
            format!("{made}; rm -rf .git/hooks; ln -s ../hooks .git/hooks"),
            "hooks",
        ),
        (
            format!("{named}; {made}; {tracked}; echo pre-commit > .gitignore"),
            "hooks/pre-commit",
        ),
    ] {
        let project = repository(&script);
        let policy = project.policy(Mode::Auto, &[], &[]);
        let paths = policy.sandbox_paths().protected;
        assert!(paths.contains(&project.path(protected)), "{script}");
        request(project.run(&policy, "echo x >> hooks/pre-commit"));
        let asked = request(project.edit(&policy, "hooks/pre-commit"));
        policy.allow(&asked.rules);
        check("allow", &["hooks/pre-commit"], |it| {
            project.edit(&policy, it)
        });
    }

    for script in [named.to_owned(), format!("{named}; {made}; git add hooks")] {
        let project = repository(&script);
        let policy = project.policy(Mode::Auto, &[], &[]);
        check("allow", &["hooks/pre-commit"], |it| {
            project.edit(&policy, it)
        });
    }
}

#[test]
fn hooks_that_are_set_up_during_a_turn_are_protected_at_once() {
    let project = repository("mkdir hooks; touch -t 202001010000 .git/config");
    let policy = project.policy(Mode::Auto, &[], &[]);
    check("allow", &["hooks/pre-commit"], |it| {
        project.edit(&policy, it)
    });

    project.write(".git/config", "[core]\nhooksPath = hooks\n");
    request(project.edit(&policy, "hooks/pre-commit"));
}
