//! Verdicts on shell commands.

use std::collections::HashSet;
use std::path::Path;

use super::Objection;
use super::files::FilePolicy;
use super::git::GitLine;
use super::inventory::Link;
use super::named::WorkingDirs;
use super::other_folders::OtherFolders;
use crate::paths::{file_name, real, tidy};
use crate::rule::{CommandPattern, Kind, Match, excerpt};
use crate::secrets::may_hold_secrets;
use crate::shell::{Part, Reach, Redirect, Script};
use crate::{Confinement, Host, Mode, Rule, Verdict, is_read_only};

const WRITES_GIT_DATA: &str = "It changes git's data, which undo does not restore. It stays in the sandbox, and so do its hooks.";

/// A request to run a command.
pub struct Call<'a> {
    pub command: &'a str,
    pub cwd: &'a Path,
    pub unsandboxed: bool,
    pub read_only: bool,
}

/// One command under judgement.
pub struct CommandCheck<'a> {
    pub files: FilePolicy<'a>,
    script: &'a Script,
    pub parts: Vec<&'a Part>,
    pub dirs: WorkingDirs<'a>,
    links: Vec<Link>,
    pub confinement: Confinement,
    /// Whether only the command's words can keep it from the project's secrets and from what undo cannot restore.
    is_project_exposed: bool,
    pub git: Option<GitLine<'a>>,
}

/// How a command would run.
struct Placement {
    confinement: Confinement,
    /// Why it needs an allow rule or approval, if it does.
    why_ask: Option<String>,
}

