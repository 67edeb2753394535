use std::io::{self, BufRead, IsTerminal, Read};

use consort::{
    Client, Control, ConversationInfo, MAX_PROMPT_BYTES, Recording, attach_image,
    protocol::{Prompt, TurnStatus},
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, fstat},
};

use crate::{
    args::{InputFormat, RunArgs},
    failure::Failure,
};

/// Scripts often leave standard input open and silent, which must not hold up a turn that can do without it.
const SECONDS_FOR_A_PROMPT: i64 = 2;
const SECONDS_FOR_AN_ADDITION: i64 = 1;

/// `None` means that the earlier conversation's last turn is to be carried on or, with no such conversation, that the
/// recorded turns are to be replayed.
pub fn prompt(client: &Client, args: &RunArgs, earlier: Option<&ConversationInfo>) -> Result<Option<Prompt>, Failure> {
    let mut text = args.prompt.join(" ");
    let unfinished = earlier.is_some_and(|conversation| conversation.status != TurnStatus::Completed.name());
    let is_replay = client.options().recording.as_ref().is_some_and(Recording::is_replay);
    let patience = match args.prompt.is_empty() {
        true => (unfinished || is_replay || args.params.is_some()).then_some(SECONDS_FOR_A_PROMPT),
        false => Some(SECONDS_FOR_AN_ADDITION),
    };
    let is_given = if args.prompt.is_empty() { !io::stdin().is_terminal() } else { is_pipe_or_file() };
    if is_given && args.input_format == InputFormat::Text {
        let is_silent = |tv_sec: &i64| {
            poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Timespec { tv_sec: *tv_sec, tv_nsec: 0 }))
                == Ok(0)
        };
        match patience.filter(is_silent) {
            Some(seconds) => eprintln!("consort: standard input gave nothing within {seconds} s, so it is ignored."),
            None => {
                text = [text, read_standard_input()?]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n\n")
            }
        }
    }
    let content = args.image.iter().map(|path| attach_image(client, path)).collect::<Result<Vec<_>, _>>()?;
    if text.trim().is_empty() && content.is_empty() && args.params.is_none() {
        let missing = Failure::usage("The prompt is empty. Give it as an argument or on standard input.");
        return (earlier.is_some() || is_replay).then_some(None).ok_or(missing);
    }
    let text = client.expand(&text).unwrap_or(text);
    Ok(Some(Prompt { text, params: args.params.clone().unwrap_or_default(), content }))
}

/// What a shell's `|` and `<` give. Node.js gives its children a socket, whether or not it has anything to say.
fn is_pipe_or_file() -> bool {
    fstat(io::stdin())
        .is_ok_and(|found| matches!(FileType::from_raw_mode(found.st_mode), FileType::Fifo | FileType::RegularFile))
}

pub fn read_standard_input() -> Result<String, Failure> {
    let mut bytes = Vec::new();
    // Reading one byte past the limit is enough for the engine to refuse it.
    io::stdin().take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_PROMPT_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    let text = String::from_utf8(bytes).map_err(|_| {
        Failure::usage(
            "Standard input is not UTF-8: it is binary, UTF-16 or another encoding. Give the prompt as UTF-8 text.",
        )
    })?;
    if text.contains('\0') {
        return Err(Failure::usage(
            "Standard input holds NUL bytes, so it is binary or UTF-16. Give the prompt as UTF-8 text.",
        ));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned())
}

/// Sends each line of standard input to the turn. When the input ends, nobody is there to answer any more.
pub fn forward_commands(control: Control) {
    std::thread::spawn(move || {
        let (mut stdin, mut line) = (io::stdin().lock(), Vec::new());
        while stdin.by_ref().take(2 * MAX_PROMPT_BYTES as u64).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            match serde_json::from_slice(&line) {
                Ok(command) => control.send(command),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) => control.reject(format!("A line of standard input is not a command: {error}")),
            }
            line.clear();
        }
        control.leave_unattended();
    });
}
