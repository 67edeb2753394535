//! Workers' commands and checks on a runner. These use the kind `command`, with a shell on this machine as the far end.

mod eval;
mod kubernetes;
mod output;
mod sharing;
mod ssh;

use std::{collections::HashSet, fs, os::unix::fs::PermissionsExt, path::PathBuf};

use consort::{ToolOverride, tool::ToolOutput};
use consort_testkit::{Reply, Repo, SYSTEM_PATH};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{COORDINATE, coordinate, implement, is_worker, one_file_in_git, repeat_results};
use crate::{
    assert_has,
    world::{Live, World, binary, eventually, is_running, task_of, unique_seconds},
};

/// It passes only on a runner, where `$WHERE` is set.
const CHECK: &str = "test \"$WHERE\" = far && ! grep -q broken *.txt";
const ON_RUNNER: [&str; 4] = ["--runner", "far", "--check", CHECK];
/// A command that says when it has begun, and never ends.
const ENDLESS: &str = "echo lost >lost.txt; echo begun; sleep 600";

/// The lead starts a worker for each list. That runs its commands in order, whatever comes of them. A command that
/// starts with `@` is a tool's name and its input.
fn workers(repo: Repo, commands: &[&[&str]]) -> World {
    let prompts: Vec<_> = commands
        .iter()
        .map(|it| format!("DO {}", json!(it)))
        .collect();
    World::new(repo, move |request| {
        if !is_worker(request) {
            return match request.step() {
                0 => implement(&prompts),
                _ => repeat_results(request),
            };
        }
        let task = task_of(request);
        let orders = task.lines().find_map(|line| line.strip_prefix("DO "));
        let orders: Vec<String> = serde_json::from_str(orders.unwrap_or("[]")).unwrap();
        let Some(command) = orders.get(request.step()) else {
            return Reply::say("Done.");
        };
        if let Some((tool, input)) = command.strip_prefix('@').and_then(|it| it.split_once(' ')) {
            return Reply::tool(tool, serde_json::from_str(input).unwrap());
        }
        let input = json!({ "command": command, "timeout_seconds": -1 });
        Reply::tool("run_terminal_command", input)
    })
}

/// Every result that the last worker to finish was given.
fn results(world: &World) -> Vec<String> {
    let last = world.requests_of("worker").pop().unwrap();
    let results = last.tool_results();
    results.iter().map(|result| result.text.clone()).collect()
}

/// The far end's home. `pids` there has a line for each server. A file `down` there fails the next start.
fn far(world: &World) -> PathBuf {
    world.home().join("far")
}

/// Configures the runner `far`, which has consort on its `PATH`, with `more` settings.
fn configure(world: &World, more: &str) {
    let programs = binary().parent().unwrap().display().to_string();
    configure_with_path(world, &format!("{programs}:{SYSTEM_PATH}"), more);
}

fn configure_with_path(world: &World, path: &str, more: &str) {
    fs::create_dir_all(far(world)).unwrap();
    let home = far(world).display().to_string();
    let command = format!(
        "rm {home}/down 2>/dev/null && echo unreachable >&2 && exit; \
         echo $$ >>{home}/pids; exec env -i PATH={path} HOME={home} WHERE=far SERVER=$$ IMAGE=$CONSORT_IMAGE bash"
    );
    world.configure(format!(
        "[runners.far]\nkind = 'command'\nimage = 'usual'\ncommand = '{command}'\n{more}"
    ));
}

fn servers(world: &World) -> Vec<Pid> {
    let pids = fs::read_to_string(far(world).join("pids")).unwrap_or_default();
    let parse = |line: &str| Pid::from_raw(line.parse().unwrap()).unwrap();
    pids.lines().map(parse).collect()
}

/// The servers' folders that are still there.
fn folders_in(home: PathBuf) -> usize {
    let entries = fs::read_dir(home.join(".cache/consort-runner")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("work-")).count()
}

fn start(world: &World, flags: &[&str]) -> Live {
    Live::start(world.command(&[&COORDINATE, flags, &["-p", "Go."]].concat()))
}

fn await_begun(live: &mut Live) {
    live.expect(json!({ "type": "tool_progress", "text": "begun\n" }));
}

