//! From the bytes that people save to text: UTF-8, or UTF-16 where a byte order mark says so. The mark is dropped.

use std::borrow::Cow;

/// The text, with U+FFFD for bytes that are none.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The text, or what is wrong with it and how to mend that.
pub fn strict(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(
            "it holds NUL bytes, as binary data and UTF-16 with no BOM do; save it as UTF-8"
                .to_owned(),
        );
    }
    if is_damaged {
        let before = text
            .split(char::REPLACEMENT_CHARACTER)
            .next()
            .unwrap_or_default();
        return Err(format!(
            "line {} is not UTF-8; save it as UTF-8",
            before.matches('\n').count() + 1
        ));
    }
    Ok(text)
}
