//! The content of a row.

use serde_json::{Value, json};

use crate::editor::Editor;

pub fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// Markdown.
pub fn words(markdown: &str) -> Value {
    json!({ "type": "content", "content": text_block(markdown) })
}

/// Markdown that shows a text as it is. The fence is longer than any run of backticks inside.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// Nothing, for a blank text.
pub fn verbatim(text: &str) -> Vec<Value> {
    Vec::from_iter((!text.trim().is_empty()).then(|| words(&fenced("", text))))
}

/// With no `old`, the file is new.
pub fn diff(path: String, old: Option<&str>, new: &str) -> Value {
    json!({ "type": "diff", "path": path, "oldText": old, "newText": new })
}

/// The protocol counts lines from 1, in 32 bits, and a model may ask for any.
pub fn location(editor: &Editor, path: &str, line: Option<u64>) -> Value {
    let line = line.map(|line| line.clamp(1, u32::MAX.into()));
    json!({ "path": editor.locate(path), "line": line })
}

/// One hunk of a unified diff.
#[derive(Default)]
pub struct Hunk {
    old: String,
    new: String,
    is_creation: bool,
    /// Where the new file first differs.
    pub line: u64,
}

impl Hunk {
    pub fn all(unified: &str) -> Vec<Self> {
        let (mut hunks, mut last_sign, mut has_differed) = (Vec::<Self>::new(), " ", false);
        for line in unified.split_inclusive('\n') {
            if let Some(place) = line.strip_prefix("@@ -") {
                let start = place
                    .split(['+', ','])
                    .nth(2)
                    .and_then(|start| start.parse().ok());
                let is_creation = unified.starts_with("--- /dev/null");
                hunks.push(Self {
                    is_creation,
                    line: start.unwrap_or(1).max(1),
                    ..Self::default()
                });
                has_differed = false;
            } else if let (Some(hunk), Some((sign, text))) =
                (hunks.last_mut(), line.split_at_checked(1))
            {
                // A backslash says that the line before it has no ending.
                let is_remark = sign == "\\";
                last_sign = if is_remark { last_sign } else { sign };
                has_differed |= last_sign != " ";
                hunk.line += u64::from(!has_differed);
                for (side, other_sign) in [(&mut hunk.old, "+"), (&mut hunk.new, "-")] {
                    match is_remark {
                        _ if last_sign == other_sign => {}
                        true => _ = side.pop(),
                        false => side.push_str(text),
                    }
                }
            }
        }
        hunks
    }

    pub fn content(&self, path: String) -> Value {
        diff(path, (!self.is_creation).then_some(&self.old), &self.new)
    }
}
