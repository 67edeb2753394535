//! Gathers what a redactor must know from a project's files and environment.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use consort_secrets::{Known, PublicTest, Redactor, Settings};

use super::names::read_text;
use super::values::{
    key_lines, login_secret, looks_ordinary, pairs, secret_pieces, variable_pieces,
};
use crate::paths::file_name;

const PROVIDER_KEY: &str = "provider key";

/// What a redactor is made from, besides the environment.
#[derive(Default, PartialEq)]
pub struct Sources {
    /// Those of providers.
    pub keys: Vec<String>,
    /// Secret files without consent.
    pub hidden: Vec<PathBuf>,
    /// Files whose secrets the user has consented to show.
    pub shown: Vec<PathBuf>,
    pub templates: Vec<PathBuf>,
    /// No secret as a whole, but a remote's address may hold a token, which `git remote -v` prints.
    pub git_config: Option<PathBuf>,
}

impl Sources {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let secret = self.hidden.iter().chain(&self.shown);
        secret.chain(&self.templates).chain(&self.git_config)
    }

    pub fn redactor(
        &self,
        variables: &[(String, String)],
        by_shape: bool,
        is_public: PublicTest,
    ) -> Redactor {
        let read_all = |paths: &[PathBuf]| -> Vec<String> {
            paths.iter().filter_map(|path| read_text(path)).collect()
        };
        let examples = read_all(&self.templates);
        let mut in_examples = HashSet::new();
        for (name, value) in examples.iter().flat_map(|text| pairs(text)) {
            in_examples.extend(secret_pieces(&name, &value).into_iter().map(str::to_owned));
            in_examples.insert(value);
        }

        let mut known = Vec::new();
        let mut add = |label: &str, value: &str, may_be_public: bool| {
            if !(may_be_public && in_examples.contains(value)) {
                known.push(Known {
                    value: value.to_owned(),
                    label: label.to_owned(),
                    looks_ordinary: may_be_public && looks_ordinary(value),
                });
            }
        };
        // Not every redactor is given the keys.
        let mut other_labels = HashSet::from([PROVIDER_KEY.to_owned()]);
        for (name, value) in self.hidden.iter().flat_map(|path| entries(path)) {
            for piece in secret_pieces(&name, &value) {
                add(&name, piece, true);
            }
        }
        // The history may hold markers from before the consent.
        other_labels.extend(
            self.shown
                .iter()
                .flat_map(|path| entries(path))
                .map(|(name, _)| name),
        );
        for credential in self
            .git_config
            .iter()
            .flat_map(|path| git_credentials(path))
        {
            add("git credential", &credential, true);
        }
        for key in self.keys.iter().map(|key| key.trim()) {
            // Local servers take stand-in keys such as `x` or `ollama`.
            if key.len() >= 8 || !key.chars().all(char::is_alphabetic) {
                add(PROVIDER_KEY, key, false);
            }
        }
        for (name, value) in variables {
            for piece in variable_pieces(name, value) {
                add(name, piece, true);
            }
        }
        Redactor::new(Settings {
            by_shape,
            known,
            shown: read_all(&self.shown),
            examples,
            other_labels,
            is_public: Some(is_public),
        })
    }
}

fn git_credentials(config: &Path) -> Vec<String> {
    let mut credentials = Vec::new();
    for line in read_text(config).unwrap_or_default().lines() {
        credentials.extend(login_secret(line).map(str::to_owned));
        if line
            .trim_start()
            .to_ascii_lowercase()
            .starts_with("extraheader")
        {
            credentials.extend(line.split_whitespace().next_back().map(str::to_owned));
        }
    }
    credentials
}

/// A file's values with their names. Those that have none, such as the lines of a key, take the file's.
fn entries(path: &Path) -> Vec<(String, String)> {
    let text = read_text(path).unwrap_or_default();
    let name = file_name(path);
    if name == ".pgpass" {
        let passwords = text.lines().filter_map(|line| line.splitn(5, ':').nth(4));
        return passwords
            .map(|password| ("password".to_owned(), password.to_owned()))
            .collect();
    }
    let is_key = text.trim_start().starts_with("-----BEGIN");
    let unnamed = key_lines(&text).filter(|line| is_key || !line.contains(['=', ' ']));
    let addresses = text
        .lines()
        .filter(|line| line.contains("://") && !line.contains(['=', ' ']));
    let unnamed = unnamed
        .chain(addresses)
        .map(|line| (name.to_owned(), line.to_owned()));
    if is_key {
        unnamed.collect()
    } else {
        pairs(&text).into_iter().chain(unnamed).collect()
    }
}