/// Why a command can run neither inside the sandbox nor outside it.
#[derive(Debug, thiserror::Error)]
enum PlacementError {
    #[error("Commands may run only in the sandbox, by the rule `{0}`.")]
    SandboxRequired(Box<Rule>),
    #[error("This agent is read-only, so it may not leave the sandbox.")]
    ReadOnlyUnsandboxed,
    #[error("This agent is read-only, and there is no sandbox to enforce that: {0}")]
    ReadOnlyWithoutSandbox(#[source] consort_protocol::Error),
}

pub fn judge(
    files: FilePolicy,
    call: &Call,
    by_ask_rule: Option<Objection>,
    host: &dyn Host,
) -> Verdict {
    let script = match Script::parse(call.command) {
        Ok(script) => script,
        Err(limit) => return Verdict::Deny(limit.to_string()),
    };
    let parts = script.all_parts();
    let mut objections = Vec::new();
    match check_deny_rules(files, call.command, &script, &parts) {
        Some(Objection::Refuse(reason)) => return Verdict::Deny(reason),
        Some(question) => objections.push(question),
        None => {}
    }
    let dirs = WorkingDirs::new(&parts, call.cwd, files.settings.home.as_deref());
    let mut git = None;
    if !call.read_only && files.policy.mode() != Mode::Full {
        git = GitLine::recognise(files, &script, &dirs);
    }
    let Placement {
        confinement,
        why_ask,
    } = match place(files, call, git.as_ref(), host) {
        Ok(placement) => placement,
        Err(error) => return Verdict::Deny(error.to_string()),
    };
    let check = CommandCheck {
        files,
        script: &script,
        dirs,
        parts,
        links: files.links(),
        confinement,
        is_project_exposed: confinement == Confinement::None || host.is_sandbox_basic(),
        git,
    };
    if let Some(why) = why_ask {
        objections.extend(check.check_allow_rules(&why));
    }
    if let Some(objection) = by_ask_rule {
        objections.push(objection);
    }
    check.check_folders(call, &mut objections);
    for redirect in &script.redirects {
        check.check_redirect(redirect, &mut objections);
    }
    check.check_arguments(&mut objections);
    let mut action = format!("run `{}`", call.command);
    if confinement == Confinement::None {
        action += " outside the sandbox";
        if !call.unsandboxed && check.git.is_some() && host.sandbox().is_ok() {
            objections.extend(check.check_git_leaving());
        }
        if files.policy.mode() == Mode::Auto
            && let Some(objection) = check.check_git_staging()
            && host.sandbox().is_ok()
        {
            objections.push(objection);
        }
    }
    let can_destroy = confinement == Confinement::Git
        || check.is_project_exposed && confinement != Confinement::ReadOnly;
    if can_destroy && files.policy.mode() != Mode::Full {
        objections.extend(check.check_discards(host));
        for part in &check.parts {
            objections.extend(check.check_removal(part));
            objections.extend(check.check_git_hazard(part));
        }
    }
    files.policy.verdict(action, objections, confinement)
}

/// Whether the allow rules cover every part of a command, and it redirects nothing into a file.
pub fn is_wholly_allowed(files: FilePolicy, command: &str, cwd: &Path) -> bool {
    let Ok(script) = Script::parse(command) else {
        return false;
    };
    let writes_file =
        |redirect: &Redirect| redirect.writes && redirect.target.literal() != Some("/dev/null");
    if script.redirects.iter().any(writes_file) {
        return false;
    }
    let parts = script.all_parts();
    let check = CommandCheck {
        files,
        script: &script,
        dirs: WorkingDirs::new(&parts, cwd, files.settings.home.as_deref()),
        parts,
        links: Vec::new(),
        confinement: Confinement::None,
        is_project_exposed: true,
        git: None,
    };
    check.check_allow_rules("").is_empty()
}

fn place(
    files: FilePolicy,
    call: &Call,
    git: Option<&GitLine>,
    host: &dyn Host,
) -> Result<Placement, PlacementError> {
    let why_git_leaves = git.and_then(GitLine::why_leave);
    let mut denied = files.policy.denied.iter();
    if let Some(rule) = denied.find(|rule| rule.is_about_leaving_sandbox())
        && (call.unsandboxed || why_git_leaves.is_some() || host.sandbox().is_err())
    {
        return Err(PlacementError::SandboxRequired(Box::new(rule.clone())));
    }
    let mode = files.policy.mode();
    let sandboxed = |confinement| {
        let why_ask = match mode {
            Mode::Ask => Some("In ask mode, commands need approval.".to_owned()),
            _ => None,
        };
        Ok(Placement {
            confinement,
            why_ask,
        })
    };
    let unconfined = |why_ask| {
        Ok(Placement {
            confinement: Confinement::None,
            why_ask,
        })
    };
    if call.read_only {
        if call.unsandboxed {
            return Err(PlacementError::ReadOnlyUnsandboxed);
        }
        host.sandbox()
            .map_err(PlacementError::ReadOnlyWithoutSandbox)?;
        return sandboxed(Confinement::ReadOnly);
    }
    if mode == Mode::Full {
        return unconfined(None);
    }
    if call.unsandboxed {
        return unconfined(Some(
            "It could change any file and use the network.".to_owned(),
        ));
    }
    let Err(error) = host.sandbox() else {
        return match git {
            None => sandboxed(Confinement::Project),
            Some(_) if why_git_leaves.is_some() => unconfined(why_git_leaves),
            Some(_) => Ok(Placement {
                confinement: Confinement::Git,
                why_ask: Some(WRITES_GIT_DATA.to_owned()),
            }),
        };
    };
    let cause = error.to_string();
    unconfined(Some(format!(
        "There is no sandbox on this system: {}.",
        cause.trim_end_matches('.')
    )))
}

/// The strongest thing that a `Bash` deny rule has against the script.
fn check_deny_rules(
    files: FilePolicy,
    command: &str,
    script: &Script,
    parts: &[&Part],
) -> Option<Objection> {
    let mut first_possible = None;
    for rule in files.policy.denied.iter() {
        let found = match &rule.kind {
            Kind::Bash(pattern) if pattern.matches_everything() => Match::Yes,
            Kind::Bash(pattern) => pattern.denies_any(parts),
            Kind::Compound(pattern) => pattern.denies(command, script),
            _ => continue,
        };
        if found == Match::Yes {
            return Some(Objection::denied_by(rule));
        }
        if found == Match::Maybe || script.unclear.is_some() {
            first_possible.get_or_insert(rule);
        }
    }
    let rule = first_possible?;
    let why = script.unclear.unwrap_or("it computes arguments");
    let reason = format!("The deny rule `{rule}` may apply: {why}. Spell the command out.");
    Some(Objection::ask(reason, None))
}

impl CommandCheck<'_> {
    pub fn patterns(&self) -> impl Iterator<Item = &CommandPattern> {
        self.files.allowed.iter().filter_map(Rule::command)
    }

