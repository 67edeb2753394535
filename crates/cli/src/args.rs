//! The command line. The doc comments here are the text of `--help`.

use std::{
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::PathBuf,
};

use clap::{
    CommandFactory, Parser, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
    parser::ValueSource,
};
use consort::{Effort, Mode, Options, Recording, Rule, SandboxKind};
use consort_session::{Target, changes::Scope, display::MODES};
use serde_json::Value;

use crate::commands::{
    AcpArgs, AgentsArgs, AttachArgs, DemoArgs, DoctorArgs, EvalArgs, FindArgs, HistoryArgs,
    LoginArgs, LogoutArgs, McpCommand, PsArgs, ReviewArgs, RewindArgs, StopArgs, SweepArgs,
    TasksArgs, TraceArgs, TrustArgs, UndoArgs, UsageArgs, WaitArgs, WorkArgs,
};

/// A coding agent that works through a tree of specialists
#[derive(Parser)]
#[command(
    name = "consort",
    version,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true,
    after_help = "Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 stopped at a limit, 4 incomplete, 130 interrupted."
)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Subcommand>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub setup: SetupArgs,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    #[command(flatten)]
    Project(ProjectCommand),
    /// Open a running conversation in this terminal
    Attach(AttachArgs),
    /// Interrupt a running conversation
    Stop(StopArgs),
    /// Review uncommitted work, a branch or a commit, and print the findings
    Review(Box<ReviewArgs>),
    /// Run one prompt over many files, folders or lines, and merge what passes the check
    Sweep(Box<SweepArgs>),
    /// Write a starter agent, its types and an AGENTS.md. Overwrites nothing
    Init,
    /// Add, list, remove and sign in to MCP servers
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Make tasks from a repository's history, and compare agents on them
    Eval(EvalArgs),
    /// Replay a recorded multi-agent run on a sample project. Needs no key
    Demo(DemoArgs),
    /// Serve an editor over the Agent Client Protocol, on standard input and output
    Acp(Box<AcpArgs>),
    /// Print the script that completes consort's arguments in a shell
    Completions { shell: clap_complete::Shell },
    /// Serve one teammate's pane. The lead starts this
    #[command(hide = true)]
    Teammate { socket: PathBuf },
    /// Serve one copy on a runner, over standard input and output. The lead starts this
    #[command(hide = true)]
    ServeRunner {
        #[arg(long)]
        folder: PathBuf,
    },
}

// The subcommands that need only a client for the current folder.
#[derive(clap::Subcommand)]
pub enum ProjectCommand {
    /// List this folder's conversations
    History(HistoryArgs),
    /// List the conversations that are running or wait for an answer
    Ps(PsArgs),
    /// Wait for a conversation's turn, and end as -p would have
    Wait(WaitArgs),
    /// Show tokens, cache hits and cost by agent, model and day
    Usage(UsageArgs),
    /// Revert the latest turn's file changes
    Undo(UndoArgs),
    /// Bring back what was last undone
    Redo(UndoArgs),
    /// Take back the latest conversation's last turns, talk and files together
    Rewind(RewindArgs),
    /// Rank the project's files by how well they match a query
    Find(FindArgs),
    /// Show the latest conversation's task board
    Tasks(TasksArgs),
    /// List, show, apply and drop work that was not merged
    Work(WorkArgs),
    /// List the agents, where each comes from, and what is wrong with their files
    Agents(AgentsArgs),
    /// Trust what this project declares, until it changes
    Trust(TrustArgs),
    /// Show where a conversation's time and money went, as a page or a Chrome trace
    Trace(TraceArgs),
    /// Sign in to OpenRouter or ChatGPT, or save a provider's key
    Login(LoginArgs),
    /// Remove a saved key, or sign out of ChatGPT
    Logout(LogoutArgs),
    /// Check keys, models, the sandbox and the configuration
    Doctor(DoctorArgs),
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// The request. With -p, piped input follows it or takes its place
    pub prompt: Vec<String>,
    /// Run headless: print the answer and exit
    #[arg(short, long)]
    pub print: bool,
    /// With -p, print the conversation's id and leave the turn running. `consort wait` gives its result
    #[arg(long, requires = "print", conflicts_with = "input_format")]
    pub detach: bool,
    /// Continue this folder's latest conversation. With no prompt, finish its interrupted turn
    #[arg(short, long = "continue", group = "earlier")]
    pub continue_latest: bool,
    /// Continue the conversation with this id. With none, choose one from a list
    #[arg(short, long, value_name = "ID", num_args = 0..=1, default_missing_value = "", group = "earlier")]
    pub resume: Option<String>,
    /// Go on in a copy of the conversation that -c or -r names, by default the latest
    #[arg(long)]
    pub fork: bool,
    #[command(flatten)]
    pub root: RootArgs,
    /// The root agent's params
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub params: Option<Value>,
    /// Attach a picture or a PDF to the prompt
    #[arg(short, long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// What goes to standard output
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub output_format: OutputFormat,
    /// With stream-json, standard input takes commands: steer, cancel, answer and approve
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub input_format: InputFormat,
    #[command(flatten)]
    pub recording: RecordingArgs,
    /// The changes that `consort review` is about.
    #[arg(skip)]
    pub review: Option<Scope>,
}

