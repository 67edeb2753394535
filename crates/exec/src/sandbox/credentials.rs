//! The usual places of credentials.

use std::path::PathBuf;

use super::rules::Access;
use crate::Settings;

/// In the home folder. Those under `.config` and `.cargo` also move with their variables.
const HIDDEN: &[&str] = &[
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
const BLANK: &[&str] = &[
    ".netrc",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".my.cnf",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".config/fish/config.fish",
    ".config/fish/fish_variables",
];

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

pub(super) fn existing(settings: &Settings) -> Vec<(PathBuf, Access)> {
    let variable = |wanted: &str| {
        settings
            .env
            .iter()
            .rfind(|(name, _)| name == wanted)
            .map(|(_, value)| value)
    };
    let mut found = Vec::new();
    for (names, access) in [(HIDDEN, Access::Hidden), (BLANK, Access::Blank)] {
        for name in names {
            let moved = MOVED_BY.iter().find_map(|(prefix, by)| {
                Some(PathBuf::from(variable(by)?).join(name.strip_prefix(prefix)?))
            });
            found.extend(
                settings
                    .home
                    .iter()
                    .map(|home| home.join(name))
                    .chain(moved)
                    .map(|path| (path, access)),
            );
        }
    }
    let named = NAMED_BY
        .iter()
        .filter_map(|name| variable(name))
        .flat_map(std::env::split_paths);
    let roots = ROOTS_OWN
        .iter()
        .filter(|_| rustix::process::geteuid().is_root())
        .map(PathBuf::from);
    found.extend(named.chain(roots).map(|path| (path, Access::Hidden)));
    // People switch such files off by pointing them at /dev/null, which must stay usable.
    found.retain(|(path, _)| {
        path.is_absolute() && path.metadata().is_ok_and(|it| it.is_file() || it.is_dir())
    });
    found
}
