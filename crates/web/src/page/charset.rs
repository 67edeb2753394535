//! The encoding that a page declares in its own text.

use encoding_rs::Encoding;
use htmd::{HtmlToMarkdown, node::Node};

/// The standard asks for a declaration in the first 1,024 bytes, and browsers forgive a later one.
const BYTES_SEARCHED: usize = 4096;

/// The encoding in the XML declaration or the first `<meta>` that names one.
pub fn declared_in(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(BYTES_SEARCHED)]);
    let declared = in_xml_declaration(&start).or_else(|| in_meta(&start))?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Some(declared.output_encoding())
}

fn in_xml_declaration(start: &str) -> Option<&'static Encoding> {
    let (declaration, _) = start.strip_prefix("<?xml")?.split_once("?>")?;
    named_after("encoding", declaration)
}

fn in_meta(start: &str) -> Option<&'static Encoding> {
    let tree = HtmlToMarkdown::new().html_to_tree(start).ok()?;
    let meta = tree.root().find(|node| declared_by(node).is_some())?;
    declared_by(&meta)
}

fn declared_by(node: &Node) -> Option<&'static Encoding> {
    if node.tag_name() != Some("meta") {
        return None;
    }
    if let Some(label) = node.attr("charset") {
        return Encoding::for_label(label.as_bytes());
    }
    if !node
        .attr("http-equiv")?
        .eq_ignore_ascii_case("content-type")
    {
        return None;
    }
    named_after("charset", &node.attr("content")?)
}

/// The encoding in `key=LABEL`, where the label may be in quotes.
fn named_after(key: &str, text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let (_, rest) = text.split_once(key)?;
    let value = rest.trim_start().strip_prefix('=')?;
    let mut words = value.split([' ', '"', '\'', ';']);
    Encoding::for_label(words.find(|word| !word.is_empty())?.as_bytes())
}
