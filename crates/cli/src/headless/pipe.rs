//! Standard input that is open and silent. Scripts often leave it so, which must not hold up a turn.

use std::{
    fs,
    io::{self, Write},
    iter::successors,
    os::unix::{fs::PermissionsExt, process::parent_id},
    time::Duration,
};

use consort::Control;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::input::read_standard_input;

const WAIT_FOR_A_PROMPT: Duration = Duration::from_secs(2);
const WAIT_FOR_AN_ADDITION: Duration = Duration::from_secs(1);
/// A program that starts consort and has something to say says it at once.
const WAIT_FOR_A_LAUNCHER: Duration = Duration::from_millis(100);

/// An addition to the prompt that may yet come.
pub struct Late {
    /// A launcher's input may be meant for someone else, so it is not watched for ever.
    patience: Option<Duration>,
}

/// Waits for a prompt that the turn can do without.
pub fn gives_a_prompt() -> bool {
    let speaks = speaks_within(Some(WAIT_FOR_A_PROMPT));
    if !speaks {
        eprintln!(
            "consort: standard input gave nothing within {} s, so it is ignored.",
            WAIT_FOR_A_PROMPT.as_secs()
        );
    }
    speaks
}

/// Waits for an addition to the prompt. `None` if it can be read now.
pub fn await_addition() -> Option<Late> {
    if speaks_within(Some(WAIT_FOR_A_LAUNCHER)) {
        return None;
    }
    let rest = Some(WAIT_FOR_AN_ADDITION - WAIT_FOR_A_LAUNCHER);
    let late = match is_held_by_a_launcher() {
        true => Late { patience: rest },
        false if speaks_within(rest) => return None,
        false => Late { patience: None },
    };
    eprintln!("consort: standard input is silent so far, so the turn begins without it.");
    Some(late)
}

impl Late {
    /// Gives it to the running turn, if it comes.
    pub fn forward(self, control: Control) {
        std::thread::spawn(
            move || match speaks_within(self.patience).then(read_standard_input) {
                Some(Ok(text)) if !text.is_empty() => {
                    let _ = writeln!(
                        io::stderr(),
                        "consort: standard input has come, and joins the turn."
                    );
                    control.steer(format!(
                        "The input that was piped in with my request:\n\n{text}"
                    ));
                }
                Some(Err(failure)) => control.reject(failure.message),
                _ => {}
            },
        );
    }
}

fn speaks_within(patience: Option<Duration>) -> bool {
    let timeout = patience.and_then(|patience| Timespec::try_from(patience).ok());
    poll(
        &mut [PollFd::new(&io::stdin(), PollFlags::IN)],
        timeout.as_ref(),
    ) != Ok(0)
}

/// Whether the writing end belongs to a process that consort descends from, and not to a command in a pipeline.
fn is_held_by_a_launcher() -> bool {
    let Ok(pipe) = fs::read_link("/proc/self/fd/0") else {
        return false;
    };
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .parse()
            .ok()
    };
    let ancestors = successors(Some(parent_id()), parent_of);
    let descriptors = ancestors
        .flat_map(|process| fs::read_dir(format!("/proc/{process}/fd")))
        .flatten()
        .flatten();
    descriptors
        .filter(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|target| target == pipe))
        .any(|descriptor| {
            descriptor
                .metadata()
                .is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
        })
}
