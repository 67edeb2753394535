//! The policy itself: its state, and the verdicts that need no parsing.

mod agent_limits;
mod commands;
mod derived;
mod files;
mod git;
mod hooks;
mod inventory;
mod losses;
mod named;
mod network;
mod other_folders;
mod outside;
mod recent;
mod redaction;
mod rules;
mod sandbox;

mod sweep;
mod unrecoverable;
mod views;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use consort_common::lock;

use crate::secrets::CredentialPlaces;
use crate::{Access, Confinement, Host, Mode, Named, Request, Rule, SandboxPaths, Verdict};
pub use agent_limits::AgentLimits;
use files::FilePolicy;
pub use git::GitWrites;
use inventory::InventoryCache;
pub use named::NamedPaths;
use rules::Rules;

const MAX_REASONS: usize = 4;
/// Nobody reviews more rules than this in one prompt.
const MAX_SUGGESTIONS: usize = 12;

/// What a [`Policy`] is made from. Paths are absolute and real.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    /// How much is allowed unasked.
    pub mode: Mode,
    /// The project.
    pub root: PathBuf,
    /// Further folders that agents work in as they do in the project. Relative rules do not start there.
    pub added: Vec<PathBuf>,
    /// The user's home, which `~` stands for.
    pub home: Option<PathBuf>,
    /// Free to read and write in every mode. May lie inside `private`.
    pub scratch: Vec<PathBuf>,
    /// consort's own folders: keys, journal, trust.
    pub private: Vec<PathBuf>,
    /// What needs no approval.
    pub allow: Vec<Rule>,
    /// What is refused in every mode.
    pub deny: Vec<Rule>,
}

impl Settings {
    /// The project, and then the added folders.
    fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.root).chain(&self.added)
    }

    /// The project if it holds `path`, and otherwise the added folder that does.
    fn root_of(&self, path: &Path) -> Option<&PathBuf> {
        self.roots().find(|root| path.starts_with(root))
    }
}

/// Decides what agents may do. One serves a whole tree of agents.
#[derive(Debug)]
pub struct Policy {
    settings: Settings,
    /// The allow rules, which only grow. Shared with the policies of worktrees.
    granted: Arc<Mutex<Vec<Rule>>>,
    /// Those rules, placed at this policy's root.
    allowed: Mutex<Arc<Rules>>,
    denied: Rules,
    /// The mode in force, which replaces that of `settings`. Shared with the policies of worktrees.
    mode: Arc<Mutex<Mode>>,
    /// The deny rules for connections that the user has added since. Shared with the policies of worktrees.
    refused: Arc<Mutex<Vec<Rule>>>,
    /// Denies what needs approval each time, so ask rules match exactly as deny rules do.
    asking: Option<Box<Policy>>,
    /// In a worktree, the policy of the project that it was made from.
    original: Option<Arc<Policy>>,
    /// Whether the project's MCP servers start without having been reviewed.
    trusts_unseen: bool,
    /// The environment that commands get.
    variables: Arc<[(String, String)]>,
    credential_places: Arc<OnceLock<CredentialPlaces>>,
    inventory: Arc<InventoryCache>,
    learned: Arc<redaction::SharedKnowledge>,
    redactor: Mutex<Option<redaction::Cached>>,
}

/// What stands in the way of an access.
enum Objection {
    Refuse(String),
    /// With the rule that would lift it, if there is one.
    Ask(String, Option<Rule>),
}

impl Objection {
    fn ask(reason: impl Into<String>, rule: Option<Rule>) -> Objection {
        Objection::Ask(reason.into(), rule)
    }

    fn denied_by(rule: &Rule) -> Objection {
        Objection::Refuse(format!("The rule `{rule}` denies this."))
    }

    fn isolated(root: &Path) -> Objection {
        Objection::Refuse(format!(
            "This agent has its own copy of the project, and may change only that: {}",
            root.display()
        ))
    }

    fn read_only() -> Objection {
        Objection::Refuse("This agent is read-only, so it may not change anything.".to_owned())
    }
}

impl Policy {
    /// Does no I/O.
    pub fn new(mut settings: Settings) -> Policy {
        let granted = Arc::new(Mutex::new(std::mem::take(&mut settings.allow)));
        let allowed = Mutex::new(Arc::new(Rules::allowing(Vec::new())));
        let denied = Rules::denying(std::mem::take(&mut settings.deny));
        Policy {
            mode: Arc::new(Mutex::new(settings.mode)),
            settings,
            granted,
            allowed,
            denied,
            refused: Arc::default(),
            asking: None,
            original: None,
            trusts_unseen: false,
            variables: Arc::default(),
            credential_places: Arc::default(),
            inventory: Arc::default(),
            learned: Arc::default(),
            redactor: Mutex::default(),
        }
    }