#[derive(clap::Args)]
pub struct RecordingArgs {
    /// Save the model's replies, without keys or secrets
    #[arg(long, value_name = "FILE", help_heading = "Record and replay")]
    record: Option<PathBuf>,
    /// Run on saved replies, with no model, and fail where the run leaves them. -p with no prompt runs every saved turn
    #[arg(long, value_name = "FILE", help_heading = "Record and replay")]
    replay: Option<PathBuf>,
    /// Compare only which tools ran and whether they failed
    #[arg(long, requires = "replay", help_heading = "Record and replay")]
    loose: bool,
}

#[derive(Clone, clap::Args)]
pub struct RootArgs {
    /// Which built-in lead runs the request
    #[arg(long, conflicts_with = "agent", value_parser = MODES.map(|(name, ..)| name))]
    pub mode: Option<String>,
    /// The root agent
    #[arg(long, value_name = "ID")]
    pub agent: Option<String>,
}

// A subcommand that runs agents flattens these too, and calls `options`.
#[derive(Clone, clap::Args)]
pub struct SetupArgs {
    /// One model for every agent
    #[arg(short, long, value_name = "PROVIDER/MODEL", global = true)]
    model: Option<String>,
    /// How hard the lead thinks [default: the model's own]
    #[arg(long, value_name = "LEVEL", value_parser = effort(), global = true)]
    effort: Option<Effort>,
    /// What agents may do unasked [default: auto]
    #[arg(long, value_name = "MODE", value_parser = permission_mode(), help_heading = "Permissions")]
    pub permissions: Option<Mode>,
    /// With basic, use a weaker sandbox where the full one cannot be had [default: ask once]
    #[arg(long, value_name = "KIND", value_parser = sandbox_kind(), help_heading = "Permissions", global = true)]
    sandbox: Option<SandboxKind>,
    /// Allow without asking, such as 'Bash(git log *)'
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    allow: Vec<Rule>,
    /// Refuse in every mode
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    deny: Vec<Rule>,
    /// Work in this folder too, with its instructions and undo
    #[arg(long, value_name = "DIR", help_heading = "Permissions")]
    add_dir: Vec<PathBuf>,
    /// Trust this project for this run
    #[arg(long, help_heading = "Permissions", global = true)]
    trust: bool,
    /// Spend of the whole tree [default: 20]
    #[arg(long, value_name = "USD", help_heading = "Limits of a turn")]
    max_budget_usd: Option<f64>,
    /// Steps of one agent [default: 200]
    #[arg(
        long,
        value_name = "N",
        alias = "max-turns",
        help_heading = "Limits of a turn"
    )]
    max_steps: Option<NonZeroU32>,
    /// Agents started [default: 200]
    #[arg(long, value_name = "N", help_heading = "Limits of a turn")]
    max_agents: Option<u32>,
    /// Model requests in flight [default: 32]
    #[arg(long, value_name = "N", help_heading = "Limits of a turn")]
    max_parallel: Option<NonZeroUsize>,
    /// The size at which a history is pruned [default: the model's window, at most 200000]
    #[arg(long, value_name = "N", help_heading = "Limits of a turn")]
    max_context_tokens: Option<NonZeroU64>,
    /// What must pass before a worker's change is merged [default: the project's tests]
    #[arg(long, value_name = "COMMAND", help_heading = "Workers")]
    check: Option<String>,
    /// Prepares a worker's or a check's copy [default: the lockfile's installer, when dependencies change]
    #[arg(long, value_name = "COMMAND", help_heading = "Workers")]
    setup: Option<String>,
    /// Tests that fail before any change do not block merges
    #[arg(long, help_heading = "Workers")]
    accept_failing: bool,
    /// Changes that remove or rewrite tests land, and are listed
    #[arg(long, help_heading = "Workers")]
    allow_test_changes: bool,
    /// The turn is not over until this passes
    #[arg(long, value_name = "COMMAND", help_heading = "Workers")]
    until: Option<String>,
    /// Deliver commits on this new branch, and leave your files alone
    #[arg(long, value_name = "NAME", help_heading = "Workers")]
    branch: Option<String>,
    /// Work in a copy of the project, and merge what passes the check
    #[arg(long, conflicts_with = "branch", help_heading = "Workers")]
    worktree: bool,
    /// Where teammates run [default: in-process]
    #[arg(long, value_name = "WHERE", value_parser = ["in-process", "tmux", "iterm2"], help_heading = "Workers")]
    teammates: Option<String>,
    /// Run workers' commands and checks on this runner of the configuration [default: local]
    #[arg(long, value_name = "NAME", help_heading = "Workers", global = true)]
    runner: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
    StreamJson,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum InputFormat {
    Text,
    StreamJson,
}

