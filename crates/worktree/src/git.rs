//! Running `git` so that it starts no program that a repository names.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use crate::error::{Error, Result};

const VARIABLES: [(&str, &str); 5] = [
    ("LC_ALL", "C"),
    ("GIT_AUTHOR_NAME", "consort"),
    ("GIT_AUTHOR_EMAIL", "consort@localhost"),
    ("GIT_COMMITTER_NAME", "consort"),
    ("GIT_COMMITTER_EMAIL", "consort@localhost"),
];

/// One call of git, with hooks, transports and redirecting variables switched off.
pub struct Git<'a> {
    command: Command,
    lock: Option<&'a File>,
    input: &'a [u8],
}

impl<'a> Git<'a> {
    /// `env` is the whole environment.
    pub fn new(env: &[(OsString, OsString)], cwd: &Path) -> Self {
        let mut command = consort_common::git::command(env);
        command
            .envs(
                env.iter()
                    .filter(|(name, _)| name == "GIT_CEILING_DIRECTORIES")
                    .cloned(),
            )
            .envs(VARIABLES);
        command
            .current_dir(cwd)
            .args(["-c", "core.packedRefsTimeout=20000"]);
        Self {
            command,
            lock: None,
            input: &[],
        }
    }

    /// Sets a variable, whatever its name.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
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

    /// The output, if git succeeds.
    pub fn run(self, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self.output(arguments)?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(refusal(arguments, &output))
        }
    }

    /// The output as text, without its last line break.
    pub fn line(self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?)
            .trim_end()
            .into())
    }

    /// The first `limit` bytes of the output.
    pub fn head(mut self, arguments: &[&str], limit: u64) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        let output = self.start(arguments).and_then(|mut child| {
            child
                .stdout
                .take()
                .map(|pipe| pipe.take(limit).read_to_end(&mut head))
                .transpose()?;
            child.wait_with_output()
        });
        let output = output.map_err(|error| failure(arguments, error.to_string()))?;
        if output.status.success() || head.len() as u64 == limit {
            Ok(head)
        } else {
            Err(refusal(arguments, &output))
        }
    }

    /// The output, whatever the exit status.
    pub fn output(mut self, arguments: &[&str]) -> Result<Output> {
        let output = self.start(arguments).and_then(|mut child| {
            let mut output = std::thread::scope(|scope| {
                if let Some(mut pipe) = child.stdin.take() {
                    scope.spawn(move || pipe.write_all(self.input));
                }
                child.wait_with_output()
            })?;
            if let Some(mut lock) = self.lock.filter(|_| !output.status.success()) {
                lock.rewind()?;
                lock.read_to_end(&mut output.stderr)?;
            }
            Ok(output)
        });
        output.map_err(|error| failure(arguments, error.to_string()))
    }

    fn start(&mut self, arguments: &[&str]) -> io::Result<Child> {
        let errors = match self.lock {
            Some(lock) => lock.set_len(0).and_then(|()| lock.try_clone())?.into(),
            None => Stdio::piped(),
        };
        let input = if self.input.is_empty() {
            Stdio::null()
        } else {
            Stdio::piped()
        };
        self.command
            .args(arguments)
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(errors)
            .spawn()
    }
}

pub(crate) fn refusal(arguments: &[&str], output: &Output) -> Error {
    let said = String::from_utf8_lossy(output.stderr.trim_ascii());
    failure(
        arguments,
        if said.is_empty() {
            output.status.to_string()
        } else {
            said.into()
        },
    )
}

pub(crate) fn failure(arguments: &[&str], message: String) -> Error {
    Error::Git {
        command: arguments[0].into(),
        message,
    }
}

/// Splits a listing's `MODE ID ...<tab>PATH` into its words and its path.
pub(crate) fn split_entry(entry: &[u8]) -> Option<(Vec<&str>, &Path)> {
    let tab = entry.iter().position(|&byte| byte == b'\t')?;
    Some((
        str::from_utf8(&entry[..tab]).ok()?.split(' ').collect(),
        Path::new(OsStr::from_bytes(&entry[tab + 1..])),
    ))
}

/// A record for `update-index -z --index-info`.
pub(crate) fn index_entry(mode: &str, id: &str, path: &Path) -> Vec<u8> {
    [
        format!("{mode} {id}\t").as_bytes(),
        path.as_os_str().as_bytes(),
        b"\0",
    ]
    .concat()
}