    /// The mode in force.
    pub fn mode(&self) -> Mode {
        *lock(&self.mode)
    }

    /// Changes the mode for every later access, in the policies of worktrees too.
    pub fn set_mode(&self, mode: Mode) {
        *lock(&self.mode) = mode;
    }

    /// Decides on `access`. `read_only` bars every change, whatever the mode and the allow rules.
    ///
    /// The first call after [`refresh`](Self::refresh) may walk the project.
    pub fn judge(&self, access: &Access, read_only: bool, host: &dyn Host) -> Verdict {
        if matches!(
            access,
            Access::Read(_) | Access::Write(_) | Access::Command { .. }
        ) {
            // The result may hold the project's secrets, so the redactor must know them, even where no file is closed.
            self.inventory.project(self.files(&self.allowed()));
        }
        if self.mode() == Mode::Full && matches!(access, Access::Command { .. }) {
            // An earlier command may have made a secret file. In other modes, working out the sandbox finds it.
            self.inventory.catch_up(self.files(&self.allowed()));
        }
        let verdict = self.decide(access, read_only, host);
        // A command or a reason may hold a secret, so neither is logged.
        let outcome = match &verdict {
            Verdict::Allow(_) => "allow",
            Verdict::Ask(_) => "ask",
            Verdict::Deny(_) => "deny",
        };
        tracing::debug!(
            access = access.kind(),
            outcome,
            mode = self.mode().name(),
            read_only,
            "judged an access"
        );
        verdict
    }

    fn decide(&self, access: &Access, read_only: bool, host: &dyn Host) -> Verdict {
        let read_only = read_only || self.mode() == Mode::ReadOnly;
        let allowed = self.allowed();
        let files = self.files(&allowed);
        let by_ask_rule = self.ask_rule_objection(access, host);
        let (action, objection) = match access {
            Access::Command {
                command,
                cwd,
                unsandboxed,
            } => {
                let call = commands::Call {
                    command,
                    cwd,
                    unsandboxed: *unsandboxed,
                    read_only,
                };
                return commands::judge(files, &call, by_ask_rule, host);
            }
            Access::Overwrite { command, paths } => {
                return unrecoverable::judge(files, command, paths, read_only);
            }
            Access::Network(connection) => return self.connection_verdict(connection, read_only),
            Access::Read(path) => {
                self.note_asked_for(path);
                (
                    format!("read {}", files.shown(path)),
                    files.read(path, &files.links()),
                )
            }
            Access::Write(path) => (
                format!("edit {}", files.shown(path)),
                files.write(path, &files.links(), read_only),
            ),
            Access::Port(port) => (
                format!("connect to port {port} on this machine"),
                self.port(*port, read_only),
            ),
            Access::Tool(name) => (format!("call {name}"), self.tool(name)),
            Access::Named(kind, name) => {
                let verb = match kind {
                    Named::Agent => "start the agent",
                    Named::Skill => "load the skill",
                };
                let rule = self.denied.iter().find(|rule| rule.names(*kind, name));
                (format!("{verb} {name}"), rule.map(Objection::denied_by))
            }
            Access::Foreign {
                name,
                read_only: harmless,
            } => (
                format!("call {name}"),
                self.mcp_tool(name, *harmless, read_only),
            ),
            Access::Url {
                host,
                port,
                private,
                vouched,
            } => (
                format!("read a page from {host}:{port}"),
                self.url(host, *port, *private, *vouched),
            ),
        };
        let objections = [objection, by_ask_rule].into_iter().flatten().collect();
        self.verdict(action, objections, Confinement::None)
    }

    /// Adds allow rules for as long as this policy lives. Saving them is the caller's job.
    pub fn allow(&self, rules: &[Rule]) {
        let mut granted = lock(&self.granted);
        for rule in rules {
            if !granted.contains(rule) {
                granted.push(rule.clone());
            }
        }
    }

