//! Random-looking values under secret-sounding names, in any syntax of settings, code, headers or command lines.

use bstr::ByteSlice;

use super::MAX_VALUE_BYTES;
use crate::names::{Promise, ends_in_promise, promise};
use crate::random::{contains_any, is_placeholder, is_random};
use crate::scan::{run_end, run_start};
use crate::{Evidence, Finding};

pub(crate) const LABEL: &str = "secret value";
/// A name is looked at if it holds one of these.
pub(crate) const KEYWORDS: [&str; 11] = [
    "key",
    "token",
    "secret",
    "pass",
    "pwd",
    "_pw",
    "auth",
    "credential",
    "bearer",
    "sig=",
    "signature=",
];
/// These may stand between a name and its value: schemes, types, and the field of a name-and-value pair.
const FILLERS: [&str; 9] = [
    "bearer",
    "basic",
    "token",
    "str",
    "&str",
    "string",
    "value",
    "b",
    "secretstr",
];
/// People make up the passwords of examples and tests from these.
const STAND_INS: [&str; 14] = [
    "pass", "pwd", "secret", "token", "test", "dummy", "fake", "sample", "change", "foo", "bar",
    "user", "123", "abc",
];
const SHORTEST_OF_ANY_KEY: usize = 20;
const MAX_NAME_BYTES: usize = 64;
const MAX_GAP_BYTES: usize = 64;
/// How far back the header of a diff is looked for.
const MAX_DIFF_BYTES: usize = 8192;

/// What lies between a name and its value.
#[derive(Default)]
struct Gap {
    end: usize,
    has_equals: bool,
    has_colon: bool,
    /// As between arguments, where only a quoted value counts.
    has_comma_or_bracket: bool,
    has_line_break: bool,
    quote: Option<u8>,
}

/// `at` is where a keyword may start.
pub(crate) fn find(text: &[u8], at: usize) -> Option<Finding<'static>> {
    if !KEYWORDS
        .iter()
        .any(|word| starts_with_word(&text[at..], word))
    {
        return None;
    }
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
    let name_end = run_end(text, at, MAX_NAME_BYTES, in_name);
    let gap = gap(text, name_end)?;
    // Most names are followed by something too short.
    if run_end(text, gap.end, 6, |byte| byte.is_ascii_graphic()) < gap.end + 6 {
        return None;
    }
    let name_start = run_start(text, at, MAX_NAME_BYTES, in_name);
    let name = &text[name_start..name_end];
    // Search results put a file's name and a colon before each line.
    if text[at..name_end].contains(&b'.') && !gap.has_equals {
        return None;
    }
    let is_bare = gap.end == name_end + 1 && gap.has_equals;
    let is_parameter = is_bare && matches!(text[..name_start].last(), Some(b'?' | b'&' | b';'));
    let is_variable = is_bare && !is_parameter && !name.iter().any(u8::is_ascii_lowercase);
    let end = value_end(text, &gap, is_variable)?;
    let value = &text[gap.end..end];
    let is_assigned = gap.has_equals || gap.has_colon;
    let shortest = if is_assigned { 10 } else { 16 };
    let looks_random = value.len() >= shortest && is_random(value);
    let may_be_password = is_assigned && is_chosen_password(value)
        || is_parameter && value.len() >= 8 && !is_stand_in(value)
        || gap.has_equals && value.len() >= 6 && is_in_diff_of_env_file(text, at);
    if !looks_random && !may_be_password {
        return None;
    }

    let is_signature = name.eq_ignore_ascii_case(b"sig") || name.ends_with(b"Signature");
    let promise = if is_parameter && is_signature {
        Promise::Other
    } else {
        promise(name)?
    };
    if !is_assigned && !ends_in_promise(name) {
        return None;
    }
    if is_template(value) || is_placeholder(value) || is_reference(value) {
        return None;
    }
    if promise == Promise::AnyKey {
        let own_name = name.rsplit_str(".").next().unwrap_or(name);
        let is_plain_key = own_name.eq_ignore_ascii_case(b"key") && !is_parameter && !is_variable;
        if is_plain_key || value.len() < SHORTEST_OF_ANY_KEY || is_uuid(value) {
            return None;
        }
    }
    if looks_random {
        return Some(Finding::new(gap.end..end, LABEL, Evidence::Likely));
    }
    let is_literal = is_parameter || is_variable || gap.quote.is_some();
    let is_password = promise == Promise::Password && ends_in_promise(name) && is_literal;
    is_password.then(|| Finding::new(gap.end..end, LABEL, Evidence::Weak))
}

/// There even a plain word is a real password, and history shows it after the file has gone.
fn is_in_diff_of_env_file(text: &[u8], at: usize) -> bool {
    let line = run_start(text, at, MAX_NAME_BYTES, |byte| byte != b'\n');
    let is_setting = match &text[line..] {
        [b'+' | b'-' | b' ', rest @ ..] => {
            rest.first().is_some_and(u8::is_ascii_uppercase) || rest.starts_with(b"export ")
        }
        _ => false,
    };
    if !is_setting {
        return false;
    }
    let before = &text[line.saturating_sub(MAX_DIFF_BYTES)..line];
    let Some(start) = before.rfind("diff --git ") else {
        return false;
    };
    let header = before[start..].lines().next().unwrap_or_default();
    let file = header.rsplit_str("/").next().unwrap_or_default();
    let is_env = file.starts_with(b".env") || file.ends_with(b".env");
    is_env && !contains_any(file, &["example", "sample", "template"])
}

