//! A server's result, as scripts and the model get it.

use base64::{Engine, prelude::BASE64_STANDARD};
use consort_engine::ToolOutput;
use consort_files::{Content, Window};
use consort_protocol::Part;
use serde_json::{Value, json};

/// The most of one result that the model reads.
pub const MAX_TEXT_BYTES: usize = 50_000;
/// The most of one result that a script gets.
const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_IMAGES: usize = 8;
/// How far back a cut looks for the end of a word.
const LONGEST_WORD: usize = 400;

/// Reads the JSON of a `tools/call` result.
pub(crate) fn of(result: Value) -> ToolOutput {
    let blocks = result["content"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    let is_error = result["isError"] == true;
    let mut media = Vec::new();
    let mut texts: Vec<String> = blocks.iter().map(|block| read(block, &mut media)).collect();
    let structured = result
        .get("structuredContent")
        .filter(|structured| !structured.is_null());
    let value = match (&texts[..], structured) {
        ([], Some(structured)) => structured.clone(),
        ([only], _) => only.as_str().into(),
        (all, _) => all.into(),
    };
    // Servers are meant to repeat structured content as text, and most do.
    if let Some(structured) = structured.filter(|structured| !repeats(structured, &texts, blocks)) {
        texts.push(structured.to_string());
    }
    let text = clip(&texts.join("\n"), MAX_TEXT_BYTES);
    if is_error {
        return ToolOutput::error(if text.trim().is_empty() {
            "The tool failed and gave no reason."
        } else {
            &text
        });
    }
    let whole = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let value = if whole.len() > MAX_VALUE_BYTES {
        clip(&whole, MAX_VALUE_BYTES).into()
    } else {
        value
    };
    ToolOutput {
        media,
        ..ToolOutput::new(
            value,
            if text.trim().is_empty() {
                "(no output)"
            } else {
                &text
            },
        )
    }
}

/// A block as text. A picture also goes to `media`.
fn read(block: &Value, media: &mut Vec<Part>) -> String {
    let body = block.get("resource").unwrap_or(block);
    let field = |key: &str| body[key].as_str();
    let about: Vec<&str> = ["name", "uri", "mimeType", "description"]
        .into_iter()
        .filter_map(field)
        .collect();
    let label = format!(
        "{}: {}",
        block["type"].as_str().unwrap_or("content"),
        about.join(", ")
    );
    match (field("text"), field("data").or(field("blob"))) {
        (Some(text), _) if about.is_empty() => text.to_owned(),
        (Some(text), _) => format!("[{label}]\n{text}"),
        (None, Some(data)) => match attach(data, media) {
            Ok(text) => format!("[{label}]{text}"),
            Err(why) => format!("[{label}; left out: {why}]"),
        },
        (None, None) => format!("[{label}]"),
    }
}

/// Judges data by its content, since one picture that a provider refuses would fail every later request.
fn attach(data: &str, media: &mut Vec<Part>) -> Result<String, String> {
    let bytes = BASE64_STANDARD
        .decode(data.replace(['\r', '\n'], ""))
        .map_err(|_| "it is not base64")?;
    if let Some(text) = str::from_utf8(&bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
    {
        return Ok(format!("\n{text}"));
    }
    match Content::of(bytes, Window::default()).map_err(|error| error.message)? {
        Content::Image(_) if media.len() == MAX_IMAGES => {
            Err(format!("a result holds at most {MAX_IMAGES} images"))
        }
        Content::Image(image) => {
            media.push(Part::Media {
                data: BASE64_STANDARD.encode(image.bytes),
                media_type: image.media_type.to_owned(),
            });
            Ok(String::new())
        }
        Content::Text(_) | Content::Binary { .. } => {
            Err("it is neither UTF-8 nor a PNG, JPEG, GIF or WebP image".into())
        }
    }
}

/// Whether structured content says what the blocks do, perhaps wrapped in one field.
fn repeats(structured: &Value, texts: &[String], blocks: &[Value]) -> bool {
    let inner = structured
        .as_object()
        .filter(|fields| fields.len() == 1)
        .and_then(|fields| fields.values().next());
    let parsed: Vec<Value> = texts
        .iter()
        .map(|text| serde_json::from_str(text).unwrap_or_else(|_| json!(text)))
        .collect();
    [Some(structured), inner]
        .into_iter()
        .flatten()
        .any(|value| {
            parsed.contains(value)
                || texts.iter().any(|text| value == text)
                || value
                    .as_array()
                    .is_some_and(|items| !items.is_empty() && (*items == parsed || items == blocks))
        })
}

/// At most `limit` bytes of `text`, and a note of the rest. It ends between words, so that no key is left half shown
/// and therefore unrecognised.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(limit)];
    let gap = head.rfind(|letter: char| letter.is_whitespace() || matches!(letter, '"' | ','));
    let head = gap
        .filter(|gap| head.len() - gap <= LONGEST_WORD)
        .map_or(head, |gap| &head[..gap]);
    format!("{head}\n[cut: {} more bytes]", text.len() - head.len())
}
