//! `consort eval` with consort's own agents, judges and signals.

use std::{fs, path::PathBuf, process::Stdio};

use consort_testkit::{Failure, Flavor, Reply, Repo, Request};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    assert_has,
    world::{
        Ran, World, agent_of, eventually, is_running, read, shell, task_of, unique_seconds,
        workers, write,
    },
};

const RIGHT: &str = "def add(a, b):\n    return a + b\n";
const CHECK: &str = "python3 -c 'import calc; assert calc.add(2, 1) == 3'";

fn project() -> Repo {
    Repo::git(&[("calc.py", "def add(a, b):\n    return a - b\n")])
}

/// Mends `add` if the prompt says "Mend".
fn fix_if_asked(request: &Request) -> Reply {
    if request.step() == 0 && task_of(request).contains("Mend") {
        write("calc.py", RIGHT)
    } else {
        Reply::say("Done.")
    }
}

fn save(world: &World, lines: &[Value]) -> PathBuf {
    let path = world.home().join("tasks.jsonl");
    fs::write(
        &path,
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    )
    .unwrap();
    path
}

/// A task for each prompt, which is also its id.
fn tasks(world: &World, prompts: &[&str]) {
    let commit = world.repo.run_git(&["rev-parse", "HEAD"]);
    let task = |prompt: &&str| json!({ "id": prompt, "repo": world.repo.path(), "commit": commit, "prompt": prompt, "check": CHECK });
    save(world, &prompts.iter().map(task).collect::<Vec<_>>());
}

fn command(world: &World, flags: &[&str]) -> std::process::Command {
    let mut command = world.command(&[
        "eval",
        "run",
        &world.home().join("tasks.jsonl").to_string_lossy(),
    ]);
    command.args(flags);
    command
}

fn eval(world: &World, flags: &[&str]) -> Ran {
    command(world, flags).output().unwrap().into()
}

