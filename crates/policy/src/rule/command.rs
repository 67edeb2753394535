//! The pattern in `Bash(...)`.

use super::Rule;
use crate::shell::{GLOB, Part, UNKNOWN, Word, git, listed};

/// Joins words for matching, so that a quoted space is not taken for the end of a word.
const GAP: &str = "\0";
const WILDCARD: char = '\u{3}';
/// Programs whose first argument says what they do, which makes it a fair place to cut a suggested rule.
const HAVE_SUBCOMMANDS: &str =
    "git cargo npm pnpm yarn bun go pip pip3 uv poetry bundle composer dotnet mvn gradle";
/// Subcommands that run anything or destroy work.
const NEVER_GENERALISED: &str = "run exec x dlx tool config push reset clean checkout restore switch rm branch stash \
    rebase bisect submodule filter-branch publish";
/// Programs that run the file which their first operand names.
const RUN_SCRIPTS: &str = "sh bash dash zsh ksh source . python python3 node ruby perl";

/// Words in which `*` stands for any text.
#[derive(Clone, Debug)]
pub struct CommandPattern {
    words: Vec<String>,
    /// Any further arguments may follow.
    open: bool,
}

/// Whether a deny rule applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on text that is computed when the command runs.
    Maybe,
    Yes,
}

