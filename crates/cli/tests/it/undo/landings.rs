//! Undo of what a worker's merge wrote.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use consort_testkit::{Reply, Repo};
use serde_json::json;

use crate::world::{World, shell};

#[test]
fn links_modes_hard_links_and_swapped_folders_land_and_are_undone() {
    let script = "ln -sfn v2.yml cur.yml; chmod +x run; echo new >> shared; \
                  rm file; mkdir file; echo in > file/in; rm -r folder; echo flat > folder";
    let files = [
        "v1.yml",
        "v2.yml",
        "run",
        "shared",
        "file",
        "folder/deep/in",
    ];
    let repo = Repo::git(&files.map(|name| (name, name)));
    let world = World::new(repo, move |request| {
        let task = json!({ "description": "Switch", "prompt": "Switch." });
        match request.step() {
            0 if request.system.starts_with("You are a worker") => shell(script),
            0 => Reply::tool("Task", task),
            _ => Reply::say("Done."),
        }
    });
    let path = |name: &str| world.repo.path().join(name);
    let twin = world.home().join("twin");
    std::os::unix::fs::symlink("v1.yml", path("cur.yml")).unwrap();
    fs::hard_link(path("shared"), &twin).unwrap();
    let is_executable = || path("run").metadata().unwrap().permissions().mode() & 0o100 != 0;

    let flags = ["--mode", "coordinator", "--check", "true", "-p", "Go."];
    world.run(&flags).succeeded();
    assert_eq!(path("cur.yml").read_link().unwrap(), Path::new("v2.yml"));
    assert_eq!(fs::read_to_string(&twin).unwrap(), "sharednew\n");
    assert_eq!(world.repo.read("folder"), "flat\n");
    assert!(is_executable());

    world.run(&["undo"]).succeeded();
    assert_eq!(path("cur.yml").read_link().unwrap(), Path::new("v1.yml"));
    assert_eq!(files.map(|name| world.repo.read(name)), files);
    assert_eq!(fs::read_to_string(&twin).unwrap(), "shared");
    assert!(!is_executable());
}
