//! Runs git so that it starts no program that a repository names.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::marker::PhantomData;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ChildStdout, Command, Output, Stdio};
use std::time::Instant;

use rustix::process::Signal;

/// A closing terminal sends one from the shell and one from the kernel.
const MAX_HANG_UPS: usize = 2;
/// Other `GIT_` variables redirect git to another repository, index or program.
const KEPT_VARIABLES: [&str; 5] = [
    "GIT_CEILING_DIRECTORIES",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_EXEC_PATH",
];
const VARIABLES: [(&str, &str); 7] = [
    ("LC_ALL", "C"),
    ("GIT_AUTHOR_NAME", "consort"),
    ("GIT_AUTHOR_EMAIL", "consort@localhost"),
    ("GIT_COMMITTER_NAME", "consort"),
    ("GIT_COMMITTER_EMAIL", "consort@localhost"),
    // A partial clone would fetch missing objects through a configured transport.
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
];
const SETTINGS: [&str; 4] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.packedRefsTimeout=20000",
];

/// Git could not be started, or refused.
#[derive(Debug, thiserror::Error)]
#[error("git {command} failed: {message}")]
pub struct Error {
    /// Git's subcommand.
    pub command: String,
    /// What it said.
    pub message: String,
}

impl Error {
    /// For a call with these arguments.
    pub fn new(arguments: &[impl AsRef<OsStr>], message: String) -> Self {
        let command = arguments.first().map(AsRef::as_ref).unwrap_or_default();
        Self {
            command: command.to_string_lossy().into_owned(),
            message,
        }
    }

    /// For a call that ended with a status that its caller does not accept.
    pub fn refusal(arguments: &[impl AsRef<OsStr>], output: &Output) -> Self {
        let said = String::from_utf8_lossy(output.stderr.trim_ascii());
        if said.is_empty() {
            Self::new(arguments, output.status.to_string())
        } else {
            Self::new(arguments, said.into_owned())
        }
    }
}

/// One call of git, whose failures become the caller's error type `E`.
///
/// Filters still run, so a command that reads or writes the working tree must see to them.
pub struct Git<'a, E = Error> {
    command: Command,
    lock: Option<&'a File>,
    input: &'a [u8],
    error: PhantomData<fn() -> E>,
}

impl<'a, E: From<Error>> Git<'a, E> {
    /// Prepares a call in `cwd`. `env` is the whole environment.
    pub fn new(env: &[(OsString, OsString)], cwd: &Path) -> Self {
        // With a bare name, the standard library would copy this whole process to search `PATH`.
        let path = env.iter().find(|(name, _)| name == "PATH");
        let found = which::which_in_global("git", path.map(|(_, value)| value));
        let program = found.into_iter().flatten().next();
        let mut command = Command::new(program.unwrap_or_else(|| "git".into()));
        command.env_clear().current_dir(cwd);
        // A closing terminal hangs up on consort's whole group, and a turn that goes on must not lose its git.
        command.process_group(0);
        for (name, value) in env {
            let is_gits = name.as_encoded_bytes().starts_with(b"GIT_");
            if !is_gits || KEPT_VARIABLES.iter().any(|kept| name == kept) {
                command.env(name, value);
            }
        }
        command.envs(VARIABLES).arg("--no-pager");
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        Self {
            command,
            lock: None,
            input: &[],
            error: PhantomData,
        }
    }

    /// Sets a variable, whatever its name.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Keeps a command such as `status` from refreshing the index.
    pub fn read_only(self) -> Self {
        self.env("GIT_OPTIONAL_LOCKS", "0")
    }

    /// Blanks the settings with these keys. Git runs a clean filter just to compare a file, and has no switch for all.
    pub fn without_filters(mut self, keys: &[OsString]) -> Self {
        // Unlike `-c`, these variables can carry a key with `=` in it.
        for (index, key) in keys.iter().enumerate() {
            self = self
                .env(&format!("GIT_CONFIG_KEY_{index}"), key)
                .env(&format!("GIT_CONFIG_VALUE_{index}"), "");
        }
        self.env("GIT_CONFIG_COUNT", keys.len().to_string())
    }

    /// Gives git these bytes to read.
    pub fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    /// Makes the locked file git's standard error, so that a git which outlives us keeps the lock until it ends.
    pub fn holding(self, lock: &'a File) -> Self {
        Self {
            lock: Some(lock),
            ..self
        }
    }

    /// On Linux, kills git if this thread ends first. It makes starting slower, so quick commands go without.
    pub fn ending_with_this_thread(mut self) -> Self {
        end_with_this_thread(&mut self.command);
        self
    }

