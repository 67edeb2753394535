//! A tree of coding agents that carries a request to a tested change.
//!
//! ```no_run
//! # async fn example() -> Result<(), consort::Error> {
//! let client = consort::Client::builder().build()?;
//! let outcome = client.prompt("add rate limiting to the API").await?;
//! println!("{}", outcome.text()?);
//! # Ok(()) }
//! ```
//!
//! A [`Client`] is consort set up for one project: its configuration, models, [`Agent`]s and [`CustomTool`]s. A
//! [`Request`] is one turn. Await it for its [`Outcome`], or start it for a [`Run`], which streams [`Event`]s and can be
//! steered. A later request continues from an outcome's [`RunState`].
//!
//! Beneath that, a [`Session`] is the sole owner of one conversation, and keeps its servers and jobs alive from one
//! [`Turn`] to the next. Front ends use those.
//!
//! The Cargo features `scripts`, `mcp`, `web`, `media` and `grammars` are on by default. Turning them off shortens the
//! build. What needs a missing feature gets a warning or an error that names it. Trust in a project with scripts does
//! not carry over to a build without `scripts`, which cannot tell what they import.

mod agents;
mod attachment;
mod blocking;
mod buffers;
mod censor;
mod client;
pub mod display;
mod features;
#[cfg(feature = "mcp")]
mod mcp;
mod options;
mod recording;
mod sdk;
mod session;
mod stores;
mod timeline;
mod work;

pub use attachment::{attach_file, attach_image};
#[doc(hidden)]
pub use blocking::blocking;
pub use buffers::Buffers;
pub use client::Client;
pub use consort_config::{AgentInfo, AgentReport, Folders, McpScope, SlashCommand};
pub use consort_conventions::{Problem, Severity};
pub use consort_engine::{
    AgentSpec, Aside, Control, Extension, LastRun, MAX_PROMPT_BYTES, PastTurn, Stopping, Turn,
    TurnRequest,
};
pub use consort_exec::{BasicSandbox, Unsupported, full_sandbox_remedies};
pub use consort_finder as finder;
pub use consort_journal::{ConversationInfo, Grouping};
pub use consort_models as models;
pub use consort_policy::{Mode, Redactor, Rule, SandboxKind};
pub use consort_protocol as protocol;
pub use consort_protocol::{Answer, Decision, Effort, Error, ErrorKind, Event, TurnStatus};
pub use consort_replay::{RecordedTurn, Recording};
pub use consort_rewind::{Rewind, RewindScope, Rewound, RewoundTurns};
pub use consort_settings::{LimitSettings, WorkerSettings};
pub use consort_team::serve_pane;
pub use consort_tools::{Jobs, ListedJob};
pub use consort_undo as undo;
#[cfg(feature = "mcp")]
pub use mcp::{McpLogin, McpServer};
pub use options::Options;
pub use sdk::{
    Agent, CallResult, ClientBuilder, CustomTool, Failure, Outcome, Request, Run, RunState, Steps,
    ToolOverride,
};
pub use session::Session;
pub use stores::StoreCheck;
pub use work::{AppliedWork, Work, WorkDiff};
pub use {async_trait::async_trait, futures_util::Stream, schemars, serde_json, serde_json::json};

/// What a custom tool is made of.
pub mod tool {
    pub use consort_engine::{
        CallDetails, Context, Flow, Lane, Prepared, Tool, ToolError, ToolOutput, ToolResult,
        TypedTool,
    };

    pub use consort_protocol::{Action, ToolInfo, ToolKind};

    pub use crate::sdk::output_from_parts;
}

/// For agents written in JavaScript, whether they run here or in another process.
pub mod js {
    pub use consort_script::{Lent, Loaded, ScriptAgent, Scripts, instruction, script_files};
}

/// Lets this process hold as many connections and pipes as the system allows. A large tree needs them.
pub use consort_exec::raise_open_file_limit;

/// Has the guide's samples compiled.
#[cfg(doctest)]
#[doc = include_str!("../guide.md")]
struct Guide;
