//! Where a sweep's items come from, and that they stay text.

use consort_testkit::{Reply, Repo};

use crate::{
    assert_has,
    world::{Ran, World, task_of},
};

fn world() -> World {
    let repo = Repo::git(&[
        (".gitignore", "built\n"),
        ("packages/one/src/a.ts", ""),
        ("packages/two/b.ts", ""),
    ]);
    repo.write("packages/built/c.ts", "");
    World::new(repo, |_| Reply::say("Fine."))
}

/// The workers' prompts, sorted.
fn prompts(world: &World, ran: Ran) -> Vec<String> {
    ran.succeeded();
    let requests = world.provider.requests();
    let mut prompts: Vec<_> = requests.iter().map(|request| task_of(request)).collect();
    prompts.sort();
    prompts
}

#[test]
fn a_glob_gives_files_or_folders_that_are_not_ignored() {
    let cases: [(&str, &[&str]); 4] = [
        ("*.ts", &["packages/one/src/a.ts", "packages/two/b.ts"]),
        ("packages/*/", &["packages/one", "packages/two"]),
        ("packages/*", &["packages/one", "packages/two"]),
        ("*/", &["packages"]),
    ];
    for (glob, items) in cases {
        let world = world();
        let ran = world.run(&["sweep", "--each", glob, "{}"]);
        assert_eq!(prompts(&world, ran), items, "{glob}");
    }
}

#[test]
fn lines_are_read_as_people_save_them() {
    for input in ["\u{feff}one\r\n\r\n two \r\none\r\n", "one\ntwo"] {
        let world = world();
        let ran = world.run_with_input(&["sweep", "Do {}"], input);
        assert_eq!(prompts(&world, ran), ["Do one", "Do two"], "{input:?}");
    }
}

#[test]
fn an_items_text_stays_text() {
    let items = [
        "$(touch made) `touch made`",
        "--amend",
        "/compact {CODEBUFF_PROJECT_ROOT}",
        "{} $& \\1",
    ];
    let world = World::new(Repo::git(&[("a.txt", "")]), |request| {
        match request.step() {
            0 => crate::world::write(&format!("{}.txt", request.index), "new\n"),
            _ => Reply::say("Done.\x1b[2J"),
        }
    });

    let ran = world.run_with_input(&["sweep", "--branch", "swept", "{}"], items.join("\n"));

    assert!(!ran.stdout.contains('\x1b'));
    let mut seen = prompts(&world, ran);
    seen.dedup();
    assert_eq!(seen, items);
    let log = world.repo.run_git(&["log", "--format=%s", "HEAD..swept"]);
    let mut subjects = Vec::from_iter(log.lines());
    subjects.sort_unstable();
    assert_eq!(subjects, items);
    assert!(!world.repo.exists("made"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_match_whose_name_is_not_utf_8_is_refused() {
    let world = world();
    world.repo.sh(r#"touch "$(printf 'caf\351.py')""#);

    let ran = world.run(&["sweep", "--each", "*.py", "Go"]).exited(2);

    assert_has!(ran.stderr, "is not UTF-8");
}

#[test]
fn bad_usage_is_refused_before_anything_starts() {
    let world = world();
    let too_many: String = (0..=10_000).map(|number| format!("{number}\n")).collect();
    let cases: [(&[&str], &str, &str); 8] = [
        (&["--each", "*.py", "Go"], "", "Nothing matches `*.py`"),
        (&["--each", "[a", "Go"], "", "not a valid glob"),
        (&["--each", "../*", "Go"], "", "outside the project"),
        (&["--each", "a.ts", "b.ts", "Go"], "", "in quotes"),
        (&["--each", "*.ts"], "", "The prompt is empty"),
        (&["Go"], " \n", "There are no items"),
        (&["Go"], &too_many, "more than 10000 items"),
        (&["-c"], "", "no conversation"),
    ];
    for (flags, input, message) in cases {
        let ran = world.run_with_input(&[&["sweep"], flags].concat(), input);
        assert_has!(ran.exited(2).stderr, message);
    }
    let keyless = world.bare(&["sweep", "--each", "*.ts", "Go"]).output();
    assert_has!(Ran::from(keyless.unwrap()).exited(2).stderr, "model");

    assert_eq!(world.provider.requests().len(), 0);
    assert_eq!(
        world.run(&["history", "--json"]).json(),
        serde_json::json!([])
    );
}
