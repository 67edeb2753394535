//! A tree of coding agents that carries a request to a tested change.
//!
//! A [`Client`] is consort set up for one project: its configuration, models and agents. It opens [`Session`]s, each
//! the sole owner of one conversation. A session runs [`Turn`]s, which take [`Command`](protocol::Command)s and give
//! [`Event`](protocol::Event)s.
//!
//! ```no_run
//! # async fn example() -> Result<(), consort::Error> {
//! let client = consort::Client::new(consort::Options::from_process()?)?;
//! let finish = client.run("add rate limiting to the API").await?;
//! println!("{}", finish.output.text());
//! # Ok(()) }
//! ```

mod agents;
mod attachment;
mod client;
mod config;
mod custom;
pub mod display;
mod error;
mod folders;
mod instructions;
mod keys;
mod options;
mod session;
mod stored;
mod surroundings;
mod trust;

pub use attachment::attach_image;
pub use client::Client;
pub use config::{LimitSettings, WorkerSettings};
pub use consort_conventions::{Problem, Severity};
pub use consort_engine::{AgentSpec, Control, MAX_PROMPT_BYTES, Turn, TurnRequest};
pub use consort_finder as finder;
pub use consort_journal::{ConversationInfo, Grouping};
pub use consort_models as models;
pub use consort_policy::{Mode, Rule};
pub use consort_protocol as protocol;
pub use consort_team::serve_pane;
pub use consort_undo as undo;
pub use custom::{AgentInfo, AgentReport, McpLogin, McpScope, McpServer, SlashCommand};
pub use error::Error;
pub use folders::Folders;
pub use options::Options;
pub use session::Session;

/// What a custom tool is made of.
pub mod tool {
    pub use consort_engine::{Context, Flow, Lane, Prepared, Tool, ToolError, ToolOutput, ToolResult, TypedTool};
}

/// Lets this process hold as many connections and pipes as the system allows. A large tree needs them.
pub use consort_exec::raise_open_file_limit;
