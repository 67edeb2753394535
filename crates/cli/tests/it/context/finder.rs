//! The finder, as the user and the models meet it.

use serde_json::json;

use super::*;
use crate::{
    assert_has,
    world::{Gate, Live, eventually, replace},
};

const HINTS: &str = "Code that the request may concern";
const REQUEST: &str = "Make retry_upload in net/uploads.py wait longer.";

fn uploads() -> Repo {
    Repo::git(&[
        (
            "net/uploads.py",
            "def retry_upload(file):\n    return send(file)\n",
        ),
        (
            "billing/invoice.py",
            "def invoice_total(lines):\n    return sum(lines)\n",
        ),
        (".env", "retry_upload=hunter2-hunter2\n"),
    ])
}

/// Adds 1,500 source files, all of which mention uploads.
fn large() -> Repo {
    let repo = uploads();
    for number in 0..1500 {
        let define = |at| {
            format!(
                "def handle_upload_{number}_{at}(file):\n    return retry(file, 'upload {at}')\n"
            )
        };
        repo.write(
            &format!("service_{}/handler_{number}.py", number % 60),
            (0..4).map(define).collect::<String>(),
        );
    }
    repo
}

fn hints_in(request: &Request) -> Option<&str> {
    request
        .user_texts()
        .into_iter()
        .rev()
        .find(|text| text.contains(HINTS))
}

fn has_index(world: &World) -> bool {
    world.consort_home().join("cache/index").exists()
}

#[test]
fn hints_follow_the_cached_prefix_once_there_is_an_index() {
    let world = World::with_replies(uploads(), []);
    world.ask(REQUEST);
    let first = world.last_request();
    world.run(&["find", "upload"]).succeeded();

    // A busy machine may miss the time that a turn waits for them.
    eventually("a request has hints", || {
        world.run(&["-p", "-c", REQUEST]).succeeded();
        world.sent(HINTS)
    });

    let last = world.last_request();
    let hints = hints_in(&last).unwrap();
    assert_has!(hints, "net/uploads.py", "retry_upload");
    assert!(hints.len() <= 3000);
    assert!(!hints.contains(".env"));
    assert!(!world.sent("hunter2"));
    assert!(hints_in(&first).is_none());
    assert!(last.extends(&first));

    world.ask("Hello, how are you?");
    assert_eq!(hints_in(&world.last_request()), None);
}

#[test]
fn the_index_is_built_only_after_the_model_has_begun_to_answer() {
    let (gate, held) = Gate::pair();
    let world = World::new(uploads(), move |_| {
        held.wait();
        Reply::say("Well,").then_hang()
    });
    let mut live = Live::start(world.command(&["-p", REQUEST]));
    live.close_input();

    world.provider.wait_for(|requests| !requests.is_empty());
    assert!(!has_index(&world));
    gate.open();

    eventually("the index is built", || has_index(&world));
}

#[test]
fn in_a_large_project_the_picker_makes_one_small_call_and_trees_fit_their_budgets() {
    let picker =
        json!({ "agents": [{ "agent_type": "file-picker", "prompt": "where is retry_upload" }] });
    let tree = json!({ "paths": ["service_7"], "maxTokens": 500 });
    let world = World::with_replies(
        large(),
        [Reply::tool("spawn_agents", picker).call("read_subtree", tree)],
    );

    world.ask("Go.");

    let calls = world.requests_of("file-picker");
    println!("the picker's request: {} tokens", calls[0].usage().prompt());
    assert_eq!(calls.len(), 1);
    assert!(calls[0].usage().prompt() <= 8000);
    assert_request_has(&calls[0], &["net/uploads.py"]);
    let subtree = &world.results()[1];
    assert!(subtree.len() <= 500 * 4, "{subtree}");
    assert!(subtree.contains("handle_upload_"), "{subtree}");
}

#[test]
fn the_pickers_model_can_search_again_with_likely_identifiers() {
    let world = World::new(uploads(), |request| {
        if !request.last_results().is_empty() {
            Reply::say("Done.")
        } else if agent_of(request) == "file-picker" {
            Reply::tool("shortlist_files", json!({ "query": "invoice_total" }))
        } else {
            let agents =
                json!([{ "agent_type": "file-picker", "prompt": "customers pay too much" }]);
            Reply::tool("spawn_agents", json!({ "agents": agents }))
        }
    });

    world.ask("Go.");

    let calls = world.requests_of("file-picker");
    assert_eq!(calls.len(), 2);
    assert!(!calls[0].contains("def invoice_total"));
    assert_has!(
        calls[1].last_results()[0].text,
        "billing/invoice.py",
        "def invoice_total"
    );
}

#[test]
fn a_tree_placeholder_shows_symbols_within_its_budget() {
    let repo = uploads();
    for at in 0..150 {
        repo.write(
            &format!("m/m{at}.py"),
            (0..20)
                .map(|n| format!("def job_{at}_{n}(): pass\n"))
                .collect::<String>(),
        );
    }
    repo.write(
        ".agents/mapper.ts",
        "export default { id: 'mapper', systemPrompt: '{CODEBUFF_FILE_TREE_PROMPT_SMALL}' }",
    );
    let world = World::with_replies(repo, []);

    world
        .run(&["-p", "--trust", "--agent", "mapper", "Go."])
        .succeeded();

    let system = &world.last_request().system;
    assert_has!(system, "uploads.py", "retry_upload");
    assert!(system.len() <= 2500 * 4 + 200, "{}", system.len());
}

#[test]
fn an_edit_that_breaks_the_syntax_is_told_at_once() {
    let edit = |old, new| Reply::tool("str_replace", replace("net/uploads.py", old, new));
    let world = World::with_replies(
        uploads(),
        [
            edit("send(file)", "post(file)"),
            edit("post(file)", "post(file"),
        ],
    );

    world.ask("Go.");

    let told: Vec<bool> = world
        .results()
        .iter()
        .map(|text| text.to_lowercase().contains("syntax"))
        .collect();
    assert_eq!(told, [false, true], "{:?}", world.results());
}

#[test]
fn find_prints_text_or_json_for_a_query_from_arguments_or_input() {
    let world = World::with_replies(uploads(), []);

    assert_eq!(
        world.run(&["find", "retry", "upload"]).succeeded().stdout,
        "net/uploads.py  retry_upload:1\n"
    );
    let ran = world
        .run_with_input(
            &["find", "--json", "--limit", "1", "-"],
            "the invoice total\n",
        )
        .succeeded();
    assert_eq!(ran.json().as_array().unwrap().len(), 1);
    assert_eq!(ran.json()[0]["path"], json!("billing/invoice.py"));
    assert_eq!(ran.stderr, "");
    assert_has!(
        world.run(&["find", "zebra"]).exited(1).stderr,
        "No file matches"
    );
    assert_eq!(
        world.run(&["find", "--json", "hunter2"]).succeeded().json(),
        json!([])
    );
}

#[test]
fn find_shows_progress_on_a_terminal() {
    let world = World::with_replies(uploads(), []);

    let terminal = ["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"];

    let ran = Ran::from(
        world
            .command_under(&terminal, &["find", "upload"])
            .output()
            .unwrap(),
    );

    assert_has!(ran.stdout, "Indexing", "net/uploads.py");
}
