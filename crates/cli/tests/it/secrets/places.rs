//! The usual places of credentials are closed to every tool alike.

use std::fs;

use consort_testkit::Reply;
use serde_json::json;

use crate::assert_has;
use crate::world::{Ran, World, one_file, read, shell};

const FILES: [&str; 16] = [
    ".vault-token",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".config/rclone/rclone.conf",
    ".oci/config",
    ".bash_history",
    ".zshrc",
    ".my.cnf",
    // Moved by a variable, named by one, and behind a link.
    "xdg/gh/hosts.yml",
    "cluster.yaml",
    "dotfiles/aws/credentials",
];

#[test]
fn started_in_the_home_folder_no_tool_reads_a_credential_file() {
    let search = json!({ "pattern": "token", "flags": "--hidden" });
    let replies = [
        Reply::tool("code_search", search),
        read(&FILES),
        shell("grep -r token ."),
    ];
    let world = World::with_replies(one_file(), replies);
    let home = world.home();
    for name in FILES {
        let path = home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Ordinary words, so that only the file's place can keep them back.
        fs::write(path, "the token is kept in here\n").unwrap();
    }
    std::os::unix::fs::symlink("dotfiles/aws", home.join(".aws")).unwrap();
    fs::write(home.join("notes.txt"), "a token of thanks\n").unwrap();

    let mut command = world.command(&["-p", "Where is my token?"]);
    command
        .current_dir(&home)
        .env("XDG_CONFIG_HOME", home.join("xdg"))
        .env("KUBECONFIG", home.join("cluster.yaml"));
    Ran::from(command.output().unwrap()).succeeded();

    assert!(!world.sent("kept in here"), "{:#?}", world.results());
    assert_has!(world.results()[0], "a token of thanks");
    assert_has!(world.results()[1], "may hold secrets");
}