impl CommandPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains(|c| c <= WILDCARD) {
            return Err("it holds a control character.".to_owned());
        }
        let legacy = text.strip_suffix(":*");
        let mut words = split_words(legacy.unwrap_or(text))?;
        let open = words.pop_if(|last| *last == WILDCARD.to_string()).is_some() || legacy.is_some();
        Ok(CommandPattern { words, open })
    }

    pub fn matches_everything(&self) -> bool {
        self.words.is_empty() && self.open
    }

    pub fn is_exact(&self) -> bool {
        self.spelled_words() == usize::MAX
    }

    /// How many leading words have no wildcard; any number, if the pattern has none.
    pub fn spelled_words(&self) -> usize {
        let unbounded = if self.open {
            self.words.len()
        } else {
            usize::MAX
        };
        self.words
            .iter()
            .position(|word| word.contains(WILDCARD))
            .unwrap_or(unbounded)
    }

    /// The strict match of allow rules: computed text fits only a wildcard.
    pub fn allows(&self, part: &Part) -> bool {
        let written: Vec<&str> = texts(&part.assignments).chain(texts(&part.words)).collect();
        // The wildcard of `CC=* make` must not swallow a program, nor that of `make*` an assignment.
        let assignments = self
            .words
            .iter()
            .take_while(|word| word.contains('='))
            .count();
        let rest = CommandPattern {
            words: self.words[assignments..].to_vec(),
            open: self.open,
        };
        let aligned = assignments == part.assignments.len() && rest.fits(&written[assignments..]);
        if aligned && self.fits(&written) {
            return true;
        }
        let Some(program) = part
            .program()
            .filter(|_| assignments == 0 && part.has_harmless_assignments())
        else {
            return false;
        };
        let (globals, rest) = git::split(part);
        let args = if program == "git" && git::plain_globals(globals) {
            rest
        } else {
            part.args()
        };
        self.fits(&[program].into_iter().chain(texts(args)).collect::<Vec<_>>())
    }

    /// The generous match of deny rules: it sees through paths, variables and the order of options.
    pub fn denies(&self, part: &Part) -> Match {
        let direct = self.denies_directly(part);
        let script_at = part.args().iter().position(|arg| !arg.is_option());
        let runs_script = part.inner.is_empty() && listed(RUN_SCRIPTS, &part.likely_program());
        let (Some(at), true) = (script_at, runs_script) else {
            return direct;
        };
        // `bash deploy.sh` does what `deploy.sh` and `./deploy.sh` do.
        let mut script = Part {
            words: part.args()[at..].to_vec(),
            ..Part::default()
        };
        let as_named = self.denies_directly(&script);
        script.words[0].text.insert_str(0, "./");
        direct.max(as_named).max(self.denies_directly(&script))
    }

    fn denies_directly(&self, part: &Part) -> Match {
        let program = part.likely_program();
        let args = if program == "git" {
            git::split(part).1
        } else {
            part.args()
        };
        let plain: Vec<&str> = [&*program].into_iter().chain(texts(args)).collect();
        let written: Vec<&str> = texts(&part.assignments).chain(texts(&part.words)).collect();
        let without_assignments = &written[part.assignments.len()..];
        if [&plain, &written, without_assignments]
            .iter()
            .any(|words| self.fits(words))
            || self.fits_reordered(&program, args, false)
        {
            Match::Yes
        } else if self.may_fit(&program, args) || self.fits_reordered(&program, args, true) {
            Match::Maybe
        } else {
            Match::No
        }
    }

    /// The pattern's text, without and with further arguments.
    fn forms(&self) -> impl Iterator<Item = String> {
        let closed = self.words.join(GAP);
        let gap = if self.words.is_empty() { "" } else { GAP };
        let open = self.open.then(|| format!("{closed}{gap}{WILDCARD}"));
        [closed].into_iter().chain(open)
    }

    fn fits(&self, words: &[&str]) -> bool {
        let text = words.join(GAP);
        let as_globs = text.replace('*', &GLOB.to_string());
        self.forms()
            .any(|pattern| wildcard_match(&pattern, &text) || wildcard_match(&pattern, &as_globs))
    }

    /// Whether some value of the computed words fits.
    fn may_fit(&self, program: &str, args: &[Word]) -> bool {
        let wild = |arg: &Word| {
            arg.text.replace(
                |c| c == UNKNOWN || c == GLOB || arg.globs && c == '?',
                &WILDCARD.to_string(),
            )
        };
        let text = [program.to_owned()]
            .into_iter()
            .chain(args.iter().map(wild))
            .collect::<Vec<_>>()
            .join(GAP);
        // A computed word may also vanish.
        let text = text.replace(&format!("{GAP}{WILDCARD}"), &WILDCARD.to_string());
        let (Some((head, _)), Some((_, tail))) =
            (text.split_once(WILDCARD), text.rsplit_once(WILDCARD))
        else {
            return false;
        };
        self.words
            .first()
            .is_some_and(|name| wildcard_match(name, program))
            && self.forms().any(|pattern| {
                match (pattern.split_once(WILDCARD), pattern.rsplit_once(WILDCARD)) {
                    (Some((start, _)), Some((_, end))) => {
                        (start.starts_with(head) || head.starts_with(start))
                            && (end.ends_with(tail) || tail.ends_with(end))
                    }
                    _ => wildcard_match(&text, &pattern),
                }
            })
    }

    /// `rm -rf *` fits `rm x -f -r`, and `npm publish *` fits `npm --prefix web publish`.
    fn fits_reordered(&self, program: &str, args: &[Word], guess: bool) -> bool {
        let Some((name, wanted)) = self.words.split_first() else {
            return false;
        };
        if !name.eq_ignore_ascii_case(program) {
            return false;
        }
        let (options, operands): (Vec<&String>, Vec<&String>) =
            wanted.iter().partition(|word| word.starts_with('-'));
        let fits = |pattern: &str, arg: &Word| {
            wildcard_match(pattern, &arg.text) || guess && arg.is_computed()
        };
        let has_option = |option: &&String| {
            let letters = || {
                option[1..]
                    .chars()
                    .all(|c| args.iter().any(|arg| arg.has_option(&c.to_string(), "")))
            };
            args.iter()
                .any(|arg| fits(option, arg) || arg.text.split('=').next() == Some(option))
                || !option.starts_with("--") && letters()
        };
        let mut operands = operands.into_iter().peekable();
        let mut after_option = false;
        for arg in args {
            let expected =
                arg.is_option() || operands.next_if(|operand| fits(operand, arg)).is_some();
            let extra_is_fine = self.open && (after_option || operands.peek().is_none());
            if !expected && !extra_is_fine {
                return false;
            }
            after_option = arg.is_option();
        }
        let open_or_same = self.open || !options.is_empty();
        open_or_same && operands.next().is_none() && options.iter().all(has_option)
    }

    /// The narrowest useful rule that allows `part`.
    pub fn suggest(part: &Part) -> Option<Rule> {
        let program = part.program().unwrap_or_default();
        let general = listed(HAVE_SUBCOMMANDS, program)
            && part
                .args()
                .first()
                .and_then(Word::literal)
                .is_some_and(|subcommand| {
                    subcommand.starts_with(char::is_alphabetic)
                        && !listed(NEVER_GENERALISED, subcommand)
                });
        let keep = match part
            .assignments
            .iter()
            .chain(&part.words)
            .position(Word::is_computed)
        {
            _ if general => Some(part.assignments.len() + 2),
            Some(at) if at > part.assignments.len() && part.only_reads() => Some(at),
            _ => None,
        };
        rule_for(part, keep)
    }

    /// The rule that allows `part` and nothing else.
    pub fn suggest_exactly(part: &Part) -> Option<Rule> {
        rule_for(part, None)
    }
}