impl Args {
    /// The flags of this process's command line that a conversation which is open already cannot take, if there are any.
    pub fn unused_by_attaching() -> Option<String> {
        const USED: [&str; 4] = ["continue", "resume", "params", "image"];
        let command = Self::command();
        let given = command.clone().try_get_matches().ok()?;
        let mut flags = Vec::new();
        for argument in command.get_arguments() {
            if let Some(name) = argument.get_long()
                && given.value_source(argument.get_id().as_str()) == Some(ValueSource::CommandLine)
                && !USED.contains(&name)
            {
                flags.push(format!("--{name}"));
            }
        }
        (!flags.is_empty()).then(|| flags.join(", "))
    }
}

impl RunArgs {
    /// The conversation that `-c`, `-r` and `--fork` name.
    pub fn conversation(&self) -> Target {
        match self.resume.clone() {
            Some(id) if id.is_empty() => Target::Choose { forks: self.fork },
            id if self.fork => Target::Fork(id),
            Some(id) => Target::Id(id),
            None if self.continue_latest => Target::Latest,
            None => Target::New,
        }
    }
}

impl RootArgs {
    /// The agent that `--agent` or `--mode` names.
    pub fn id(&self) -> Option<String> {
        let Some(mode) = &self.mode else {
            return self.agent.clone();
        };
        let (_, agent, _) = MODES.iter().find(|(name, ..)| name == mode)?;
        Some((*agent).to_owned())
    }
}

impl RecordingArgs {
    /// `options`, with the recording that these name.
    pub fn add_to(&self, options: Options) -> Result<Options, consort::Error> {
        Ok(Options {
            recording: self.recording()?,
            ..options
        })
    }

    fn recording(&self) -> Result<Option<Recording>, consort::Error> {
        let Some(replayed) = &self.replay else {
            return self.record.as_ref().map(Recording::record).transpose();
        };
        let mut recording = Recording::replay(replayed)?;
        if self.loose {
            recording = recording.loosely();
        }
        if let Some(path) = &self.record {
            recording = recording.recording_to(path)?;
        }
        Ok(Some(recording))
    }
}

impl SetupArgs {
    pub fn options(self) -> Result<Options, consort::Error> {
        let mut options = Options {
            model: self.model,
            effort: self.effort,
            permissions: self.permissions,
            sandbox: self.sandbox,
            allow: self.allow,
            deny: self.deny,
            trust: self.trust,
            until: self.until,
            branch: self.branch,
            worktree: self.worktree,
            add_dirs: self.add_dir,
            ..Options::from_process()?
        };
        // A setting needs no flag, so these tables are not built as a whole.
        let limits = &mut options.limits;
        limits.budget_usd = self.max_budget_usd;
        limits.steps = self.max_steps;
        limits.agents = self.max_agents;
        limits.parallel = self.max_parallel;
        limits.context_tokens = self.max_context_tokens;
        let workers = &mut options.workers;
        workers.check = self.check;
        workers.setup = self.setup;
        workers.accept_failing = self.accept_failing.then_some(true);
        workers.allow_test_changes = self.allow_test_changes.then_some(true);
        workers.teammates = self.teammates;
        workers.runner = self.runner;
        Ok(options)
    }
}

fn effort() -> impl TypedValueParser<Value = Effort> {
    PossibleValuesParser::new(Effort::ALL.map(Effort::name)).try_map(|name| name.parse::<Effort>())
}

fn permission_mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::name)).try_map(|name| name.parse::<Mode>())
}

fn sandbox_kind() -> impl TypedValueParser<Value = SandboxKind> {
    PossibleValuesParser::new(SandboxKind::ALL.map(SandboxKind::name))
        .try_map(|name| name.parse::<SandboxKind>())
}

fn json_object(text: &str) -> Result<Value, consort::Error> {
    let text = consort_common::decode::lossy(text.as_bytes());
    match serde_json::from_str(&text) {
        Ok(object) => Ok(Value::Object(object)),
        Err(cause) => Err(consort::Error::usage("it must be a JSON object").caused_by(cause)),
    }
}

#[cfg(test)]
mod tests;
