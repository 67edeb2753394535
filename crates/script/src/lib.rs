//! TypeScript and JavaScript agents in Codebuff's format, run on embedded QuickJS with no Node.js.
//!
//! [`script_files`] lists a folder's files, and [`Scripts::load`] turns them into definitions, [`Problem`]s and, for
//! each `handleSteps`, a factory of step programs. Loading runs each file's top level with no effects, and caches the
//! outcome by the content of all that it read: unchanged files start no JavaScript engine.
//!
//! Each run has a runtime and a thread of its own, from its first step until it ends or is dropped. It reaches the
//! clock, files and the log only through its `ProgramHost`, so a replay yields the same instructions.
//!
//! A [`tool_script`] is code that a model wrote. It runs on the same runtime, and reaches nothing but tools.
//!
//! `js/definitions.js` takes a file's default export (one agent or a list), else `module.exports`, else its named
//! exports. `js/builtins` has the modules that scripts can import. Any other package gives a stand-in that throws when
//! it is used.

#![cfg_attr(
    not(feature = "runtime"),
    expect(dead_code, reason = "some helpers serve only the runtime")
)]

mod definition;
mod discover;
mod disk;
mod history;
mod instruction;
mod loaded;
mod problem;
mod request;
mod settings;
pub mod tool_script;

#[cfg(feature = "runtime")]
mod cache;
#[cfg(feature = "runtime")]
mod compile;
#[cfg(feature = "runtime")]
mod inspect;
#[cfg(feature = "runtime")]
mod link;
#[cfg(feature = "runtime")]
mod load;
#[cfg(feature = "runtime")]
mod modules;
#[cfg(feature = "runtime")]
mod program;
#[cfg(feature = "runtime")]
mod run;
#[cfg(feature = "runtime")]
mod vm;
#[cfg(not(feature = "runtime"))]
mod without_runtime;

pub use definition::check as check_definition;
pub use discover::script_files;
pub use history::{Lent, likeness};
pub use instruction::{InstructionError, instruction};
#[cfg(feature = "runtime")]
pub use load::Scripts;
pub use loaded::{Loaded, ScriptAgent, Source};
pub use problem::{Problem, Remark, Severity};
pub use settings::{Limits, ReadGuard, Settings};
#[cfg(not(feature = "runtime"))]
pub use without_runtime::Scripts;

/// The types of an agent file, for `.agents/types/agent-definition.ts`.
pub const TYPE_DEFINITIONS: &str = include_str!("../assets/agent-definition.ts");

/// A first agent, for `.agents/change-reviewer.ts`. It imports its type from `./types/agent-definition`.
pub const STARTER_AGENT: &str = include_str!("../assets/change-reviewer.ts");
