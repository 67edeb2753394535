//! A `Bash(...)` pattern that spans several commands or a redirect, such as `curl * | sh`.
//!
//! It can only restrict. It matches a command line in which each of its pieces appears, however they are joined.

use super::{CommandPattern, Match, glob_matches};
use crate::shell::Script;

#[derive(Clone, Debug)]
pub struct CompoundPattern {
    commands: Vec<CommandPattern>,
    /// The files that are redirected from or to, with `*` for any text.
    targets: Vec<String>,
    /// Without blanks, for what is no list of commands, such as a fork bomb.
    squeezed: String,
}

impl CompoundPattern {
    /// `None` if the text has no operator.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let pieces = split(
            text.strip_suffix(":*")
                .map_or(text.to_owned(), |start| format!("{start} *")),
        );
        if pieces.len() == 1 {
            return Ok(None);
        }
        let mut pattern = Self {
            commands: Vec::new(),
            targets: Vec::new(),
            squeezed: squeezed(text.strip_suffix(":*").unwrap_or(text)),
        };
        for (operator, piece) in pieces {
            match (operator, piece.split_whitespace().next()) {
                (_, None) => {}
                ('<' | '>', Some(target)) => pattern.targets.push(target.to_owned()),
                _ => pattern.commands.push(CommandPattern::parse(&piece)?),
            }
        }
        Ok(Some(pattern))
    }

    /// `script` is `command`, parsed.
    pub fn denies(&self, command: &str, script: &Script) -> Match {
        if glob_matches(&format!("{}*", self.squeezed), &squeezed(command)) {
            return Match::Yes;
        }
        let parts = script.all_parts();
        let of_commands = self.commands.iter().map(|pattern| {
            let matches = parts.iter().map(|part| pattern.denies(part));
            matches.max().unwrap_or(Match::No)
        });
        let of_targets = self.targets.iter().map(|pattern| {
            let matches = script
                .redirects
                .iter()
                .map(|redirect| match &redirect.target {
                    target if glob_matches(pattern, &target.text) => Match::Yes,
                    target if target.is_computed() => Match::Maybe,
                    _ => Match::No,
                });
            matches.max().unwrap_or(Match::No)
        });
        // `* | *` has a piece for any command, but is not about a single one.
        if parts.len() < self.commands.len() {
            return Match::No;
        }
        of_commands.chain(of_targets).min().unwrap_or(Match::No)
    }
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

/// The pieces between operators that are not quoted, each with the operator before it.
fn split(text: String) -> Vec<(char, String)> {
    let mut pieces = Vec::new();
    let mut operator = ';';
    let mut piece = String::new();
    let mut quote = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if quote.is_none() && "&|;<>".contains(c) {
            pieces.push((operator, std::mem::take(&mut piece)));
            operator = c;
            continue;
        }
        piece.push(c);
        match c {
            '\\' => piece.extend(chars.next()),
            '\'' | '"' if quote.is_none_or(|open| open == c) => quote = quote.xor(Some(c)),
            _ => {}
        }
    }
    pieces.push((operator, piece));
    pieces
}
