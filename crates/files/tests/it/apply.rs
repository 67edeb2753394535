use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    time::SystemTime,
};

use consort_files::{Change, Diff, Draft, ErrorKind, Fingerprint, Replacement};

use crate::{Sample, assert_fails};

fn change(sample: &Sample, name: &str, old: Option<&str>, new: Option<&str>) -> Change {
    Change::new(sample.path(name), old.map(Vec::from), new.map(Vec::from))
}

#[test]
fn a_file_changed_since_reading_is_not_overwritten_but_a_touched_one_is() {
    let sample = Sample::new(&[("a", "read")]);
    let project = &sample.project;
    let path = sample.path("a");
    let read = Fingerprint::of(b"read");
    let overwrite = || {
        Draft::default()
            .rewrite(project, &path, "new")
            .unwrap()
            .clone()
    };
    let early = overwrite();
    sample.write("a", "user");
    assert_eq!(
        overwrite().check_fresh(project, read).unwrap_err().kind,
        ErrorKind::Conflict
    );
    assert_fails(
        project.apply(std::slice::from_ref(&early)),
        "changed since it was read",
    );
    assert_eq!(sample.text("a"), "user");

    fs::File::open(sample.write("a", "read"))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();
    overwrite().check_fresh(project, read).unwrap();
    project.apply(&[early]).unwrap();
    assert_eq!(sample.text("a"), "new");
}

#[test]
fn links_mode_and_owner_stay() {
    let sample = Sample::new(&[("run.sh", "a"), ("first", "long")]);
    let script = sample.path("run.sh");
    // Only root can give a file away; for others the owner is theirs throughout.
    _ = chown(&script, Some(1234), Some(1234));
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    let identity = || {
        script
            .metadata()
            .map(|found| (found.mode(), found.uid(), found.gid()))
            .unwrap()
    };
    let before = identity();
    sample.link("link", "run.sh");
    fs::hard_link(sample.path("first"), sample.path("second")).unwrap();
    let changes = [
        change(&sample, "link", Some("a"), Some("b")),
        change(&sample, "first", Some("long"), Some("s")),
    ];
    sample.project.apply(&changes).unwrap();
    assert!(sample.path("link").is_symlink());
    assert_eq!(
        (sample.text("run.sh"), sample.text("second"), identity()),
        ("b".into(), "s".into(), before)
    );
    assert_eq!(sample.names(), ["first", "link", "run.sh", "second"]);
}

#[test]
fn a_read_only_file_is_refused() {
    let sample = Sample::new(&[("a", "1")]);
    fs::set_permissions(sample.path("a"), Permissions::from_mode(0o444)).unwrap();
    assert_fails(
        sample
            .project
            .apply(&[change(&sample, "a", Some("1"), Some("2"))]),
        "read-only",
    );
}

#[test]
fn a_failure_while_staging_or_publishing_leaves_no_trace() {
    let sample = Sample::new(&[("a", "1"), ("b", "2")]);
    // The second fails last of all, as `new` has become a file by then.
    for (bad, failed) in [("a/below", "a/below"), ("new", "new/deep/c")] {
        let changes = [
            change(&sample, "a", Some("1"), Some("x")),
            change(&sample, "b", Some("2"), None),
            change(&sample, "new/deep/c", None, Some("x")),
            change(&sample, bad, None, Some("x")),
        ];
        assert_fails(
            sample.project.apply(&changes),
            &format!("Cannot write `{failed}`"),
        );
        assert_eq!(sample.names(), ["a", "b"]);
        assert_eq!([sample.text("a"), sample.text("b")], ["1", "2"]);
    }
}

#[test]
fn of_parallel_edits_to_one_version_exactly_one_lands() {
    let sample = &Sample::new(&[("a", "0")]);
    let landed = std::thread::scope(|scope| {
        let start = |new| {
            scope.spawn(move || {
                sample
                    .project
                    .apply(&[change(sample, "a", Some("0"), Some(new))])
            })
        };
        ["1", "2", "3", "4"]
            .map(start)
            .into_iter()
            .filter_map(|edit| edit.join().unwrap().ok())
            .count()
    });
    assert_eq!(landed, 1);
}

#[test]
fn a_draft_stacks_edits_without_writing() {
    let sample = Sample::new(&[("a", "1")]);
    let mut draft = Draft::default();
    for (old, new, works) in [("1", "2", true), ("9", "0", false), ("2", "3", true)] {
        assert_eq!(
            draft
                .replace(
                    &sample.project,
                    &sample.path("a"),
                    &[Replacement::new(old, new)]
                )
                .is_ok(),
            works
        );
    }
    assert_eq!(
        draft.changes(),
        [change(&sample, "a", Some("1"), Some("3"))]
    );
    assert_eq!(sample.text("a"), "1");
}

#[test]
fn a_diff_names_a_file_outside_the_project_by_its_full_path() {
    let sample = Sample::new(&[]);
    let change = Change::new("/elsewhere/a", None, Some(b"1\n".to_vec()));

    let diff = change.diff(&sample.project);

    assert!(diff.text.starts_with("--- /dev/null\n+++ /elsewhere/a\n"));
}

#[test]
fn a_twenty_megabyte_file_is_edited_and_diffed() {
    let filler = format!("{}\n", "x".repeat(999)).repeat(10_000);
    let sample = Sample::new(&[("big", &format!("{filler}1\n2\n3\nold\n4\n5\n6\n{filler}"))]);
    let mut draft = Draft::default();
    let change = draft
        .replace(
            &sample.project,
            &sample.path("big"),
            &[Replacement::new("old", "new")],
        )
        .unwrap();
    let text =
        "--- a/big\n+++ b/big\n@@ -10001,7 +10001,7 @@\n 1\n 2\n 3\n-old\n+new\n 4\n 5\n 6\n"
            .into();
    assert_eq!(
        change.diff(&sample.project),
        Diff {
            text,
            added: 1,
            removed: 1
        }
    );
    sample.project.apply(draft.changes()).unwrap();
    assert!(sample.text("big") == format!("{filler}1\n2\n3\nnew\n4\n5\n6\n{filler}"));
}
