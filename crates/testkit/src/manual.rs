//! The project's own documents, read so that tests can try their examples.

use std::{fs, path::PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::in_checkout;

const MANUAL_FOLDERS: [&str; 3] = ["docs", "docs/guide", "docs/reference"];

const OUTSIDE_DOCS: [&str; 5] = [
    "README.md",
    "CONTRIBUTING.md",
    "CHANGELOG.md",
    "examples/README.md",
    "sdk/node/README.md",
];

/// One Markdown file.
#[derive(Default)]
pub struct Page {
    /// Where it is.
    pub path: PathBuf,
    /// Each fenced block's opening words, such as `toml`, and its text.
    pub blocks: Vec<(String, String)>,
    /// The code within sentences and tables.
    pub spans: Vec<String>,
    /// Where its links and pictures point.
    pub links: Vec<String>,
    /// The names that GitHub gives its headings.
    pub anchors: Vec<String>,
}

impl Page {
    /// The README, the manual and the other documents.
    pub fn all() -> Vec<Self> {
        let manual = MANUAL_FOLDERS
            .into_iter()
            .flat_map(|folder| fs::read_dir(in_checkout(folder)).unwrap())
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "md"));
        OUTSIDE_DOCS
            .into_iter()
            .map(in_checkout)
            .chain(manual)
            .map(Self::read)
            .collect()
    }

    /// Panics if the file cannot be read.
    pub fn read(path: PathBuf) -> Self {
        let source =
            fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let mut page = Self {
            path,
            ..Self::default()
        };
        let mut info = String::new();
        let mut text = String::new();
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(words))) => {
                    info = words.to_string();
                    text.clear();
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Text(piece) => text.push_str(&piece),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(code.to_string());
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((std::mem::take(&mut info), text.clone()));
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                _ => {}
            }
        }
        page
    }
}

fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(' ', "-")
        .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}