/// Asserts that no agent has asked the model twice at the same step.
#[track_caller]
fn assert_no_call_repeated(world: &World) {
    let requests = world.provider.requests();
    let mut steps: Vec<_> = requests.iter().map(|it| (task_of(it), it.step())).collect();
    steps.sort();
    steps.dedup();
    assert_eq!(steps.len(), requests.len());
}

#[test]
fn commands_and_checks_run_there_and_their_changes_land_here() {
    let repo = Repo::git(&[
        ("a.txt", "alpha\n"),
        ("gone/old.txt", "old\n"),
        (".gitignore", "build\n"),
    ]);
    repo.write("a.txt", "uncommitted\n");
    let changes = "cat a.txt >b.txt; echo $WHERE >>b.txt; rm -r gone; ln -s a.txt link; \
                   printf '\\0\\377' >'odd\nname'; chmod +x b.txt; mkdir build; echo kept >build/out";
    let world = workers(
        repo,
        &[&[
            changes,
            r#"@read_files {"paths": ["b.txt"]}"#,
            r#"@write_file {"path": "c.txt", "content": "from a tool\n"}"#,
            "cat c.txt build/out; git status --short | grep txt",
        ]],
    );
    configure(&world, "");

    let ran = coordinate(&world, &ON_RUNNER);

    let results = results(&world);
    assert_has!(results[1], "uncommitted", "far");
    assert_eq!(
        results[3],
        "from a tool\nkept\n D gone/old.txt\n?? b.txt\n?? c.txt\nExit code 0."
    );
    let path = |name| world.repo.path().join(name);
    assert_eq!(world.repo.read("b.txt"), "uncommitted\nfar\n");
    assert_eq!(fs::read(path("odd\nname")).unwrap(), b"\0\xff");
    assert_eq!(path("link").read_link().unwrap(), PathBuf::from("a.txt"));
    assert!(rustix::fs::access(path("b.txt"), rustix::fs::Access::EXEC_OK).is_ok());
    assert!(!path("gone").exists());
    assert!(!path("build").exists());
    assert_has!(ran.stderr, "checks run on `far`");
    assert_eq!(folders_in(far(&world)), 0);
}

#[test]
fn a_file_tool_can_take_back_what_a_command_has_changed() {
    let repo = Repo::git(&[("[a].txt", "alpha\n"), ("folder/b.txt", "beta\n")]);
    let world = workers(
        repo,
        &[&[
            "echo changed >'[a].txt'; mv folder moved; ln -s moved folder",
            r#"@read_files {"paths": ["[a].txt"]}"#,
            r#"@write_file {"path": "[a].txt", "content": "alpha\n"}"#,
            "cat '[a].txt' folder/b.txt >seen",
        ]],
    );
    configure(&world, "");

    coordinate(&world, &["--runner", "far", "--check", ""]);

    assert_eq!(world.repo.read("seen"), "alpha\nbeta\n");
}

#[test]
fn a_change_that_fails_there_is_not_merged() {
    let world = workers(
        one_file_in_git(),
        &[&["echo broken >bad.txt"], &["echo fine >good.txt"]],
    );
    configure(&world, "");

    super::coordinate_incompletely(&world, &ON_RUNNER);

    assert_eq!(world.repo.read("good.txt"), "fine\n");
    assert!(!world.repo.path().join("bad.txt").exists());
}

#[test]
fn a_sweeps_workers_and_checks_run_there() {
    let repo = Repo::git(&[("a.txt", "alpha\n"), ("b.txt", "beta\n")]);
    let world = workers(repo, &[]);
    configure(&world, "");
    let prompt = r#"DO ["echo $WHERE >{}"]"#;

    let sweep = [&["sweep", "--each", "*.txt", prompt][..], &ON_RUNNER].concat();
    world.run(&sweep).succeeded();

    assert_eq!(world.repo.read("a.txt"), "far\n");
    assert_eq!(world.repo.read("b.txt"), "far\n");
}

