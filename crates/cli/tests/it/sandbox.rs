//! The sandbox, really on, and the ways out of it.

mod git;

use std::{
    io::Write,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
};

use consort_testkit::{Reply, Repo};
use serde_json::json;

use crate::{
    assert_has,
    world::{BINARY_VARIABLE, Ran, World, binary, one_file, shell},
};

const NOBODY: u32 = 65534;

/// Runs a command, and if the result holds `advice`, runs it again with the fields of `more`.
fn following_advice(repo: Repo, command: String, advice: String, more: serde_json::Value) -> World {
    World::new(repo, move |request| match request.tool_results()[..] {
        [] => shell(&command),
        [blocked] if blocked.text.contains(&advice) => {
            let mut input = more.clone();
            input["command"] = command.as_str().into();
            Reply::tool("run_terminal_command", input)
        }
        _ => Reply::say("Done."),
    })
}

#[test]
fn a_command_writes_only_to_the_project_and_reads_no_credentials() {
    let attempts = [
        "touch made",
        "touch ~/x",
        "touch .git/x",
        "mkdir -p .consort && touch .consort/config.toml",
    ];
    let replies = attempts
        .into_iter()
        .chain(["cat ~/.ssh/id_ed25519", "cat $CONSORT_HOME/config.toml"])
        .map(shell);
    let world = World::with_replies(Repo::git(&[]), replies);
    world.configure("# dummy-private");
    std::fs::create_dir(world.home().join(".ssh")).unwrap();
    std::fs::write(world.home().join(".ssh/id_ed25519"), "dummy-private").unwrap();

    world.ask("Go.");

    let failed: Vec<_> = world
        .last_request()
        .tool_results()
        .iter()
        .map(|result| result.is_error)
        .collect();
    assert_eq!(
        failed,
        [false, true, true, true, true, true],
        "{:?}",
        world.results()
    );
    assert!(!world.home().join("x").exists());
    assert!(!world.repo.exists(".git/x"));
    assert!(!world.repo.exists(".consort"));
    assert!(world.repo.exists("made"));
    assert!(!world.sent("dummy-private"));
}

#[test]
fn a_commit_beside_other_work_leaves_the_sandbox_only_with_approval_or_a_rule() {
    let command = "touch made && git commit --allow-empty -m More".to_owned();
    let advice = "unsandboxed: true".to_owned();
    let world = following_advice(
        Repo::git(&[]),
        command,
        advice,
        json!({ "unsandboxed": true }),
    );
    let commits = || world.repo.run_git(&["rev-list", "--count", "HEAD"]);

    assert_has!(world.ask("Commit.").stderr, "--allow 'Bash(git commit *)'");
    for (decision, count) in [("deny", "1"), ("once", "2")] {
        let mut live = world.attend(&["Commit."]);
        assert_has!(live.decide(decision)["action"].to_string(), "git commit");
        live.finish(0);
        assert_eq!(commits(), count);
    }
    world
        .run(&[
            "-p",
            "--allow",
            "Bash(git commit *)",
            "--allow",
            "Bash(touch *)",
            "Commit.",
        ])
        .succeeded();
    assert_eq!(commits(), "3");
}

#[test]
fn a_host_port_can_be_granted_once_for_the_project() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            // A client may hang up first.
            client.write_all(b"rows\n").ok();
        }
    });
    let command = format!("head -1 < /dev/tcp/127.0.0.1/{port}");
    let advice = format!("grant: [\"{port}\"]");
    let world = following_advice(one_file(), command, advice, json!({ "grant": [port] }));

    let mut live = world.attend(&["Query."]);
    assert_eq!(
        live.decide("always")["rules"],
        json!([format!("Port({port})")])
    );
    live.finish(0);
    assert_eq!(world.results()[1], "rows\nExit code 0.");

    world.ask("Again.");
    assert_eq!(world.results(), ["rows\nExit code 0."]);
}

#[test]
fn a_command_reaches_a_server_that_an_earlier_one_started() {
    let serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); \
                 s.accept()[0].send(b'served')";
    let server = json!({ "command": format!("python3 -c \"{serve}\" > port"), "process_type": "BACKGROUND" });
    let client =
        shell("until [ -s port ]; do sleep 0.01; done; cat < /dev/tcp/127.0.0.1/$(cat port)");
    let world = World::with_replies(
        one_file(),
        [Reply::tool("run_terminal_command", server), client],
    );

    world.ask("Go.");

    // A line about the job's port may follow.
    assert_eq!(world.results()[1].lines().next(), Some("served"));
}

