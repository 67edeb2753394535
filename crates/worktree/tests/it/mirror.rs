//! What a mirror keeps of a set-up's results for its next owner.

use std::path::{Path, PathBuf};

use consort_worktree::{Mirror, Received, Worktrees};

use crate::project::{Project, env, listing, open, sh};

struct Pod {
    project: Project,
    trees: Worktrees,
    mirror: Mirror,
    top: PathBuf,
    tree: Option<String>,
}

impl Pod {
    fn after_setup(script: &str) -> Self {
        let project = Project::new(&[
            (".gitignore", "out\n"),
            ("package.json", "{}"),
            ("setup.sh", "test ! -e wanted.txt; touch out"),
            ("src/a.txt", "alpha"),
            ("src/b.txt", "beta"),
        ]);
        let folder = project.temp.path().to_owned();
        let top = folder.join("pod/project");
        let mut pod = Self {
            trees: open(&project.root, &folder.join("trees"), env()).unwrap(),
            mirror: Mirror::new(top.clone(), folder.join("pod"), env(), "sha1").unwrap(),
            project,
            top,
            tree: None,
        };
        pod.hand_over();
        pod.set_up(script);
        pod
    }

    fn hand_over(&mut self) {
        let tree = self.trees.snapshot().unwrap().content_id().to_owned();
        let from = self.tree.replace(tree.clone());
        let parcel = self
            .trees
            .parcel(from.as_deref(), &tree, &Received::default(), &|_| false);
        self.mirror.write(&parcel.unwrap()).unwrap();
        self.mirror.start_afresh().unwrap();
        self.mirror.hand_over(false).unwrap();
    }

    fn set_up(&mut self, script: &str) {
        self.mirror.begin_setup(script.to_owned(), true).unwrap();
        sh(&self.top, &Mirror::watched_setup(script, Path::new("")));
        self.mirror.end_setup(true).unwrap();
    }

    fn is_set_up_after(&mut self, change: &str) -> bool {
        self.project.sh(change);
        self.hand_over();
        self.mirror.is_set_up().unwrap()
    }
}

#[test]
fn set_up_is_due_again_after_a_change_that_it_could_notice() {
    for (setup, change) in [
        ("cat src/* >out", "echo new >src/a.txt"),
        ("cp -r src out", "rm src/b.txt"),
        ("ls src >out", "mkdir src/new; touch src/new/c.txt"),
        ("cat src/a.txt >out", "touch .settings"),
        ("ln src/a.txt out", "echo new >src/a.txt"),
        ("sh setup.sh", "touch wanted.txt"),
        ("git rev-parse HEAD >out", "echo new >src/a.txt"),
        ("touch not-ignored", "true"),
    ] {
        let is_set_up = Pod::after_setup(setup).is_set_up_after(change);
        assert!(!is_set_up, "`{setup}` after `{change}`");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn set_up_holds_after_any_other_change() {
    let changes = "echo new >src/b.txt; touch c.txt src/d.txt";
    for (setup, change) in [
        ("touch out", changes),
        ("sh setup.sh", changes),
        ("mkdir node_modules; cp package.json node_modules", changes),
        ("cat src/a.txt >out", "echo new >src/b.txt"),
    ] {
        let is_set_up = Pod::after_setup(setup).is_set_up_after(change);
        assert!(is_set_up, "`{setup}` after `{change}`");
    }
}

#[test]
fn the_next_owner_gets_only_what_set_up_made() {
    let install = "test -d node_modules || { mkdir node_modules; echo sound >node_modules/a; }";
    let mut pod = Pod::after_setup(install);
    let before = listing(&pod.top);

    sh(&pod.top, "touch out node_modules/added");
    assert!(pod.is_set_up_after("true"));
    assert_eq!(listing(&pod.top), before);

    sh(&pod.top, "echo tampered >node_modules/a");
    assert!(!pod.is_set_up_after("true"));
    pod.set_up(install);
    assert_eq!(sh(&pod.top, "cat node_modules/a"), "sound\n");
}
