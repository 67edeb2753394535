//! Verdicts on paths.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::inventory::Link;
use super::rules::{PathRule, Rules};
use super::{Objection, Policy, Settings};
use crate::paths::{file_name, is_control_name, names};
use crate::rule::{Kind, PathPattern};
use crate::secrets::{holds_secrets, is_secret_name};
use crate::{Mode, Rule};

/// Judges paths, by a policy and its allow rules as they were at one moment.
#[derive(Clone, Copy)]
pub struct FilePolicy<'a> {
    pub policy: &'a Policy,
    pub settings: &'a Settings,
    pub allowed: &'a Rules,
}

/// Why a path needs the user's consent.
enum Sensitive<'p> {
    /// It is one of consort's own files.
    Private,
    /// With the name, its own or a link's, to ask about.
    Secret(Cow<'p, Path>),
}

/// `path`, and the other names that links give it.
fn aliases<'p>(path: &'p Path, links: &'p [Link]) -> impl Iterator<Item = Cow<'p, Path>> {
    let through_links = links.iter().filter_map(move |link| {
        let rest = path.strip_prefix(&link.target).ok()?;
        // Joining an empty path would add a slash.
        Some(Cow::Owned(link.path.iter().chain(rest).collect()))
    });
    std::iter::once(Cow::Borrowed(path)).chain(through_links)
}

