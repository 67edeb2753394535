use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::GIT_CONFIG;
use super::names::read_text;
use super::values::{key_lines, login_secret, pairs, secret_pieces, variable_pieces};
use crate::paths::file_name;

/// Shorter values count only as whole words, because they may be part of some identifier by chance.
const DISTINCTIVE_LENGTH: usize = 12;

/// Replaces secret values with `[redacted NAME]`. Cheap to clone.
#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<Secrets>>);

struct Secrets {
    values: AhoCorasick,
    names: Vec<String>,
}

impl Redactor {
    /// Hides `keys`, and the secrets in `variables` and `files` that no template holds.
    pub(crate) fn new(
        keys: &[String],
        variables: &[(String, String)],
        files: &[PathBuf],
        templates: &[PathBuf],
    ) -> Redactor {
        let shared: Vec<_> = templates
            .iter()
            .filter_map(|path| read_text(path))
            .flat_map(|text| pairs(&text))
            .collect();
        let pieces = shared
            .iter()
            .flat_map(|(name, value)| secret_pieces(name, value));
        let public: HashSet<&str> = shared
            .iter()
            .map(|(_, value)| value.as_str())
            .chain(pieces)
            .collect();
        let mut secrets = BTreeMap::new();
        for (name, value) in files.iter().flat_map(|path| entries(path)) {
            for piece in secret_pieces(&name, &value)
                .into_iter()
                .filter(|piece| !public.contains(piece))
            {
                secrets
                    .entry(piece.to_owned())
                    .or_insert_with(|| name.clone());
            }
        }
        // Local servers take stand-in keys such as `x` or `ollama`.
        let is_stand_in =
            |key: &str| key.len() < 4 || key.len() < 8 && key.chars().all(char::is_alphabetic);
        for key in keys
            .iter()
            .map(|key| key.trim())
            .filter(|key| !is_stand_in(key))
        {
            secrets
                .entry(key.to_owned())
                .or_insert_with(|| "provider key".to_owned());
        }
        for (name, value) in variables {
            for piece in variable_pieces(name, value)
                .into_iter()
                .filter(|piece| !public.contains(piece))
            {
                secrets
                    .entry(piece.to_owned())
                    .or_insert_with(|| name.clone());
            }
        }
        Redactor((!secrets.is_empty()).then(|| {
            let values =
                AhoCorasick::new(secrets.keys()).expect("secret files are read up to a limit");
            Arc::new(Secrets {
                values,
                names: secrets.into_values().collect(),
            })
        }))
    }

    /// `text` without secrets; borrowed if it had none.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(secrets) = &self.0 else {
            return text.into();
        };
        let stands_alone = |found: &aho_corasick::Match| {
            !text[..found.start()].ends_with(char::is_alphanumeric)
                && !text[found.end()..].starts_with(char::is_alphanumeric)
        };
        let overlapping = secrets.values.find_overlapping_iter(text);
        let mut found: Vec<_> = overlapping
            .filter(|found| found.len() >= DISTINCTIVE_LENGTH || stands_alone(found))
            .collect();
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|found| (found.start(), std::cmp::Reverse(found.end())));
        let mut redacted = String::with_capacity(text.len());
        let mut at = 0;
        for found in found {
            if found.start() >= at {
                redacted.extend([
                    &text[at..found.start()],
                    "[redacted ",
                    &secrets.names[found.pattern()],
                    "]",
                ]);
            }
            at = at.max(found.end());
        }
        (redacted + &text[at..]).into()
    }

    /// Redacts every string in `value`, object keys included.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.redact(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => {
                if fields
                    .keys()
                    .any(|key| matches!(self.redact(key), Cow::Owned(_)))
                {
                    let old = std::mem::take(fields);
                    fields.extend(
                        old.into_iter()
                            .map(|(key, value)| (self.redact(&key).into_owned(), value)),
                    );
                }
                fields
                    .values_mut()
                    .for_each(|value| self.redact_json(value));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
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
    if path.ends_with(GIT_CONFIG) {
        let headers = text.lines().filter(|line| {
            line.trim_start()
                .to_ascii_lowercase()
                .starts_with("extraheader")
        });
        let tokens = headers.filter_map(|line| line.split_whitespace().next_back());
        let secrets = text.lines().filter_map(login_secret).chain(tokens);
        return secrets
            .map(|secret| ("git credential".to_owned(), secret.to_owned()))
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

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
