//! Running `git` so that it writes nothing and starts no program that the repository names.

use std::{
    ffi::{OsStr, OsString},
    io::Read,
    os::unix::ffi::OsStrExt,
    process::{Command, Stdio},
};

use bstr::ByteSlice;

use super::Git;

const MAX_OUTPUT_BYTES: u64 = 16 << 20;

pub(super) struct Runner<'a> {
    git: &'a Git,
    /// The settings that name filters.
    filters: Vec<OsString>,
    /// Whether commands may take so long that they must not outlive this process.
    is_slow: bool,
}

impl<'a> Runner<'a> {
    /// For commands that read no file of the working tree.
    pub fn of_history(git: &'a Git) -> Self {
        Self {
            git,
            filters: Vec::new(),
            is_slow: false,
        }
    }

    pub fn new(git: &'a Git) -> Option<Self> {
        let mut runner = Self::of_history(git);
        // Git runs a clean filter just to compare a file, and has no switch for all of them, so each is blanked.
        let keys = runner.run(["config", "--list", "--name-only", "-z"])?;
        if keys.len() as u64 == MAX_OUTPUT_BYTES {
            return None;
        }
        let filters = keys
            .split_str("\0")
            .filter(|key| key.starts_with(b"filter."));
        runner.filters = filters.map(|key| OsStr::from_bytes(key).into()).collect();
        runner.is_slow = git.is_large();
        Some(runner)
    }

    /// The output, up to a limit, or `None` on failure.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Option<Vec<u8>> {
        let mut command = consort_common::git::command(&self.git.environment);
        command.env("GIT_OPTIONAL_LOCKS", "0");
        command
            .env("GIT_WORK_TREE", &self.git.top)
            .env("GIT_CONFIG_COUNT", self.filters.len().to_string());
        // Unlike `-c`, these variables can carry a key with `=` in it.
        for (index, key) in self.filters.iter().enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), "");
        }
        command
            .current_dir(self.git.project.root())
            .arg("--no-pager")
            .args(arguments);
        if self.is_slow {
            end_with_this_thread(&mut command);
        }
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let mut output = Vec::new();
        let read = child
            .stdout
            .take()
            .map(|pipe| pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut output));
        let cut = output.len() as u64 == MAX_OUTPUT_BYTES;
        if cut {
            _ = child.kill();
        }
        let succeeded = child.wait().ok()?.success();
        read?.ok().filter(|_| succeeded || cut).map(|_| output)
    }
}

/// It makes the standard library copy this process to start the command, so quick commands go without.
#[cfg(target_os = "linux")]
fn end_with_this_thread(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    use rustix::process::{Signal, set_parent_process_death_signal};

    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_command: &mut Command) {}
