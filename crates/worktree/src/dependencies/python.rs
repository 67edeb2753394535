//! Virtual environments and editable installs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::disk::{bytes_of, children, name_of};
use crate::repo::Repo;

/// Older kernels read no more of a `#!` line.
const MAX_SHEBANG_BYTES: usize = 127;

pub(super) fn is_environment(path: &Path) -> bool {
    path.join("pyvenv.cfg").is_file()
}

/// The name of the virtual environment in `folder`, if it has a usual one.
pub fn python_environment(folder: &Path) -> Option<&'static str> {
    [".venv", "venv", "env"]
        .into_iter()
        .find(|name| is_environment(&folder.join(name)))
}

/// Whether there is a virtual environment in `folder`, or in one directly inside it.
pub(super) fn has_environment_near(folder: &Path) -> bool {
    python_environment(folder).is_some()
        || children(folder)
            .iter()
            .any(|child| python_environment(child).is_some())
}

/// Whether the file is one by which an editable install finds its sources.
pub(super) fn locates_sources(path: &Path) -> bool {
    let name = name_of(path);
    let is_finder = name.starts_with('_') && name.contains("editable") && name.ends_with(".py");
    is_finder || name.ends_with(".pth") || name.ends_with(".egg-link") || name == "direct_url.json"
}

/// A `#!` line cannot hold a long path or one with a space, so such a script starts through `sh`.
pub(super) fn with_usable_shebang(script: Vec<u8>, top: &Path) -> Vec<u8> {
    let (line, rest) = script.split_at(
        script
            .iter()
            .position(|&byte| byte == b'\n')
            .unwrap_or(script.len()),
    );
    let program = line
        .strip_prefix(b"#!")
        .and_then(|program| program.strip_prefix(bytes_of(top)));
    let Some(tail) = program
        .and_then(|tail| str::from_utf8(tail).ok())
        .filter(|tail| tail.contains("/python"))
    else {
        return script;
    };
    if line.len() <= MAX_SHEBANG_BYTES && !bytes_of(top).contains(&b' ') {
        return script;
    }
    let top = top.to_string_lossy().replace('\'', r#"'"'"'"#);
    // To Python the second and third lines are a string.
    [
        format!("#!/bin/sh\n'''exec' '{top}'{tail} \"$0\" \"$@\"\n' '''").as_bytes(),
        rest,
    ]
    .concat()
}

/// The tree's folders to put on `PYTHONPATH`, for an interpreter outside the project whose editable installs name the
/// user's sources.
pub(super) fn import_paths(repo: &Repo, top: &Path, environments: &[PathBuf]) -> Vec<PathBuf> {
    let versions = environments
        .iter()
        .flat_map(|environment| children(&environment.join("lib")));
    let files = versions.flat_map(|version| children(&version.join("site-packages")));
    let mut paths = Vec::new();
    for file in files.filter(|file| locates_sources(file)) {
        let text = fs::read_to_string(&file).unwrap_or_default();
        let named = text
            .split(['\n', '\r', '\'', '"'])
            .filter_map(|part| Path::new(part).strip_prefix(&repo.top).ok());
        // A finder names a package, where a `.pth` file names the folder that holds it.
        let is_finder = name_of(&file).ends_with(".py");
        paths.extend(
            named
                .filter_map(|path| if is_finder { path.parent() } else { Some(path) })
                .map(|p| top.join(p)),
        );
    }

    paths.dedup();

    let root = top.join(&repo.prefix);
    if paths.is_empty()
        && ["pyproject.toml", "setup.py", "setup.cfg"]
            .iter()
            .any(|name| root.join(name).exists())
    {
        let has_package = |dir: &PathBuf| {
            children(dir)
                .iter()
                .any(|child| child.join("__init__.py").exists())
        };
        paths.extend([root.join("src"), root].into_iter().find(has_package));
    }
    paths
}
