//! A copy has one path with the lead and another in its pod. An agent sees only the first, in commands and in output.

/// `text` with the path `to` wherever it has the path `from`, alone or as the start of a longer one.
pub(crate) fn translate(text: &str, from: &str, to: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut translated = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(from) {
        let rest = &text[start + from.len()..];
        // A dot may end a sentence, or start an extension.
        let goes_on = rest
            .strip_prefix('.')
            .unwrap_or(rest)
            .starts_with(is_in_name);
        let is_inside = text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '.');
        if !goes_on && !is_inside {
            translated += &text[copied..start];
            translated += to;
            copied = start + from.len();
        }
    }
    translated + &text[copied..]
}

/// Whether a path means the same to a shell however it is quoted, so that it can be put anywhere in a command.
pub(crate) fn is_plain(path: &str) -> bool {
    path.chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-+@".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_path_itself_is_translated() {
        for (text, expected) in [
            ("cd /app && cat '/app/a.txt'", "cd /pod && cat '/pod/a.txt'"),
            (
                "at file:///app/a.js:3 in /app.",
                "at file:///pod/a.js:3 in /pod.",
            ),
            ("/apple /app-2 /app.bak", "/apple /app-2 /app.bak"),
            ("src/app ./app /srv/app/a", "src/app ./app /srv/app/a"),
        ] {
            assert_eq!(translate(text, "/app", "/pod"), expected);
        }
    }
}