fn is_uuid(value: &[u8]) -> bool {
    let lengths = value.split(|byte| *byte == b'-').map(<[u8]>::len);
    lengths.eq([8, 4, 4, 4, 12])
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

fn gap(text: &[u8], from: usize) -> Option<Gap> {
    let mut gap = Gap {
        end: from,
        ..Gap::default()
    };
    let mut has_field = false;
    while gap.end < from + MAX_GAP_BYTES {
        let byte = *text.get(gap.end)?;
        let is_assigned = gap.has_equals || gap.has_colon;
        match byte {
            // The value was empty.
            b'"' | b'\'' | b'`' if is_assigned && gap.quote.is_some() => return None,
            b',' if is_assigned => return None,
            b'"' | b'\'' | b'`' => gap.quote = Some(byte),
            b'\\' if matches!(text.get(gap.end + 1), Some(b'"' | b'\'')) => {}
            _ if is_assigned && gap.quote.is_some() && !byte.is_ascii_alphabetic() => break,
            b'=' | b':' | b',' | b'(' | b' ' | b'\t' | b']' | b'>' | b'\r' | b'\n' => {
                gap.has_equals |= byte == b'=';
                gap.has_colon |= byte == b':';
                gap.has_comma_or_bracket |= matches!(byte, b',' | b'(');
                gap.has_line_break |= byte == b'\n';
                gap.quote = None;
            }
            // The sign of a diff's line.
            b'+' | b'-' if text[..gap.end].ends_with(b"\n") => {}
            _ if gap.end == from => return None,
            _ => {
                let Some(filler) = filler(&text[gap.end..]) else {
                    break;
                };
                has_field |= filler == "value";
                gap.end += filler.len() - 1;
                gap.quote = None;
            }
        }
        gap.end += 1;
    }
    let between = &text[from..gap.end];
    let is_assigned = gap.has_equals || gap.has_colon;
    let is_quoted = gap.quote.is_some();
    let is_sound = if gap.has_line_break {
        has_field || gap.has_equals && is_quoted && between.starts_with(b" =")
    } else if gap.has_comma_or_bracket {
        // `f(token, "x")` passes two values, while `f("TOKEN", "x")` names one.
        has_field || is_quoted && !between.starts_with(b",")
    } else {
        // `Token::Name` is a path, and a quote right after a name ends a string.
        !between.starts_with(b"::") && (is_assigned || !is_quoted || between.starts_with(b" "))
    };
    is_sound.then_some(gap)
}

fn filler(text: &[u8]) -> Option<&'static str> {
    FILLERS.into_iter().find(|filler| {
        starts_with_word(text, filler)
            && matches!(
                text.get(filler.len()),
                Some(b' ' | b':' | b'=' | b'"' | b'\'' | b'(')
            )
    })
}

/// `None` if what follows is an expression or a sentence.
fn value_end(text: &[u8], gap: &Gap, is_variable: bool) -> Option<usize> {
    let start = gap.end;
    let end = run_end(text, start, MAX_VALUE_BYTES, |byte| match gap.quote {
        _ if !byte.is_ascii_graphic() || byte == b'\\' => false,
        Some(quote) => byte != quote,
        None if is_variable => !b"\"'`".contains(&byte),
        None => !b"\"'`,;&<>()[]{}|".contains(&byte),
    });
    let next = text.get(end);
    if gap.quote.is_some() {
        return (next != Some(&b' ')).then_some(end);
    }
    if matches!(next, Some(b'(' | b'[' | b'{')) {
        return None;
    }
    Some(run_start(text, end, end - start, |byte| {
        b".,;:)".contains(&byte)
    }))
}

/// Whether the value is filled in later, or is a pattern.
pub(super) fn is_template(value: &[u8]) -> bool {
    let is_variable = |name: &[u8]| {
        let is_one_case = !name.iter().any(u8::is_ascii_lowercase) || !is_random(name);
        name.iter()
            .all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            && is_one_case
    };
    match value {
        [b'$', name @ ..] | [b'%', name @ .., b'%'] if is_variable(name) => true,
        [b'$' | b'%', b'(', ..] => true,
        [b'{', .., b'}'] | [b'<', .., b'>'] | [b'[', .., b']'] => true,
        _ => ["${", "#{", "%{", "{{", "<%", "]+", "]{", "[redacted"]
            .iter()
            .any(|sign| value.contains_str(sign)),
    }
}

/// Whether the value points to a secret or is derived from one: a path, an address, a version, code or a hash.
fn is_reference(value: &[u8]) -> bool {
    let starts = [
        "./", "../", "~/", "arn:", "$2a$", "$2b$", "$2y$", "$argon", "sha256", "sha512", "pbkdf2",
    ];
    // A wallet's key has 64 digits, and an address or a number fewer.
    let is_number = value
        .strip_prefix(b"0x")
        .is_some_and(|digits| digits.len() < 64 && digits.iter().all(u8::is_ascii_hexdigit));
    let is_version = matches!(value, [b'v', b'0'..=b'9', b'.', ..]);
    starts.iter().any(|start| value.starts_with_str(start))
        || is_number
        || is_version
        || value.contains_str("://")
        || value.contains_str("::")
        || value.contains_str("->")
}

pub(super) fn is_stand_in(value: &[u8]) -> bool {
    contains_any(value, &STAND_INS)
}

/// Whether a person could have chosen this to meet a site's rules: letters and digits, and no stand-in.
pub(super) fn is_chosen_password(value: &[u8]) -> bool {
    value.len() >= 8
        && value.iter().any(u8::is_ascii_digit)
        && value.iter().any(u8::is_ascii_alphabetic)
        && !is_stand_in(value)
}
