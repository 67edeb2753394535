//! Skills and slash commands: text that is loaded by name.

use std::path::{Path, PathBuf};

use crate::{Reader, Source, front_matter};

/// A later folder's template beats an earlier one's.
const SKILL_FOLDERS: [&str; 2] = [".claude/skills", ".agents/skills"];
const COMMAND_FOLDERS: [&str; 6] = [
    ".config/opencode/command",
    ".config/opencode/commands",
    ".opencode/command",
    ".opencode/commands",
    ".claude/commands",
    ".agents/commands",
];
const DESCRIPTION_BYTES: usize = 1024;
/// Commands are left to the agent, so that they pass the permission check like any other.
const RUN_THEM: &str = "\n\nWhere the text above has !`command`, first run that command, and read its output in that place.";

/// A skill or a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    /// Its file.
    pub path: PathBuf,
    /// A command in a subfolder is `folder:name`.
    pub name: String,
    /// What it is for; by default, its first line.
    pub description: String,
    /// What may follow its name.
    pub argument_hint: String,
    /// Its text.
    pub body: String,
    /// Its `license` field.
    pub license: Option<String>,
    /// Whether a model may load it unasked.
    pub for_model: bool,
    /// Whether it is offered as `/name`.
    pub for_user: bool,
}

impl Reader<'_> {
    /// Each `<name>/SKILL.md`. Of two with one name, the later should win.
    pub fn skills(&mut self) -> Vec<Template> {
        SKILL_FOLDERS
            .iter()
            .flat_map(|folder| self.skills_in(folder))
            .collect()
    }

    /// Each `<name>/SKILL.md` of one folder.
    pub fn skills_in(&mut self, folder: &str) -> Vec<Template> {
        let mut skills = Vec::new();
        for folder in self.folders(folder) {
            let source = self.file_in(&folder, "SKILL.md");
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            skills.extend(source.and_then(|source| self.template(&source, name.into_owned())));
        }
        skills
    }

    /// Each `<name>.md`. Of two with one name, the later should win.
    pub fn commands(&mut self) -> Vec<Template> {
        let mut commands = Vec::new();
        for folder in COMMAND_FOLDERS {
            for source in self.files(folder, "md", true) {
                let below = source
                    .path
                    .strip_prefix(self.base().join(folder))
                    .unwrap_or(&source.path);
                let name = below.with_extension("").to_string_lossy().replace('/', ":");
                commands.extend(
                    self.template(&source, name)
                        .filter(|_| !source.stem().eq_ignore_ascii_case("readme")),
                );
            }
        }
        commands
    }

    fn template(&mut self, source: &Source, name: String) -> Option<Template> {
        let (fields, body) = front_matter::split(source)
            .map_err(|problem| self.problems.push(problem))
            .ok()?;
        let fields = fields.unwrap_or_default();
        let first_line = || {
            body.lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches(['#', ' '])
                .to_owned()
        };
        let mut description = fields.text("description").unwrap_or_else(first_line);
        description.truncate(description.floor_char_boundary(DESCRIPTION_BYTES));
        Some(Template {
            path: source.path.clone(),
            name: name.replace(char::is_whitespace, "-"),
            description: description.split_whitespace().collect::<Vec<_>>().join(" "),
            argument_hint: fields.text("argumenthint").unwrap_or_default(),
            body: body.to_owned(),
            license: fields.text("license"),
            for_model: fields.flag("disablemodelinvocation") != Some(true),
            for_user: fields.flag("userinvocable") != Some(false),
        })
    }
}

impl Template {
    /// The folder that holds it, with a skill's scripts and references.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Its text with the arguments in place. They follow the text if it has no place for them.
    pub fn fill(&self, arguments: &str) -> String {
        let words = shlex::split(&arguments.replace('#', "\0"));
        // `#12` is an issue's number here, and no comment.
        let words = words.map(|words| words.iter().map(|word| word.replace('\0', "#")).collect());
        let words: Vec<String> =
            words.unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
        // Claude Code now counts from `$0`; opencode and older commands count from `$1`.
        let first = usize::from(
            !self
                .body
                .split('$')
                .skip(1)
                .any(|rest| matches!(index(rest), Some((0, _)))),
        );

        let mut pieces = self.body.split('$');
        let (mut text, mut placed) = (pieces.next().unwrap_or_default().to_owned(), false);
        for piece in pieces {
            let word = |index: Option<usize>| words.get(index?).map(String::as_str);
            let indexed = piece.strip_prefix("ARGUMENTS[").and_then(index);
            let argument = match (
                indexed.and_then(|(at, rest)| Some((at, rest.strip_prefix(']')?))),
                index(piece),
            ) {
                (Some((at, rest)), _) => Some((word(Some(at)).unwrap_or_default(), rest)),
                (_, Some((at, rest))) => word(at.checked_sub(first)).map(|word| (word, rest)),
                _ => piece
                    .strip_prefix("ARGUMENTS")
                    .map(|rest| (arguments, rest)),
            };
            placed |= argument.is_some();
            match (argument, piece.strip_prefix("{CLAUDE_SKILL_DIR}")) {
                (Some((value, rest)), _) => text.extend([value, rest]),
                (_, Some(rest)) => text.extend([&*self.folder().to_string_lossy(), rest]),
                _ => text.extend(["$", piece]),
            }
        }
        if self
            .body
            .split_whitespace()
            .any(|word| word.starts_with("!`"))
        {
            text += RUN_THEM;
        }
        if !placed && !arguments.is_empty() {
            text.extend(["\n\nArguments: ", arguments]);
        }
        text
    }
}

/// The number that starts `text`, and the rest. `$0.50` is a price.
fn index(text: &str) -> Option<(usize, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_price = rest
        .strip_prefix('.')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    Some((
        text[..text.len() - rest.len()]
            .parse()
            .ok()
            .filter(|_| !is_price)?,
        rest,
    ))
}