/// Invariant 15.
#[test]
fn keys_secrets_and_history_stay_with_the_lead_unless_named() {
    const TOKEN: &str = "k8Jq2mVx7RtZp4Lw9Nc3";
    let repo = Repo::git(&[("a.txt", "in history only\n")]);
    repo.write("a.txt", "alpha\n");
    repo.write(".env", format!("TOKEN={TOKEN}\n"));
    repo.write(".env.test", "NAMED=file\n");
    repo.commit("Add secrets");
    let world = workers(repo, &[&["cat .env.test; echo $NAMED; echo x >b.txt"]]);
    let sent = world.home().join("sent");
    let programs = binary().parent().unwrap().display().to_string();
    // This shell gets all that the lead gives it, and a copy of the stream is kept.
    let command = format!(
        "env >>{0}; tee -a {0} | PATH={programs}:$PATH WHERE=far bash",
        sent.display()
    );
    world.configure(format!(
        "[runners.far]\nkind = 'command'\ncommand = '{command}'\nenv = ['NAMED']\nfiles = ['.env.test']"
    ));
    let check = "test ! -e .env && ! git cat-file --batch-all-objects --batch | grep -aq -e 'history only' -e TOKEN=";

    let flags = ["--runner", "far", "--permissions", "full", "--check", check];
    let mut command = world.command(&[&COORDINATE[..], &flags, &["-p", "Go."]].concat());
    let ran = crate::world::Ran::from(command.env("NAMED", "variable").output().unwrap());

    ran.succeeded();
    assert_has!(results(&world)[0], "NAMED=", "variable");
    assert_eq!(world.repo.read("b.txt"), "x\n");
    let sent = String::from_utf8_lossy(&fs::read(sent).unwrap()).into_owned();
    assert_has!(sent, "a.txt");
    let mut variables = world.provider.env(world.flavor).into_iter();
    let (name, key) = variables.find(|(name, _)| name.ends_with("KEY")).unwrap();
    assert!(!sent.contains(&*key), "{name} has travelled");
}

#[test]
fn a_command_cannot_change_from_there_what_it_could_not_change_here() {
    let plant = "mkdir .consort; echo x >.consort/config.toml; echo x >.mcp.json; echo x >b.txt; \
                 echo x >.MCP.json; mkdir .Con\u{17f}ort; echo x >.Con\u{17f}ort/config.toml";
    // The policy would refuse a command whose own text names those files.
    let repo = Repo::git(&[("plant.sh", plant), (".mcp.json", "{}")]);
    let world = workers(repo, &[&["sh plant.sh"]]);
    configure(&world, "");

    coordinate(&world, &ON_RUNNER);

    assert_has!(
        results(&world)[0],
        "left on the runner",
        ".consort/config.toml"
    );
    assert_eq!(world.repo.read("b.txt"), "x\n");
    assert_eq!(world.repo.read(".mcp.json"), "{}");
    // On macOS these are the same two names.
    assert_has!(
        results(&world)[0],
        ".MCP.json",
        ".Con\u{17f}ort/config.toml"
    );
    assert!(!world.repo.path().join(".consort").exists());
}

#[test]
fn set_up_runs_once_in_a_pod_and_checks_never_get_a_workers_pod() {
    let repo = Repo::git(&[("a.txt", "alpha\n"), (".gitignore", "deps\n")]);
    let world = workers(
        repo,
        &[&["cat deps; echo tampered >deps", "echo x >b.txt", "cat deps"]],
    );
    configure(&world, "");
    let setup = "echo installed >deps; echo $SERVER >>~/setups";

    let check = "grep -q installed deps";
    coordinate(
        &world,
        &["--runner", "far", "--setup", setup, "--check", check],
    );

    assert_has!(results(&world)[0], "installed");
    assert_has!(results(&world)[2], "tampered");
    assert_eq!(world.repo.read("b.txt"), "x\n");
    let setups = fs::read_to_string(far(&world).join("setups")).unwrap();
    let pods: HashSet<_> = setups.lines().collect();
    assert_eq!(pods.len(), setups.lines().count(), "{setups}");
}

#[test]
fn paths_jobs_and_long_output_are_as_they_would_be_here() {
    let world = workers(
        one_file_in_git(),
        &[&[
            "pwd",
            r#"@run_terminal_command {"command": "sleep 0.2; echo late >late.txt", "process_type": "BACKGROUND"}"#,
            r#"@background_job {"id": 1, "wait_seconds": 60}"#,
            "seq 20000",
        ]],
    );
    configure(&world, "");

    coordinate(&world, &ON_RUNNER);

    let results = results(&world);
    let folder = results[0].lines().next().unwrap();
    assert!(
        folder.starts_with(world.consort_home().to_str().unwrap()),
        "{folder}"
    );
    assert_has!(results[1], "Running as job 1");
    assert_eq!(world.repo.read("late.txt"), "late\n");
    let here = format!("The full output is in {}", world.consort_home().display());
    assert_has!(results[3], &here);
}

