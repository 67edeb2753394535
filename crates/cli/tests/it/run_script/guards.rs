//! What keeps a script from acting on a part of the truth, or past what was said about its calls.

use consort_testkit::Reply;
use serde_json::json;

use super::{project, run, script, world};
use crate::{
    assert_has,
    world::{World, shell},
};

fn after_each_write(world: &World, command: &str) {
    let hook = json!({ "type": "command", "command": command });
    let settings = json!({ "hooks": { "PostToolUse": [{ "matcher": "Write", "hooks": [hook] }] } });
    let text = settings.to_string();
    world.repo.write(".claude/settings.json", text);
}

#[test]
fn a_search_gives_a_script_all_of_its_hits_or_throws() {
    let world = world(
        "const search = (pattern) => tools.code_search({ pattern, cwd: 'many.txt' })
        const { stdout } = await search('some')
        return [stdout.split('some').length - 1, await search('.').catch(String)].join(' ')",
    );
    let text = "some\n".repeat(400) + &"more\n".repeat(6000);
    world.repo.write("many.txt", text);

    let ran = world.run(&["-p", "Go."]).succeeded();

    assert_has!(ran.stdout, "400 ", "too many hits");
}

#[test]
fn a_script_cannot_overwrite_a_change_that_the_agent_has_not_seen() {
    let overwrite = script("await tools.write_file({ path: 'a.txt', content: 'stale' })");
    let replies = [shell("cat a.txt"), Reply::say("Seen."), overwrite];
    let world = World::with_replies(project(), replies);
    world.ask("Look.");
    world.repo.write("a.txt", "mine\n");

    world.run(&["-p", "-c", "Rewrite it."]).succeeded();

    assert!(world.sent("Nothing was changed"));
    assert_eq!(world.repo.read("a.txt"), "mine\n");
}

#[test]
fn the_model_reads_a_hooks_objection_that_the_script_ignores() {
    let world = world("await tools.write_file({ path: 'c.txt', content: 'x' }); return 'ok'");
    after_each_write(&world, "echo 'Badly formatted.' >&2; exit 2");

    assert_has!(run(&world, &[]).stdout, "Badly formatted.");
}

#[test]
fn waiting_calls_do_not_start_after_a_hook_has_stopped_the_turn() {
    let world = world(
        "await Promise.all(['c', 'd'].map((path) => tools.write_file({ path, content: 'x' })))",
    );
    after_each_write(&world, r#"echo '{"continue": false}'"#);

    world.run(&["--trust", "-p", "Go."]);

    assert!(world.repo.exists("c"));
    assert!(!world.repo.exists("d"));
}
