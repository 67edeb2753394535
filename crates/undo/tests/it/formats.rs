//! What each release stored must open in every later one.

use std::os::unix::ffi::OsStrExt;

use consort_undo::Direction;

use crate::project::Project;

/// Written by the first code of format 1, with the project's path shortened to `/project`: an edit and a command in one
/// conversation, and an edit in another that was undone. Never regenerate it.
const STORE_1: &str = include_str!("formats/undo-1.sql");

#[test]
fn a_store_of_format_1_is_undone_redone_and_added_to() {
    let project = Project::new(
        "umask 022; echo beta > a.txt; echo run > run; ln -s run link; echo new > made; mkdir ../store",
    );
    let db = rusqlite::Connection::open(project.settings.dir.join("undo.db")).unwrap();
    db.execute_batch(STORE_1).unwrap();
    let sql = "UPDATE steps SET path = CAST(? || substr(path, 9) AS BLOB)";
    db.execute(sql, [project.root.as_os_str().as_bytes()])
        .unwrap();
    drop(db);

    let plan = project.store.plan_in(Some("f8b24a23523d"), Direction::Undo);
    assert!(plan.unwrap().is_none());
    assert_eq!(project.redo().label, "Make b.");
    assert_eq!(project.read("b.txt"), "b\n");
    project.round_trip("rm a.txt");

    let labels = [(); 3].map(|()| project.undo().label);
    assert_eq!(labels, ["Make b.", "Tidy.", "Edit a."]);
    assert_eq!(
        ["link", "src/lib.py"].map(|path| project.read(path)),
        ["alpha\n", "code\n"]
    );
    project.sh("test -x run; test ! -e made; test ! -e b.txt");
}
