//! Asks git what a command will have to do in one repository: sign, track a branch, or change certain files.

// What a `pull` will bring cannot be known here. Nor is a checkout of single paths looked at, or a
// branch that the same line makes. If those meet a protected file, git reports it and leaves it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use consort_common::LogError;
use consort_git::{Config, Git, Repository};

use crate::shell::Word;
use crate::shell::git_effects::Subcommand;

const MAKE_COMMITS: &str = "commit merge rebase cherry-pick revert am pull commit-tree";
const CHANGE_FILES: &str = "switch checkout restore reset merge rebase pull";

#[derive(Clone)]
pub struct Inspector {
    pub top: PathBuf,
    pub config: Config,
    env: Vec<(OsString, OsString)>,
}

impl Inspector {
    pub fn new(repository: Repository, env: Vec<(OsString, OsString)>) -> Option<Self> {
        let config = Config::read(&env, &repository.top).log_error("read git's settings")?;
        Some(Self {
            top: repository.top,
            config,
            env,
        })
    }

    /// The output of a command that only reads. It is empty if git fails, as for a name that is no revision.
    fn ask(&self, arguments: &[&str]) -> Vec<u8> {
        let git: Git = Git::new(&self.env, &self.top);
        let git = git.read_only().without_filters(&self.config.filter_keys());
        git.run(arguments).unwrap_or_default()
    }