fn column(ran: &Ran, field: &str) -> Value {
    ran.json()["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| result[field].clone())
        .collect()
}

#[test]
fn plain_task_lines_are_run_by_the_default_agent_and_nothing_is_left_behind() {
    for permissions in ["auto", "full"] {
        let world = World::new(project(), fix_if_asked);
        tasks(&world, &["Mend add", "Admire add"]);
        let ran = eval(
            &world,
            &[
                "--json",
                "--model",
                Flavor::Anthropic.model(),
                "--permissions",
                permissions,
            ],
        )
        .succeeded();
        assert_eq!(column(&ran, "id"), json!(["Mend add", "Admire add"]));
        assert_eq!(column(&ran, "passed"), json!([true, false]));
        assert!(ran.json()["results"][0]["cost"].as_f64().unwrap() > 0.0);
        assert!(!world.sent("assert calc.add"), "the check is not shown");
        assert_eq!(world.repo.run_git(&["status", "--short", "--ignored"]), "");
        for folder in ["projects", "cache/projects", "cache/index"] {
            assert_eq!(
                fs::read_dir(world.consort_home().join(folder))
                    .into_iter()
                    .flatten()
                    .count(),
                0,
                "{folder}"
            );
        }
    }
}

#[test]
fn an_agent_is_kept_from_the_web_even_with_full_permissions() {
    let site = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    site.set_nonblocking(true).unwrap();
    let fetch = Reply::tool(
        "read_url",
        json!({ "url": format!("http://{}/fix", site.local_addr().unwrap()) }),
    );
    let world = World::with_replies(project(), [fetch, Reply::say("Done.")]);
    tasks(&world, &["Look"]);
    world.repo.write(
        ".claude/agents/reader.md",
        "---\nname: reader\ndescription: Reads\ntools: WebFetch\n---\nYou read.",
    );
    eval(&world, &["-c", "reader", "--permissions", "full"]).succeeded();
    assert_has!(world.results()[0], "WebFetch");
    assert!(site.accept().is_err());
}

#[test]
fn an_agent_cannot_read_the_repository_or_the_tasks() {
    let repo = project();
    let later = repo.path().join("calc.py").to_string_lossy().into_owned();
    let script = move |request: &Request| match request.step() {
        0 => read(&[&later]),
        1 => shell(&format!(
            "python3 -c \"print(open('{later}').read())\"; grep -rh 'LATER[_]' ~; git log --all -p; ls calc.py"
        )),
        _ => Reply::say("Done."),
    };
    let world = World::new(repo, script);
    let commit = world.repo.run_git(&["rev-parse", "HEAD"]);
    save(
        &world,
        &[
            json!({ "id": "a", "repo": world.repo.path(), "commit": commit, "prompt": "Look", "check": CHECK, "note": "LATER_WORK" }),
        ],
    );
    world.repo.write("calc.py", "LATER_WORK");
    world.repo.commit("LATER_WORK");
    // On `PATH`, the repository's folder would be visible in the sandbox if it were not hidden.
    fs::create_dir(world.repo.path().join("bin")).unwrap();
    let path = format!(
        "{}:{}/bin",
        consort_testkit::SYSTEM_PATH,
        world.repo.path().display()
    );
    Ran::from(
        command(&world, &["--allow", "Read"])
            .env("PATH", path)
            .output()
            .unwrap(),
    )
    .succeeded();
    assert_has!(world.results()[1], "Permission denied", "Start the project");
    assert!(!world.sent("LATER_WORK"));
}

#[test]
fn modes_models_custom_agents_and_commands_are_compared_and_reported_again() {
    let world = World::new(project(), |request| {
        if request.system.starts_with("You idle") {
            Reply::say("No.")
        } else {
            fix_if_asked(request)
        }
    });
    tasks(&world, &["Mend add"]);
    world.repo.write(
        ".claude/agents/idler.md",
        "---\nname: idler\ndescription: Idles\n---\nYou idle.",
    );
    let page = world
        .home()
        .join("page.html")
        .to_string_lossy()
        .into_owned();
    let flags = [
        "-c",
        "idler",
        "-c",
        "cheap=fast:anthropic/claude-haiku-4-5",
        "--command",
        "sed",
        "sed -i s/-/+/ calc.py",
    ];
    let ran = eval(&world, &flags).succeeded();
    let rows: Vec<_> = ran
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_has!(
        rows.join("\n"),
        "idler 0% 0% to 79% 0 1 0 $",
        "cheap 100% 21% to 100% 1 0 0 $",
        "1 0 0 unknown",
        "sed vs cheap +0.0"
    );
    assert!(
        world
            .provider
            .requests()
            .iter()
            .any(|request| request.body["model"] == "claude-haiku-4-5")
    );

    let again = world
        .run(&[
            "eval",
            "report",
            &world.home().join("tasks.jsonl").to_string_lossy(),
            "--html",
            &page,
        ])
        .succeeded();
    assert_eq!(again.stdout, ran.stdout);
    assert_has!(fs::read_to_string(page).unwrap(), "Pass rate against cost");

    let before = world.provider.requests().len();
    eval(&world, &[&flags[..], &["--resume"]].concat()).succeeded();
    assert_eq!(world.provider.requests().len(), before);
    world.repo.write(
        ".claude/agents/idler.md",
        "---\nname: idler\ndescription: Works\ntools: Write\n---\nYou work.",
    );
    assert_eq!(
        column(
            &eval(&world, &["-c", "idler", "--resume", "--json"]),
            "passed"
        ),
        json!([true])
    );
}

#[test]
fn a_providers_outage_is_no_failed_attempt_even_when_only_a_child_meets_it() {
    let world = World::new(project(), |request| {
        match (task_of(request).as_str(), request.step()) {
            _ if agent_of(request) == "worker" => Reply::error(Failure::Overloaded),
            ("Down", _) => Reply::error(Failure::Server),
            ("Delegate", 0) => workers(&["Mend add"]),
            ("Refuse", _) => Reply::say("No.").refusal(),
            _ => Reply::say("I could not."),
        }
    });
    world.configure("[models]\nmax_retries = 0");
    tasks(&world, &["Down", "Delegate", "Refuse"]);
    let ran = eval(&world, &["--json"]).succeeded();
    assert_eq!(
        column(&ran, "status"),
        json!(["broken", "broken", "failed"])
    );
    assert_eq!(ran.json()["contestants"][0]["passRate"]["tasks"], 1);

    let silent = World::new(project(), |_| Reply::hang());
    tasks(&silent, &["Mend add"]);
    assert_eq!(
        column(
            &eval(&silent, &["--json", "--timeout", "1"]).exited(1),
            "status"
        ),
        json!(["broken"])
    );
}

#[test]
fn the_runs_budget_skips_an_attempt_and_an_attempts_own_budget_fails_it() {
    let world = World::new(project(), |_| read(&["calc.py"]).cost(1.0)).on(Flavor::OpenRouter);
    tasks(&world, &["a", "b", "c"]);
    let ran = eval(
        &world,
        &[
            "--json",
            "--max-budget-usd",
            "5",
            "--attempt-budget-usd",
            "2",
        ],
    )
    .exited(3);
    assert_eq!(
        column(&ran, "status"),
        json!(["failed", "failed", "skipped"])
    );
    assert_eq!(ran.json()["spent"], json!(5.0));
    assert_eq!(world.provider.requests().len(), 5);
}

#[test]
fn the_runs_budget_counts_a_model_with_no_price() {
    // At the assumed price, this is 3 USD.
    let usage = consort_testkit::Usage {
        input: 100_000,
        ..Default::default()
    };
    let world = World::new(project(), move |_| Reply::say("Done.").usage(usage));
    tasks(&world, &["a", "b", "c"]);

    let model = "anthropic/claude-unlisted-1";
    let ran = eval(&world, &["--json", "-m", model, "--max-budget-usd", "5"]).exited(3);

    assert_eq!(
        column(&ran, "status"),
        json!(["failed", "failed", "skipped"])
    );
    assert_eq!(ran.json()["spent"], json!(0.0));
}

#[test]
fn a_killed_or_interrupted_run_goes_on_where_it_was_and_leaves_no_process() {
    for signal in [Signal::KILL, Signal::INT] {
        let world = World::new(project(), fix_if_asked);
        let seconds = unique_seconds();
        tasks(&world, &["a", "b"]);
        let temporary = world.home().join("tmp");
        fs::create_dir(&temporary).unwrap();
        let script = format!(
            "echo $CONSORT_TASK >> ~/calls; test $CONSORT_TASK = a -o -e ~/go || sleep {seconds}; sed -i s/-/+/ calc.py"
        );
        let mut command = command(
            &world,
            &["--json", "--jobs", "1", "--command", "sed", &script],
        );
        let mut child = command
            .env("TMPDIR", &temporary)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the second attempt starts", || is_running(&seconds));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(
            child.wait().unwrap().code(),
            (signal == Signal::INT).then_some(130)
        );

        fs::write(world.home().join("go"), "").unwrap();
        let ran = Ran::from(command.stdout(Stdio::piped()).output().unwrap()).succeeded();
        assert_eq!(column(&ran, "passed"), json!([true, true]));
        assert_eq!(
            fs::read_to_string(world.home().join("calls")).unwrap(),
            "a\nb\nb\n"
        );
        assert!(!is_running(&seconds));
        assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
    }
}