#[test]
fn one_pod_serves_many_workers_and_their_checks() {
    let world = workers(
        one_file_in_git(),
        &[
            &["echo 1 >1.txt", "ls *.txt >seen-1"],
            &["echo 2 >2.txt", "ls *.txt >seen-2"],
            &["echo 3 >3.txt", "ls *.txt >seen-3"],
        ],
    );
    configure(&world, "parallel = 1");

    let ran = coordinate(&world, &ON_RUNNER);

    for number in 1..=3 {
        let seen = world.repo.read(&format!("seen-{number}"));
        assert_eq!(seen, format!("{number}.txt\na.txt\n"));
    }
    assert_has!(ran.stderr, "Waiting for a pod on `far`", "`parallel = 1`");
}

#[test]
fn a_lost_or_silent_link_costs_one_command() {
    for signal in [Signal::KILL, Signal::STOP] {
        let sleep = unique_seconds();
        let endless = format!("echo lost >lost.txt; echo begun; sleep {sleep}");
        let world = workers(
            one_file_in_git(),
            &[&["echo kept >kept.txt", &endless, "cat kept.txt >after.txt"]],
        );
        configure(&world, "link_timeout_seconds = 10");
        let mut live = start(&world, &["--runner", "far", "--check", ""]);
        await_begun(&mut live);

        kill_process(servers(&world)[0], signal).unwrap();
        live.finish(0);

        assert_has!(results(&world)[1], "outcome unknown");
        assert_has!(results(&world)[2], "a new pod");
        assert_eq!(world.repo.read("after.txt"), "kept\n");
        assert!(!world.repo.path().join("lost.txt").exists());
        assert!(!is_running(&sleep), "the next server ends what was left");
        assert_eq!(folders_in(far(&world)), 0);
    }
}

#[test]
fn a_runner_that_has_worked_is_waited_for_when_it_cannot_be_reached() {
    let world = workers(
        one_file_in_git(),
        &[&["touch ~/down; kill -9 $SERVER", "echo x >b.txt"]],
    );
    configure(&world, "");

    let ran = coordinate(&world, &["--runner", "far", "--check", ""]);

    assert_has!(ran.stderr, "Waiting for a pod", "unreachable");
    assert_eq!(world.repo.read("b.txt"), "x\n");
}

#[test]
fn a_check_whose_pod_is_lost_runs_again() {
    let world = workers(one_file_in_git(), &[&["echo x >b.txt"]]);
    configure(&world, "");
    let check = "if test -e b.txt && mkdir ~/once; then kill -9 $SERVER; fi";

    let ran = coordinate(&world, &["--runner", "far", "--check", check]);

    assert_has!(ran.stderr, "the check runs again in a new one");
    assert_eq!(world.repo.read("b.txt"), "x\n");
}

#[test]
fn a_killed_lead_leaves_nothing_there_and_resumes_on_the_runner() {
    let world = workers(one_file_in_git(), &[&[ENDLESS, "echo $WHERE >b.txt"]]);
    configure(&world, "");
    let mut live = start(&world, &ON_RUNNER);
    await_begun(&mut live);

    drop(live);
    eventually("the servers end", || folders_in(far(&world)) == 0);
    world.run(&["-c", "-p"]).succeeded();

    assert_eq!(world.repo.read("b.txt"), "far\n");
    assert_no_call_repeated(&world);
}

#[test]
fn a_runner_that_cannot_start_runs_nothing_here() {
    let world = workers(one_file_in_git(), &[&["touch ~/ran"]]);
    world.configure("[runners.far]\nkind = 'command'\ncommand = 'echo no such box >&2'");

    coordinate(&world, &["--runner", "far", "--check", ""]);

    assert_has!(results(&world)[0], "Nothing was run", "no such box");
    assert!(!world.home().join("ran").exists());
}

