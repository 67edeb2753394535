//! From the editor's content blocks to a prompt.

use std::path::PathBuf;

use consort::{
    MAX_PROMPT_BYTES, Session,
    protocol::{Part, Prompt},
};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::{
    editor::Editor,
    rpc::{Fault, parse},
};

#[derive(Deserialize)]
struct Params {
    prompt: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
enum Block {
    Text { text: String },
    Image { data: String, uri: Option<String> },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

/// A mention stays where it was typed, as `@path`. What it holds follows the text.
pub fn read(params: Value, editor: &Editor, session: &Session) -> Result<Prompt, Fault> {
    let (mut prompt, mut follows_mention) = (Prompt::default(), false);
    for block in parse::<Params>(params)?.prompt {
        let is_mention = !matches!(block, Block::Text { .. });
        let words = match block {
            Block::Text { text } => text,
            Block::Image { data, uri } => {
                let path = uri.as_deref().and_then(|uri| identify(uri, editor).1);
                prompt
                    .content
                    .push(session.attach_bytes("the picture", path.as_deref(), &data)?);
                continue;
            }
            Block::ResourceLink { uri } => format!("@{}", identify(&uri, editor).0),
            Block::Resource {
                resource: Resource { uri, text, blob },
            } => {
                let (name, path) = identify(&uri, editor);
                prompt.content.push(match (text, blob) {
                    (Some(text), _) => session.attach_text(&name, path.as_deref(), &text),
                    (None, Some(blob)) => session.attach_bytes(&name, path.as_deref(), &blob)?,
                    (None, None) => {
                        return Err(Fault::invalid("A resource needs `text` or `blob`."));
                    }
                });
                format!("@{name}")
            }
        };
        let is_word = |edge: Option<char>| edge.is_some_and(|edge| !edge.is_whitespace());
        let runs_on = match follows_mention && !is_mention {
            true => words.starts_with(char::is_alphanumeric),
            false => is_word(prompt.text.chars().next_back()) && is_word(words.chars().next()),
        };
        prompt.text.extend(runs_on.then_some(' '));
        prompt.text += &words;
        follows_mention = is_mention;
    }
    if prompt.text.trim().is_empty() && prompt.content.is_empty() {
        return Err(Fault::invalid("The prompt is empty."));
    }
    let attached = prompt.content.iter().map(|part| {
        if let Part::Text { text, .. } = part {
            text.len()
        } else {
            0
        }
    });
    if attached.sum::<usize>() > MAX_PROMPT_BYTES {
        let limit = MAX_PROMPT_BYTES >> 20;
        return Err(Fault::invalid(format!(
            "The attached text is over the limit of {limit} MiB. Name the files instead."
        )));
    }
    Ok(prompt)
}

/// A resource's name for the model and, if it is a file, its path. A fragment such as `#L3:9` marks a selection.
fn identify(uri: &str, editor: &Editor) -> (String, Option<PathBuf>) {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    let Some(path) = url.as_ref().and_then(|url| url.to_file_path().ok()) else {
        return (uri.to_owned(), None);
    };
    let selection = url
        .as_ref()
        .and_then(Url::fragment)
        .map(|lines| format!("#{lines}"))
        .unwrap_or_default();
    let name = Some(editor.relative(&path).to_string_lossy())
        .filter(|name| !name.is_empty())
        .unwrap_or(".".into());
    (format!("{name}{selection}"), Some(path))
}
