//! The YAML between two `---` lines at the top of a Markdown file.

use serde_json::{Map, Value};

use crate::{Problem, Source, spelling::same_word};

/// How far down front matter is looked for that should have come first, as below a title or a comment.
const STRAY_LINES: usize = 5;

/// Fields as people write them: a key in any of its spellings, and an empty value as good as none.
#[derive(Default)]
pub(crate) struct Fields(pub Map<String, Value>);

/// The fields, if the file has front matter, and the body.
pub(crate) fn split(source: &Source) -> Result<(Option<Fields>, &str), Problem> {
    let text = source.text.trim_start();
    let is_fence = |line: &str| line.trim_end() == "---";
    let Some((_, rest)) = text.split_once('\n').filter(|(first, _)| is_fence(first)) else {
        if text.starts_with("---\r") {
            return Err(Problem::error(
                &source.path,
                Some(1),
                "its lines end in CR alone; save it with LF or CRLF",
            ));
        }
        let lines: Vec<_> = text
            .lines()
            .take(STRAY_LINES + 1)
            .take_while(|line| !line.starts_with("```"))
            .collect();
        let is_dashes =
            |line: &str| !line.trim().is_empty() && line.trim().chars().all(|c| "-–—".contains(c));
        let is_field = |line: &str| {
            ["name:", "description:"]
                .iter()
                .any(|key| line.starts_with(key))
        };
        if lines
            .windows(2)
            .any(|pair| is_dashes(pair[0]) && is_field(pair[1]))
        {
            return Err(Problem::error(
                &source.path,
                Some(1),
                "front matter must come first, between two lines `---`",
            ));
        }
        return Ok((None, text.trim_end()));
    };
    let mut at = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) {
            return Ok((Some(parse(&rest[..at])), rest[at + line.len()..].trim()));
        }
        at += line.len();
    }
    Err(Problem::error(
        &source.path,
        Some(1),
        "the front matter never ends; add a line `---` after its last field",
    ))
}

/// Descriptions often hold `: ` or quotes that YAML forbids, and other agents load such files. So where the whole is
/// not YAML, each field is read alone, and one that still is not counts as plain text.
fn parse(yaml: &str) -> Fields {
    if let Ok(fields) = serde_saphyr::from_str(yaml) {
        return Fields(fields);
    }
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in yaml.lines().filter(|line| !line.starts_with('#')) {
        let is_key = |key: &str| {
            !key.is_empty()
                && key
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        match (
            line.split_once(':')
                .filter(|(key, _)| is_key(key.trim_end())),
            entries.last_mut(),
        ) {
            (Some((key, value)), _) => entries.push((key.trim_end(), value.to_owned())),
            (None, Some((_, value))) => {
                let content = line.trim_start_matches('\t');
                value.extend(["\n", &"  ".repeat(line.len() - content.len()), content]);
            }
            (None, None) => {}
        }
    }
    let mut fields = Map::new();
    for (key, value) in entries {
        let alone = serde_saphyr::from_str::<Map<String, Value>>(&format!("value: {value}"));
        let value = alone
            .ok()
            .and_then(|mut alone| alone.remove("value"))
            .unwrap_or_else(|| value.trim().into());
        // A later "key" is more likely a line of an example inside the description.
        fields.entry(key).or_insert(value);
    }
    Fields(fields)
}

impl Fields {
    pub fn get(&self, key: &str) -> Option<&Value> {
        let value = self.0.iter().find(|(name, _)| same_word(name, key))?.1;
        (!value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()))
            .then_some(value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(text)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        flag(self.get(key)?)
    }

    /// A YAML list, or text with commas between its items. Commas inside brackets divide nothing.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        Some(match self.get(key)? {
            Value::Array(items) => items
                .iter()
                .filter(|item| !item.is_null())
                .map(text)
                .collect(),
            other => items(&text(other), |c| matches!(c, ',' | ';' | '\n')),
        })
    }
}

pub(crate) fn items(text: &str, is_divider: impl Fn(char) -> bool) -> Vec<String> {
    let mut depth = 0_usize;
    let divides = |c: char| {
        depth = match c {
            '(' | '{' => depth + 1,
            ')' | '}' => depth.saturating_sub(1),
            _ => depth,
        };
        depth == 0 && is_divider(c)
    };
    let text = text
        .strip_prefix('[')
        .and_then(|text| text.strip_suffix(']'))
        .unwrap_or(text);
    let bare = text
        .split(divides)
        .map(|item| item.trim().trim_matches(['"', '\'', '“', '”', '‘', '’']));
    bare.filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

pub(crate) fn flag(value: &Value) -> Option<bool> {
    match text(value).to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        // As in `argument-hint: [file]`.
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(text).collect::<Vec<_>>().join(", ")
        ),
        other => other.to_string(),
    }
}
