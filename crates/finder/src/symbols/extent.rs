//! Where a definition begins and ends, judged by indentation. Lines count from 0 here.

/// How a line starts that belongs to the definition below it: a comment, a decorator or an attribute.
const PREAMBLE_STARTS: [&str; 6] = ["//", "/*", "*", "#[", "# ", "@"];
/// Quotes around a text of several lines, whose indentation says nothing.
const LONG_QUOTES: [&str; 3] = ["\"\"\"", "'''", "`"];
/// Bounds the time that an unclosed quote can cost.
const MAX_QUOTED_LINES: usize = 400;
/// Without it, each `#define` of a generated header would look at all the rest.
const MAX_SKIPPED_LINES: usize = 100;

fn indentation(line: &str) -> usize {
    line.len() - line.trim_ascii_start().len()
}

pub(crate) fn is_comment(line: &str) -> bool {
    let code = line.trim_ascii();
    code == "#"
        || ["//", "/*", "*", "# "]
            .iter()
            .any(|start| code.starts_with(start))
}

/// The first line of the comments and decorators that stand directly above line `at`.
pub(super) fn start(lines: &[&str], at: usize) -> usize {
    let is_preamble = |line: &&&str| {
        let code = line.trim_ascii_start();
        PREAMBLE_STARTS.iter().any(|start| code.starts_with(start))
    };
    at - lines[..at].iter().rev().take_while(is_preamble).count()
}

/// The last line of the definition that starts on line `at`.
pub(super) fn end(lines: &[&str], at: usize) -> usize {
    let depth = indentation(lines[at]);
    let mut last = after_quotes(lines, at);
    let mut next = last + 1;
    while let Some(line) = lines.get(next)
        && next - last <= MAX_SKIPPED_LINES
    {
        let code = line.trim_ascii();
        // The inner lines of the next definition's comment are indented, and yet no part of this one.
        if code.is_empty() || is_comment(code) {
            next += 1;
            continue;
        }
        if indentation(line) <= depth {
            // Labels and directives are often set further left than the code around them.
            let is_label = code.ends_with(':') && !code.contains([' ', ')']);
            if code.starts_with('#') || is_label && indentation(line) == 0 {
                next += 1;
                continue;
            }
            let continues =
                code.starts_with(['{', '}', ')', ']', '>']) || matches!(code, "where" | "end");
            if indentation(line) < depth || !continues {
                break;
            }
        }
        last = after_quotes(lines, next);
        next = last + 1;
    }
    last
}

/// The line on which a long quote ends that line `at` opens, or else `at`.
fn after_quotes(lines: &[&str], at: usize) -> usize {
    if !lines[at].contains(['"', '\'', '`']) || is_comment(lines[at]) {
        return at;
    }
    for quote in LONG_QUOTES {
        let is_unpaired = |line: &&str| line.matches(quote).count() % 2 == 1;
        if is_unpaired(&lines[at])
            && let Some(distance) = lines[at + 1..]
                .iter()
                .take(MAX_QUOTED_LINES)
                .position(is_unpaired)
        {
            return at + 1 + distance;
        }
    }
    at
}
