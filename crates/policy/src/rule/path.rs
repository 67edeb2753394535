//! The pattern in `Read(...)` and `Edit(...)`.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobMatcher};

use super::Rule;
use crate::{Settings, paths};

const GLOB_CHARS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Anchor {
    /// `//x`
    Absolute,
    /// `~/x`
    Home,
    /// `/x`: the project's root, though people also mean the filesystem's.
    Slash,
    /// `./x`, `x/y`
    Project,
    /// `x`, `**/x`: any depth.
    Floating,
}

/// A gitignore-style pattern: a literal path, then perhaps a glob.
#[derive(Clone, Debug)]
pub struct PathPattern {
    anchor: Anchor,
    literal: PathBuf,
    glob: Option<Glob>,
    text: String,
}

/// A pattern placed in a project.
#[derive(Debug)]
pub struct PathMatcher {
    /// Everything that matches lies in one of these.
    pub bases: Vec<PathBuf>,
    /// Absent when the bases match whole.
    glob: Option<GlobMatcher>,
    pub floating: bool,
    /// The pattern without its anchor.
    pub text: String,
}

fn glob(text: &str, any_case: bool) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text)
        .literal_separator(true)
        .backslash_escape(true)
        .case_insensitive(any_case)
        .build()
}

/// The name that a component spells, unless it has a wildcard.
fn unescape(component: &str) -> Option<String> {
    let mut chars = component.chars();
    let mut name = String::new();
    while let Some(c) = chars.next() {
        name.push(if c == '\\' {
            chars.next()?
        } else {
            Some(c).filter(|c| !GLOB_CHARS.contains(c))?
        });
    }
    Some(name)
}

/// A path with Windows' separators, quotes or `$HOME`, in the one spelling that patterns use.
fn respelled(typed: &str) -> String {
    let quotes = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
    let bare = quotes
        .iter()
        .find_map(|(open, close)| typed.strip_prefix(*open)?.strip_suffix(*close))
        .unwrap_or(typed);
    let in_home = ["$HOME", "${HOME}", "%USERPROFILE%"]
        .iter()
        .find_map(|home| bare.strip_prefix(home));
    let in_home = in_home.filter(|rest| rest.starts_with(['/', '\\']));
    let (mut text, mut chars) = (
        String::from(if in_home.is_some() { "~" } else { "" }),
        in_home.unwrap_or(bare).chars(),
    );
    while let Some(c) = chars.next() {
        // `\*` is a literal star only in a path that has other separators.
        let escapes =
            |next: &char| "?[]{}()\\!~# ".contains(*next) || *next == '*' && bare.contains('/');
        match chars.clone().next().filter(escapes) {
            Some(_) if c == '\\' => text.extend([c].into_iter().chain(chars.next())),
            _ => text.push(if c == '\\' { '/' } else { c }),
        }
    }
    text
}

