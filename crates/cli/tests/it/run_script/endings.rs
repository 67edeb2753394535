//! How a script ends when it does not simply return.

use serde_json::json;

use super::{AS_SCRIPTER, result_of, run, world};
use crate::{assert_has, world::Live};

#[test]
fn an_error_names_its_line_and_what_had_been_done() {
    let syntax = result_of("const a = 1\nconst b = = 2");
    let thrown = result_of(
        "await tools.write_file({ path: 'c.txt', content: '' })\n\nawait tools.read_file({})",
    );

    assert_has!(syntax, "SyntaxError", "script:2");
    assert_has!(
        thrown,
        "Did you mean `read_files`?",
        "script:3",
        "The script had made 2 calls. Whatever they did stays. Changed: c.txt."
    );
}

#[test]
fn a_script_that_would_never_end_is_ended() {
    let cases = [
        (
            "while (true) try { for (;;); } catch {}",
            "Look for an endless loop.",
        ),
        ("await new Promise(() => {})", "nothing will settle"),
        (
            "for (;;) try { tools.glob({ pattern: '*' }) } catch { break }",
            "limit of 2000 calls",
        ),
        (
            "for (;;) await tools.nothing().catch(() => {})",
            "limit of 2000 calls",
        ),
        (
            "await new Promise((done) => setTimeout(done, 1e9))",
            "10 minutes of sleep",
        ),
        (
            "const all = []; for (;;) all.push(new Uint8Array(1e7))",
            "out of memory",
        ),
        ("const down = () => down(); down()", "stack"),
    ];
    for (code, message) in cases {
        assert_has!(result_of(code), message);
    }
}

#[test]
fn a_result_that_the_model_cannot_use_is_explained() {
    let huge = result_of("return 'é'.repeat(5e6)");

    assert!(huge.len() < 31_000);
    assert_has!(huge, "[Cut: the result has 5000000 characters.");
    assert_has!(result_of("console.log(1)"), "returned nothing");
    assert_has!(result_of("const a = {}; a.a = a; return a"), "circular");
    assert_has!(
        result_of("return [tools.glob({ pattern: '*' })]"),
        "Await it"
    );
}

#[test]
fn calls_that_nobody_awaits_still_run_and_their_failures_are_told() {
    let world = world(
        "['c.txt', '.git/config'].forEach(async (path) => {
            await tools.glob({ pattern: '*' })
            await tools.write_file({ path, content: 'late' })
        })
        return 'early'",
    );

    let ran = run(&world, &[]);

    assert_eq!(world.repo.read("c.txt"), "late");
    assert_has!(
        ran.stdout,
        "early\n[1 call that the script did not await failed."
    );
}

#[test]
fn timers_fire_in_order_and_one_that_is_left_holds_nothing_up() {
    let result = result_of(
        "const after = (ms, value) => new Promise((done) => setTimeout(done, ms, value))
        const start = Date.now()
        const first = await Promise.race([after(500000, 'slow'), after(20, 'quick')])
        return [first, Date.now() - start >= 20]",
    );

    assert_eq!(result, r#"["quick",true]"#);
}

#[test]
fn an_interruption_ends_a_busy_script_and_a_new_prompt_is_told_so() {
    let world = world(
        "await tools.write_file({ path: 'c.txt', content: '' })
        for (;;);",
    );
    let mut live = Live::start(world.command(&AS_SCRIPTER));
    live.expect(json!({ "type": "tool_result", "toolName": "write_file" }));

    live.signal(rustix::process::Signal::INT);
    live.finish(130);

    let ran = world.run(&["--trust", "-p", "-c", "And now?"]).succeeded();
    assert_has!(ran.stdout, "The script was cancelled", "Changed: c.txt.");
}
