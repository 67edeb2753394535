//! Finding a server on this machine, and how it is started.
//!
//! A project that is not trusted supplies no program: not the server, not a tool that the server runs, and not the
//! compiler that it loads.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use consort_toolchains::{python_environment, setup::quote};
use serde_json::{Value, json};

use crate::definition::{Definition, Kind, merge};

type Variables = [(OsString, OsString)];

/// Where to look for servers.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The user's project.
    pub root: PathBuf,
    /// The further folders that agents work in.
    pub added_folders: Vec<PathBuf>,
    /// Whether the user trusts the project.
    pub is_trusted: bool,
    /// The environment of commands.
    pub env: Vec<(OsString, OsString)>,
}

/// Whether a server can be used.
#[derive(Debug)]
pub enum Availability {
    /// It is not installed.
    Missing,
    /// It waits for the project to be trusted, for this reason.
    NeedsTrust(&'static str),
    /// It can be started.
    Ready(Box<Installation>),
}

/// A server that is installed.
#[derive(Clone, Debug)]
pub struct Installation {
    /// Which server it is.
    pub definition: Definition,
    /// Its program.
    pub program: PathBuf,
    /// Options that depend on how it is installed.
    options: Value,
    /// The folders that are left out of its `PATH`.
    distrusted: Vec<PathBuf>,
}

impl Machine {
    fn distrusted_folders(&self) -> Vec<PathBuf> {
        if self.is_trusted {
            return Vec::new();
        }
        let mut folders = self.added_folders.clone();
        folders.push(self.root.clone());
        // The programs in the home folder are the user's own, even when consort starts there.
        let home = variable(&self.env, "HOME").and_then(|home| fs::canonicalize(home).ok());
        folders.retain(|folder| Some(folder) != home.as_ref());
        folders
    }
}

impl Definition {
    /// Looks for the server on `PATH`, and then among the project's packages. It runs nothing.
    pub fn locate(&self, machine: &Machine) -> Availability {
        let distrusted = machine.distrusted_folders();
        let mut programs = self.candidates(machine);
        programs.retain(|program| is_executable(program) && !is_empty_proxy(program, &machine.env));
        if programs.is_empty() {
            return Availability::Missing;
        }
        let Some(program) = programs.into_iter().find(|it| !lies_in(it, &distrusted)) else {
            return Availability::NeedsTrust("its program is part of the project");
        };

        let mut options = json!({});
        if !machine.is_trusted {
            match self.kind {
                Kind::RustAnalyzer => {
                    return Availability::NeedsTrust("it runs the project's build scripts");
                }
                Kind::TypeScript => match typescript_beside(&program, &distrusted) {
                    Some(path) => options = json!({ "tsserver": { "path": path } }),
                    None => {
                        return Availability::NeedsTrust("it would run the project's TypeScript");
                    }
                },
                _ => {}
            }
        }
        Availability::Ready(Box::new(Installation {
            definition: self.clone(),
            program,
            options,
            distrusted,
        }))
    }

    fn candidates(&self, machine: &Machine) -> Vec<PathBuf> {
        let Some(name) = self.command.first() else {
            return Vec::new();
        };
        if let Some(rest) = name.strip_prefix("~/")
            && let Some(home) = variable(&machine.env, "HOME")
        {
            return vec![Path::new(home).join(rest)];
        }
        if name.contains('/') {
            return vec![machine.root.join(name)];
        }
        let mut folders = search_path(&machine.env);
        folders.push(machine.root.join("node_modules/.bin"));
        if let Some(environment) = python_environment(&machine.root) {
            folders.push(machine.root.join(environment).join("bin"));
        }
        folders.iter().map(|folder| folder.join(name)).collect()
    }
}

impl Installation {
    /// Its command as the settings have it, in Bash. Permission rules are held against this.
    pub fn command_as_written(&self) -> String {
        self.command_with(&self.definition.command[0])
    }

    pub(crate) fn command_line(&self) -> String {
        self.command_with(&self.program.to_string_lossy())
    }

    fn command_with(&self, program: &str) -> String {
        let mut words = vec![quote(program)];
        for argument in &self.definition.command[1..] {
            words.push(quote(argument));
        }
        words.join(" ")
    }

