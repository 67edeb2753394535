//! Verdicts on paths, and what the sandbox is told.

use consort_policy::{Access, Mode, Policy, SandboxPaths, Settings, Verdict};

use crate::project::{FREE, Project, SANDBOXED, check, outcome, request, rules};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\n";

const SECRET_LINE: &str = "TOKEN=q8Zr3Kx7Lm2Vb9Tn4Wd6\n";

#[test]
fn each_mode_treats_files_as_documented() {
    let project = Project::new(&[]);
    let row = |judge: &dyn Fn(&Policy) -> Verdict| {
        Mode::ALL.map(|mode| outcome(&judge(&project.policy(mode, &[], &[]))))
    };
    assert_eq!(row(&|policy| project.read(policy, "a")), ["allow"; 4]);
    assert_eq!(
        row(&|policy| project.edit(policy, "~/own/scratch/a")),
        ["allow"; 4]
    );
    assert_eq!(
        row(&|policy| project.edit(policy, "a")),
        ["deny", "ask", "allow", "allow"]
    );
    for name in ["~/a", ".env", "~/own/keys"] {
        assert_eq!(
            row(&|policy| project.read(policy, name)),
            ["deny", "ask", "ask", "allow"],
            "{name}"
        );
    }
    for name in [
        "~/a",
        ".env",
        ".git/hooks/x",
        "sub/.git",
        ".consort/config.toml",
        ".agents/a.ts",
        ".Claude/x",
        ".mcp.json",
    ] {
        assert_eq!(
            row(&|policy| project.edit(policy, name)),
            ["deny", "ask", "ask", "allow"],
            "{name}"
        );
    }
}

#[test]
fn secrets_need_consent_and_their_lookalikes_do_not() {
    let project = Project::new(&[
        (".npmrc", "//r/:_authToken=x"),
        ("web/.npmrc", "save-exact=true"),
        ("tls.pem", KEY),
        ("ca.pem", "CERTIFICATE"),
        ("tests/tls.pem", KEY),
        ("py/.env/bin/python", ""),
    ]);
    let policy = project.policy(Mode::Auto, &[], &[]);
    let secret = [
        ".env",
        "api/.env.local",
        "prod.env",
        ".npmrc",
        ".netrc",
        "tls.pem",
        "config/master.key",
        "id_rsa",
    ];
    let free = [
        ".env.example",
        ".env.local.sample",
        ".env.template",
        "web/.npmrc",
        "ca.pem",
        "tests/tls.pem",
        "py/.env",
        "py/.env/bin/python",
        "id_rsa.pub",
        "env.ts",
    ];
    check("ask", &secret, |name| project.read(&policy, name));
    check("allow", &free, |name| project.read(&policy, name));
    assert!(secret.iter().all(|name| policy.hides(&project.path(name))));
    assert!(!free.iter().any(|name| policy.hides(&project.path(name))));
}

#[test]
fn broad_rules_grant_no_secrets_and_no_configuration() {
    let project = Project::new(&[]);
    let policy = project.policy(
        Mode::Auto,
        &[
            "Read",
            "Read(**)",
            "Read(~/**)",
            "Edit(//**)",
            "Edit(.*)",
            "Read(*.key)",
        ],
        &[],
    );
    check(
        "ask",
        &[
            ".env",
            "~/other/.env",
            "~/own/keys",
            "~/.ssh/config",
            "~/.aws/credentials",
        ],
        |name| project.read(&policy, name),
    );
    check(
        "ask",
        &[
            ".git/config",
            ".mcp.json",
            "~/own/trust",
            "~/.claude/settings.json",
        ],
        |name| project.edit(&policy, name),
    );
    policy.allow(&rules(&[
        "Read(.env*)",
        "Read(~/.ssh/**)",
        "Edit(.agents/**)",
    ]));
    check(
        "allow",
        &[
            ".env",
            "api/.env.local",
            "~/.ssh/id_rsa",
            "~/notes",
            "a.key",
        ],
        |name| project.read(&policy, name),
    );
    assert_eq!(project.edit(&policy, ".agents/a.ts"), FREE);
}

