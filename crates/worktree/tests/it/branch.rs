//! Landing work as commits on a new branch.

use std::path::PathBuf;

use consort_worktree::{BranchError, Error, Landing, Worktrees};

use crate::project::{Project, land, merged, read, work, write};

fn delivering(project: &Project) -> Worktrees {
    project.open().delivering_to("topic/x", "me").unwrap()
}

#[test]
fn a_batch_becomes_a_commit_for_each_change_and_hidden_files_stay_in_the_history() {
    let project = Project::new(&[("a", "1\n"), ("b", "1\n"), (".env", "KEY=1\n")]);
    project.sh("git config user.name 'A User' && git config user.email user@example.com");
    write(&project.root, &[("a", "uncommitted\n")]);
    let trees = delivering(&project);
    let changes = [
        work(&trees, "one", &[("new", "2\n")]).with_message("Add new\n\nWhy.".into()),
        work(&trees, "two", &[("b", "2\n")]),
    ];
    let tree = trees.get("one").unwrap().unwrap();
    assert_eq!(read(tree.root(), "a"), "1\n");
    assert!(!tree.root().join(".env").exists());

    let from = trees.snapshot().unwrap();
    let to = merged(&trees, &merged(&trees, &from, &changes[0]), &changes[1]);
    // To repeat a landing does no harm.
    for _ in 0..2 {
        let landing = trees.land(&from, &to, &changes, |_| panic!("no file is written"));
        assert!(matches!(landing, Ok(Landing::Landed { .. })));
    }

    assert_eq!(
        project.sh("git log --reverse --format='%s/%ce' --name-status HEAD..topic/x"),
        "Add new/user@example.com\n\nA\tnew\ntwo/user@example.com\n\nM\tb\n"
    );
    let delivered = trees.delivered_as(changes[0].id()).unwrap();
    assert_eq!(
        delivered.unwrap(),
        project.sh("git rev-parse topic/x~").trim()
    );
    assert_eq!(trees.snapshot().unwrap(), to);
    assert_eq!(project.sh("git status --short"), " M a\n");
    assert_eq!(project.sh("git for-each-ref refs/consort/"), "");
}

#[test]
fn a_commit_of_the_users_on_the_branch_is_kept_or_makes_the_landing_stale() {
    let project = Project::new(&[("a", "1\n"), ("b", "1\n")]);
    let trees = delivering(&project);
    trees.start_branch().unwrap();
    let from = trees.snapshot().unwrap();
    let in_the_way = work(&trees, "one", &[("a", "2\n")]);
    let beside = work(&trees, "two", &[("b", "2\n")]);
    project.sh("git switch -q topic/x && echo mine > a && git commit -qam Mine");
    let deliver = |change| {
        let to = merged(&trees, &from, change);
        trees.land(&from, &to, std::slice::from_ref(change), |_| Ok(()))
    };

    let while_checked_out = deliver(&beside);
    assert!(matches!(
        while_checked_out,
        Err(Error::Branch(BranchError::CheckedOut(..)))
    ));
    project.sh("git switch -q -");

    let files = vec![PathBuf::from("a")];
    assert_eq!(deliver(&in_the_way).unwrap(), Landing::Stale { files });
    deliver(&beside).unwrap();
    assert_eq!(project.sh("git show topic/x:a topic/x:b"), "mine\n2\n");
}

#[test]
fn only_its_maker_adds_to_a_branch() {
    let project = Project::new(&[("a", "1\n")]);
    let trees = delivering(&project);
    land(&trees, &work(&trees, "one", &[("a", "2\n")]));
    let refusal = |name, owner| match project.open().delivering_to(name, owner) {
        Err(Error::Branch(refusal)) => Some(refusal),
        other => other.map(|_| None).unwrap(),
    };

    assert!(refusal("topic/x", "me").is_none());
    assert!(refusal("topic/xy", "other").is_none());
    assert!(matches!(
        refusal("topic/x", "other"),
        Some(BranchError::Exists(_))
    ));
    for name in ["topic", "topic/x/y"] {
        assert!(
            matches!(refusal(name, "me"), Some(BranchError::Clashes(..))),
            "{name}"
        );
    }
    for name in [
        "",
        "-f",
        "HEAD",
        "a b",
        "../x",
        "/x",
        "x.lock",
        "@{-1}",
        "a\nb",
        "refs/heads/y",
    ] {
        assert!(
            matches!(refusal(name, "me"), Some(BranchError::BadName(_))),
            "{name}"
        );
    }
}

#[test]
fn a_delivery_that_was_killed_is_either_whole_or_still_unmerged() {
    for has_moved in [false, true] {
        let project = Project::new(&[("a", "1\n")]);
        let trees = delivering(&project);
        trees.start_branch().unwrap();
        let change = work(&trees, "w", &[("a", "2\n")]);
        let id = change.id();
        let revisions = project.sh(&format!("echo $(git rev-parse {id}~ {id} {id}^{{tree}})"));
        let record = format!("refs/heads/topic/x {id}\n{id} w {revisions}");
        write(&project.dir(), &[("delivery", &record)]);
        let suffix = if has_moved { "" } else { ".lock" };
        project.sh(&format!("echo {id} > .git/refs/heads/topic/x{suffix}"));

        let trees = delivering(&project);

        let left = trees.change("w").unwrap();
        assert_eq!(left.is_none(), has_moved);
        if let Some(left) = left {
            land(&trees, &left);
        }
        assert_eq!(project.sh("git rev-list --count HEAD..topic/x"), "1\n");
    }
}

#[test]
fn a_file_that_git_would_filter_is_never_committed_and_its_change_is_kept() {
    let attributes = "private/** filter=crypt\nprivate/open -filter\n";
    let cases: [(&[(&str, &str)], &str); 5] = [
        (&[("private/new", "plain\n")], "private/new"),
        (&[("private/old", "plain\n")], "private/old"),
        (
            &[(".gitattributes", ""), ("private/new", "")],
            "private/new",
        ),
        (
            &[("d/.gitattributes", "x filter=crypt"), ("d/x", "")],
            "d/x",
        ),
        (&[("local", "plain\n")], "local"),
    ];
    for (edits, expected) in cases {
        let project = Project::new(&[(".gitattributes", attributes), ("private/old", "cipher\n")]);
        // The branch's attributes count, whatever the user's files say by now.
        project.sh("mkdir -p .git/info; echo 'local filter=crypt' > .git/info/attributes; : > .gitattributes");
        let trees = delivering(&project);
        let change = work(&trees, "w", edits);
        let from = trees.snapshot().unwrap();
        let to = merged(&trees, &from, &change);

        let landing = trees.land(&from, &to, &[change], |_| Ok(()));

        let Err(Error::Branch(BranchError::Filtered { path, filter })) = landing else {
            panic!("{expected}: {landing:?}");
        };
        assert_eq!((path, filter), (expected.into(), "crypt".into()));
        assert_eq!(project.sh("git rev-list HEAD..topic/x"), "");
        assert!(trees.change("w").unwrap().is_some());

        land(&trees, &work(&trees, "other", &[("private/open", "1\n")]));
        assert_eq!(project.sh("git show topic/x:private/open"), "1\n");
    }
}
