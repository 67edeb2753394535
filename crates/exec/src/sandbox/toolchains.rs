//! Writable stand-ins for toolchain caches, so that a sandboxed command never writes what an unconfined one trusts.
//!
//! Stores of downloaded packages (`~/.cargo`, Go's module cache) keep their paths, since moving them would change source
//! paths and so force rebuilds. On Linux an overlay takes what commands add to them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Plan;
use super::packages::{Packages, uses};
use crate::environment::Variables;
use crate::{Sandbox, Settings};

const CACHES: &[(&str, &str)] = &[
    ("GOCACHE", "go-build"),
    ("GOLANGCI_LINT_CACHE", "golangci-lint"),
    ("STATICCHECK_CACHE", "staticcheck"),
    ("npm_config_cache", "npm"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("CCACHE_DIR", "ccache"),
    ("CCACHE_TEMPDIR", "ccache-tmp"),
    ("SCCACHE_DIR", "sccache"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
];

/// A host that was refused stays refused, so retrying only delays the error. Nor should a look for updates raise a question.
const NO_RETRIES: &[(&str, &str)] = &[
    ("CARGO_NET_RETRY", "0"),
    ("npm_config_fetch_retries", "0"),
    ("npm_config_update_notifier", "false"),
    ("NO_UPDATE_NOTIFIER", "1"),
    ("PIP_RETRIES", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
];

/// A connection that waits for the user's answer must not time out. The command's own timeout still limits a stall.
const PATIENCE: &[(&str, &str)] = &[
    ("CARGO_HTTP_TIMEOUT", "3600"),
    ("npm_config_fetch_timeout", "3600000"),
    ("PIP_DEFAULT_TIMEOUT", "3600"),
    ("UV_HTTP_CONNECT_TIMEOUT", "3600"),
    ("UV_HTTP_TIMEOUT", "3600"),
];

/// The folder of the stand-ins. A command that cannot write to the project gets its own, so that it cannot reach the
/// project through a later build's cache either.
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

/// Sets the variables with which toolchains work in the sandbox.
pub(super) fn adapt(
    variables: &mut Variables,
    settings: &Settings,
    plan: &Plan<'_>,
    packages: &Packages,
) {
    let root = stand_in_root(settings, plan.sandbox);
    for (name, folder) in CACHES {
        replace(variables, name, root.join(folder).into());
    }
    for (name, value) in NO_RETRIES {
        replace(variables, name, value.into());
    }
    let network = plan.sandbox.network.as_ref();
    if network.is_some_and(|network| network.may_wait) {
        for (name, value) in PATIENCE {
            replace(variables, name, value.into());
        }
    }
    if !network.is_some_and(|network| network.installs) {
        use_installed_packages(variables, &settings.project);
    }
    locate_packages(variables, packages, &root);
    if plan.rules.repositories.is_empty() {
        expect_no_repository(variables);
    }
}

fn locate_packages(variables: &mut Variables, packages: &Packages, stand_ins: &Path) {
    // uv warns each time that it cannot link from its cache, which is another mount here.
    variables
        .entry("UV_LINK_MODE".into())
        .or_insert_with(|| "copy".into());
    if let Some(file) = &packages.npm_settings {
        replace(variables, "npm_config_userconfig", file.into());
    }
    // pnpm would take the store for one on another disk, and start a second one in the project.
    if let Some(store) = &packages.pnpm_store {
        replace(variables, "npm_config_store_dir", store.into());
        replace(
            variables,
            "npm_config_cache_dir",
            stand_ins.join("pnpm").into(),
        );
    }
    if packages.lacks_go_store() {
        replace(variables, "GOPATH", stand_ins.join("go").into());
        replace(variables, "GOMODCACHE", stand_ins.join("go/pkg/mod").into());
    }
}

/// Also removes the variable in any other case, since npm reads both.
pub(super) fn replace(variables: &mut Variables, name: &str, value: OsString) {
    variables.retain(|other, _| !other.eq_ignore_ascii_case(name));
    variables.insert(name.into(), value);
}

/// `uv run` first rebuilds a project whose manifest has a new file time, as every copy's has, and that needs the
/// network, for which a test run may not ask. So only an install changes an environment that is there.
fn use_installed_packages(variables: &mut Variables, project: &Path) {
    if uses(project, ".venv/pyvenv.cfg") {
        variables
            .entry("UV_NO_SYNC".into())
            .or_insert_with(|| "1".into());
    }
}

/// `go build` would take the placeholder for `.git` for a broken repository, and fail.
fn expect_no_repository(variables: &mut Variables) {
    variables
        .entry("GOFLAGS".into())
        .or_default()
        .push(" -buildvcs=false");
}