#[test]
fn the_suggested_rule_allows_that_path_alone() {
    let project = Project::new(&[]);
    for name in [
        "a",
        "app/[id]/(x)/*.ts",
        "{a,b}",
        "~/x y/z?",
        ".env",
        "a/.env",
        ".git/config",
        "~/own/keys",
        "!a",
        r"a\b",
        "~/.ssh/id_rsa",
    ] {
        let policy = project.policy(Mode::Ask, &[], &[]);
        policy.allow(&request(project.edit(&policy, name)).rules);
        assert_eq!(project.edit(&policy, name), FREE, "{name}");
        check(
            "ask",
            &["sub/a", "app/i/(x)/y.ts", "b", "~/x y/zz"],
            |other| project.edit(&policy, other),
        );
    }
}

#[test]
fn a_denied_file_is_skipped_and_searching_its_folder_does_not_ask() {
    let project = Project::new(&[(".env", "A=b"), ("a.rs", "")]);
    let policy = project.policy(Mode::Auto, &["Read(.env)"], &["Read(.env)"]);
    assert_eq!(project.read(&policy, ""), FREE);
    assert_eq!(project.run(&policy, "grep -r A ."), SANDBOXED);
    assert_eq!(
        [".env", "a.rs"].map(|name| policy.hides(&project.path(name))),
        [true, false]
    );
    assert!(
        policy
            .sandbox_paths()
            .hidden
            .contains(&project.path(".env"))
    );
    assert_eq!(outcome(&project.read(&policy, ".env")), "deny");
}

#[test]
fn a_write_through_a_linked_folder_is_judged_by_its_real_path() {
    let project = Project::new(&[("~/elsewhere/a", "")]);
    project.link("out", "~/elsewhere");
    project.link("dangling", "~/elsewhere/new");
    let policy = project.policy(
        Mode::Ask,
        &["Bash(echo *)", "Edit(**)", "Edit(out/**)"],
        &[],
    );
    assert_eq!(
        request(project.edit(&policy, "~/elsewhere/a")).reason,
        format!(
            "{} is outside the project.",
            project.path("~/elsewhere/a").display()
        )
    );
    for command in ["echo > out/new", "echo > dangling"] {
        assert_eq!(
            request(project.run(&policy, command)).rules,
            rules(&["Edit(~/elsewhere/new)"])
        );
    }
    assert!(policy.sandbox_paths().also_writable.is_empty());
}

#[test]
fn a_link_passes_its_name_on_to_its_target() {
    let project = Project::new(&[
        ("conf/values", "TOKEN=abcdef-123"),
        ("api/x", ""),
        ("data/a", ""),
        ("shared/a.ts", ""),
    ]);
    project.link("api/.env", "conf/values");
    project.link("api/vault", "data");
    project.link(".agents", "shared");
    let policy = project.policy(Mode::Auto, &[], &["Read(vault)"]);
    assert_eq!(outcome(&project.read(&policy, "data/a")), "deny");
    assert_eq!(outcome(&project.edit(&policy, "shared/a.ts")), "ask");
    assert!(policy.hides(&project.path("conf/values")));
    assert!(
        policy
            .sandbox_paths()
            .hidden
            .contains(&project.path("conf/values"))
    );
    assert_eq!(
        policy.redactor(&[]).redact("abcdef-123"),
        "[redacted TOKEN]"
    );
    policy.allow(&request(project.read(&policy, "conf/values")).rules);
    assert_eq!(project.read(&policy, "conf/values"), FREE);
}