/// Adds the fix as a commit, and gives its parent and itself.
fn commit_the_fix(repo: &Repo) -> [String; 2] {
    repo.write("calc.py", RIGHT);
    repo.write(
        "test_calc.py",
        "import calc, unittest\nclass T(unittest.TestCase):\n    def test_add(self): assert calc.add(2, 1) == 3\n",
    );
    repo.commit("Mend adding");
    ["HEAD~", "HEAD"].map(|name| repo.run_git(&["rev-parse", name]))
}

#[test]
fn buffbench_is_scored_by_the_mean_of_a_whole_panel_and_has_no_pass_rate() {
    let down = Repo::plain(&[("down", "")]);
    let flag = "down";
    let marker = down.path().join(flag);
    let world = World::new(project(), move |request| {
        let mark = |mark: u8| json!({ "reasons": "Because.", "completion": mark, "quality": mark, "overall": mark });
        match (
            request.has_tool("score"),
            request.body["model"] == "claude-haiku-4-5",
        ) {
            (false, _) => fix_if_asked(request),
            (_, false) => Reply::tool("score", mark(8)),
            _ => Reply::say(format!(
                "```json\n{}\n```",
                mark(if marker.exists() { 11 } else { 5 })
            )),
        }
    });
    let [parent, sha] = commit_the_fix(&world.repo);
    let commit = json!({ "id": "add", "sha": sha, "parentSha": parent, "spec": "SPEC", "prompt": "Mend add", "supplementalFiles": [], "fileDiffs": [{ "path": "calc.py" }] });
    let env = json!({ "ANTHROPIC_API_KEY": "test-key" });
    save(
        &world,
        &[
            json!({ "repoUrl": world.repo.path(), "env": env, "finalCheckCommands": ["echo $ANTHROPIC_API_KEY; exit 2"], "evalCommits": [commit] }),
        ],
    );
    let flags = [
        "--json",
        "--judge",
        Flavor::Anthropic.model(),
        "--judge",
        "anthropic/claude-haiku-4-5",
    ];
    assert_eq!(
        eval(&world, &flags).succeeded().json()["contestants"][0]["judged"],
        Value::Null
    );

    fs::remove_file(down.path().join(flag)).unwrap();
    let report = eval(&world, &flags).succeeded().json();
    assert_eq!(report["contestants"][0]["judged"]["value"], json!(6.5));
    assert_eq!(report["contestants"][0]["passRate"], Value::Null);
    assert_eq!(
        world
            .provider
            .requests()
            .iter()
            .filter(|request| !request.has_tool("score"))
            .count(),
        2,
        "the agent ran once"
    );
    let question = world.last_request().user_texts().concat();
    assert_has!(
        question,
        "Mend add",
        "==== calc.py",
        "+import calc, unittest",
        "<agents_change>\ndiff --git",
        "exited with 2\ntest-key"
    );
}

