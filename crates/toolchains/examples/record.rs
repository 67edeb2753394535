//! Shows what consort reads from a project's tests: `record FOLDER [COMMAND [PLACE::NAME]...]`.
//!
//! Without a command, or with an empty one, it runs the one that it detects. The ids choose the tests to run.

use std::{error::Error, path::Path, process::Command};

use consort_toolchains::{Recorder, RecorderSettings, TestId, detect_check};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let root = Path::new(&arguments.next().ok_or("name a folder")?).canonicalize()?;
    let given = arguments.next().filter(|command| !command.is_empty());
    let command = given
        .or_else(|| detect_check(&root))
        .ok_or("no test command was found")?;
    let mut only = Vec::new();
    for id in arguments {
        let (place, name) = id.split_once("::").unwrap_or(("", &id));
        only.push(TestId {
            place: place.into(),
            name: name.into(),
        });
    }

    println!("$ {command}");
    let folder = tempfile::tempdir()?;
    let recorder = Recorder::new(RecorderSettings {
        command: &command,
        root: &root,
        folder: folder.path(),
        keep_going: true,
        only: &only,
    })?;
    let ran = Command::new("bash")
        .args(["-c", &format!("exec 2>&1; {}", recorder.command())])
        .current_dir(&root)
        .output()?;
    let output = String::from_utf8_lossy(&ran.stdout);
    eprint!("{output}");

    let report = recorder.finish(ran.status.code(), &output);
    for (id, message) in report.failures() {
        println!("FAILED {id}\n{message}\n");
    }
    if let Some(reason) = &report.unfinished {
        println!("Unfinished: {reason}");
    }
    println!(
        "{} passed and {} failed, of {}",
        report.passes().count(),
        report.failures().count(),
        report.tests.len()
    );
    Ok(())
}
