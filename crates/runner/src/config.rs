//! The chosen `[runners.NAME]` table, checked and with its defaults.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use consort_policy::SandboxKind;
use consort_protocol::{Error, did_you_mean};
use consort_settings::{RunnerKind, RunnerSettings};

use crate::{Variables, kubernetes::Cluster};

/// The name that stands for no runner.
const LOCAL: &str = "local";
const MAX_PARALLEL: usize = 10_000;
const MAX_LINK_TIMEOUT_SECONDS: u64 = 3600;

pub(crate) struct Config {
    pub name: String,
    pub transport: Transport,
    pub image: Option<String>,
    pub parallel: usize,
    pub is_sandboxed: bool,
    pub accepts_basic_sandbox: bool,
    pub link_timeout: Duration,
    pub binary: Option<PathBuf>,
    /// The variables that the user has named, with their values.
    pub named_variables: Variables,
    /// The files that the user has named, from `root`.
    pub named_files: Vec<PathBuf>,
    /// The user's project.
    pub root: PathBuf,
    /// The environment of `ssh` and of the user's command. It holds no key.
    pub env: Variables,
}

pub(crate) enum Transport {
    Kubernetes(Box<Cluster>),
    Ssh { host: String },
    Command { command: String },
}

/// What is wrong with a runner's table.
#[derive(Debug, thiserror::Error)]
enum Invalid {
    #[error("needs a `kind`: kubernetes, ssh or command")]
    NoKind,
    #[error("needs `{0}`")]
    Lacks(&'static str),
    #[error("has `{0}`, which its kind does not use")]
    Unused(&'static str),
    #[error("has `{0}` over the limit of {1}")]
    TooLarge(&'static str, u64),
    /// The entry is not quoted, since it may hold the secret itself.
    #[error("must have only the names of variables in `env`, with no values")]
    NotAName,
    #[error("names the variable {0}, which is not set, or is a key that stays with the lead")]
    NoVariable(String),
    #[error(
        "names {0:?} in `files`, which must be a file in the project, by its path from the root"
    )]
    NoFile(String),
    #[error("has a `pod` whose {0}")]
    Template(#[from] crate::kubernetes::InvalidTemplate),
}

impl Config {
    /// `None` if no runner is chosen.
    pub fn chosen(
        settings: &consort_settings::Config,
        root: &Path,
        whole_env: &BTreeMap<OsString, OsString>,
        command_env: &[(OsString, OsString)],
    ) -> Result<Option<Self>, Error> {
        let name = settings.workers.runner.as_deref().unwrap_or(LOCAL).trim();
        // A table of that name must not take the runs for which no runner is chosen.
        if name == LOCAL {
            return Ok(None);
        }
        let Some(table) = settings.runners.get(name) else {
            let known = settings.runners.keys().map(String::as_str);
            return Err(Error::config(format!("There is no runner `{name}`."))
                .hint(did_you_mean(name, known))
                .hint(format!(
                    "Describe it under [runners.{name}] in config.toml. A project's own counts once the project is trusted."
                )));
        };
        let build = || {
            let transport = transport(table, whole_env)?;
            let default_parallel = match transport {
                Transport::Kubernetes(_) => 32,
                Transport::Ssh { .. } | Transport::Command { .. } => 16,
            };
            let parallel = table.parallel.map_or(default_parallel, usize::from);
            if parallel > MAX_PARALLEL {
                return Err(Invalid::TooLarge("parallel", MAX_PARALLEL as u64));
            }
            if table.link_timeout_seconds() > MAX_LINK_TIMEOUT_SECONDS {
                let limit = MAX_LINK_TIMEOUT_SECONDS;
                return Err(Invalid::TooLarge("link_timeout_seconds", limit));
            }
            let is_ssh = matches!(transport, Transport::Ssh { .. });
            Ok(Self {
                name: name.to_owned(),
                transport,
                image: given(&table.image),
                parallel,
                is_sandboxed: table.sandbox.unwrap_or(is_ssh),
                accepts_basic_sandbox: settings.permissions.sandbox == Some(SandboxKind::Basic),
                link_timeout: Duration::from_secs(table.link_timeout_seconds()),
                binary: given(&table.binary).map(|path| local_path(&path, root, whole_env)),
                named_variables: named_variables(&table.env, command_env)?,
                named_files: named_files(&table.files, root)?,
                root: root.to_owned(),
                env: command_env.to_vec(),
            })
        };
        match build() {
            Ok(config) => Ok(Some(config)),
            Err(invalid) => Err(Error::config(format!("[runners.{name}] {invalid}."))),
        }
    }
}

/// A blank value counts as none.
pub(crate) fn given(value: &Option<String>) -> Option<String> {
    let value = value.as_deref()?.trim();
    (!value.is_empty()).then(|| value.to_owned())
}

fn transport(
    table: &RunnerSettings,
    whole_env: &BTreeMap<OsString, OsString>,
) -> Result<Transport, Invalid> {
    use RunnerKind::{Command, Kubernetes, Ssh};

    let kind = table.kind.ok_or(Invalid::NoKind)?;
    for (key, is_set, is_used) in [
        ("host", table.host.is_some(), kind == Ssh),
        ("command", table.command.is_some(), kind == Command),
        ("image", table.image.is_some(), kind != Ssh),
        ("context", table.context.is_some(), kind == Kubernetes),
        ("namespace", table.namespace.is_some(), kind == Kubernetes),
        ("cpu", table.cpu.is_some(), kind == Kubernetes),
        ("memory", table.memory.is_some(), kind == Kubernetes),
        ("pod", table.pod.is_some(), kind == Kubernetes),
    ] {
        if is_set && !is_used {
            return Err(Invalid::Unused(key));
        }
    }
    Ok(match kind {
        // A cluster's sign-in may need what is also a provider's key, and `kubectl` passes no variable on.
        Kubernetes => {
            let env = whole_env.clone().into_iter().collect();
            Transport::Kubernetes(Box::new(Cluster::new(table, env)?))
        }
        Ssh => Transport::Ssh {
            host: given(&table.host).ok_or(Invalid::Lacks("host"))?,
        },
        Command => Transport::Command {
            command: given(&table.command).ok_or(Invalid::Lacks("command"))?,
        },
    })
}

fn local_path(path: &str, root: &Path, env: &BTreeMap<OsString, OsString>) -> PathBuf {
    match (path.strip_prefix("~/"), env.get(&OsString::from("HOME"))) {
        (Some(rest), Some(home)) => Path::new(home).join(rest),
        _ => root.join(path),
    }
}

fn named_variables(names: &[String], env: &[(OsString, OsString)]) -> Result<Variables, Invalid> {
    let mut variables = Vec::new();
    for name in names.iter().map(|name| name.trim()) {
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(Invalid::NotAName);
        }
        let found = env.iter().find(|(other, _)| other == name);
        variables.push(found.ok_or(Invalid::NoVariable(name.to_owned()))?.clone());
    }
    Ok(variables)
}

fn named_files(names: &[String], root: &Path) -> Result<Vec<PathBuf>, Invalid> {
    let mut files = Vec::new();
    for name in names {
        let parts = Path::new(name.trim()).components();
        let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
        let is_plain = path
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        // A link in a repository could lead to any of the user's files.
        let real = root.join(&path).canonicalize();
        if !is_plain || !real.is_ok_and(|real| real.starts_with(root) && real.is_file()) {
            return Err(Invalid::NoFile(name.clone()));
        }
        files.push(path);
    }
    Ok(files)
}
