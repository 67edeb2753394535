use std::io::{self, BufRead, IsTerminal, Read};

use consort::{
    Client, Control, ConversationInfo, MAX_PROMPT_BYTES, Recording, attach_image,
    protocol::{Prompt, TurnStatus},
};
use consort_common::decode;
use rustix::fs::{FileType, fstat};

use super::pipe::{self, Late};
use crate::{
    args::{InputFormat, RunArgs},
    failure::Failure,
};

/// No prompt means that the earlier conversation's last turn is to be carried on or, with no such conversation, that
/// the recorded turns are to be replayed.
pub fn prompt(
    client: &Client,
    args: &RunArgs,
    earlier: Option<&ConversationInfo>,
) -> Result<(Option<Prompt>, Option<Late>), Failure> {
    let (mut text, mut late) = (args.prompt.join(" "), None);
    let unfinished =
        earlier.is_some_and(|conversation| !TurnStatus::is_finished_name(&conversation.status));
    let is_replay = client
        .options()
        .recording
        .as_ref()
        .is_some_and(Recording::is_replay);
    let needs_no_prompt = unfinished || is_replay || args.params.is_some();
    let has_input = match args.prompt.is_empty() {
        _ if args.input_format != InputFormat::Text => false,
        true => !io::stdin().is_terminal() && (!needs_no_prompt || pipe::gives_a_prompt()),
        false if is_pipe_or_file() => {
            late = pipe::await_addition();
            late.is_none()
        }
        false => false,
    };
    if has_input {
        let parts = [text, read_standard_input()?];
        text = parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n");
    }
    let content = args
        .image
        .iter()
        .map(|path| attach_image(client, path))
        .collect::<Result<Vec<_>, _>>()?;
    if text.trim().is_empty() && content.is_empty() && args.params.is_none() {
        let missing =
            Failure::usage("The prompt is empty. Give it as an argument or on standard input.");
        return (earlier.is_some() || is_replay)
            .then_some((None, None))
            .ok_or(missing);
    }
    let text = client.expand(&text).unwrap_or(text);
    Ok((
        Some(Prompt {
            text,
            params: args.params.clone().unwrap_or_default(),
            content,
        }),
        late,
    ))
}

/// What a shell's `|` and `<` give. Node.js gives its children a socket, whether or not it has anything to say.
fn is_pipe_or_file() -> bool {
    fstat(io::stdin()).is_ok_and(|found| {
        matches!(
            FileType::from_raw_mode(found.st_mode),
            FileType::Fifo | FileType::RegularFile
        )
    })
}

pub fn read_standard_input() -> Result<String, Failure> {
    let mut bytes = Vec::new();
    // Reading one byte past the limit is enough for the engine to refuse it.
    io::stdin()
        .take(MAX_PROMPT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > MAX_PROMPT_BYTES {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    let text = decode::strict(&bytes)
        .map_err(|cause| Failure::usage(format!("Cannot read standard input: {cause}.")))?;
    Ok(text.replace("\r\n", "\n").trim_end().to_owned())
}

/// Sends each line of standard input to the turn. When the input ends, nobody is there to answer any more.
pub fn forward_commands(control: Control) {
    std::thread::spawn(move || {
        let (mut stdin, mut line) = (io::stdin().lock(), Vec::new());
        while stdin
            .by_ref()
            .take(2 * MAX_PROMPT_BYTES as u64)
            .read_until(b'\n', &mut line)
            .is_ok_and(|read| read > 0)
        {
            match serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line))
            {
                Ok(command) => control.send(command),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) => control.reject(format!(
                    "A line of standard input is not a command: {error}"
                )),
            }
            line.clear();
        }
        control.leave_unattended();
    });
}
