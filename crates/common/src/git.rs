//! Starting `git` in a repository that is not trusted.

use std::{
    ffi::{OsStr, OsString},
    process::Command,
};

/// Other `GIT_` variables redirect git to another repository, index or program.
const KEPT_VARIABLES: [&str; 4] = [
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_EXEC_PATH",
];
const SETTINGS: [&str; 3] = [
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
];

/// git with hooks, transports and redirecting variables switched off. `env` is the whole environment.
///
/// Filters still run, so a command that reads or writes the working tree must see to them.
pub fn command(env: &[(OsString, OsString)]) -> Command {
    let is_kept = |name: &OsStr| {
        !name.as_encoded_bytes().starts_with(b"GIT_")
            || KEPT_VARIABLES.iter().any(|kept| name == *kept)
    };
    // With a bare name, the standard library would copy this whole process to search `PATH`.
    let path = env
        .iter()
        .find(|(name, _)| name == "PATH")
        .map(|(_, value)| value);
    let program = which::which_in_global("git", path)
        .ok()
        .and_then(|mut found| found.next());
    let mut command = Command::new(program.unwrap_or_else(|| "git".into()));
    command
        .env_clear()
        .envs(env.iter().filter(|(name, _)| is_kept(name)).cloned());
    // A partial clone would fetch missing objects through a configured transport.
    command.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")]);
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    command
}