    /// An objection for each part that no allow rule covers.
    fn check_allow_rules(&self, why: &str) -> Vec<Objection> {
        let ask = |rule| Objection::Ask(why.to_owned(), rule);
        if let Some(unclear) = self.script.unclear {
            return vec![
                ask(None),
                Objection::Ask(format!("No rule can allow it, because {unclear}."), None),
            ];
        }
        if self.patterns().any(CommandPattern::matches_everything) {
            return Vec::new();
        }
        if self.script.has_complex_syntax {
            return vec![ask(None)];
        }
        let mut uncovered = Vec::new();
        let mut any_allowed = false;
        for outer in &self.script.parts {
            let mut parts = Vec::new();
            self.find_uncovered(outer, &mut parts, &mut any_allowed);
            uncovered.extend(parts.into_iter().map(|part| (part, outer)));
        }
        // Filler is free only beside a command that the user has approved.
        if any_allowed || !uncovered.iter().all(|(part, _)| self.is_filler(part)) {
            uncovered.retain(|(part, _)| !self.is_filler(part));
        } else if uncovered.is_empty() {
            return vec![ask(None)];
        }
        let mut objections = Vec::new();
        for (part, outer) in uncovered {
            // What `xargs` or `find` runs has computed arguments, so the rule must spell out the whole call.
            let rule =
                CommandPattern::suggest(part).or_else(|| CommandPattern::suggest_exactly(outer));
            objections.push(ask(rule.clone()));
            if any_allowed {
                objections.push(Objection::Ask(
                    format!("No rule allows `{}`.", excerpt(&part.shown())),
                    rule,
                ));
            }
        }
        objections
    }

