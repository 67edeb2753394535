//! Measures the scanner: `cargo bench -p consort-secrets -- [--show] [REPOSITORY…]`.
//!
//! Each argument is a git repository, bare or not, whose text files at `HEAD` are scanned. With none, this project's
//! are. `--show` prints the altered lines, so that true keys can be told from mistakes. Times are processor time.
//!
//! An altered line counts as right if its value serves as a key, a token or a password there, even a made-up one. The
//! rules were tuned on Rails and Terraform, where 4 of 1,484,623 lines are altered wrongly (model-labelled), so measure
//! on others.

#[path = "../tests/it/samples.rs"]
mod samples;

use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use consort_secrets::{Known, Redactor, Settings};
use rustix::time::{ClockId, clock_gettime};
use samples::{SERVICES, SETTINGS, Samples, leaks, place};

const DRAWS: usize = 100;
const LEAST_RECALL: f64 = 0.95;
const LEAST_MEGABYTES_A_SECOND: f64 = 200.0;
const MOST_PER_STEP: Duration = Duration::from_micros(100);
/// The tool result of a step, which is scanned as text and as JSON.
const STEP_BYTES: usize = 16_000;

fn main() {
    let (cold, _) = timed(|| Redactor::by_shape().redact("Fix the failing test.").len());
    println!("first use in a process: {cold:.1?}");
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let show = arguments.iter().any(|argument| argument == "--show");
    let mut repositories: Vec<&str> = arguments.iter().map(String::as_str).collect();
    repositories.retain(|argument| !argument.starts_with("--"));
    if repositories.is_empty() {
        repositories.push(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    }

    let recall = recall();
    let mut corpus = Vec::new();
    for repository in repositories {
        let files = text_files(repository);
        count_altered(repository, &files, show);
        corpus.extend(files.into_iter().map(|(_, text)| text));
    }
    let (making, redactor) = timed(with_known_values);
    println!("making a redactor with 40 known values: {making:.1?}");
    let speed = throughput(&redactor, &corpus);
    let step = step_time(&redactor, &corpus);

    assert!(recall >= LEAST_RECALL, "too few secrets were found");
    assert!(speed >= LEAST_MEGABYTES_A_SECOND, "the scanner is too slow");
    assert!(step <= MOST_PER_STEP, "a step takes too long");
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let start = now();
    let result = black_box(work());
    (now() - start, result)
}

fn recall() -> f64 {
    let redactor = Redactor::by_shape();
    let mut samples = Samples::new(1);
    let mut all_found = 0;
    let mut all_found_bare = 0;
    for (service, name, form) in SERVICES {
        let mut found = 0;
        let mut found_bare = 0;
        for _ in 0..DRAWS {
            for setting in SETTINGS {
                let secret = samples.draw(form);
                found += usize::from(!leaks(
                    &redactor.redact(&place(setting, name, &secret)),
                    &secret,
                ));
            }
            let secret = samples.draw(form);
            found_bare += usize::from(!leaks(
                &redactor.redact(&format!("got {secret} back")),
                &secret,
            ));
        }
        let tried = DRAWS * SETTINGS.len();
        if found < tried || found_bare < DRAWS {
            println!("  {service}: {found} of {tried}; with no name, {found_bare} of {DRAWS}");
        }
        all_found += found;
        all_found_bare += found_bare;
    }
    let drawn = (SERVICES.len() * DRAWS) as f64;
    let recall = all_found as f64 / drawn / SETTINGS.len() as f64;
    println!(
        "recall, {} forms in {} settings: {:.2}%; with no name: {:.2}%",
        SERVICES.len(),
        SETTINGS.len(),
        recall * 100.0,
        all_found_bare as f64 / drawn * 100.0
    );
    recall
}

/// The paths and contents of the UTF-8 files at `HEAD`.
fn text_files(repository: &str) -> Vec<(String, String)> {
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        command
            .args(["-C", repository])
            .args(arguments)
            .stdout(Stdio::piped());
        command
    };
    let format = "--format=%(objectname) %(path)";
    let mut list = git(&["ls-tree", "-r", format, "HEAD"]).spawn().unwrap();
    let mut show = git(&["cat-file", "--batch=%(objectsize) %(rest)"])
        .stdin(list.stdout.take().unwrap())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(show.stdout.take().unwrap());
    let mut files = Vec::new();
    let mut header = String::new();
    while output.read_line(&mut header).unwrap() > 0 {
        let (size, path) = header.trim_end().split_once(' ').unwrap();
        // A submodule's commit is missing.
        if let Ok(size) = size.parse::<usize>() {
            let mut bytes = vec![0; size + 1];
            output.read_exact(&mut bytes).unwrap();
            bytes.pop();
            if let Ok(text) = String::from_utf8(bytes)
                && !text.contains('\0')
            {
                files.push((path.to_owned(), text));
            }
        }
        header.clear();
    }
    assert!(list.wait().unwrap().success(), "cannot list {repository}");
    assert!(show.wait().unwrap().success(), "cannot read {repository}");
    files
}

fn count_altered(repository: &str, files: &[(String, String)], show: bool) {
    let redactor = Redactor::by_shape();
    let mut lines = 0;
    let mut in_keys = 0;
    let mut others = 0;
    for (path, text) in files {
        for (line, shown) in text.lines().zip(redactor.redact(text).lines()) {
            lines += 1;
            if line == shown {
                continue;
            }
            if shown.contains("[redacted private key]") {
                in_keys += 1;
                continue;
            }
            others += 1;
            if show {
                println!("  {path}: {:.200}", line.trim());
            }
        }
    }
    println!("{repository}: {lines} lines; altered: {in_keys} of private keys, {others} others");
}

/// As for a project with a full `.env`.
fn with_known_values() -> Redactor {
    let mut samples = Samples::new(2);
    let mut known = Vec::new();
    for index in 0..40 {
        known.push(Known {
            value: samples.draw(SERVICES[index % SERVICES.len()].2),
            label: format!("KEY_{index}"),
            looks_ordinary: false,
        });
    }
    Redactor::new(Settings {
        known,
        ..Settings::default()
    })
}

fn throughput(redactor: &Redactor, corpus: &[String]) -> f64 {
    let megabytes = corpus.iter().map(String::len).sum::<usize>() as f64 / 1e6;
    let (time, _) = timed(|| {
        corpus
            .iter()
            .map(|text| redactor.redact(text).len())
            .sum::<usize>()
    });
    let speed = megabytes / time.as_secs_f64();
    println!("throughput over {megabytes:.1} MB: {speed:.0} MB/s");
    speed
}

fn step_time(redactor: &Redactor, corpus: &[String]) -> Duration {
    let mut times = Vec::new();
    for text in corpus.iter().filter(|text| text.len() >= STEP_BYTES) {
        let text = &text[..text.floor_char_boundary(STEP_BYTES)];
        let mut value = serde_json::json!([{ "path": "src/a", "content": text }]);
        let (time, _) = timed(|| {
            redactor.redact_json(&mut value);
            redactor.redact(text).len()
        });
        times.push(time);
    }
    times.sort();
    let median = *times
        .get(times.len() / 2)
        .expect("a file is as long as a step's result");
    let slow = times[times.len() * 95 / 100];
    println!(
        "a step with a result of {STEP_BYTES} bytes: median {median:.1?}, 95th percentile {slow:.1?}"
    );
    median
}