impl PathPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = &*respelled(text);
        if text.starts_with('!') {
            return Err("`!` cannot make exceptions. Deny rules win over allow rules.".to_owned());
        }
        let prefixes = [
            ("//", Anchor::Absolute),
            ("~/", Anchor::Home),
            ("/", Anchor::Slash),
            ("./", Anchor::Project),
        ];
        let bare = text.trim_end_matches('/');
        let (anchor, rest) = match prefixes
            .iter()
            .find_map(|(prefix, anchor)| Some((*anchor, text.strip_prefix(prefix)?)))
        {
            Some(anchored) => anchored,
            None if text == "~" => (Anchor::Home, ""),
            None if text.starts_with("**/")
                || !bare.contains('/') && bare != "." && bare != ".." =>
            {
                (Anchor::Floating, bare)
            }
            None => (Anchor::Project, text),
        };
        let mut components: Vec<&str> = rest
            .split('/')
            .filter(|component| !component.is_empty())
            .collect();
        // A folder covers all that is in it.
        while components.pop_if(|last| *last == "**").is_some() {}
        if anchor == Anchor::Floating && !components.is_empty() {
            components.insert(0, "**");
        }
        let names: Vec<String> = components
            .iter()
            .map_while(|component| unescape(component))
            .collect();
        let wild = components[names.len()..].join("/");
        // The usual macOS filesystem ignores case.
        let glob = (!wild.is_empty())
            .then(|| glob(&wild, cfg!(target_os = "macos")))
            .transpose();
        let glob = glob.map_err(|error| format!("{}.", error.kind()))?;
        Ok(PathPattern {
            anchor,
            literal: names.iter().collect(),
            glob,
            text: rest.to_owned(),
        })
    }

    /// The pattern's text, if it starts at the project's root.
    pub fn below_root(&self) -> Option<&str> {
        matches!(self.anchor, Anchor::Slash | Anchor::Project).then_some(&self.text)
    }

    /// The pattern's text, if it starts with one slash.
    pub fn after_slash(&self) -> Option<&str> {
        (self.anchor == Anchor::Slash).then_some(&self.text)
    }

    /// The name in `./name` or `name/**`.
    pub fn lone_name(&self) -> Option<&str> {
        let name = self.text.trim_end_matches("/**").trim_end_matches('/');
        let is_lone = !name.contains('/') && !["", ".", "..", "*", "**"].contains(&name);
        (self.anchor == Anchor::Project && is_lone).then_some(name)
    }

    /// Deny rules take every reading of the pattern; allow rules take the narrow one.
    pub fn place(&self, settings: &Settings, deny: bool) -> PathMatcher {
        let top = Path::new("/");
        let starts: Vec<&Path> = match self.anchor {
            Anchor::Absolute => vec![top],
            Anchor::Home => settings.home.as_deref().into_iter().collect(),
            Anchor::Slash if deny && self.literal != Path::new("") => vec![&settings.root, top],
            Anchor::Slash | Anchor::Project | Anchor::Floating => vec![&settings.root],
        };
        let mut bases = Vec::new();
        for base in starts
            .into_iter()
            .map(|start| paths::tidy(&start.join(&self.literal)))
        {
            // An agent can make links in the project, and must not widen an allow rule by that.
            if deny || !base.starts_with(&settings.root) {
                bases.push(paths::real(&base));
            }
            bases.push(base);
        }
        bases.dedup();
        let glob = self.glob.as_ref().map(|own| match glob(own.glob(), true) {
            Ok(any_case) if deny => any_case.compile_matcher(),
            _ => own.compile_matcher(),
        });
        PathMatcher {
            bases,
            glob,
            floating: self.anchor == Anchor::Floating,
            text: self.text.clone(),
        }
    }

    /// The rule of `kind` (`Read` or `Edit`) for `path` alone.
    pub fn suggest(kind: &str, path: &Path, settings: &Settings) -> Option<Rule> {
        let in_home = settings
            .home
            .as_ref()
            .and_then(|home| path.strip_prefix(home).ok());
        let (prefix, rest) = match (path.strip_prefix(&settings.root), in_home) {
            (Ok(rest), _) => (if rest.iter().count() > 1 { "" } else { "./" }, rest),
            (_, Some(rest)) => ("~/", rest),
            _ => ("/", path),
        };
        let mut text = format!("{kind}({prefix}");
        for c in rest.to_str()?.chars() {
            text.extend((GLOB_CHARS.contains(&c) || "\\!~".contains(c)).then_some('\\'));
            text.push(c);
        }
        // Reading a rule tidies its blanks, after which it would name another file.
        let pattern = &text[kind.len() + 1..];
        let survives = pattern.trim() == pattern && !pattern.contains('\u{a0}');
        (text + ")").parse().ok().filter(|_| survives)
    }
}

impl PathMatcher {
    pub fn has_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// Whether `path`, or a folder that holds it, matches.
    pub fn covers(&self, path: &Path) -> bool {
        self.bases
            .iter()
            .filter_map(|base| path.strip_prefix(base).ok())
            .any(|rest| self.covers_relative(rest))
    }

    pub fn covers_relative(&self, rest: &Path) -> bool {
        let mut ancestors = rest.ancestors().filter(|path| !path.as_os_str().is_empty());
        self.glob
            .as_ref()
            .is_none_or(|glob| ancestors.any(|path| glob.is_match(path)))
    }
}