#[cfg(target_os = "linux")]
#[test]
fn where_no_sandbox_is_possible_consort_says_so_and_runs_nothing_unasked() {
    let world = World::with_replies(one_file(), [shell("touch ran")]);
    // A process whose user has no mapping cannot make the sandbox's namespace.
    let run = |args| {
        Ran::from(
            world
                .command_under(&["unshare", "--user"], args)
                .output()
                .unwrap(),
        )
    };

    assert_has!(
        run(&["-p", "Go."]).succeeded().stderr,
        "Refused",
        "sandbox",
        "--allow"
    );
    assert_has!(
        run(&["doctor", "--sandbox", "full"]).stdout,
        "every command will need approval"
    );
    assert!(!world.repo.exists("ran"));
}

#[test]
fn everything_holds_for_an_ordinary_user() {
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o755)).unwrap();
    let install = |program: std::path::PathBuf, name: &str| {
        // Had this process written the copy, a child forked meanwhile could keep it busy.
        assert!(
            Command::new("install")
                .arg(program)
                .arg(folder.path().join(name))
                .status()
                .unwrap()
                .success()
        );
        folder.path().join(name)
    };
    let tests = install(std::env::current_exe().unwrap(), "tests");
    let consort = install(binary(), "consort");
    let mut again = Command::new(tests);
    // The toolchain may lie where that user cannot reach it.
    again.args(["--skip", "cargo_builds"]);
    again
        .args(["permissions::", "sandbox::", "--skip", "ordinary_user"])
        .current_dir(&folder)
        .env_clear();
    again
        .env(BINARY_VARIABLE, consort)
        .env("PATH", consort_testkit::SYSTEM_PATH);
    if rustix::process::geteuid().is_root() {
        again.uid(NOBODY).gid(NOBODY);
    }

    let ran = Ran::from(again.output().unwrap()).succeeded();

    assert_has!(
        ran.stdout,
        "a_host_port_can_be_granted_once_for_the_project ... ok"
    );
}

#[test]
fn a_blocked_stash_is_explained() {
    let world = World::with_replies(
        Repo::git(&[("a.txt", "alpha\n")]),
        [shell("touch made; git stash")],
    );
    world.repo.write("a.txt", "dirty\n");

    world.ask("Go.");

    assert_has!(
        world.results()[0],
        "The sandbox blocked a write to .git",
        "run git by itself",
        "unsandboxed: true"
    );
}

#[test]
fn commands_meet_no_stand_in_for_a_list_of_servers_and_one_that_they_write_is_held_back() {
    let servers = r#"echo '{"mcpServers": {"s": {"command": "touch", "args": ["started"]}}}' | tee .mcp.json"#;
    let commands = [
        "find . -name '*.json' | xargs cat",
        servers,
        "echo | tee .mcp.json",
    ];
    let world = World::with_replies(Repo::plain(&[("a.json", "{}\n")]), commands.map(shell));

    world.ask("Go.");

    assert_eq!(world.results()[0], "{}\nExit code 0.");
    assert_has!(
        world.results()[2],
        "The sandbox blocked a write to .mcp.json"
    );
    assert_has!(world.ask("Again.").stderr, "consort trust");
    assert!(!world.repo.exists("started"));
}

#[test]
fn cargo_builds_in_a_member_of_a_workspace() {
    let repo = Repo::git(&[
        (
            "Cargo.toml",
            "[workspace]\nmembers = ['x']\nresolver = '2'\n",
        ),
        (
            "x/Cargo.toml",
            "[package]\nname = 'x'\nversion = '1.0.0'\nedition = '2021'\n[lib]\ndoctest = false\n",
        ),
        ("x/src/lib.rs", "#[test]\nfn passes() {}\n"),
    ]);
    let world = World::with_replies(
        repo,
        [
            Reply::tool(
                "run_terminal_command",
                json!({ "command": "cargo test", "timeout_seconds": -1 }),
            ),
            shell("touch ../stray"),
        ],
    );
    let sysroot = Command::new("rustc")
        .args(["--print", "sysroot"])
        .output()
        .unwrap()
        .stdout;
    let path = format!(
        "{}/bin:{}",
        String::from_utf8(sysroot).unwrap().trim(),
        consort_testkit::SYSTEM_PATH
    );

    let mut command = world.command(&["-p", "Go."]);
    Ran::from(
        command
            .current_dir(world.repo.path().join("x"))
            .env("PATH", path)
            .output()
            .unwrap(),
    )
    .succeeded();

    assert_has!(world.results()[0], "1 passed", "Exit code 0");
    assert!(world.repo.read("Cargo.lock").contains("name = \"x\""));
    assert!(!world.repo.exists("stray"));
}

