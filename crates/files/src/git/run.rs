//! Running `git` so that it writes nothing and starts no program that the repository names.

use std::{
    ffi::{OsStr, OsString},
    io::Read,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use bstr::ByteSlice;

use super::Git;

const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// Other `GIT_` variables redirect git to another repository, index or program.
const KEPT_VARIABLES: [&str; 4] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"];
const SETTINGS: [(&str, &str); 3] =
    [("core.fsmonitor", ""), ("core.hooksPath", "/dev/null"), ("core.quotePath", "false")];

pub(super) struct Runner<'a> {
    git: &'a Git,
    /// With a bare name, the standard library would copy this whole process to search `PATH`.
    program: PathBuf,
    settings: Vec<(OsString, &'static str)>,
}

impl<'a> Runner<'a> {
    /// For commands that read no file of the working tree.
    pub fn of_history(git: &'a Git) -> Self {
        let path = git.environment.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value);
        let program = which::which_in_global("git", path).ok().and_then(|mut found| found.next());
        let settings = SETTINGS.map(|(key, value)| (key.into(), value)).into();
        Self { git, program: program.unwrap_or_else(|| "git".into()), settings }
    }

    pub fn new(git: &'a Git) -> Option<Self> {
        let mut runner = Self::of_history(git);
        // Git runs a clean filter just to compare a file, and has no switch for all of them, so each is blanked.
        let keys = runner.run(["config", "--list", "--name-only", "-z"])?;
        if keys.len() as u64 == MAX_OUTPUT_BYTES {
            return None;
        }
        let filters = keys.split_str("\0").filter(|key| key.starts_with(b"filter."));
        runner.settings.extend(filters.map(|key| (OsStr::from_bytes(key).into(), "")));
        Some(runner)
    }

    /// The output, up to a limit, or `None` on failure.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Option<Vec<u8>> {
        let is_kept =
            |name: &OsStr| !name.as_bytes().starts_with(b"GIT_") || KEPT_VARIABLES.iter().any(|kept| name == *kept);
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.git.environment.iter().filter(|(name, _)| is_kept(name)).cloned());
        // A partial clone would fetch missing objects through a configured transport.
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")]);
        command.env("GIT_WORK_TREE", &self.git.top).env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        // Unlike `-c`, these variables can carry a key with `=` in it.
        for (index, (key, value)) in self.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command.current_dir(self.git.project.root()).arg("--no-pager").args(arguments);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let mut output = Vec::new();
        let read = child.stdout.take().map(|pipe| pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut output));
        let cut = output.len() as u64 == MAX_OUTPUT_BYTES;
        if cut {
            _ = child.kill();
        }
        let succeeded = child.wait().ok()?.success();
        read?.ok().filter(|_| succeeded || cut).map(|_| output)
    }
}