#[test]
fn the_sandbox_is_told_what_to_hide_protect_and_open() {
    let project = Project::new(&[
        (".gitignore", ".env*\nbuild/\n"),
        (".env", SECRET_LINE),
        (".env.example", ""),
        ("api/.env.local", SECRET_LINE),
        ("granted/.env", SECRET_LINE),
        ("build/.env", SECRET_LINE),
        ("build/a.db", ""),
        ("vault/a", ""),
        ("a.lock", ""),
        ("web/.claude/x", ""),
    ]);
    let allow = [
        "Read(granted/.env)",
        "Edit(~/out/**)",
        "Edit(~/*.md)",
        "Edit(src/**)",
    ];
    let policy = project.policy(
        Mode::Auto,
        &allow,
        &["Read(vault/**)", "Read(build/*.db)", "Edit(*.lock)"],
    );
    let paths = |names: &[&str]| names.iter().map(|name| project.path(name)).collect();
    let expected = SandboxPaths {
        hidden: paths(&[".env", "api/.env.local", "build/a.db", "vault", "~/own"]),
        protected: paths(&[".agents", ".claude", ".consort", "a.lock", "web/.claude"]),
        also_writable: paths(&["~/out"]),
        host_ports: Vec::new(),
        views: Vec::new(),
    };
    let mut actual = policy.sandbox_paths();
    let viewed: Vec<_> = actual.views.drain(..).map(|view| view.path).collect();
    assert_eq!(viewed, expected.hidden[..2]);
    assert_eq!(actual, expected);
}

#[test]
fn new_secrets_are_hidden_at_once_in_shallow_folders_or_when_named_and_elsewhere_after_a_refresh() {
    let project = Project::new(&[(".gitignore", "build/")]);
    for folder in 0..200 {
        project.write(&format!("p{folder}/a/b/c"), "");
    }
    let policy = project.policy(Mode::Auto, &[], &[]);
    let names = [
        ".env",
        "build/.env",
        "p199/.env",
        "new/api/.env",
        "p199/a/b/.env",
    ];
    let hidden = || {
        let hidden = policy.sandbox_paths().hidden;
        names.map(|name| hidden.contains(&project.path(name)))
    };
    assert_eq!(hidden(), [false; 5]);
    for name in names {
        project.write(name, SECRET_LINE);
    }
    assert_eq!(project.run(&policy, "cat build/.env"), SANDBOXED);
    assert_eq!(hidden()[..4], [true; 4]);
    policy.refresh();
    assert_eq!(hidden(), [true; 5]);
}

#[test]
fn a_missing_list_of_servers_is_protected_only_where_trust_would_not_hold_it_back() {
    let project = Project::new(&[]);
    let is_protected = |trusting| {
        let policy = project
            .policy(Mode::Auto, &[], &[])
            .trusting_unseen(trusting);
        policy
            .sandbox_paths()
            .protected
            .contains(&project.path(".mcp.json"))
    };
    assert_eq!([false, true].map(is_protected), [false, true]);
    project.write(".mcp.json", "{}");
    assert!(is_protected(false));
}

#[test]
fn secrets_are_found_in_ignored_folders_and_around_the_project() {
    let secret = [
        "app/deploy/eu/prod/.env",
        ".env",
        "api/conf/.env",
        "api/tls.key",
    ]
    .map(|name| format!("~/repo/{name}"));
    let project = Project::new(&[
        ("~/repo/.git/HEAD", ""),
        ("~/repo/.gitignore", "deploy/\ndist/\n"),
        ("~/repo/api/tests/a.key", ""),
        ("~/repo/app/dist/.env", "BUILT_KEY=k8Zq2LmX9pRt"),
        ("~/.env", SECRET_LINE),
    ]);
    for name in &secret {
        project.write(name, SECRET_LINE);
    }
    let policy = Policy::new(Settings {
        mode: Mode::Auto,
        root: project.path("~/repo/app"),
        home: Some(project.home.clone()),
        ..Settings::default()
    });
    let mut expected: Vec<_> = secret
        .iter()
        .map(|name| project.path(name))
        .chain([project.path("~/.env")])
        .collect();
    expected.sort();
    let hidden: Vec<_> = policy
        .sandbox_paths()
        .hidden
        .into_iter()
        .filter(|it| it.starts_with(&project.home))
        .collect();
    assert_eq!(hidden, expected);
    assert_eq!(
        policy.redactor(&[]).redact("k8Zq2LmX9pRt"),
        "[redacted BUILT_KEY]"
    );
}

