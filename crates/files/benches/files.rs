//! Median times of the operations that sit between model steps: `cargo bench -p consort-files`.

use std::{fs, hint::black_box, time::Instant};

use consort_files::{Draft, Glob, Project, Replacement, Search};

fn measure<T>(name: &str, runs: usize, mut work: impl FnMut() -> T) {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    let mut times: Vec<_> = (0..runs).map(time).collect();
    times.sort();
    println!("{name:<40}{:>10.2?}", times[runs / 2]);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let line = "    let value = compute(first, second);\n";
    for (files, runs) in [(100, 101), (50_000, 3)] {
        let folder = tempfile::tempdir()?;
        for number in 0..files {
            let parent =
                folder
                    .path()
                    .join(format!("package{}/module{}", number / 1000, number / 20));
            fs::create_dir_all(&parent)?;
            fs::write(
                parent.join(format!("file{number}.rs")),
                format!("{}fn item{number}() {{}}\n", line.repeat(50)),
            )?;
        }
        fs::write(folder.path().join(".gitignore"), "target/\n*.log\n")?;
        let project = Project::open(folder.path())?;
        let search = Search::new(&project, r"item42\(", "", project.root())?;
        let glob = Glob::new(&project, "**/*.rs", project.root())?;
        measure(&format!("search, {files} files"), runs, || {
            project.search(&search, &|_| false, &|| false).unwrap()
        });
        measure(&format!("glob, {files} files"), runs, || {
            project.glob(&glob, 200, &|_| false, &|| false).unwrap()
        });
        measure(&format!("600-token tree, {files} files"), 101, || {
            project.tree(&[], 600, &|_| false).unwrap()
        });
    }
    let folder = tempfile::tempdir()?;
    let project = Project::open(folder.path())?;
    let path = project.resolve("big")?;
    for (size, lines, runs) in [("20 KB", 250, 101), ("20 MB", 250_000, 3)] {
        fs::write(&path, format!("{0}needle{0}", line.repeat(lines)))?;
        measure(&format!("replace, diff and apply, {size}"), runs, || {
            let mut draft = Draft::default();
            let diff = draft
                .replace(&project, &path, &[Replacement::new("needle", "needle!")])
                .unwrap()
                .diff(&project);
            project.apply(draft.changes()).unwrap();
            diff
        });
    }
    Ok(())
}
