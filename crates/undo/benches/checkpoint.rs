//! What checkpoints add to an edit and to a writing command, in a repository of 50,000 files.
//!
//! The files are committed and have 2 kB each, and the page cache is warm. A command's time is that of both its
//! snapshots.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use consort_undo::{Direction, OnOverlap, Settings, Store, Turn};

const FILES: usize = 50_000;

fn file(root: &Path, number: usize) -> PathBuf {
    root.join(format!("p{}/m{}/f{number}.rs", number / 1000, number / 20))
}

fn make_repository(root: &Path, files: usize) {
    for number in 0..files {
        let path = file(root, number);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(
            path,
            format!("pub fn item_{number:05}() -> u32 {{ 1 }}\n").repeat(64),
        )
        .unwrap();
    }
    let script = "git init -q && git -c core.bigFileThreshold=1 add -A \
                  && git -c gc.auto=0 -c user.name=bench -c user.email=bench commit -qm files && git repack -qd && sync";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(root)
            .status()
            .unwrap()
            .success()
    );
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let began = Instant::now();
    let result = work();
    (began.elapsed(), result)
}

fn report(name: &str, runs: usize, run: impl FnMut(usize) -> Duration) {
    let mut times: Vec<_> = (0..runs).map(run).collect();
    times.sort();
    let milliseconds = |rank: usize| times[rank].as_secs_f64() * 1e3;
    let median = milliseconds(runs / 2);
    let high = milliseconds(runs * 99 / 100);
    let worst = milliseconds(runs - 1);
    println!(
        "{name:<52} median {median:>8.2} ms   p99 {high:>8.2} ms   max {worst:>8.2} ms   ({runs} runs)"
    );
}

fn edit(turn: &Turn, path: &Path) -> Duration {
    let old = fs::read(path).unwrap();
    let new = [&old[..], b"// edited\n"].concat();
    let (time, ()) = timed(|| turn.edit(path, Some(&old), Some(&new)).unwrap());
    fs::write(path, new).unwrap();
    time
}

/// Both snapshots around a command that rewrites these files.
fn command(turn: &Turn, root: &Path, numbers: impl Iterator<Item = usize>) -> Duration {
    let (before, watch) = timed(|| turn.before_command().unwrap());
    let mut written = 0;
    for number in numbers {
        fs::write(file(root, number), format!("{number} {before:?}")).unwrap();
        written += 1;
    }
    let (after, changed) = timed(|| watch.finish().unwrap());
    assert_eq!(changed.len(), written);
    before + after
}

fn print_memory(when: &str) {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    for line in status
        .lines()
        .filter(|line| line.starts_with("VmHWM") || line.starts_with("RssAnon"))
    {
        println!("{when}: {line}");
    }
}

fn first_snapshot(store: &Store) -> Duration {
    let (time, watch) = timed(|| store.turn("first", "").before_command().unwrap());
    watch.finish().unwrap();
    time
}

/// The settings of the store with this name, beside the project at `root`.
fn settings(root: &Path, name: &str) -> Settings {
    Settings {
        env: std::env::vars_os().collect(),
        ..Settings::new(root.with_file_name(name), root)
    }
}

fn main() {
    let temporary = tempfile::tempdir().unwrap();
    let large = temporary.path().join("project");
    make_repository(&large, FILES);
    print_memory("at the start");
    starts(&large);
    steady_work(&large);
    worst_cases(&large);

    let small = temporary.path().join("small");
    make_repository(&small, 500);
    small_project(&small);
}

fn starts(root: &Path) {
    report("first snapshot of a project", 5, |run| {
        first_snapshot(&Store::new(settings(root, &format!("store{run}"))))
    });
    report("first snapshot of a later process", 10, |_| {
        first_snapshot(&Store::new(settings(root, "store0")))
    });
    report("first edit of a project", 10, |run| {
        edit(
            &Store::new(settings(root, &format!("new{run}"))).turn("1", ""),
            &file(root, run),
        )
    });
    report("first edit of a later process", 10, |run| {
        edit(
            &Store::new(settings(root, "store0")).turn("1", ""),
            &file(root, run),
        )
    });
}

fn steady_work(root: &Path) {
    let store = Store::new(settings(root, "store0"));
    store.warm();
    println!(
        "store after the first snapshot: {} kB",
        store.size().unwrap() >> 10
    );
    let turn = store.turn("2", "");
    report("edit", 1000, |run| edit(&turn, &file(root, run * 7)));
    first_snapshot(&store);
    report("command that changes nothing", 100, |_| {
        command(&turn, root, 0..0)
    });
    report("command that changes 1 committed file", 100, |run| {
        command(&turn, root, (10_000 + run..).take(1))
    });
    drop(turn);
    let turn = store.turn("3", "");
    report("command that changes 100 committed files", 20, |run| {
        command(&turn, root, (20_000 + run..).step_by(200).take(100))
    });
    report("undo of 2,000 files", 1, |_| {
        let undo = || {
            let plan = store.plan(Direction::Undo).unwrap().unwrap();
            store.apply(plan, OnOverlap::Overwrite).unwrap()
        };
        timed(undo).0
    });
    print_memory("so far");
    report("closing the store", 1, {
        let mut handles = Some((store, turn));
        move |_| timed(|| drop(handles.take())).0
    });
}

fn worst_cases(root: &Path) {
    let walking = Store::new(Settings {
        large_project_files: u64::MAX,
        ..settings(root, "store0")
    });
    walking.warm();
    let turn = walking.turn("4", "");
    report("command that changes 1 file, without inotify", 10, |run| {
        command(&turn, root, (45_000 + run..).take(1))
    });

    let warming = Store::new(settings(root, "warming"));
    let turn = warming.turn("1", "");
    std::thread::scope(|scope| {
        scope.spawn(|| warming.warm());
        report("edit during the first snapshot", 50, |run| {
            std::thread::sleep(Duration::from_millis(5));
            edit(&turn, &file(root, run))
        });
    });
}

fn small_project(root: &Path) {
    let open = |run| Store::new(settings(root, &format!("small{run}")));
    report("500 files: first snapshot of a project", 10, |run| {
        first_snapshot(&open(run))
    });
    report("500 files: first snapshot of a later process", 10, |run| {
        first_snapshot(&open(run))
    });
    let turn = open(0).turn("1", "");
    report("500 files: command that changes 1 file", 100, |run| {
        command(&turn, root, run..=run)
    });
}
