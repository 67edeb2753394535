//! What a command needs in order to use a tree instead of the user's project.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::copy::redirect;
use super::{managed, python};
use crate::repo::Repo;

/// Variables that say where the user is, not where code is found.
const UNCHANGED: [&str; 5] = ["HOME", "PWD", "OLDPWD", "_", "CONSORT_HOME"];

/// How to run commands in a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commands {
    /// Variables to set on top of [`Settings::env`](crate::Settings::env).
    pub env: Vec<(OsString, OsString)>,
    /// What a sandbox must let them write to: the whole tree, of which the root may be a sub-folder.
    pub writable: Vec<PathBuf>,
    /// What a sandbox must let them read besides: the objects of the user's repository.
    pub readable: Vec<PathBuf>,
    /// The user's ignored or very large files and folders that the tree lacks, relative to the root.
    pub missing: Vec<PathBuf>,
}

impl Commands {
    pub(crate) fn new(repo: &Repo, top: &Path, missing: &[PathBuf], is_check: bool) -> Self {
        let mut env = BTreeMap::new();
        for (name, value) in repo
            .env
            .iter()
            .filter(|(name, _)| !UNCHANGED.iter().any(|kept| name == kept))
        {
            let redirected = OsString::from_vec(redirect(value.as_bytes(), &repo.top, top));
            if redirected != *value {
                env.insert(name.clone(), redirected);
            }
        }
        let current = |env: &BTreeMap<OsString, OsString>, name: &str| {
            env.get(OsStr::new(name))
                .cloned()
                .or_else(|| repo.variable(name).map(OsString::from))
        };
        let prepend = |env: &mut BTreeMap<_, _>, name: &str, paths: Vec<PathBuf>| {
            let mut parts: Vec<OsString> = paths.into_iter().map(OsString::from).collect();
            if !parts.is_empty() {
                parts.extend(current(env, name).filter(|rest| !rest.is_empty()));
                env.insert(name.into(), parts.join(OsStr::new(":")));
            }
        };
        let upwards: Vec<PathBuf> = repo
            .prefix
            .ancestors()
            .map(|folder| top.join(folder))
            .collect();

        let usual = || {
            upwards
                .iter()
                .find_map(|folder| Some(folder.join(python::python_environment(folder)?)))
        };
        let active = current(&env, "VIRTUAL_ENV").map(PathBuf::from);
        match active.or_else(usual) {
            Some(environment) if environment.starts_with(top) => {
                prepend(&mut env, "PATH", vec![environment.join("bin")]);
                env.insert("VIRTUAL_ENV".into(), environment.into());
            }
            active => {
                let mut environments = Vec::from_iter(active);
                if environments.is_empty()
                    && let Some(environment) = managed::poetry_environment(repo)
                {
                    prepend(&mut env, "PATH", vec![environment.join("bin")]);
                    env.insert("VIRTUAL_ENV".into(), environment.clone().into());
                    environments.push(environment);
                }
                environments.extend(repo.variable("CONDA_PREFIX").map(PathBuf::from));
                let paths = python::import_paths(repo, top, &environments);
                prepend(&mut env, "PYTHONPATH", paths);
            }
        }
        let mut writable = vec![top.to_owned()];
        let hatch = managed::hatch_folder(top);
        if hatch.is_dir() {
            env.insert("HATCH_DATA_DIR".into(), hatch.clone().into());
            writable.push(hatch);
        }

        // uv and pnpm can install before they run a command. They judge by paths and file times, so to them every
        // copy is out of date. A worker's `uv add` must still install, so its `uv run` is left to the sandbox.
        if is_check && upwards.iter().any(|it| python::has_environment_near(it)) {
            env.insert("UV_NO_SYNC".into(), "1".into());
        }
        env.insert("pnpm_config_verify_deps_before_run".into(), "false".into());

        // In a build folder that trees share, one's build would pass for another's.
        let workspace = upwards
            .iter()
            .rfind(|folder| folder.join("Cargo.toml").exists());
        if let Some(workspace) =
            workspace.or(repo.variable("CARGO_TARGET_DIR").and(upwards.first()))
        {
            for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
                env.insert(name.into(), workspace.join("target").into());
            }
        }

        Self {
            env: env.into_iter().collect(),
            writable,
            readable: vec![repo.common_dir.join("objects")],
            missing: missing
                .iter()
                .map(|path| repo.relative_to_root(path))
                .collect(),
        }
    }
}
