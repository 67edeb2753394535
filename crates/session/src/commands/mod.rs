//! The built-in slash commands.
//!
//! To add one, define it in its family's module and put it in [`TABLE`]. The terminal and editors then list it, complete
//! it and run it.
//!
//! Its function gets the `Host` and returns an `Outcome`. Give it a case in the test `every_command_in_the_table_runs`.

mod adjust;
mod changes;
mod conversation;
mod errands;
mod export;
mod meanwhile;
mod memory;
mod places;
mod reports;
mod rewind;
mod settings;
mod status;

use std::pin::Pin;

use consort_protocol::{Error, did_you_mean};
pub(crate) use conversation::conversations_dialog;
pub use meanwhile::side_question;
pub(crate) use memory::remember;
pub(crate) use settings::{login_dialog, models_dialog};

use crate::{CommandInfo, FrontEnd, Outcome, Setup, Submission, TurnOrder, Work, host::Host};

/// Every built-in command, in the order in which menus list them.
pub static TABLE: &[SlashCommand] = &[
    errands::INIT,
    memory::MEMORY,
    conversation::NEW,
    conversation::RESUME,
    conversation::CONTINUE,
    rewind::REWIND,
    rewind::FORK,
    conversation::RENAME,
    export::EXPORT,
    settings::PLAN,
    changes::REVIEW,
    errands::INTERVIEW,
    changes::DIFF,
    changes::UNDO,
    changes::REDO,
    settings::MODEL,
    settings::EFFORT,
    settings::MODE,
    settings::PERMISSIONS,
    adjust::ALLOW,
    places::ADD_DIR,
    adjust::CHECK,
    adjust::UNTIL,
    meanwhile::BTW,
    meanwhile::QUEUE,
    meanwhile::JOBS,
    reports::AGENTS,
    reports::TASKS,
    changes::WORK,
    reports::MCP,
    reports::CONTEXT,
    conversation::COMPACT,
    reports::USAGE,
    status::STATUS,
    settings::TRUST,
    settings::LOGIN,
    settings::LOGOUT,
];

/// What a command does, given whatever follows its name.
type Handler = for<'a> fn(
    &'a mut Host,
    &'a str,
) -> Pin<Box<dyn Future<Output = Result<Outcome, Error>> + Send + 'a>>;

/// A built-in slash command.
pub struct SlashCommand {
    /// Its name and then its aliases, without the slash.
    pub names: &'static [&'static str],
    /// What it is for.
    pub description: &'static str,
    /// What may follow its name. It is empty if nothing may.
    pub argument_hint: &'static str,
    needs_idle: fn(&str) -> bool,
    needs_terminal: bool,
    is_queued: bool,
    handler: Handler,
}

impl SlashCommand {
    const fn new(
        names: &'static [&'static str],
        description: &'static str,
        handler: Handler,
    ) -> Self {
        Self {
            names,
            description,
            argument_hint: "",
            needs_idle: |_| false,
            needs_terminal: false,
            is_queued: false,
            handler,
        }
    }

    const fn taking(self, argument_hint: &'static str) -> Self {
        Self {
            argument_hint,
            ..self
        }
    }

    /// It is refused while a turn or the user's own command runs.
    const fn when_idle(self) -> Self {
        Self {
            needs_idle: |_| true,
            ..self
        }
    }

    /// As [`when_idle`](Self::when_idle), but a front end queues it without being asked to.
    const fn after_the_turn(self) -> Self {
        Self {
            is_queued: true,
            ..self.when_idle()
        }
    }

    /// It leaves the conversation or asks for a key, which an editor does by its own means.
    const fn only_in_terminal(self) -> Self {
        Self {
            needs_terminal: true,
            ..self
        }
    }

    /// Without the slash.
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// Whether, with this argument, it is refused while a turn or the user's own command runs.
    pub fn needs_idle(&self, argument: &str) -> bool {
        (self.needs_idle)(argument)
    }

    /// Whether a front end should queue it during a turn.
    pub fn is_queued(&self) -> bool {
        self.is_queued
    }

    fn serves(&self, front_end: FrontEnd) -> bool {
        !self.needs_terminal || front_end == FrontEnd::Terminal
    }
}

/// The built-in command with this name or alias.
pub fn find(name: &str, front_end: FrontEnd) -> Option<&'static SlashCommand> {
    TABLE
        .iter()
        .find(|command| command.names.contains(&name) && command.serves(front_end))
}

/// The commands to offer: the built-in ones, and then those of the user that they do not hide.
pub fn menu(setup: &Setup, front_end: FrontEnd) -> Vec<CommandInfo> {
    let mut menu = Vec::new();
    for command in TABLE {
        if command.serves(front_end) {
            menu.push(CommandInfo {
                name: command.name().to_owned(),
                description: command.description.to_owned(),
                argument_hint: command.argument_hint.to_owned(),
            });
        }
    }
    for command in &setup.commands {
        if find(&command.name, front_end).is_none() {
            menu.push(command.clone());
        }
    }
    menu
}

/// The name and the argument of `/name argument`, or of `/name:argument` if `is_built_in` knows the name. A path such
/// as `/etc/hosts` is no command.
pub fn parse(text: &str, is_built_in: impl Fn(&str) -> bool) -> Option<(&str, &str)> {
    let text = text.strip_prefix('/')?;
    if let Some((name, argument)) = text.split_once(':')
        && is_built_in(name)
    {
        return Some((name, argument.trim()));
    }
    let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    if name.is_empty() || name.contains('/') {
        return None;
    }
    Some((name, argument.trim()))
}

/// The error for a name that is none of the `known` ones.
pub fn unknown<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::usage(format!("There is no command /{name:.100}.")).hint(did_you_mean(name, known))
}

/// Runs a built-in command, or gives the turn that one of the user's commands or skills stands for.
pub(crate) async fn run(host: &mut Host, text: &str) -> Result<Outcome, Error> {
    let text = text.trim();
    let front_end = host.front_end;
    let Some((name, argument)) = parse(text, |name| find(name, front_end).is_some()) else {
        return Err(Error::usage(
            "A command is a slash and a name, as in /diff.",
        ));
    };
    let Some(command) = find(name, front_end) else {
        // It is expanded when its turn starts, by which time the user may have trusted the project.
        if host.client().expand(text).is_some() {
            return Ok(prompt_turn(text, text));
        }
        let known = menu(&host.setup(), front_end);
        return Err(unknown(
            name,
            known.iter().map(|command| command.name.as_str()),
        ));
    };
    if command.needs_idle(argument) {
        host.require_idle()?;
    }
    tracing::debug!(command = command.name(), "running a slash command");
    let mut outcome = (command.handler)(host, argument).await?;
    if let Some(turn) = &mut outcome.turn
        && let Work::Prompt(submission) = &mut turn.work
        && submission.typed.is_empty()
    {
        text.clone_into(&mut submission.typed);
    }
    Ok(outcome)
}

/// A turn on `text`, unless that is empty. It is shown as `typed` or, if that is empty, as the whole command.
fn prompt_turn(typed: &str, text: &str) -> Outcome {
    if text.is_empty() {
        return Outcome::default();
    }
    let submission = Submission {
        typed: typed.to_owned(),
        prompt: text.into(),
        ..Submission::default()
    };
    TurnOrder::new(Work::Prompt(submission)).into()
}
