//! A script that is cut short goes on without doing or paying for anything twice.

use std::collections::HashSet;

use consort_testkit::Usage;
use serde_json::json;

use super::{AS_SCRIPTER, answer, project, run, world};
use crate::{
    assert_has,
    world::{Gate, Live, World, agent_of, task_of},
};

const RESUME: [&str; 3] = ["--trust", "-p", "-c"];

/// Two loops take from one list, so which call has which number depends on the order in which the results come.
const POOL: &str = "const queue = ['w.txt', 'x.txt', 'y.txt']
    const stamp = `${Math.random()} ${Date.now()}`
    await tools.write_file({ path: 'stamp', content: stamp }).catch(() => {})
    const said = []
    const loop = async () => {
        for (let name; (name = queue.shift()); ) {
            await tools.run_terminal_command({ command: `echo ran >> ${name}.log` }).catch(() => {})
            await new Promise((done) => setTimeout(done, 1))
            const report = await tools.spawn_agents({ agents: [{ agent_type: 'worker', prompt: name }] })
            said.push(report.text.includes(`Wrote ${name}.`))
        }
    }
    await Promise.all([loop(), loop()])
    const [{ content }] = await tools.read_files({ paths: ['stamp'] })
    return [said, content === stamp || content === '[FILE_DOES_NOT_EXIST]']";

#[test]
fn a_script_killed_at_any_record_repeats_no_effect_and_pays_for_nothing_twice() {
    let whole = world(POOL);
    assert_eq!(run(&whole, &[]).stdout, "[[true,true,true],true]\n");
    let records: u32 = whole
        .journal()
        .query_row("SELECT count(*) FROM records", [], |row| row.get(0))
        .unwrap();
    let mut commands_lost = 0;

    // The first record is the conversation's options, and the second begins its turn.
    for record in 2..=records {
        let world = world(POOL);
        let mut killed = world.command(&AS_SCRIPTER);
        killed.env("CONSORT_CRASH_AT_RECORD", record.to_string());
        assert_eq!(killed.output().unwrap().status.code(), None, "{record}");

        let resumed = world.run(&RESUME).succeeded();

        assert_eq!(resumed.stdout, "[[true,true,true],true]\n", "{record}");
        for log in ["w.txt.log", "x.txt.log", "y.txt.log"] {
            if world.repo.exists(log) {
                assert_eq!(world.repo.read(log), "ran\n", "{record}");
            } else {
                commands_lost += 1;
            }
        }
        let requests = world.provider.requests();
        let distinct: HashSet<_> = requests
            .iter()
            .map(|request| (agent_of(request), task_of(request), request.step()))
            .collect();
        let booked = &world.run(&["usage", "--json"]).json()["total"]["usage"]["requests"];
        assert_eq!(*booked, distinct.len(), "{record}");
    }
    // Only a kill between a command's intent and its start loses it.
    assert!((1..=9).contains(&commands_lost), "{commands_lost}");
}

/// A world in which the script's worker waits for the gate, and a run that has got so far.
fn at_a_waiting_worker() -> (World, Gate, Live) {
    let code = "await tools.run_terminal_command({ command: 'echo ran >> log' })
        return (await tools.spawn_agents({ agents: [{ agent_type: 'worker', prompt: 'x.txt' }] })).text";
    let (gate, held) = Gate::pair();
    let world = World::new(project(), move |request| {
        if agent_of(request) == "worker" && request.step() == 1 {
            held.wait();
        }
        answer(code, request)
    });
    let mut live = Live::start(world.command(&AS_SCRIPTER));
    live.expect(json!({ "type": "tool_result", "toolName": "write_file" }));
    world.provider.wait_for(|requests| requests.len() == 3);
    (world, gate, live)
}

#[test]
fn after_sigkill_a_scripts_worker_goes_on_from_its_last_step() {
    let (world, gate, live) = at_a_waiting_worker();
    drop(live);
    gate.open();

    let resumed = world.run(&RESUME).succeeded();

    assert_has!(resumed.stdout, "worker-1\nWrote x.txt.");
    assert_eq!(world.repo.read("log"), "ran\n");
    let steps: Vec<_> = world
        .requests_of("worker")
        .iter()
        .map(|it| it.step())
        .collect();
    assert_eq!(steps, [0, 1, 1]);
}

#[test]
fn a_new_prompt_after_a_kill_ends_the_scripts_worker() {
    let (world, gate, live) = at_a_waiting_worker();
    drop(live);
    gate.open();

    let ran = world
        .run(&[&RESUME[..], &["Leave it."]].concat())
        .succeeded();

    assert_has!(ran.stdout, "The script was cancelled", "x.txt");
    assert_eq!(world.requests_of("worker").len(), 2);
}

#[test]
fn a_scripts_workers_stop_at_the_budget_and_go_on_with_more() {
    let code = "for (const prompt of ['x.txt', 'y.txt']) await tools.spawn_agents({ agents: [{ agent_type: 'worker', prompt }] })
        return 'both'";
    let world = World::new(project(), move |request| {
        let reply = answer(code, request);
        if task_of(request) == "x.txt" && request.step() == 1 {
            let usage = Usage {
                output: 1_000_000,
                ..Default::default()
            };
            return reply.usage(usage);
        }
        reply
    });

    let limited = [&["--max-budget-usd", "2"], &AS_SCRIPTER[..]].concat();
    world.run(&limited).exited(3);
    assert!(!world.repo.exists("y.txt"));

    assert_eq!(world.run(&RESUME).succeeded().stdout, "both\n");
    assert_eq!(world.requests_of("worker").len(), 4);
}