#[test]
fn swe_bench_instances_give_a_predictions_file_whose_patches_apply() {
    let world = World::new(project(), fix_if_asked);
    let commit = world.repo.run_git(&["rev-parse", "HEAD"]);
    let instance = |id: &str, commit: &str| json!({ "instance_id": id, "repo": "owner/calc", "base_commit": commit, "problem_statement": "Mend add" });
    save(
        &world,
        &[
            instance("owner__calc-1", &commit),
            instance("owner__calc-2", "missing"),
        ],
    );
    let path = world.home().join("predictions.jsonl");
    let ran = eval(
        &world,
        &[
            "--json",
            "--repo",
            ".",
            "--predictions",
            &path.to_string_lossy(),
        ],
    )
    .succeeded();
    assert_eq!(column(&ran, "status"), json!(["unchecked", "broken"]));
    let prediction: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    assert_eq!(prediction["instance_id"], json!("owner__calc-1"));
    assert_eq!(prediction["model_name_or_path"], json!("default"));
    world
        .repo
        .write("patch", prediction["model_patch"].as_str().unwrap());
    world.repo.run_git(&["apply", "patch"]);
    assert_eq!(world.repo.read("calc.py"), RIGHT);
}

#[test]
fn a_model_describes_a_task_without_seeing_its_solution_and_is_overruled_if_it_guesses_it() {
    let world = World::with_replies(
        project(),
        ["Adding 2 and 1 should give 3.", "Write `a + b`."].map(Reply::say),
    );
    commit_the_fix(&world.repo);
    let prompt = || {
        world
            .run(&["eval", "make", "--describe", "--runs", "1"])
            .succeeded()
            .json()["prompt"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!(prompt().starts_with("Adding 2 and 1 should give 3."));
    assert!(prompt().starts_with("Mend adding."));
    assert!(world.sent("calc.add(2, 1)"));
    assert!(!world.sent("a + b"));
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let world = World::new(project(), fix_if_asked);
    tasks(&world, &["Mend add"]);
    let file = world
        .home()
        .join("tasks.jsonl")
        .to_string_lossy()
        .into_owned();
    let cases: [(&[&str], &str); 8] = [
        (&["--predictions", "out.txt"], "ends in .json or .jsonl"),
        (&["-c", "workr"], "There is no agent `workr`"),
        (
            &["-c", "fast", "-c", "fast"],
            "Two contestants are called `fast`",
        ),
        (&["--judge", "sonnet"], "PROVIDER/MODEL"),
        (&["--task", "Mend ad"], "Did you mean `Mend add`?"),
        (&["--html", &file], "holds the tasks or the results"),
        (&["--html", "nowhere/page.html"], "a folder that exists"),
        (&["--attempt-budget-usd", "0"], "above 0"),
    ];
    for (flags, problem) in cases {
        assert_has!(eval(&world, flags).exited(2).stderr, problem);
    }
    assert_has!(
        Ran::from(world.bare(&["eval", "run", &file]).output().unwrap())
            .exited(2)
            .stderr,
        "no model is chosen"
    );
    assert_has!(
        world.run(&["eval", "make", "-o", &file]).exited(2).stderr,
        "exists"
    );
    assert_has!(
        world.run(&["eval", "make"]).exited(1).stderr,
        "No commit made a task"
    );
    assert!(world.provider.requests().is_empty());
}
