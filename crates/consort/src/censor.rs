//! What keeps secrets out of the files that get passed around: traces and recordings.

use std::path::Path;

use consort_policy::{Mode, Policy, secret_pieces};

use crate::{Client, Error};

/// How the keys of well-known services start. A run may have had one that this process was not given.
const KEY_STARTS: [&str; 6] = ["sk-", "AIza", "gsk_", "xai-", "ghp_", "github_pat_"];
const SHORTEST_KEY: usize = 32;
const SECRET_NAMES: [&str; 6] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "_KEY",
    "CREDENTIAL",
];

pub(crate) struct Censor {
    /// It has no consent in it. Consent lets a model see a secret, and does not cover a file.
    pub policy: Policy,
    values: Vec<String>,
}

impl Censor {
    /// It walks the project at `root`, and so blocks.
    pub fn new(client: &Client, conversation: &str, root: &Path) -> Result<Self, Error> {
        let policy = Policy::new(consort_policy::Settings {
            mode: Mode::Ask,
            root: root.to_owned(),
            allow: Vec::new(),
            ..client.0.policy_settings(conversation)?
        });
        // This walks the project, which the redactor does not.
        policy.hides(root);
        let variables = client
            .options()
            .env
            .iter()
            .filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        let values = variables
            .flat_map(|(name, value)| secrets_of_variable(name, value))
            .map(str::to_owned);
        Ok(Self {
            policy,
            values: values.chain(client.0.secrets.clone()).collect(),
        })
    }

    /// Redacts texts, going by the secret files as they are now.
    pub fn pen(&self) -> impl Fn(&str) -> String + use<> {
        let redactor = self.policy.redactor(&self.values);
        move |text| without_keys(&redactor.redact(text))
    }
}

fn secrets_of_variable<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let is_named_so = SECRET_NAMES
        .iter()
        .any(|part| name.to_ascii_uppercase().contains(part));
    let has_login = value.contains("://") && value.contains('@');
    if (is_named_so || has_login) && !value.starts_with('/') {
        secret_pieces(name, value)
    } else {
        Vec::new()
    }
}

fn without_keys(text: &str) -> String {
    let is_boundary = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
    let mut clean = String::with_capacity(text.len());
    let mut is_escaped = false;
    for piece in text.split_inclusive(is_boundary) {
        let word = piece.trim_end_matches(is_boundary);
        // JSON puts `\n` before a key that starts a line, and a diff puts a minus sign.
        let word = word
            .strip_prefix(['n', 't'])
            .filter(|_| is_escaped)
            .unwrap_or(word)
            .trim_start_matches('-');
        if looks_like_a_key(word) {
            clean += &piece.replace(word, "[redacted key]");
        } else {
            clean += piece;
        }
        is_escaped = piece.ends_with('\\');
    }
    clean
}

fn looks_like_a_key(word: &str) -> bool {
    word.len() >= SHORTEST_KEY
        && KEY_STARTS.iter().any(|start| word.starts_with(start))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::{secrets_of_variable, without_keys};

    #[test]
    fn a_key_is_found_in_prose_json_and_diffs() {
        let key = format!("sk-{}", "Zx9".repeat(12));
        for text in ["use KEY.", r#"{"out":"a\nKEY"}"#, "-KEY\n+KEY", "A=KEY"] {
            assert_eq!(
                without_keys(&text.replace("KEY", &key)),
                text.replace("KEY", "[redacted key]")
            );
        }
        for text in [
            "sk-learn-is-a-long-name-with-no-key-in-it",
            "task-0123456789012345678901234567890123",
        ] {
            assert_eq!(without_keys(text), text);
        }
    }

    #[test]
    fn only_variables_that_hold_a_secret_count() {
        assert_eq!(secrets_of_variable("npm_token", "abc123def"), ["abc123def"]);
        assert_eq!(
            secrets_of_variable("DATABASE_URL", "postgres://app:hunter22@db/app"),
            ["hunter22"]
        );
        for (name, value) in [
            ("POSTGRES_PASSWORD", "postgres"),
            ("MAX_TOKENS", "10000000"),
            ("PASSWORD_STORE", "/home/a/.password-store"),
            ("GITHUB_SHA", "0cc175b9c0f1b6a831c399e2697726610cc175b9"),
        ] {
            assert!(secrets_of_variable(name, value).is_empty(), "{name}");
        }
    }
}
