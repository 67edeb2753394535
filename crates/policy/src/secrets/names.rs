use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::paths::{file_name, names};
use crate::shell::listed;

/// Only this much of a secret file is looked at.
const MAX_SECRET_BYTES: u64 = 256 * 1024;
const SECRET_NAMES: &str = ".env .envrc .dev.vars .npmrc .netrc _netrc .pypirc .pgpass .git-credentials .htpasswd \
    id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk";
const KEY_EXTENSIONS: &str = "pem key p8 p12 pfx ppk";
/// A file with one of these in its name is opened, to see whether it is a private key. Opening all would take too long.
const KEY_HINTS: &str = "key rsa dsa ed25519 priv ssh deploy ident secret";
const KEY_HINT_EXTENSIONS: &str = "txt asc bak old priv";
const TEMPLATE_WORDS: &str = "example sample template dist defaults schema tpl";
const SOURCE_EXTENSIONS: &str = "ts js mjs cjs py rs go md";
/// Keys here are made for tests, which must be able to read them.
const FIXTURE_FOLDERS: &str =
    "test tests testdata fixtures __fixtures__ __tests__ spec node_modules";

fn extension(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn is_dotenv(name: &str) -> bool {
    [".env.", ".env-", ".env_"]
        .iter()
        .any(|start| name.starts_with(start))
        && !listed(SOURCE_EXTENSIONS, extension(name))
        || name.ends_with(".env")
}

/// Whether this is a file such as `.env.example`, which is written to be shared.
pub fn is_template(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    is_dotenv(&name)
        && name
            .split(['.', '-', '_'])
            .any(|word| listed(TEMPLATE_WORDS, word))
}

/// Whether files of this name usually hold secrets.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    (listed(SECRET_NAMES, &name) || is_dotenv(&name) || listed(KEY_EXTENSIONS, extension(&name)))
        && !is_template(&name)
}

/// Whether a file of this name is worth asking [`holds_secrets`] about.
pub fn may_hold_secrets(name: &str) -> bool {
    is_secret_name(name) || hints_at_key(name)
}

fn hints_at_key(name: &str) -> bool {
    let extension = extension(name.trim_start_matches('.'));
    if !extension.is_empty() && !listed(KEY_HINT_EXTENSIONS, extension) {
        return false;
    }
    let name = name.to_ascii_lowercase();
    KEY_HINTS.split(' ').any(|hint| name.contains(hint))
}

fn starts_with_private_key(path: &Path) -> bool {
    read_start(path, 64)
        .is_some_and(|start| start.starts_with("-----BEGIN") && start.contains("PRIVATE KEY"))
}

/// Whether the file at `path`, which need not exist, is a secret.
pub fn holds_secrets(path: &Path, root: &Path) -> bool {
    let name = file_name(path);
    let is_fixture = || {
        path.strip_prefix(root)
            .is_ok_and(|rest| names(rest).any(|name| listed(FIXTURE_FOLDERS, name)))
    };
    if !is_secret_name(name) || path.is_dir() {
        return name == "environ" && path.starts_with("/proc")
            || hints_at_key(name) && !is_fixture() && starts_with_private_key(path);
    }
    let name = name.to_ascii_lowercase();
    let may_hold = |marks: &[&str]| {
        read_text(path).is_none_or(|text| marks.iter().any(|mark| text.contains(mark)))
    };
    match extension(&name) {
        kind if listed(KEY_EXTENSIONS, kind) && is_fixture() => false,
        // Most of these are certificates or plain settings, which builds need.
        "pem" => may_hold(&["PRIVATE KEY"]),
        "npmrc" => may_hold(&["_auth", "_password", "@"]),
        _ => true,
    }
}

/// The start of a regular file. Some password managers make `.env` a pipe, which would block.
pub fn read_text(path: &Path) -> Option<String> {
    read_start(path, MAX_SECRET_BYTES)
}

fn read_start(path: &Path, most: u64) -> Option<String> {
    let mut bytes = Vec::new();
    path.is_file()
        .then(|| File::open(path))?
        .ok()?
        .take(most)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(consort_common::decode::lossy(&bytes).into_owned())
}
