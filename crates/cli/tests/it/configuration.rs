//! `config.toml`, trust, and where consort keeps its files.

use std::os::unix::fs::PermissionsExt;

use consort_testkit::Reply;

use crate::{
    assert_has,
    world::{Ran, World, one_file, write},
};

const PROJECT_FILE: &str = ".consort/config.toml";
const SONNET: &str = "[models]\nlead = \"anthropic/claude-sonnet-5-6\"\n";

#[test]
fn trust_is_kept_outside_the_project_and_lapses_when_its_configuration_changes() {
    let world = World::with_replies(one_file(), []);
    world.repo.write(PROJECT_FILE, SONNET);
    let in_force = || {
        !world.ask("Hi.").stderr.contains("not trusted")
            && world.last_request().model.contains("sonnet")
    };
    let trust = || world.run(&["trust"]).succeeded();

    assert!(!in_force());
    assert_has!(trust().stdout, PROJECT_FILE);
    assert!(in_force());
    assert_eq!(
        world.repo.sh("find . -type f | sort").stdout,
        b"./.consort/config.toml\n./a.txt\n"
    );

    world.repo.write(
        PROJECT_FILE,
        format!("{SONNET}[permissions]\nmode = \"full\"\n"),
    );
    assert!(!in_force());
    trust();
    assert!(in_force());
    world.run(&["trust", "--revoke"]).succeeded();
    assert!(!in_force());
}

#[test]
fn an_untrusted_project_can_tighten_permissions_but_not_loosen_them() {
    let cases = [
        ("", "deny = ['Edit(b.txt)']"),
        ("", "mode = 'ask'"),
        ("mode = 'ask'", "mode = 'auto'\nallow = ['Edit']"),
    ];
    for (users, projects) in cases {
        let world = World::with_replies(one_file(), [write("b.txt", "")]);
        world.configure(format!("[permissions]\n{users}"));
        world
            .repo
            .write(PROJECT_FILE, format!("[permissions]\n{projects}"));

        world.ask("Write.");

        assert_has!(world.results()[0], "Refused");
    }
}

#[test]
fn a_configuration_saved_with_a_bom_and_crlf_is_read_like_any_other() {
    let world = World::with_replies(one_file(), []);
    world.configure(format!("\u{feff}{}", SONNET.replace('\n', "\r\n")));

    world.ask("Hi.");

    assert_eq!(world.last_request().model, "claude-sonnet-5-6");
}

#[test]
fn a_bad_configuration_is_refused_with_its_file_and_cause() {
    let world = World::new(one_file(), |_| Reply::hang());
    let cases: [(&[u8], &str); 6] = [
        (b"[limits]\nstep = 3", "unknown field `step`"),
        (b"[limits]\nbudget_usd = -1", "more than 0"),
        (b"[permissions]\nmode = 'yolo'", "read-only"),
        (b"[permissions]\ndeny = ['Bash(rm']", "Bash(rm"),
        (
            b"[providers.antropic]\nbase_url = ''",
            "Did you mean `anthropic`?",
        ),
        (b"[limits]\n# caf\xe9", "line 2 is not UTF-8"),
    ];
    for (text, cause) in cases {
        world.configure(text);
        assert_has!(
            world.run(&["-p", "Hi."]).exited(2).stderr,
            "config.toml",
            cause
        );
    }
}

#[test]
fn without_consort_home_the_journal_is_a_private_file_in_the_usual_folder() {
    let world = World::with_replies(one_file(), []);

    Ran::from(
        world
            .command(&["-p", "Hi."])
            .env_remove("CONSORT_HOME")
            .output()
            .unwrap(),
    )
    .succeeded();

    let mode = |path| {
        world
            .home()
            .join(".local/share/consort")
            .join(path)
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    assert_eq!(
        ["journal", "journal/journal.db", "journal/journal.db-wal"].map(mode),
        [0o700, 0o600, 0o600]
    );
}