    /// The output, if git succeeds.
    pub fn run(self, arguments: &[&str]) -> Result<Vec<u8>, E> {
        let output = self.output(arguments)?;
        if !output.status.success() {
            return Err(Error::refusal(arguments, &output).into());
        }
        Ok(output.stdout)
    }

    /// The output as text, without its last line break.
    pub fn line(self, arguments: &[&str]) -> Result<String, E> {
        let output = self.run(arguments)?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// The first `limit` bytes of the output.
    pub fn head(self, arguments: &[impl AsRef<OsStr>], limit: u64) -> Result<Vec<u8>, E> {
        let output = self.collect(arguments, limit)?;
        // Git fails if its output is cut off.
        let was_cut_off = output.stdout.len() as u64 == limit;
        if !output.status.success() && !was_cut_off {
            return Err(Error::refusal(arguments, &output).into());
        }
        Ok(output.stdout)
    }

    /// The output, whatever the exit status.
    pub fn output(self, arguments: &[&str]) -> Result<Output, E> {
        self.collect(arguments, u64::MAX)
    }

    /// What `read` makes of the output as it comes, whatever the exit status. It may first be given an empty output.
    pub fn stream<T>(
        mut self,
        arguments: &[&str],
        read: impl FnMut(ChildStdout) -> T,
    ) -> Result<T, E> {
        self.command.args(arguments);
        match self.execute(arguments, read) {
            Ok((value, _)) => Ok(value),
            Err(error) => Err(Error::new(arguments, error.to_string()).into()),
        }
    }

    fn collect(mut self, arguments: &[impl AsRef<OsStr>], limit: u64) -> Result<Output, E> {
        self.command.args(arguments);
        let mut stdout = Vec::new();
        match self.execute(arguments, |pipe| pipe.take(limit).read_to_end(&mut stdout)) {
            Ok((Ok(_), output)) => Ok(Output { stdout, ..output }),
            Ok((Err(error), _)) | Err(error) => {
                Err(Error::new(arguments, error.to_string()).into())
            }
        }
    }

    /// Runs the command, which has its `arguments` already. Git ends at its next write if `read` leaves some output unread.
    fn execute<T>(
        &mut self,
        arguments: &[impl AsRef<OsStr>],
        mut read: impl FnMut(ChildStdout) -> T,
    ) -> io::Result<(T, Output)> {
        // A hang-up reaches a child only before it has left our group, and so before git has begun.
        for _ in 0..MAX_HANG_UPS {
            let (value, output) = self.execute_once(arguments, &mut read)?;
            if output.status.signal() != Some(Signal::HUP.as_raw()) {
                return Ok((value, output));
            }
        }
        self.execute_once(arguments, read)
    }

    fn execute_once<T>(
        &mut self,
        arguments: &[impl AsRef<OsStr>],
        read: impl FnOnce(ChildStdout) -> T,
    ) -> io::Result<(T, Output)> {
        let input = self.input;
        if input.is_empty() {
            self.command.stdin(Stdio::null());
        } else {
            self.command.stdin(Stdio::piped());
        }
        if let Some(lock) = self.lock {
            lock.set_len(0)?;
            self.command.stderr(lock.try_clone()?);
        } else {
            self.command.stderr(Stdio::piped());
        }
        self.command.stdout(Stdio::piped());
        let began = Instant::now();
        let mut child = self.command.spawn()?;
        let stdout = child.stdout.take().expect("the output is piped");

        // A thread for each pipe, because git stops when any of them is full.
        let mut stderr = Vec::new();
        let value = std::thread::scope(|scope| {
            if let Some(mut pipe) = child.stdin.take() {
                scope.spawn(move || pipe.write_all(input));
            }
            if let Some(mut pipe) = child.stderr.take() {
                let stderr = &mut stderr;
                scope.spawn(move || pipe.read_to_end(stderr));
            }
            read(stdout)
        });
        let status = child.wait()?;
        // Other arguments can be a commit's message or a remote's address.
        let subcommand = arguments.first().map(AsRef::as_ref).unwrap_or_default();
        tracing::debug!(?subcommand, %status, elapsed = ?began.elapsed(), "ran git");
        if let Some(mut lock) = self.lock
            && !status.success()
        {
            lock.rewind()?;
            lock.read_to_end(&mut stderr)?;
        }
        let output = Output {
            status,
            stdout: Vec::new(),
            stderr,
        };
        Ok((value, output))
    }
}

#[cfg(target_os = "linux")]
fn end_with_this_thread(command: &mut Command) {
    use rustix::process::set_parent_process_death_signal;

    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_command: &mut Command) {}
