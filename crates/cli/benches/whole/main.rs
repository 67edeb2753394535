//! Times whole jobs through each interface, at a usual size and at about ten times that, against a model that costs nothing.
//!
//! `cargo bench --bench whole -- WORD...` runs the rows whose job, size and interface hold every word.
//!
//! Jobs have the default permissions, but up to 512 requests in flight. Every request holds the whole history, so ten
//! times the steps send about a hundred times the bytes. A request in flight holds its own body, which is the memory of
//! the inheriting children. Node.js itself takes about 40 ms to start.
//!
//! Most of a step is encoding and sending the history, decoding the reply, and the journal. Encoding while the journal
//! commits gains nothing measurable on 2 cores. With 512 agents, their shells and the scripted model take half the
//! time.

mod interface;
mod jobs;
mod model;
mod rig;

use interface::{INTERFACES, Interface};
use rig::{Measured, Rig};

fn main() {
    if let Some(status) = interface::serve_as_rust_program() {
        std::process::exit(status);
    }
    let words: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_wanted = |row: &[&str]| words.iter().all(|word| row.contains(&word.as_str()));
    println!(
        "| Job | Size | Interface | First request, ms | Whole, ms | Median gap, ms | Peak MB |"
    );
    println!("|---|---|---|---|---|---|---|");
    for job in jobs::ALL {
        for size in job.sizes {
            let size_word = size.to_string();
            let wanted: Vec<_> = INTERFACES
                .iter()
                .filter(|by| is_wanted(&[job.name, &size_word, by.name()]))
                .collect();
            let mut prepared = None;
            let show = |interface: &str, measured: Measured| {
                println!(
                    "| {} | {size} {} | {interface} | {measured} |",
                    job.name, job.unit
                );
            };
            for &interface in wanted {
                if job.is_used_up {
                    prepared = None;
                }
                let rig = prepared.get_or_insert_with(|| {
                    let mut rig = Rig::new();
                    (job.prepare)(&mut rig, size);
                    rig.settle();
                    rig
                });
                let mut runs: Vec<_> = (0..job.runs).filter_map(|_| rig.run(interface)).collect();
                runs.sort_by_key(|run| run.whole);
                if let Some(&median) = runs.get(runs.len() / 2) {
                    show(interface.name(), median);
                }
                if interface == Interface::Headless {
                    for words in job.then {
                        show(&format!("`{}`", words[0]), rig.subcommand(words));
                    }
                }
            }
        }
    }
}
