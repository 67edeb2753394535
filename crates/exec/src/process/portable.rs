//! Processes where there is no `/proc`. The mark is an environment variable, which `ps` shows.

// A process that both leaves its group and clears its environment is not found, and so not ended.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;

use super::{Mark, Stdio};
use crate::environment::Program;

const MARK_VARIABLE: &str = "CONSORT_COMMAND";

/// Starts `program` in a session of its own.
pub(crate) fn spawn(
    program: &Program,
    [stdin, stdout, stderr]: Stdio,
    mark: Mark,
) -> io::Result<Pid> {
    let mut command = Command::new(&program.arguments[0]);
    command
        .args(&program.arguments[1..])
        .current_dir(&program.cwd)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    command
        .env_clear()
        .envs(&program.variables)
        .env(MARK_VARIABLE, mark.0.to_string());
    // SAFETY: `setsid` is safe to call between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok(Pid::from_child(&command.spawn()?))
}

pub(super) fn marked_processes() -> Vec<(Pid, Mark)> {
    let Ok(listing) = Command::new("/bin/ps")
        .args(["-xEww", "-o", "pid=,command="])
        .output()
    else {
        return Vec::new();
    };
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let pid = Pid::from_raw(words.next()?.parse().ok()?)?;
        let mark = words
            .rev()
            .find_map(|word| word.strip_prefix(MARK_VARIABLE)?.strip_prefix('='))?;
        Some((pid, Mark::parse(mark.parse().ok()?)?))
    };
    String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter_map(parse)
        .collect()
}

/// `ps` has just shown the mark, and shows none for a zombie.
pub(super) fn is_alive_with(pid: Pid, _: Mark) -> bool {
    rustix::process::test_kill_process(pid).is_ok()
}
