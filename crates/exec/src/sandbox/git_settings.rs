//! The settings that git needs in the sandbox. They go in variables, on top of the user's own.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;

use super::git::Repository;
use super::rules::{Access, Rules};
use crate::Settings;
use crate::environment::Variables;
use crate::invocation::{failed_to, make_private_dir};

/// The filter of the files that the sandbox hides. It fails, so git cannot store what stands in for one.
pub(super) const HIDDEN_FILTER: &str = "consort-hidden";
const REFUSE_HIDDEN: &str = "echo %f: Permission denied >&2; false";

/// Sets git's variables, and adds the file that they may name to `rules`.
pub(super) fn adapt(
    variables: &mut Variables,
    settings: &Settings,
    rules: &mut Rules,
) -> io::Result<()> {
    if !rules.open_repositories.is_empty() {
        // Housekeeping destroys unreachable objects, which nobody has agreed to.
        add(variables, "gc.auto", "0");
        add(variables, "maintenance.auto", "false");
        for (key, value) in [
            ("clean", REFUSE_HIDDEN),
            ("smudge", "cat"),
            ("required", "true"),
        ] {
            add(variables, format!("filter.{HIDDEN_FILTER}.{key}"), value);
        }
    }
    let git_dirs = read_only_with_lfs(rules);
    if !git_dirs.is_empty() {
        let file = write_lfs_settings(settings)?;
        rules.set(&file, Access::Read);
        // The condition spares a repository that the command makes, whose files must be stored for good.
        for git_dir in git_dirs {
            let mut key = b"includeIf.gitdir:".to_vec();
            key.extend(as_pattern(&git_dir));
            key.extend(b".path");
            add(variables, key.to_os_str_lossy(), &file);
        }
    }
    Ok(())
}

fn add(variables: &mut Variables, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
    let count = variables.get(OsStr::new("GIT_CONFIG_COUNT"));
    let index: usize = count.and_then(|it| it.to_str()?.parse().ok()).unwrap_or(0);
    let mut set = |name: String, value: OsString| variables.insert(name.into(), value);
    set(format!("GIT_CONFIG_KEY_{index}"), key.as_ref().into());
    set(format!("GIT_CONFIG_VALUE_{index}"), value.as_ref().into());
    set("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into());
}

/// The git folders, submodules' too, that use LFS and cannot be written to.
fn read_only_with_lfs(rules: &Rules) -> BTreeSet<PathBuf> {
    let mut git_dirs = BTreeSet::new();
    for outer in &rules.repositories {
        for repository in [outer.clone()].into_iter().chain(outer.submodules()) {
            if uses_lfs(&repository) && rules.access(&repository.common_dir) == Access::Read {
                git_dirs.insert(repository.git_dir);
            }
        }
    }
    git_dirs
}

fn uses_lfs(repository: &Repository) -> bool {
    repository.common_dir.join("lfs").is_dir()
        || consort_git::read_small(&repository.root.join(".gitattributes"))
            .is_some_and(|text| text.contains_str("filter=lfs"))
}

/// Git LFS stores a file even when git only wants to compare it, so it gets a store in scratch space.
fn write_lfs_settings(settings: &Settings) -> io::Result<PathBuf> {
    let store = settings.scratch.join("git-lfs");
    let quoted = store.as_os_str().as_encoded_bytes();
    let quoted = quoted.replace("\\", "\\\\").replace("\"", "\\\"");
    let text = [&b"[lfs]\n\tstorage = \""[..], &quoted, b"\"\n"].concat();

    // It lies where no agent can write, since git would run what it names.
    let folder = settings.state.join("git");
    let name = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
    let file = folder.join(format!("lfs-{name:016x}"));
    if !file.exists() {
        make_private_dir(&folder)?;
        let draft = folder.join(format!("draft-{:016x}", fastrand::u64(..)));
        fs::write(&draft, text).map_err(failed_to("write", &draft))?;
        fs::rename(&draft, &file).map_err(failed_to("write", &file))?;
    }
    Ok(file)
}

/// A pattern of git's that matches `path`, and that fits in one word of one line.
pub(super) fn as_pattern(path: &Path) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'\\' | b'*' | b'?' | b'[' => pattern.extend([b'\\', byte]),
            _ if byte.is_ascii_whitespace() => pattern.extend(b"[[:space:]]"),
            _ => pattern.push(byte),
        }
    }
    pattern
}