    /// Turns the environment of commands into the server's. `cache` is a folder that it may write to.
    pub(crate) fn adapt(&self, env: &mut Vec<(OsString, OsString)>, root: &Path, cache: &Path) {
        let mut distrusted = self.distrusted.clone();
        // A copy of the project is trusted no more than the project.
        if !distrusted.is_empty() {
            distrusted.push(root.to_owned());
        }
        let mut folders = search_path(env);
        folders.retain(|folder| !lies_in(folder, &distrusted));
        // An empty `PATH` would mean the project's root.
        if folders.is_empty() {
            folders.push("/usr/bin".into());
        }
        let path = env::join_paths(folders).unwrap_or_default();
        let mut changes = vec![("PATH", path)];
        match self.definition.kind {
            Kind::Gopls => changes.push(("GOPLSCACHE", cache.join("gopls").into())),
            Kind::RustAnalyzer => changes.push(("CARGO_TARGET_DIR", cache.join("target").into())),
            _ => {}
        }
        for (name, value) in changes {
            env.retain(|(other, _)| other != name);
            env.push((name.into(), value));
        }
    }

    /// The folders of installed packages that the server must be told of.
    pub(crate) fn package_folders(&self, root: &Path) -> Vec<PathBuf> {
        if self.definition.kind != Kind::Pyright {
            return Vec::new();
        }
        let Some(environment) = python_environment(root) else {
            return Vec::new();
        };
        let versions = fs::read_dir(root.join(environment).join("lib"));
        let versions = versions.into_iter().flatten().flatten();
        versions.map(|it| it.path().join("site-packages")).collect()
    }

    /// The server's settings for the project at `root`.
    pub(crate) fn options(&self, root: &Path) -> Value {
        let mut options = self.options.clone();
        // Naming the environment's Python instead would have pyright run it, and its packages' start-up code.
        let packages = self.package_folders(root);
        if !packages.is_empty() {
            let packages = Vec::from_iter(packages.iter().map(|it| it.to_string_lossy()));
            options["python"]["analysis"]["extraPaths"] = json!(packages);
        }
        merge(&mut options, &self.definition.options);
        options
    }
}

fn variable<'a>(env: &'a Variables, name: &str) -> Option<&'a OsStr> {
    let (_, value) = env.iter().rfind(|(other, _)| other == name)?;
    Some(value)
}

fn search_path(env: &Variables) -> Vec<PathBuf> {
    let folders = env::split_paths(variable(env, "PATH").unwrap_or_default());
    folders.filter(|folder| folder.is_absolute()).collect()
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Whether a path, or a link on the way to it, is in one of these real folders.
fn lies_in(path: &Path, folders: &[PathBuf]) -> bool {
    let is_inside = |path: &Path| folders.iter().any(|folder| path.starts_with(folder));
    path.ancestors()
        .any(|step| step.canonicalize().is_ok_and(|real| is_inside(&real)))
}

/// rustup puts a `rust-analyzer` on everyone's `PATH`, whether or not a toolchain has one.
fn is_empty_proxy(program: &Path, env: &Variables) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    if identity(program) != identity(&program.with_file_name("rustup")) {
        return false;
    }
    let home = match variable(env, "RUSTUP_HOME") {
        Some(home) => PathBuf::from(home),
        None => Path::new(variable(env, "HOME").unwrap_or_default()).join(".rustup"),
    };
    let name = program.file_name().unwrap_or_default();
    let toolchains = fs::read_dir(home.join("toolchains"));
    let mut toolchains = toolchains.into_iter().flatten().flatten();
    !toolchains.any(|toolchain| toolchain.path().join("bin").join(name).exists())
}

/// The compiler that was installed together with the server, found as Node.js would find it.
fn typescript_beside(program: &Path, distrusted: &[PathBuf]) -> Option<String> {
    let real = program.canonicalize().ok()?;
    let found = real
        .ancestors()
        .map(|folder| folder.join("node_modules/typescript/lib/tsserver.js"))
        .find(|path| path.is_file() && !lies_in(path, distrusted))?;
    found.into_os_string().into_string().ok()
}