impl<'a> FilePolicy<'a> {
    pub fn deny_rules(self) -> &'a [PathRule] {
        self.policy.denied.paths(self.settings)
    }

    pub fn allow_rules(self) -> &'a [PathRule] {
        self.allowed.paths(self.settings)
    }

    /// Whether any path is withheld at all.
    pub fn guards_reads(self) -> bool {
        self.policy.mode() != Mode::Full || !self.deny_rules().is_empty()
    }

    /// The links whose names make their targets secret or denied.
    pub fn links(self) -> Vec<Link> {
        if self.guards_reads() {
            self.policy.inventory.current(self).links
        } else {
            Vec::new()
        }
    }

    pub fn shown(self, path: &Path) -> String {
        match path.strip_prefix(&self.settings.root) {
            Ok(rest) if !rest.as_os_str().is_empty() => rest.display().to_string(),
            _ => path.display().to_string(),
        }
    }

    pub fn in_project(self, path: &Path) -> bool {
        path.starts_with(&self.settings.root)
    }

    /// Whether `path` lies in the project or in an added folder.
    pub fn in_workspace(self, path: &Path) -> bool {
        self.settings.root_of(path).is_some()
    }

    /// Whether the name of the file, or its start, says that it holds secrets.
    pub fn holds_secrets(self, path: &Path) -> bool {
        holds_secrets(path, self.root_for(path))
    }

    /// The folder from which the names in `path` count.
    pub fn root_for(self, path: &Path) -> &'a Path {
        self.settings.root_of(path).unwrap_or(&self.settings.root)
    }

    /// A project that lies inside a scratch folder, such as `/tmp`, is not scratch space; nor is consort's home.
    pub fn in_scratch(self, path: &Path) -> bool {
        for scratch in &self.settings.scratch {
            if !path.starts_with(scratch) {
                continue;
            }
            let originals = self
                .policy
                .originals()
                .flat_map(|original| original.settings.roots());
            let mut excluded = self
                .settings
                .roots()
                .chain(&self.settings.private)
                .chain(originals);
            if !excluded.any(|folder| folder.starts_with(scratch) && path.starts_with(folder)) {
                return true;
            }
        }
        false
    }

    /// The private folder that holds `path`. A worker's tree may lie inside one without being private.
    pub fn private_folder(self, path: &Path) -> Option<&'a Path> {
        let root = &self.settings.root;
        for folder in &self.settings.private {
            if !path.starts_with(folder) {
                continue;
            }
            let is_in_tree = self.in_project(path) && root.starts_with(folder) && root != folder;
            if !is_in_tree && !self.in_scratch(path) {
                return Some(folder);
            }
        }
        None
    }

    /// The deny rule against reading `path`, or against writing it. What may not be read may not be written either.
    pub fn denial(self, path: &Path, links: &[Link], writes: bool) -> Option<&'a Rule> {
        let covers = |denied: &PathRule, path: &Path| {
            if denied.matcher.floating && !self.in_project(path) {
                return !self.in_scratch(path)
                    && denied
                        .matcher
                        .covers_relative(path.strip_prefix("/").unwrap_or(path));
            }
            denied.matcher.covers(path) && !self.is_covered_only_as_own(denied, path)
        };
        let mut relevant = self
            .deny_rules()
            .iter()
            .filter(|denied| writes || !denied.edit);
        relevant
            .find(|denied| aliases(path, links).any(|name| covers(denied, &name)))
            .map(|denied| &denied.rule)
    }

    /// Whether a rule covers `path` only because consort keeps it in its own folder, as `Read(~/.local)` covers a
    /// worker's copy. Such a rule is not about scratch space, and binds a copy only where it binds the original.
    fn is_covered_only_as_own(self, denied: &PathRule, path: &Path) -> bool {
        let covers_folder = |own: &PathBuf| path.starts_with(own) && denied.matcher.covers(own);
        if !self.settings.private.iter().any(covers_folder) {
            return false;
        }
        if let Some(original) = self.policy.originals().last()
            && let Ok(relative) = path.strip_prefix(&self.settings.root)
        {
            return !denied
                .matcher
                .covers(&original.settings.root.join(relative));
        }
        self.in_scratch(path)
    }

    /// What no approval can lift: a deny rule, or a worker's write to the original project.
    pub fn barred(self, path: &Path, links: &[Link], writes: bool) -> Option<Objection> {
        match self.policy.original_of(path) {
            Some(_) if writes => Some(Objection::isolated(&self.settings.root)),
            Some(original) => original
                .files(&original.allowed())
                .barred(path, links, false),
            None => self.denial(path, links, writes).map(Objection::denied_by),
        }
    }

    /// The rule that keeps reads, or writes, inside the project.
    fn boundary_rule(self, writes: bool) -> Option<&'a Rule> {
        self.policy.denied.iter().find(|rule| match rule.kind {
            Kind::Outside { only_writes } => writes || !only_writes,
            _ => false,
        })
    }

    /// That rule, if `path` lies beyond it.
    pub fn boundary_crossed_by(self, path: &Path, writes: bool) -> Option<&'a Rule> {
        let rule = self.boundary_rule(writes)?;
        let is_inside = self.in_workspace(path)
            || self.in_scratch(path)
            || self.policy.original_of(path).is_some();
        if is_inside { None } else { Some(rule) }
    }

    /// The allow rules that cover `path`. Permission to edit includes permission to read.
    pub fn grants(self, path: &Path, writes: bool) -> impl Iterator<Item = &'a PathRule> {
        self.allow_rules()
            .iter()
            .filter(move |allowed| (allowed.edit || !writes) && allowed.matcher.covers(path))
    }

    pub fn ask(self, path: &Path, writes: bool, why: &str) -> Objection {
        let rule = PathPattern::suggest(if writes { "Edit" } else { "Read" }, path, self.settings);
        Objection::Ask(format!("{} {why}.", self.shown(path)), rule)
    }

    /// Whether the file is a secret by its own name or place, with or without consent.
    pub fn is_secret(self, path: &Path) -> bool {
        self.holds_secrets(path) || self.policy.credential_places().contains(path)
    }

    /// Whether a `Read` rule spells out this file of the project. It needs no rule to be read, so the rule can only be
    /// meant for the secrets in it.
    pub fn is_named_by_rule(self, path: &Path) -> bool {
        let names_it = |allowed: &PathRule| {
            !allowed.edit && file_name(Path::new(&allowed.matcher.text)) == file_name(path)
        };
        self.in_workspace(path) && self.grants(path, false).any(names_it)
    }

    /// Why `path` needs a consent that no rule has given. The mode has no say in this.
    fn missing_consent<'p>(
        self,
        path: &'p Path,
        links: &'p [Link],
        writes: bool,
    ) -> Option<Sensitive<'p>> {
        if self.in_scratch(path) {
            return None;
        }
        if let Some(folder) = self.private_folder(path) {
            let mut bases = self
                .grants(path, writes)
                .flat_map(|rule| &rule.matcher.bases);
            if bases.any(|base| base.starts_with(folder)) {
                return None;
            }
            return Some(Sensitive::Private);
        }
        let secret = aliases(path, links).find(|name| self.is_secret(name))?;
        // An agent can make links, so consent to a link's name does not extend to a target that is secret by itself.
        if self.has_consent(path) || secret != path && self.has_consent(&secret) {
            return None;
        }
        let named = if self.in_workspace(path) {
            secret
        } else {
            path.into()
        };
        Some(Sensitive::Secret(named))
    }

    /// Whether an allow rule names this secret or its kind. A broad rule is no consent.
    fn has_consent(self, secret: &Path) -> bool {
        let places = self.policy.credential_places();
        self.grants(secret, false).any(|PathRule { matcher, .. }| {
            if matcher
                .bases
                .iter()
                .any(|base| base == secret || places.contains(base))
            {
                return true;
            }
            let last = file_name(Path::new(&matcher.text));
            let names_kind = is_secret_name(&last.replace('*', "")) || last == file_name(secret);
            names_kind && self.holds_secrets(secret) && !places.contains(secret)
        })
    }

    /// Objects to secrets and to consort's own files, unless a rule names them or the mode is `full`.
    pub fn withheld(self, path: &Path, links: &[Link], writes: bool) -> Option<Objection> {
        if self.policy.mode() == Mode::Full {
            return None;
        }
        Some(match self.missing_consent(path, links, writes)? {
            Sensitive::Private => self.ask(path, writes, "is one of consort's own files"),
            Sensitive::Secret(name) => self.ask(&name, writes, "may hold secrets"),
        })
    }

    /// Whether the file is closed to tools.
    pub fn hides(self, path: &Path, links: &[Link]) -> bool {
        if self.policy.mode() == Mode::Full {
            return self.denial(path, links, false).is_some();
        }
        self.redacts(path, links)
    }

    /// Whether the file's secrets are kept from models. `full` mode opens a file, but is no consent to send them.
    pub fn redacts(self, path: &Path, links: &[Link]) -> bool {
        self.denial(path, links, false).is_some()
            || self.missing_consent(path, links, false).is_some()
    }

    pub fn read(self, path: &Path, links: &[Link]) -> Option<Objection> {
        if let Some(original) = self.policy.original_of(path) {
            let allowed = original.allowed();
            let files = original.files(&allowed);
            return files.read(path, &files.links());
        }
        if let Some(objection) = self.barred(path, links, false) {
            return Some(objection);
        }
        if let Some(rule) = self.boundary_crossed_by(path, false) {
            return Some(Objection::denied_by(rule));
        }
        if let Some(objection) = self.withheld(path, links, false) {
            return Some(objection);
        }
        let is_free =
            self.policy.mode() == Mode::Full || self.in_workspace(path) || self.in_scratch(path);
        if is_free || self.grants(path, false).next().is_some() {
            return None;
        }
        Some(self.ask(path, false, "is outside the project"))
    }

    pub fn write(self, path: &Path, links: &[Link], read_only: bool) -> Option<Objection> {
        if let Some(objection) = self.barred(path, links, true) {
            return Some(objection);
        }
        if let Some(rule) = self.boundary_crossed_by(path, true)
            && !path.starts_with("/dev")
        {
            return Some(Objection::denied_by(rule));
        }
        if self.in_scratch(path) {
            return None;
        }
        if read_only {
            return Some(Objection::read_only());
        }
        if self.policy.mode() == Mode::Full {
            return None;
        }
        if let Some(objection) = self.withheld(path, links, true) {
            return Some(objection);
        }
        if self.is_protected(path, links) {
            return Some(self.ask(path, true, "configures git or consort"));
        }
        let is_free = self.policy.mode() == Mode::Auto && self.in_workspace(path);
        if is_free || self.grants(path, true).next().is_some() {
            return None;
        }
        let why = if self.in_workspace(path) {
            "would change"
        } else {
            "is outside the project"
        };
        Some(self.ask(path, true, why))
    }

    /// Whether git or consort would later obey what `path` holds, and no rule names it.
    pub fn is_protected(self, path: &Path, links: &[Link]) -> bool {
        let hooks = self.policy.untracked_hooks();
        let is_hook = |path: &Path| hooks.iter().any(|hook| path.starts_with(hook));
        let is_control = |path: &Path| {
            names(path.strip_prefix(&self.settings.root).unwrap_or(path)).any(is_control_name)
        };
        let names_it = |PathRule { matcher, .. }: &PathRule| {
            matcher.text.split('/').any(is_control_name)
                || matcher.bases.iter().any(|it| it == path || is_hook(it))
        };
        let is_obeyed = is_hook(path) || aliases(path, links).any(|name| is_control(&name));
        is_obeyed && !self.grants(path, true).any(names_it)
    }
}