    /// What a command that writes git's data must do besides, and cannot in the sandbox.
    pub fn obstacle(&self, command: &Subcommand) -> Option<&'static str> {
        if self.signs(command) {
            Some("signs with your key")
        } else if self.sets_upstream(command) {
            Some("writes the new branch's upstream to git's configuration")
        } else if self.connects_by_ssh(command) {
            Some("needs your SSH key")
        } else if self.enters_submodules(command) {
            Some("updates submodules")
        } else if self.config.get("extensions.refStorage") == Some("reftable") {
            // With the placeholder for `commondir`, git would lock the one table twice.
            Some("writes to a reftable")
        } else {
            None
        }
    }

    fn signs(&self, command: &Subcommand) -> bool {
        if command.is("tag") {
            let is_annotated = command.has("mF", "message file") && !command.has("a", "annotate");
            let by_default = self.config.is_on("tag.gpgSign")
                || is_annotated && self.config.is_on("tag.forceSignAnnotated");
            return command.has("su", "sign local-user")
                || by_default && !command.has("d", "delete no-sign");
        }
        let declines =
            command.spelled("--no-gpg-sign --abort --quit --ff-only --no-commit --dry-run");
        let by_default = self.config.is_on("commit.gpgSign") && declines.is_none();
        command.is(MAKE_COMMITS) && (command.has("S", "gpg-sign") || by_default)
    }

    fn sets_upstream(&self, command: &Subcommand) -> bool {
        let setting = self.config.get("branch.autoSetupMerge");
        let is_off = setting.is_some() && !self.config.is_on("branch.autoSetupMerge");
        if !command.is("switch checkout branch")
            || is_off
            || command.has("d", "no-track detach orphan")
        {
            return false;
        }
        let operand = |at: usize| command.operands.get(at).and_then(Word::literal);
        let start = if command.is("branch") {
            operand(1)
        } else if command.has("cCbB", "create force-create") {
            operand(0)
        } else {
            return operand(0).is_some_and(|name| self.is_only_remote(name));
        };
        if matches!(setting, Some("always" | "inherit")) {
            return true;
        }
        start.is_some_and(|start| self.full_name(start).starts_with(b"refs/remotes/"))
    }

    fn full_name(&self, revision: &str) -> Vec<u8> {
        self.ask(&["rev-parse", "--verify", "--symbolic-full-name", revision])
    }

    /// Whether git would first make the branch `name` from a remote one.
    fn is_only_remote(&self, name: &str) -> bool {
        let pattern = format!("refs/remotes/*/{name}");
        let found = self.ask(&["for-each-ref", "--count=1", "--format=%(refname)", &pattern]);
        !found.is_empty() && self.full_name(name).is_empty()
    }

    fn connects_by_ssh(&self, command: &Subcommand) -> bool {
        let named = match command.name.as_str() {
            "fetch" | "pull" => command.operands.first(),
            "remote" | "lfs" if command.verb("update prune fetch pull").is_some() => None,
            _ => return false,
        };
        // This only expands the name, by the remotes and the `insteadOf` settings.
        let mut arguments = vec!["ls-remote", "--get-url"];
        arguments.extend(named.and_then(Word::literal));
        let url = self.ask(&arguments);
        let url = String::from_utf8_lossy(&url);
        match url.split_once("://") {
            Some((scheme, _)) => scheme.contains("ssh"),
            None => url.split_once(':').is_some_and(|it| !it.0.contains('/')),
        }
    }

    fn enters_submodules(&self, command: &Subcommand) -> bool {
        let by_default =
            self.config.is_on("submodule.recurse") && !command.has("", "no-recurse-submodules");
        command.is(CHANGE_FILES)
            && (by_default || command.has("", "recurse-submodules"))
            && self.top.join(".gitmodules").exists()
    }

    /// The files that differ between `HEAD` and what the command would check out or apply.
    pub fn files_from_history(&self, command: &Subcommand) -> Vec<PathBuf> {
        let operands = command.operands.iter().filter_map(Word::literal);
        let mut revisions: Vec<_> = operands
            .map(|name| if name == "-" { "@{-1}" } else { name })
            .collect();
        let names_paths = !command.paths.is_empty() || command.operands.len() > 1;
        let (before, after) = match command.name.as_str() {
            "switch" | "rebase" => ("HEAD..", ""),
            "checkout" if !names_paths => ("HEAD..", ""),
            "reset" if command.has("", "hard merge keep") => ("HEAD..", ""),
            "merge" => ("HEAD...", ""),
            "cherry-pick" | "revert" => ("", "^!"),
            "stash" if command.verb("pop apply").is_some() => {
                let stash = revisions.get(1).copied().unwrap_or("0");
                let is_number = stash.parse::<u32>().is_ok();
                let stash = if is_number {
                    format!("stash@{{{stash}}}")
                } else {
                    stash.to_owned()
                };
                return self.differing(&format!("{stash}^..{stash}"));
            }
            _ => return Vec::new(),
        };
        if revisions.is_empty()
            && command.is("merge rebase")
            && !command.has("", "continue abort skip quit")
        {
            revisions.push("@{upstream}");
        }
        let mut files = Vec::new();
        for revision in revisions {
            let after = if revision.contains("..") { "" } else { after };
            files.extend(self.differing(&format!("{before}{revision}{after}")));
        }
        files
    }

    fn differing(&self, range: &str) -> Vec<PathBuf> {
        let options = ["diff", "--name-only", "-z", "--no-renames", "--no-relative"];
        self.paths_in(&self.ask(&[&options[..], &[range, "--"]].concat()), 0)
    }

    /// The files whose uncommitted changes the command would take out of the working tree.
    pub fn uncommitted_files(&self, command: &Subcommand) -> Vec<PathBuf> {
        let takes_all = match command.name.as_str() {
            "stash" => {
                let is_plain = command.operands.is_empty() || command.verb("save").is_some();
                let is_push = command.operands.len() == 1 && command.verb("push").is_some();
                (is_plain || is_push) && command.paths.is_empty()
            }
            "reset" => command.has("", "hard"),
            _ => false,
        };
        if !takes_all {
            return Vec::new();
        }
        self.changed_files(command.has("ua", "include-untracked all"))
    }

    /// The files that the command may stage without naming them.
    pub fn files_swept_in(&self, command: &Subcommand) -> Vec<PathBuf> {
        if command.is("commit") && command.has("a", "all") {
            return self.changed_files(false);
        }
        if command.is("add stage") {
            return self.changed_files(!command.has("u", "update"));
        }
        Vec::new()
    }

    fn changed_files(&self, with_untracked: bool) -> Vec<PathBuf> {
        let untracked = if with_untracked {
            "--untracked-files=all"
        } else {
            "--untracked-files=no"
        };
        let options = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--ignore-submodules=all",
            untracked,
        ];
        self.paths_in(&self.ask(&options), "XY ".len())
    }

    /// The paths in a listing whose entries end in NUL, and have `prefix` bytes before the name.
    fn paths_in(&self, listing: &[u8], prefix: usize) -> Vec<PathBuf> {
        let entries = listing.split(|byte| *byte == 0);
        entries
            .filter(|entry| entry.len() > prefix)
            .map(|entry| self.top.join(OsStr::from_bytes(&entry[prefix..])))
            .collect()
    }
}
