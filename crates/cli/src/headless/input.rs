//! What a headless run reads: its prompt, and commands on standard input.
//!
//! Launchers often leave standard input open and silent. So unless a command in a pipeline feeds it, a turn that can
//! begin without standard input waits only [`WAIT_FOR_INPUT`] for it, and what comes later joins the running turn.

use std::{
    io::{self, BufRead, IsTerminal, Read},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use consort::{
    Client, ConversationInfo, Error, MAX_PROMPT_BYTES, Recording, attach_file,
    protocol::{Command, Prompt, TurnStatus},
};
use consort_common::decode;
use consort_session::{Handle, Request, changes};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, fstat},
};
use tokio::{
    runtime,
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
};

use super::pipeline;
use crate::{
    args::{InputFormat, RunArgs},
    text::say,
};

const WAIT_FOR_INPUT: Duration = Duration::from_secs(1);

/// What a turn begins with.
pub struct Input {
    /// `None` carries on the earlier conversation's last turn or, with no such conversation, replays the recorded turns.
    pub prompt: Option<Prompt>,
    pub later: LaterInput,
}

/// What standard input may still bring while the turn runs.
#[derive(Clone, Copy)]
pub enum LaterInput {
    None,
    /// Text that belongs to the prompt.
    Text,
    /// Lines of JSON that steer, cancel and answer.
    Commands,
}

/// Puts the prompt together from the arguments and standard input.
pub fn read(
    client: &Client,
    args: &RunArgs,
    earlier: Option<&ConversationInfo>,
) -> Result<Input, Error> {
    let mut text = args.prompt.join(" ");
    let recording = client.options().recording.as_ref();
    let is_replay = recording.is_some_and(Recording::is_replay);
    let has_unfinished_turn =
        earlier.is_some_and(|conversation| !TurnStatus::is_finished_name(&conversation.status));
    let can_begin_without_input = !args.prompt.is_empty()
        || args.review.is_some()
        || args.params.is_some()
        || has_unfinished_turn
        || is_replay;

    let mut later = LaterInput::None;
    if args.input_format == InputFormat::StreamJson {
        later = LaterInput::Commands;
    } else if is_input_part_of_prompt(args) {
        if can_begin_without_input && !is_input_coming() {
            say("consort: standard input is silent so far, so the turn begins without it.");
            later = LaterInput::Text;
        } else {
            let piped = read_standard_input()?;
            if !text.is_empty() && !piped.is_empty() {
                text.push_str("\n\n");
            }
            text.push_str(&piped);
        }
    }

    let mut content = Vec::new();
    for path in &args.image {
        content.extend(attach_file(client, path)?);
    }
    if let Some(scope) = &args.review {
        let conversation = earlier.map(|conversation| conversation.id.as_str());
        let mut review = changes::review(client, conversation, scope.clone(), text.trim())?;
        say(&review.note);
        review.prompt.content.extend(content);
        review.prompt.params = args.params.clone().unwrap_or_default();
        return Ok(Input {
            prompt: Some(review.prompt),
            later,
        });
    }
    if text.trim().is_empty() && content.is_empty() && args.params.is_none() {
        if earlier.is_none() && !is_replay {
            return Err(Error::usage("The prompt is empty.")
                .hint("Give it as an argument or on standard input."));
        }
        return Ok(Input {
            prompt: None,
            later,
        });
    }
    let prompt = Prompt {
        text: client.expand(&text).unwrap_or(text),
        params: args.params.clone().unwrap_or_default(),
        content,
    };
    Ok(Input {
        prompt: Some(prompt),
        later,
    })
}

fn is_input_part_of_prompt(args: &RunArgs) -> bool {
    if args.prompt.is_empty() && args.review.is_none() {
        return !io::stdin().is_terminal();
    }
    // A shell's `|` and `<` give these. Node.js gives its children a socket, whether or not it has anything to say.
    matches!(input_type(), Some(FileType::Fifo | FileType::RegularFile))
}

fn input_type() -> Option<FileType> {
    let status = fstat(io::stdin()).ok()?;
    Some(FileType::from_raw_mode(status.st_mode))
}

