//! Turns a response into text.

use std::char::REPLACEMENT_CHARACTER as REPLACEMENT;

use consort_engine::ToolError;
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use reqwest::Response;

use super::{charset, html};
use crate::service::{cause, read_body};

#[derive(Default)]
pub struct Page {
    pub text: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub content_type: Option<String>,
    /// The body went past the limit.
    pub cut: bool,
}

pub async fn read(mut response: Response) -> Result<Page, ToolError> {
    let header = |name| {
        response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .map(str::to_owned)
    };
    if let Some(packing) = header("content-encoding")
        && !packing.eq_ignore_ascii_case("identity")
    {
        return Err(format!(
            "The server sent the page as {packing}, though it was asked for no compression."
        )
        .into());
    }
    let content_type = header("content-type");
    let kind: Option<Mime> = content_type.as_deref().and_then(|kind| kind.parse().ok());
    let essence = kind.as_ref().map_or("of no stated type", Mime::essence_str);
    let not_text = || format!("The content is {essence}, and only text can be read.").into();
    let is_media = ["image/", "audio/", "video/", "font/", "application/pdf"]
        .iter()
        .any(|media| essence.starts_with(media));
    if is_media && !essence.ends_with("+xml") {
        return Err(not_text());
    }
    let (bytes, cut) = read_body(&mut response)
        .await
        .map_err(|error| format!("The page broke off: {}.", cause(error)))?;
    let charset = kind
        .as_ref()
        .and_then(|kind| Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes()));
    let is_html = matches!(essence, "text/html" | "application/xhtml+xml");
    let charset = match charset {
        None if is_html || essence.ends_with("xml") => charset::declared_in(&bytes),
        given => given,
    };
    let (text, encoding, is_garbled) = charset.unwrap_or(UTF_8).decode(&bytes);
    let text = text.into_owned();
    if text.contains('\0') && !essence.starts_with("text/") {
        return Err(not_text());
    }
    let mut page = if is_html {
        html::convert(text).await?
    } else {
        Page {
            text,
            ..Page::default()
        }
    };
    // A cut may fall inside the last character.
    if is_garbled
        && page
            .text
            .trim_end_matches(REPLACEMENT)
            .contains(REPLACEMENT)
    {
        let name = encoding.name();
        let note = format!(
            "[The page is not valid {name}. Each {REPLACEMENT} stands for bytes that could not be read.]\n\n"
        );
        page.text.insert_str(0, &note);
    }
    Ok(Page {
        content_type,
        cut,
        ..page
    })
}
