//! The agent loop and the tree of agents.
//!
//! A [`Conversation`] is built from [`Parts`]: models, a [`Roster`] of agents, a [`Toolbox`], a permission policy, a
//! journal and an [`Environment`]. Each [`Turn`] runs its root agent, takes commands and gives events.
//!
//! An agent's state changes only by applying records that it has queued in the journal, so reading those records back
//! gives the same state. Resuming is therefore the ordinary loop, started on a restored state.
//!
//! The engine knows no tool by name, but for its own two that reach [tools on demand](OnDemand). A [`Tool`] reaches the
//! agent that called it through a [`Context`], and changes it through the [`Effects`] of its output.
//!
//! To read the code, start with the loop in `agent/mod.rs`, then `record.rs` and `state.rs`. Four values hold all that
//! is shared, each with a shorter life than the one before:
//!
//! | Type | Lives for | Holds |
//! |---|---|---|
//! | `Shared` | A conversation | Models, the roster, extensions, the store |
//! | `RunningTurn` | A turn | The budget, the approval queue, the list of agents, the channel for events |
//! | `AgentScope` | A run, which is one agent's work on one request | Its definition, tools and system prompt |
//! | [`Context`] | A tool call | The history that the call sees, and what the user has approved for it |

mod agent;
mod approvals;
mod basic_sandbox;
mod budget;
mod context;
mod control;
mod conversation;
mod conversation_rules;
mod environment;
mod error;
mod extension;
mod handle;
mod history;
mod input_repair;
mod limits;
mod on_demand;
mod past_turns;
mod permissions;
mod prompts;
mod record;
mod recorder;
mod registry;
mod results;
mod roster;
mod running_turn;
mod schema;
mod snapshot;
mod spawn;
mod state;
mod store;
mod timeline;
mod timing;
mod tool;
mod toolbox;
mod turn;
mod watchdog;

pub use agent::{Aside, InnerCalls};
pub use consort_common::lock;
pub use consort_models::EditStyle;
pub use context::Context;
pub use control::{Control, Turn};
pub use conversation::{Conversation, Parts, TurnRequest};
pub use environment::{Briefing, BriefingRequest, Environment};
pub use error::{
    CommandError, InputError, RosterError, SchemaError, SiteError, SpawnError, StartError,
    StoreError,
};
pub use extension::{Extension, Offer, Site, Stopping};
pub use history::History;
pub use limits::{Limits, MAX_NESTING, MAX_PROMPT_BYTES, nests_within};
pub use on_demand::{CALL_TOOL, OnDemand, SEARCH_TOOL};
pub use past_turns::{PastTurn, latest_lead, past_turns, records_after_rewind};
pub use record::{InnerResult, Setup, read_label};
pub use recorder::{Player, Recorder, StepRequest, TurnHandle, TurnStart};
pub use roster::{AgentSpec, PRUNER, Roster};
pub use schema::{Checker, check as check_schema};
pub use snapshot::{LastRun, Snapshot};
pub use spawn::{Assignment, Children, Report, Target};
pub use timeline::{read_timeline, redact_timeline};
pub use tool::{
    CallDetails, Effects, Facts, Flow, Lane, Prepared, Tool, ToolError, ToolOutput, ToolResult,
    TypedTool, parse_input, tool_spec,
};
pub use toolbox::Toolbox;