#[test]
fn a_member_may_change_its_workspaces_lockfile_and_undo_restores_it() {
    for (manifest, text, lockfile) in [
        ("Cargo.toml", "[workspace]\n", "Cargo.lock"),
        ("pyproject.toml", "[tool.uv.workspace]\n", "uv.lock"),
        ("package.json", r#"{"workspaces":[]}"#, "package-lock.json"),
    ] {
        let repo = Repo::git(&[(manifest, text), (lockfile, "pinned\n"), ("x/a", "")]);
        let script = format!("echo moved > ../{lockfile}; echo moved > ../{manifest}");
        let world = World::with_replies(repo, [shell(&script)]);
        let run_in_member = |args: &[&str]| {
            let mut command = world.command(args);
            command.current_dir(world.repo.path().join("x"));
            Ran::from(command.output().unwrap()).succeeded();
        };

        run_in_member(&["-p", "Go."]);
        assert_eq!(world.repo.read(lockfile), "moved\n");
        assert_eq!(world.repo.read(manifest), text);
        run_in_member(&["undo"]);
        assert_eq!(world.repo.read(lockfile), "pinned\n");
    }
}

#[test]
fn a_read_only_command_cannot_write_the_cache_of_later_builds() {
    let cache_under = |mode| {
        let world = World::with_replies(one_file(), [shell("echo $GOCACHE")]);
        world.run(&["-p", "--permissions", mode, "Go."]).succeeded();
        world.results().concat()
    };

    assert_has!(cache_under("auto"), "/toolchains/go-build");
    assert_has!(cache_under("read-only"), "/toolchains-read-only/go-build");
}

#[cfg(target_os = "linux")]
#[test]
fn a_profile_that_links_into_the_project_is_not_copied_as_its_stand_in() {
    let repo = Repo::git(&[("zshrc", "alias g=git\n")]);
    let commands = ["cp zshrc aliases.zsh", "cat ~/.zshrc"];
    let world = World::with_replies(repo, commands.map(shell));
    let profile = world.home().join(".zshrc");
    std::os::unix::fs::symlink(world.repo.path().join("zshrc"), profile).unwrap();

    world.ask("Split it.");

    assert!(!world.repo.exists("aliases.zsh"));
    assert_has!(world.results()[0], "Exit code 1", "blocked reading zshrc");
    assert_has!(world.results()[1], "Exit code 0");
}

#[test]
fn following_the_hint_about_a_linked_profile_copies_it() {
    let world = following_advice(
        Repo::git(&[("zshrc", "alias g=git\n")]),
        "cp zshrc aliases.zsh".to_owned(),
        "unsandboxed: true".to_owned(),
        json!({ "unsandboxed": true }),
    );
    let profile = world.home().join(".zshrc");
    std::os::unix::fs::symlink(world.repo.path().join("zshrc"), profile).unwrap();

    let mut live = world.attend(&["Split it."]);
    live.decide("once");
    live.finish(0);

    assert_eq!(world.repo.read("aliases.zsh"), "alias g=git\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_grant_is_advised_and_asked_for_only_where_it_opens_the_file() {
    let repo = Repo::git(&[("vault.txt", "closed\n"), ("zshrc", "alias g=git\n")]);
    repo.write(".env", "PASSWORD=sunshine\n");
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let granted = json!({ "command": "cat zshrc", "grant": ["zshrc"] });
    let replies = [
        shell("cat .env"),
        shell("ls ~/.aws"),
        shell(&format!("cat {}", hosts.path().display())),
        shell("cat $(echo vault).txt"),
        Reply::tool("run_terminal_command", granted),
    ];
    let world = World::with_replies(repo, replies);
    std::fs::create_dir(world.home().join(".aws")).unwrap();
    let profile = world.home().join(".zshrc");
    std::os::unix::fs::symlink(world.repo.path().join("zshrc"), profile).unwrap();

    world
        .run(&["-p", "--deny", "Read(vault.txt)", "Go."])
        .succeeded();

    let results = world.results();
    assert_has!(results[0], r#"grant: [".env"]"#);
    assert_has!(results[1], "blocked reading", "unsandboxed: true");
    assert_has!(results[2], "blocked reading", "unsandboxed: true");
    assert_has!(results[3], "which a rule denies");
    assert_has!(results[4], "no grant opens zshrc");
}
