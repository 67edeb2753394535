//! The usual places of credentials outside a project. The file tools, the finder and the sandbox all go by this list.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::wsl::windows_profiles;

/// In the home folder. Those under `.config` and `.cargo` also move with their variables.
const IN_HOME: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".password-store",
    ".aws",
    ".azure",
    ".oci",
    ".kube",
    ".docker/config.json",
    ".git-credentials",
    ".vault-token",
    ".pgpass",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".config/containers/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".config/chromium",
    ".config/google-chrome",
    ".mozilla",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/fish/fish_history",
    ".bash_history",
    ".zsh_history",
    "Library/Keychains",
    "Library/Cookies",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
];

/// Files that tools open as they start. Shell profiles are here because people export their keys in them.
const OPENED_AT_START: &[&str] = &[
    ".netrc",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".my.cnf",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".config/fish/config.fish",
    ".config/fish/fish_variables",
];

/// The profiles in the home folder that Bash may be able to run. They are opened at start too.
pub const PROFILES: &[&str] = &[
    ".bashrc",
    ".bash_profile",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
];

/// In a Windows profile, besides the others. Browsers and most tools keep their credentials under `AppData`.
const IN_WINDOWS_PROFILE: &[&str] = &["AppData", "_netrc"];

/// Found once, because WSL is slow to look at Windows' files.
static ON_WINDOWS_DRIVES: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| on_windows_drives(&fs::read_to_string("/proc/mounts").unwrap_or_default()));

const MOVED_BY: &[(&str, &str)] = &[(".config/", "XDG_CONFIG_HOME"), (".cargo/", "CARGO_HOME")];

/// Variables that name credential files or folders.
const NAMED_BY: &[&str] = &[
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GNUPGHOME",
    "KUBECONFIG",
    "XAUTHORITY",
];

/// Root owns these, and so could read them without any capability.
const ROOTS_OWN: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];

/// A file or folder that holds credentials, if it exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Absolute. Links have not been followed.
    pub path: PathBuf,
    /// Whether tools open it as they start, and would fail if they could not.
    pub is_opened_at_start: bool,
}

/// The places for a user with this `home`, whose environment `variable` looks up. Only a process's first call does I/O.
pub fn places(home: Option<&Path>, variable: impl Fn(&str) -> Option<PathBuf>) -> Vec<Place> {
    let mut places = Vec::new();
    let mut add = |path: PathBuf, is_opened_at_start: bool| {
        // People switch such files off by pointing them at /dev/null, which must stay usable.
        if path.is_absolute() && !path.starts_with("/dev") {
            places.push(Place {
                path,
                is_opened_at_start,
            });
        }
    };
    for (names, is_opened_at_start) in [(IN_HOME, false), (OPENED_AT_START, true), (PROFILES, true)]
    {
        for name in names {
            if let Some(home) = home {
                add(home.join(name), is_opened_at_start);
            }
            for (prefix, moved_by) in MOVED_BY {
                if let Some(rest) = name.strip_prefix(prefix)
                    && let Some(folder) = variable(moved_by)
                {
                    add(folder.join(rest), is_opened_at_start);
                }
            }
        }
    }
    for list in NAMED_BY.iter().filter_map(|name| variable(name)) {
        for path in std::env::split_paths(&list) {
            add(path, false);
        }
    }
    for path in ON_WINDOWS_DRIVES.iter() {
        add(path.clone(), false);
    }
    if rustix::process::geteuid().is_root() {
        for path in ROOTS_OWN {
            add(path.into(), false);
        }
    }
    places
}

/// The places that exist in the Windows profiles of WSL, given the text of `/proc/mounts`.
fn on_windows_drives(mounts: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for profile in windows_profiles(mounts) {
        let entries = fs::read_dir(&profile).into_iter().flatten().flatten();
        let present: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        for name in [IN_HOME, OPENED_AT_START, PROFILES, IN_WINDOWS_PROFILE].concat() {
            let path = profile.join(name);
            if present.iter().any(|it| Path::new(name).starts_with(it)) && path.exists() {
                found.push(path);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_credentials_of_windows_profiles_are_found_wherever_wsl_mounts_a_drive() {
        let temporary = tempfile::tempdir().unwrap();
        let profile = temporary.path().join("my drives/c/Users/A User");
        for name in [".ssh", ".aws", "AppData", ".config/other", "Documents"] {
            fs::create_dir_all(profile.join(name)).unwrap();
        }
        fs::write(profile.join(".npmrc"), "").unwrap();
        let drive = format!(r"{}/my\040drives/c", temporary.path().display());

        for mount in [
            format!(r"C:\134 {drive} 9p rw,dirsync,aname=drvfs;path=C:\;uid=1000 0 0"),
            format!("drvfs {drive} 9p rw,noatime 0 0"),
            format!(r"C:\134 {drive} drvfs rw,noatime 0 0"),
        ] {
            assert_eq!(
                on_windows_drives(&format!("proc /proc proc rw 0 0\n{mount}\n")),
                [".ssh", ".aws", ".npmrc", "AppData"].map(|name| profile.join(name))
            );
        }
        let elsewhere = on_windows_drives(&format!("/dev/sdb {drive} ext4 rw 0 0\n"));
        assert_eq!(elsewhere, Vec::<PathBuf>::new());
    }
}