    /// Whether walks and searches must skip `path`: a secret without consent, a denied path, or consort's own.
    pub fn hides(&self, path: &Path) -> bool {
        if let Some(original) = self.original_of(path) {
            return original.hides(path);
        }
        let allowed = self.allowed();
        let files = self.files(&allowed);
        // The walk is needed in every mode: what is not skipped must be redacted.
        let inventory = self.inventory.project(files);
        files.guards_reads() && files.hides(path, &inventory.links)
    }

    /// As [`hides`](Self::hides), in `full` mode too. It is for a diff, whose removed lines hold values that the redactor
    /// cannot know.
    pub fn hides_from_diffs(&self, path: &Path) -> bool {
        if let Some(original) = self.original_of(path) {
            return original.hides_from_diffs(path);
        }
        let allowed = self.allowed();
        let files = self.files(&allowed);
        files.redacts(path, &self.inventory.project(files).links)
    }

    /// As [`hides`](Self::hides), but never walks the project, so it misses a file that only a link makes secret.
    pub fn hides_by_path(&self, path: &Path) -> bool {
        if let Some(original) = self.original_of(path) {
            return original.hides_by_path(path);
        }
        let allowed = self.allowed();
        let files = self.files(&allowed);
        files.guards_reads() && files.hides(path, &[])
    }

    /// What the sandbox must enforce for the next command. Walks the project once after each refresh.
    pub fn sandbox_paths(&self) -> SandboxPaths {
        sandbox::paths(self.files(&self.allowed()))
    }

    /// The ports of this machine that rules open to sandboxed commands. It walks nothing.
    pub fn host_ports(&self) -> Vec<u16> {
        sandbox::host_ports(self.files(&self.allowed()))
    }

    /// The allow rules in force: those of the settings, and those added since.
    pub fn allow_rules(&self) -> Vec<Rule> {
        lock(&self.granted).clone()
    }

    /// Has the project walked again when that is next needed.
    pub fn refresh(&self) {
        self.inventory.expire();
        self.learned.committed.expire();
        if let Some(asking) = &self.asking {
            asking.refresh();
        }
    }

    fn credential_places(&self) -> &CredentialPlaces {
        self.credential_places
            .get_or_init(|| CredentialPlaces::new(self.settings.home.as_deref(), &self.variables))
    }

    fn allowed(&self) -> Arc<Rules> {
        let granted = lock(&self.granted);
        let mut allowed = lock(&self.allowed);
        if allowed.iter().len() != granted.len() {
            *allowed = Arc::new(Rules::allowing(granted.clone()));
        }
        allowed.clone()
    }

    fn files<'a>(&'a self, allowed: &'a Rules) -> FilePolicy<'a> {
        FilePolicy {
            policy: self,
            settings: &self.settings,
            allowed,
        }
    }

    fn port(&self, port: u16, read_only: bool) -> Option<Objection> {
        if let Some(rule) = self.denied.iter().find(|rule| rule.covers_port(port)) {
            return Some(Objection::denied_by(rule));
        }
        if read_only {
            return Some(Objection::read_only());
        }
        if self.mode() == Mode::Full || self.allowed().iter().any(|rule| rule.covers_port(port)) {
            return None;
        }
        let reason = "Sandboxed commands cannot reach services on this machine.";
        Some(Objection::ask(reason, format!("Port({port})").parse().ok()))
    }

    fn verdict(
        &self,
        action: String,
        objections: Vec<Objection>,
        confinement: Confinement,
    ) -> Verdict {
        let mut reasons = Vec::new();
        let mut rules = Vec::new();
        let mut rules_suffice = true;
        for objection in objections {
            let (reason, rule) = match objection {
                Objection::Refuse(reason) => return Verdict::Deny(reason),
                Objection::Ask(reason, rule) => (reason, rule),
            };
            if reasons.len() < MAX_REASONS && !reasons.contains(&reason) {
                reasons.push(reason);
            }
            match rule {
                Some(rule) if rules.contains(&rule) => {}
                Some(rule) if rules.len() < MAX_SUGGESTIONS => rules.push(rule),
                _ => rules_suffice = false,
            }
        }
        if reasons.is_empty() {
            return Verdict::Allow(confinement);
        }
        if !rules_suffice {
            rules.clear();
        }
        let mut reason = reasons.join(" ");
        if matches!(self.mode(), Mode::Ask | Mode::Auto) {
            return Verdict::Ask(Request {
                action,
                reason,
                rules,
                confinement,
            });
        }
        for rule in rules {
            reason += &format!(" The allow rule `{rule}` permits it.");
        }
        Verdict::Deny(reason)
    }
}