/// Spells out `keep` words and leaves the rest open, or spells out all. Computed words cannot be spelled.
fn rule_for(part: &Part, keep: Option<usize>) -> Option<Rule> {
    let words = part
        .assignments
        .iter()
        .chain(&part.words)
        .take(keep.unwrap_or(usize::MAX));
    let quoted: Vec<_> = words
        .map(quote)
        .chain(keep.map(|_| "*".to_owned()))
        .collect();
    let rule: Rule = format!("Bash({})", quoted.join(" ")).parse().ok()?;
    rule.command()?.allows(part).then_some(rule)
}

fn texts(words: &[Word]) -> impl Iterator<Item = &str> {
    words.iter().map(|word| word.text.as_str())
}

fn wildcard_match(pattern: &str, text: &str) -> bool {
    matches_with(WILDCARD, pattern, text)
}

/// Whether `text` fits a pattern in which `*` stands for any text.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    matches_with('*', pattern, text)
}

fn matches_with(wildcard: char, pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split(wildcard);
    let Some(rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    pieces
        .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
        .is_some_and(|rest| rest.ends_with(last))
}

fn split_words(text: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let literal = match c {
            '\\' => match chars.next_if(|next| quote.is_none() || "\\*'\"()".contains(*next)) {
                Some('*') if quote.is_none() => Some(GLOB),
                escaped => escaped.or(Some(c)),
            },
            '*' => Some(WILDCARD),
            '\'' | '"' if quote.is_none_or(|open| open == c) => {
                quote = quote.xor(Some(c));
                None
            }
            _ if quote.is_some() => Some(c),
            ' ' | '\t' | '\n' => {
                words.extend(word.take());
                continue;
            }
            '–' | '—' | '“' | '‘' if word.is_none() => {
                return Err(format!(
                    "`{c}` is a typographic character. Type a plain `-` or quote."
                ));
            }
            _ => Some(c),
        };
        word.get_or_insert_default().extend(literal);
    }
    words.extend(word);
    if quote.is_some() {
        Err("a quote is not closed.".to_owned())
    } else {
        Ok(words)
    }
}

/// Writes a word so that [`split_words`] reads it back, without wildcards.
fn quote(word: &Word) -> String {
    let piece = |text: &str| {
        if text
            .chars()
            .all(|c| c.is_alphanumeric() || "_-+=/.,@%~^?:".contains(c))
        {
            return text.to_owned();
        }
        format!(
            "'{}'",
            text.replace('\\', "\\\\")
                .replace('*', "\\*")
                .replace('\'', "\\'")
        )
    };
    if word.text.is_empty() {
        "''".to_owned()
    } else {
        word.text
            .split(GLOB)
            .map(piece)
            .collect::<Vec<_>>()
            .join("\\*")
    }
}