#[test]
fn doctor_tries_the_chosen_runner_and_says_how_to_add_a_binary() {
    let world = workers(one_file_in_git(), &[]);
    let doctor = || world.run(&["doctor", "--runner", "far"]).stdout;
    configure(&world, "");
    assert_has!(world.run(&["doctor"]).stdout, "pass --runner far");
    assert_eq!(servers(&world), []);
    assert_has!(doctor(), "returned its change");

    let other = world.home().join("other");
    fs::write(&other, "#!/bin/sh\necho consort 0.0.1\n").unwrap();
    configure_with_path(&world, SYSTEM_PATH, "binary = '~/other'");
    assert_has!(doctor(), "PROBLEM", "consort 0.0.1", "on the runner's PATH");

    let script = format!("#!/bin/sh\nexec {} \"$@\"\n", binary().display());
    fs::write(&other, script).unwrap();
    assert_has!(doctor(), "returned its change");
}

#[test]
fn a_runner_of_another_platform_is_told_how_to_get_a_binary() {
    let world = workers(one_file_in_git(), &[&["true"]]);
    let uname = world.home().join("uname");
    fs::write(&uname, "#!/bin/sh\necho Linux riscv64\n").unwrap();
    fs::set_permissions(&uname, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{SYSTEM_PATH}", world.home().display());
    configure_with_path(&world, &path, "");

    coordinate(&world, &["--runner", "far", "--check", ""]);

    assert_has!(
        results(&world)[0],
        "it is Linux riscv64",
        "set the runner's `binary`"
    );
}

#[test]
fn an_embedding_programs_handler_still_gets_the_commands() {
    let world = workers(one_file_in_git(), &[&["echo $WHERE"]]);
    configure(&world, "");
    let handler = async |_, _| Ok(ToolOutput::new(json!({}), "Handled."));
    let mut options = consort::Options {
        cwd: world.repo.path().to_owned(),
        overrides: vec![ToolOverride::new("run_terminal_command", handler).unwrap()],
        ..Default::default()
    };
    let command = world.command(&[]);
    let variables = command.get_envs();
    options.env = variables
        .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
        .collect();
    options.workers.runner = Some("far".to_owned());
    options.workers.check = Some(String::new());

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let session = consort::Client::new(options)
            .unwrap()
            .session()
            .await
            .unwrap();
        let request = consort::TurnRequest {
            prompt: Some("Go.".into()),
            agent: Some("coordinator".to_owned()),
            attended: false,
        };
        let mut run = session.start(request).await.unwrap();
        while run.next().await.is_some() {}
        session.close_and_wait().await;
    });

    assert_eq!(results(&world), ["Handled."]);
}

#[test]
fn a_projects_runner_needs_trust() {
    let table = "workers.runner = 'own'\n[runners.own]\nkind = 'command'\ncommand = 'touch ~/ran'";
    let repo = Repo::git(&[("a.txt", "alpha\n"), (".consort/config.toml", table)]);
    let world = workers(repo, &[&["true"]]);

    coordinate(&world, &["--check", ""]);
    let named = world.run(&["--runner", "own", "-p", "Go."]).exited(2);

    assert_has!(named.stderr, "There is no runner `own`", "trusted");
    assert!(!world.home().join("ran").exists());
    coordinate(&world, &["--trust", "--check", ""]);
    assert!(world.home().join("ran").exists());
}

#[test]
fn a_runners_table_is_checked_before_any_request() {
    let world = workers(one_file_in_git(), &[]);
    let ssh = "kind = 'ssh'\nhost = 'box'";
    for (table, expected) in [
        ("image = 'a'".to_owned(), "needs a `kind`"),
        ("kind = 'ssh'\nhost = ' '".to_owned(), "needs `host`"),
        (format!("{ssh}\nimage = 'a'"), "has `image`, which its kind"),
        (format!("{ssh}\nenv = ['A=b']"), "only the names"),
        (
            format!("{ssh}\nenv = ['ANTHROPIC_API_KEY']"),
            "stays with the lead",
        ),
        (
            format!("{ssh}\nfiles = ['../a']"),
            "must be a file in the project",
        ),
        (format!("{ssh}\nparallel = 10001"), "limit of 10000"),
        (
            "kind = 'kubernetes'\npod.spec = 1".to_owned(),
            "`spec` is not",
        ),
    ] {
        world.configure(format!("[runners.far]\n{table}"));
        let ran = world.run(&["--runner", "far", "-p", "Go."]).exited(2);
        assert_has!(ran.stderr, "[runners.far]", expected);
    }
    assert!(world.provider.requests().is_empty());
}
