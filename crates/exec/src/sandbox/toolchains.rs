//! Writable stand-ins for toolchain caches, so that a sandboxed command never writes what an unconfined one trusts.
//!
//! Stores of installed dependencies (`~/.cargo`, Go's module cache) are left in place, read-only: their tools cope
//! with that, and moving them would change source paths and so force rebuilds.

use std::path::{Path, PathBuf};

use crate::environment::Variables;
use crate::{Sandbox, Settings};

const CACHES: &[(&str, &str)] = &[
    ("GOCACHE", "go-build"),
    ("GOLANGCI_LINT_CACHE", "golangci-lint"),
    ("STATICCHECK_CACHE", "staticcheck"),
    ("npm_config_cache", "npm"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("CCACHE_DIR", "ccache"),
    ("CCACHE_TEMPDIR", "ccache-tmp"),
    ("SCCACHE_DIR", "sccache"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
];

/// With no network, retrying only delays the error.
const NO_RETRIES: &[(&str, &str)] = &[
    ("CARGO_NET_RETRY", "0"),
    ("npm_config_fetch_retries", "0"),
    ("npm_config_update_notifier", "false"),
    ("PIP_RETRIES", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
];

/// A command that cannot write to the project must not reach it through a later build's cache either.
pub(super) fn stand_in_root(settings: &Settings, sandbox: &Sandbox) -> PathBuf {
    let is_of_project =
        |path: &PathBuf| path.starts_with(&settings.project) || settings.project.starts_with(path);
    let can_write = sandbox.project_writable || sandbox.also_writable.iter().any(is_of_project);
    settings.cache.join(if can_write {
        "toolchains"
    } else {
        "toolchains-read-only"
    })
}

pub(super) fn redirect(variables: &mut Variables, root: &Path) {
    // npm reads its variables in either case.
    variables.retain(|name, _| {
        !CACHES
            .iter()
            .chain(NO_RETRIES)
            .any(|(ours, _)| name.eq_ignore_ascii_case(ours))
    });
    variables.extend(
        CACHES
            .iter()
            .map(|(name, folder)| (name.into(), root.join(folder).into())),
    );
    variables.extend(
        NO_RETRIES
            .iter()
            .map(|(name, value)| (name.into(), value.into())),
    );
}

/// `uv run` first rebuilds a project whose manifest has a new file time, as every copy's has, and that needs the
/// network. So where there is an environment, it is used as it is.
pub(super) fn use_installed_packages(variables: &mut Variables, project: &Path) {
    let has_environment = |folder: &Path| folder.join(".venv/pyvenv.cfg").is_file();
    let mut inner = std::fs::read_dir(project).into_iter().flatten().flatten();
    if project.ancestors().any(has_environment) || inner.any(|it| has_environment(&it.path())) {
        variables
            .entry("UV_NO_SYNC".into())
            .or_insert_with(|| "1".into());
    }
}

/// `go build` would take the placeholder for `.git` for a broken repository, and fail.
pub(super) fn expect_no_repository(variables: &mut Variables) {
    variables
        .entry("GOFLAGS".into())
        .or_default()
        .push(" -buildvcs=false");
}