#[test]
fn outside_the_sandbox_removing_what_undo_cannot_keep_asks() {
    let project = Project::new(&[
        (".gitignore", "data/\nsmall/\ndist/\nbuild/\n*.db\n"),
        ("small/a", ""),
        ("ml/a.py", ""),
    ]);
    for name in ["ml/data/huge", "dist/.cache/huge", "build/huge", "a.db"] {
        project.write(name, "");
        std::fs::File::create(project.path(name))
            .unwrap()
            .set_len(300 << 20)
            .unwrap();
    }
    project.link("link", "ml/data");
    let policy = project.policy(
        Mode::Auto,
        &["Bash(rm *)", "Bash(find *)", "Bash(ls *)"],
        &[],
    );
    assert_eq!(project.run(&policy, "rm -rf ml"), SANDBOXED);
    let run = |command: &str| project.run_outside(&policy, command);
    check(
        "ask",
        &[
            "rm -rf ml/data",
            "rm -rf ml",
            "rm ml/data/*",
            "cd ml && rm -r data",
            "rm -rf .",
            "rm a.db",
            "rm -rf build",
        ],
        run,
    );
    check(
        "allow",
        &[
            "rm -rf small dist",
            "rm ml/a.py",
            "rm link",
            "rm -f ml/data/none",
            "ls ml/data",
        ],
        run,
    );
    check(
        "ask",
        &[
            "find ml/data -name '*.csv' -delete",
            "find . -delete",
            "find ml -type f -exec rm {} +",
        ],
        run,
    );
    check(
        "allow",
        &[
            "find . -name '*.pyc' -delete",
            "find small -delete",
            "find ml/data -type f",
        ],
        run,
    );
    let asked = request(run("rm -rf ml"));
    assert_eq!(
        asked.reason,
        "`rm -rf ml` removes what is too large for undo to keep: ml/data."
    );
    policy.allow(&asked.rules);
    assert_eq!(run("rm -rf ml"), FREE);
}

#[test]
fn only_a_rule_that_names_what_undo_cannot_restore_lets_commands_change_it() {
    let project = Project::new(&[("data/big", "")]);
    let big = project.path("data/big");
    for (rule, is_consent) in [
        ("Edit", false),
        ("Edit(**/*.md)", false),
        ("Read(data/big)", false),
        ("Edit(data/**)", true),
    ] {
        let policy = project.policy(Mode::Auto, &[rule], &[]);
        assert_eq!(policy.may_overwrite(&big), is_consent, "{rule}");
    }
    for path in [big, project.root.clone()] {
        let policy = project.policy(Mode::Auto, &[], &[]);
        let access = Access::Overwrite {
            command: "make".to_owned(),
            paths: vec![path.clone()],
        };
        policy.allow(&request(policy.judge(&access, false, &project)).rules);
        assert!(policy.may_overwrite(&path), "{path:?}");
    }
}

#[test]
fn a_project_may_lie_inside_private_or_scratch_space() {
    let project = Project::new(&[]);
    let around = vec![project.home.clone()];
    let settings = Settings {
        root: project.root.clone(),
        ..Settings::default()
    };
    let in_private = Policy::new(Settings {
        private: around.clone(),
        ..settings.clone()
    });
    assert_eq!(project.edit(&in_private, "a"), FREE);
    assert!(in_private.hides(&project.path("~/keys")));
    let in_scratch = Policy::new(Settings {
        mode: Mode::ReadOnly,
        scratch: around,
        ..settings
    });
    assert_eq!(
        ["a", "~/a"].map(|name| outcome(&project.edit(&in_scratch, name))),
        ["deny", "allow"]
    );
}
