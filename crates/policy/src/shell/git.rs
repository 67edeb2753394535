//! What git commands do.

use super::{Part, Word, listed};

const GLOBALS_WITH_VALUE: &str =
    "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
const READERS: &str = "status log show diff blame annotate grep shortlog describe rev-parse rev-list ls-files ls-tree \
    cat-file merge-base name-rev show-ref show-branch for-each-ref check-ignore check-attr count-objects diff-tree \
    diff-index diff-files range-diff cherry version";
const LISTING_FLAGS: &str =
    "-a -r -v -vv -l -n --all --remotes --verbose --list --show-current --merged --no-merged";

/// Uncommitted work that a command throws away.
pub struct Discard<'a> {
    /// Only what lies under these; everything when empty.
    pub paths: Vec<&'a Word>,
    pub ignored_files: bool,
}

/// Git's own options, and the subcommand with its arguments.
pub fn split(part: &Part) -> (&[Word], &[Word]) {
    let args = part.args();
    let mut at = 0;
    while let Some(option) = args.get(at).filter(|arg| arg.is_option()) {
        at += 1 + usize::from(listed(GLOBALS_WITH_VALUE, &option.text));
    }
    args.split_at(at.min(args.len()))
}

pub fn defines_alias(part: &Part) -> bool {
    split(part)
        .0
        .iter()
        .chain(&part.assignments)
        .any(|word| word.text.to_ascii_lowercase().contains("alias."))
}

/// Whether git's own options do no more than turn off the pager or move into a subfolder.
pub fn plain_globals(globals: &[Word]) -> bool {
    let subfolder = |path: &str| !path.starts_with(['/', '~']) && !path.contains("..");
    let mut words = globals.iter().map(Word::literal);
    while let Some(word) = words.next() {
        match word {
            Some("--no-pager" | "-P" | "--no-optional-locks" | "--version") => {}
            Some("-C") if words.next().flatten().is_some_and(subfolder) => {}
            _ => return false,
        }
    }
    true
}

pub fn only_reads(part: &Part) -> bool {
    let (globals, rest) = split(part);
    let Some((subcommand, args)) = rest.split_first() else {
        return plain_globals(globals);
    };
    let first = args.first().map_or("", |arg| &arg.text);
    let has = |names| args.iter().any(|arg| listed(names, &arg.text));
    let reads = match subcommand.text.as_str() {
        "branch" | "tag" => args.iter().all(|arg| {
            if arg.is_option() {
                listed(LISTING_FLAGS, &arg.text)
            } else {
                has("-l --list")
            }
        }),
        "remote" => args.iter().all(|arg| arg.text == "-v") || first == "get-url",
        "stash" | "worktree" => listed("list show", first),
        "reflog" => args.is_empty() || first == "show",
        "config" => listed("--get --get-all --get-regexp --list -l get list", first),
        "grep" => !args
            .iter()
            .any(|arg| arg.has_option("O", "open-files-in-pager")),
        name => listed(READERS, name),
    };
    reads
        && plain_globals(globals)
        && !args
            .iter()
            .any(|arg| arg.has_option("", "output ext-diff help"))
}

pub fn discards(part: &Part) -> Option<Discard<'_>> {
    if part.likely_program() != "git" {
        return None;
    }
    let (globals, rest) = split(part);
    let (subcommand, args) = rest.split_first()?;
    let options = args.iter().take_while(|arg| arg.text != "--");
    let has = |short, long| options.clone().any(|arg| arg.has_option(short, long));
    let operands: Vec<&Word> = args.iter().filter(|arg| !arg.is_option()).collect();
    let computed = args.iter().any(Word::is_computed);
    let everything = match subcommand.text.as_str() {
        "reset" if has("", "hard") || computed => true,
        "switch" if has("f", "force discard-changes") => true,
        "checkout" | "checkout-index" if has("f", "force") || has("", "pathspec-from-file") => true,
        "checkout" if !has("bB", "orphan") && !operands.is_empty() => false,
        "restore" if !has("S", "staged") || has("W", "worktree") => has("", "pathspec-from-file"),
        "clean" if has("e", "exclude") => true,
        "clean" if !has("n", "dry-run") => false,
        "rm" if has("f", "force") && !has("n", "cached dry-run") => false,
        _ => return None,
    };
    let elsewhere = globals.iter().any(|word| word.has_option("C", "work-tree"));
    let paths = if everything || elsewhere {
        Vec::new()
    } else {
        operands
    };
    Some(Discard {
        paths,
        ignored_files: subcommand.text == "clean" && has("xX", ""),
    })
}