    fn find_uncovered<'p>(
        &self,
        part: &'p Part,
        uncovered: &mut Vec<&'p Part>,
        any_allowed: &mut bool,
    ) {
        let spelled = self
            .patterns()
            .filter(|pattern| pattern.allows(part))
            .map(CommandPattern::spelled_words)
            .max();
        *any_allowed |= spelled.is_some();
        if spelled.is_some_and(|spelled| spelled >= part.words_to_spell()) {
            return;
        }
        if spelled.is_none() && !(part.transparent && part.has_harmless_assignments()) {
            uncovered.push(part);
        }
        for inner in &part.inner {
            self.find_uncovered(inner, uncovered, any_allowed);
        }
    }

    fn is_filler(&self, part: &Part) -> bool {
        if part.is_filler() || self.only_looks(part) {
            return true;
        }
        let is_cd = part.program() == Some("cd") && part.assignments.is_empty();
        is_cd
            && !self.dirs.is_incomplete
            && self
                .dirs
                .folders
                .iter()
                .all(|path| self.files.in_workspace(path))
    }

    /// Objects to working in a denied folder, and to a worker's changing the original project.
    fn check_folders(&self, call: &Call, objections: &mut Vec<Objection>) {
        let files = self.files;
        if let Some(objection) = files.barred(call.cwd, &self.links, false) {
            objections.push(objection);
        }
        let works_in_original = self
            .dirs
            .folders
            .iter()
            .any(|folder| files.policy.original_of(folder).is_some());
        if works_in_original && self.confinement == Confinement::None && !is_read_only(call.command)
        {
            objections.push(Objection::isolated(&files.settings.root));
        }
    }

    fn check_redirect(&self, redirect: &Redirect, objections: &mut Vec<Objection>) {
        let files = self.files;
        let mode = files.policy.mode();
        let paths = self.dirs.resolve(&redirect.target);
        let is_certain =
            paths.is_some() && (!self.dirs.is_incomplete || redirect.target.text.starts_with('/'));
        let could_need_approval =
            self.confinement == Confinement::None || redirect.writes && mode == Mode::Ask;
        if !is_certain && could_need_approval && mode != Mode::Full {
            let reason = "It computes the name of a file that it redirects.";
            objections.push(Objection::ask(reason, None));
        }
        for named in paths.unwrap_or_default() {
            if let Some(objection) = self.barred(&named, redirect.writes) {
                objections.push(objection);
                continue;
            }
            let path = real(&named);
            // Outside the project the sandbox decides, and approval would not change its mind.
            if !could_need_approval && !files.in_workspace(&path) {
                continue;
            }
            let objection = if redirect.writes {
                files.write(
                    &path,
                    &self.links,
                    self.confinement == Confinement::ReadOnly,
                )
            } else {
                files.policy.note_asked_for(&path);
                files.read(&path, &self.links)
            };
            if let Some(objection) = objection {
                objections.push(objection);
            }
        }
    }

    fn barred(&self, named: &Path, writes: bool) -> Option<Objection> {
        [tidy(named), real(named)]
            .iter()
            .find_map(|path| self.files.barred(path, &self.links, writes))
    }

    /// Objects to denied paths among the arguments, and to secrets that no sandbox would hide.
    fn check_arguments(&self, objections: &mut Vec<Objection>) {
        let files = self.files;
        let mut seen = HashSet::new();
        let mut folders = OtherFolders::default();
        let opens_computed_files = self.parts.iter().any(|part| part.opens_computed_file());
        for part in &self.parts {
            let reach = part.reach(opens_computed_files);
            let mut names_a_path = false;
            for (word, changes) in part.named_files() {
                if !seen.insert((word.clone(), changes, reach)) {
                    continue;
                }
                for named in self.dirs.resolve(&word).unwrap_or_default() {
                    // A word that names nothing on disk is more likely a pattern or a message than a file.
                    if changes || named.symlink_metadata().is_ok() {
                        let path = real(&named);
                        self.check_argument(&named, &path, changes, objections);
                        folders.add(files, &path, reach);
                        names_a_path = true;
                    }
                }
            }
            // A search that is given no path reads the working folder.
            let reach = if names_a_path {
                reach.min(Reach::Unknown)
            } else {
                reach
            };
            for folder in &self.dirs.folders {
                folders.add(files, folder, reach);
            }
        }
        objections.extend(folders.inspect(files));
    }

    /// `path` is the real path of `named`.
    fn check_argument(
        &self,
        named: &Path,
        path: &Path,
        changes: bool,
        objections: &mut Vec<Objection>,
    ) {
        let files = self.files;
        if let Some(objection) = self.barred(named, changes) {
            objections.push(objection);
        }
        if let Some(rule) = files.boundary_crossed_by(path, changes)
            && !path.starts_with("/dev")
        {
            let reason = format!(
                "{} is outside the project, and `{rule}` is set.",
                path.display()
            );
            objections.push(Objection::ask(reason, None));
        }
        files.policy.note_asked_for(path);
        let name = file_name(named);
        if may_hold_secrets(name) && named.exists() {
            let folder = named.parent().map(real).unwrap_or_default();
            files.policy.inventory.notice(&folder.join(name), files);
        }
        let is_readable = self.confinement == Confinement::None
            || self.is_project_exposed && files.in_project(path);
        if is_readable && let Some(objection) = files.withheld(path, &self.links, false) {
            objections.push(objection);
        }
    }
}
