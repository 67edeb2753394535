//! Indexing and searching a real folder: `FINDER_BENCH_DIR=path cargo bench -p consort-finder`.
//!
//! Times are medians with a warm page cache, and processor time leaves out `git`. The published figures are of 59,747
//! files with no history: ripgrep, grpc-go, Day.js, Tokio, and further Rust crates, C headers and Python libraries.

use std::{env, fs, hint::black_box, path::Path, time::Instant};

use consort_files::Project;
use consort_finder::{CodeQuery, Finder, Query, Settings, new_syntax_error, tree_with_symbols};

const SHORT: &str = "where is the connection timeout configured";
const PARAGRAPH: &str = "Parsing a config file with an empty value returns the wrong error. When `read_config` gets a key \
    with no value, the parser should report the line number and keep the default instead of failing the whole request. \
    Add a test, update the validation of options, and make sure that the client retries after a closed connection.";

/// The process's CPU time in milliseconds and its peak memory, where Linux tells.
fn usage() -> Option<(u64, String)> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = stat
        .rsplit(") ")
        .next()?
        .split(' ')
        .skip(11)
        .take(2)
        .flat_map(str::parse::<u64>)
        .sum::<u64>();
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some((
        ticks * 10,
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?
            .trim()
            .into(),
    ))
}

fn measure<T>(name: &str, runs: usize, mut work: impl FnMut() -> T) {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    let before = usage().unwrap_or_default().0;
    let mut times: Vec<_> = (0..runs).map(time).collect();
    times.sort();
    let (after, peak) = usage().unwrap_or_default();
    let cpu = (after - before) as f64 / runs as f64;
    println!(
        "{name:<32}median {:>9.2?}   CPU {cpu:>9.2} ms   peak so far {peak}",
        times[runs / 2]
    );
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let project = Project::open(env::var_os("FINDER_BENCH_DIR").unwrap_or_else(|| "../..".into()))?;
    let cache = tempfile::tempdir()?;
    let git_environment = env::vars_os().collect();
    let finder = Finder::new(Settings {
        project: project.clone(),
        cache_dir: cache.path().into(),
        git_environment,
    });
    let refresh = || finder.refresh(&|_| false, &|| false, &|_| {}).unwrap();
    let first_request = |text: &str| finder.suggest(&CodeQuery::new(text, 5700), &|_| false);

    measure("first request, no index", 1001, || first_request(PARAGRAPH));
    measure("first index", 1, || println!("{:?}", refresh()));
    measure("freshness check", 5, refresh);
    let long = PARAGRAPH.to_owned() + &include_str!("../src/index/refresh.rs").repeat(100);
    for (name, text) in [
        ("7 words", SHORT),
        ("paragraph", PARAGRAPH),
        ("1 MB", &long),
    ] {
        measure(&format!("search, {name}"), 31, || {
            finder.search(&Query::new(text, 10), &|_| false).unwrap()
        });
        measure(&format!("first request, {name}"), 31, || {
            first_request(text)
        });
    }
    for tokens in [600, 10_000] {
        measure(&format!("{tokens}-token tree"), 11, || {
            tree_with_symbols(&project, &[], tokens, &|_| false).unwrap()
        });
    }
    let small = include_bytes!("../src/error.rs");
    measure("syntax check, 25 lines", 1001, || {
        new_syntax_error(Path::new("a.rs"), Some(small), small)
    });
    Ok(())
}