fn is_input_coming() -> bool {
    if is_readable_within(WAIT_FOR_INPUT) {
        return true;
    }
    if input_type() == Some(FileType::Fifo) && pipeline::is_fed_by_a_command() {
        say("consort: waiting for the command that writes to standard input.");
        return true;
    }
    // The writer may have ended while it was looked for.
    is_readable_within(Duration::ZERO)
}

/// Whether standard input has data, or has ended, before the time is up.
fn is_readable_within(time: Duration) -> bool {
    let timeout = Timespec::try_from(time).ok();
    let stdin = io::stdin();
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout.as_ref()) != Ok(0)
}

/// Reads standard input to its end, as text.
pub fn read_standard_input() -> Result<String, Error> {
    let mut bytes = Vec::new();
    // Reading one byte past the limit is enough for the engine to refuse it.
    io::stdin()
        .take(MAX_PROMPT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > MAX_PROMPT_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    let text = decode::strict(&bytes)
        .map_err(|cause| Error::usage("Cannot read standard input").caused_by(cause))?;
    Ok(text.replace("\r\n", "\n").trim_end().to_owned())
}

/// How the passing on of later input goes.
pub struct Forwarding {
    /// What is wrong with that input.
    pub errors: UnboundedReceiver<Error>,
    has_unsent_text: Arc<AtomicBool>,
}

impl Forwarding {
    /// Whether text for the prompt has begun to come, and the turn has not got it.
    pub fn has_unsent_text(&self) -> bool {
        self.has_unsent_text.load(Ordering::SeqCst)
    }
}

/// Passes later input on to the turn, on a thread of its own.
pub fn forward(later: LaterInput, session: Handle) -> Forwarding {
    let (errors, receiver) = mpsc::unbounded_channel();
    let has_unsent_text = Arc::new(AtomicBool::new(false));
    let forwarder = Forwarder {
        session,
        runtime: runtime::Handle::current(),
        errors,
        has_unsent_text: has_unsent_text.clone(),
    };
    match later {
        LaterInput::None => {}
        LaterInput::Text => drop(thread::spawn(move || forwarder.forward_text())),
        LaterInput::Commands => drop(thread::spawn(move || forwarder.forward_commands())),
    }
    Forwarding {
        errors: receiver,
        has_unsent_text,
    }
}

struct Forwarder {
    session: Handle,
    runtime: runtime::Handle,
    errors: UnboundedSender<Error>,
    has_unsent_text: Arc<AtomicBool>,
}

impl Forwarder {
    fn forward_text(&self) {
        let has_begun = io::stdin().lock().fill_buf().is_ok_and(|it| !it.is_empty());
        self.has_unsent_text.store(has_begun, Ordering::SeqCst);
        let text = match read_standard_input() {
            Ok(text) => text,
            Err(error) => return self.report(error),
        };
        self.has_unsent_text.store(false, Ordering::SeqCst);
        if text.is_empty() {
            return;
        }
        let steer = Request::Control(Command::Steer {
            agent_id: None,
            text: format!("The input that was piped in with my request:\n\n{text}"),
        });
        match self.runtime.block_on(self.session.call(steer)) {
            Ok(_) => say("consort: standard input has come, and joins the turn."),
            Err(error) => {
                self.has_unsent_text.store(true, Ordering::SeqCst);
                self.report(error);
            }
        }
    }

    /// When the input ends, nobody is there to answer any more.
    fn forward_commands(&self) {
        let mut stdin = io::stdin().lock();
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut limited = stdin.by_ref().take(2 * MAX_PROMPT_BYTES as u64);
            if matches!(limited.read_until(b'\n', &mut line), Ok(0) | Err(_)) {
                break;
            }
            if line.trim_ascii().is_empty() {
                continue;
            }
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            match serde_json::from_slice(json) {
                Ok(command) => self.send(Request::Control(command)),
                Err(cause) => self.report(
                    Error::usage("A line of standard input is not a command").caused_by(cause),
                ),
            }
        }
        self.send(Request::LeaveUnattended);
    }

    fn send(&self, request: Request) {
        if let Err(error) = self.runtime.block_on(self.session.call(request)) {
            self.report(error);
        }
    }

    fn report(&self, error: Error) {
        // Nobody listens once the turn is over.
        self.errors.send(error).ok();
    }
}
