//! What consort's agents may do: modes, rules, command analysis and secrets.
//!
//! A [`Policy`] is made from a [`Mode`] and allow and deny [`Rule`]s. It gives a [`Verdict`] on each [`Access`], tells
//! the sandbox what to hide ([`SandboxPaths`]) and makes the [`Redactor`] for tool results. It looks at files, and
//! asks git about its settings and history. What else it needs to know it asks of a [`Host`].
//!
//! ```
//! use consort_policy::{Rule, is_read_only};
//!
//! let rule: Rule = "Bash(git log *)".parse().unwrap();
//! assert_eq!(rule.to_string(), "Bash(git log *)");
//! assert!(is_read_only("git log | head -3"));
//! assert!(!is_read_only("git log > notes.txt"));
//! ```

mod access;
mod mode;
mod paths;
mod policy;
mod rule;
mod sandbox_kind;
mod secrets;
mod shell;

pub use access::{Access, Confinement, Connection, Host, Remedy, Request, SandboxPaths, Verdict};
pub use consort_secrets::Redactor;
pub use mode::{Mode, ModeError};
pub use policy::{AgentLimits, GitWrites, NamedPaths, Policy, Settings};
pub use rule::{Named, Rule, RuleError};
pub use sandbox_kind::{SandboxKind, SandboxKindError};
pub use shell::{MAX_COMMAND_BYTES, MAX_COMMAND_DEPTH, active_parts, is_read_only};
