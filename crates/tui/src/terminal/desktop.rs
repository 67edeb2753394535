//! The user's own programs: the editor and the clipboard.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io,
    process::Stdio,
    time::Duration,
};

use consort_files::MAX_IMAGE_BYTES;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::timeout,
};

use crate::{messages::Update, transcript::Tone};

const PATIENCE: Duration = Duration::from_secs(3);

/// Each helper, after the variable that shows it to be of use. `HOME` stands for any desktop.
type Helpers = &'static [(&'static str, &'static [&'static str])];

const COPY: Helpers = &[
    ("TMUX", &["tmux", "load-buffer", "-w", "-"]),
    ("WAYLAND_DISPLAY", &["wl-copy"]),
    ("DISPLAY", &["xclip", "-selection", "clipboard"]),
    ("HOME", &["pbcopy"]),
];

const PASTE: Helpers = &[
    ("WAYLAND_DISPLAY", &["wl-paste", "--type", "image/png"]),
    (
        "DISPLAY",
        &[
            "xclip",
            "-selection",
            "clipboard",
            "-out",
            "-target",
            "image/png",
        ],
    ),
    ("HOME", &["pngpaste", "-"]),
    (
        "WAYLAND_DISPLAY",
        &["wl-paste", "--no-newline", "--type", "text"],
    ),
    ("DISPLAY", &["xclip", "-selection", "clipboard", "-out"]),
    ("HOME", &["pbpaste"]),
];

#[derive(Clone)]
pub struct Desktop(pub BTreeMap<OsString, OsString>);

impl Desktop {
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.0
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.0);
        command
    }

    fn helpers(&self, helpers: Helpers) -> impl Iterator<Item = Command> {
        helpers
            .iter()
            .filter(|(variable, _)| self.variable(variable).is_some())
            .map(|(_, words)| {
                let mut command = self.command(words[0]);
                command
                    .args(&words[1..])
                    .stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .kill_on_drop(true);
                command
            })
    }

    /// The text as the user leaves it.
    pub async fn edit(&self, text: &str) -> io::Result<String> {
        let file = tempfile::Builder::new()
            .prefix("consort-")
            .suffix(".md")
            .tempfile()?;
        std::fs::write(&file, text)?;
        // The variable may hold arguments.
        let editor = self
            .variable("VISUAL")
            .or(self.variable("EDITOR"))
            .unwrap_or(OsStr::new("vi"));
        let script = [editor, OsStr::new("\"$1\"")].join(OsStr::new(" "));
        let status = self
            .command("/bin/sh")
            .arg("-c")
            .arg(script)
            .arg("sh")
            .arg(file.path())
            .status()
            .await?;
        if !status.success() {
            return Err(io::Error::other(format!(
                "`{}` ended with {status}",
                editor.display()
            )));
        }
        Ok(String::from_utf8_lossy(&std::fs::read(&file)?).into())
    }

    /// For terminals that ignore the escape code for copying, so a failure here is no news.
    pub async fn copy(self, text: String) {
        let feed = async |command: &mut Command| {
            let mut child = command.stdin(Stdio::piped()).spawn().ok()?;
            child.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
            child.wait().await.ok()
        };
        for mut command in self.helpers(COPY).collect::<Vec<_>>() {
            let _ = timeout(PATIENCE, feed(&mut command)).await;
        }
    }

    pub async fn paste(self) -> Update {
        for command in self.helpers(PASTE).collect::<Vec<_>>() {
            match timeout(PATIENCE, output_of(command)).await.ok().flatten() {
                Some(bytes) if bytes.len() > MAX_IMAGE_BYTES => {
                    return Update::note(
                        Tone::Error,
                        format!("The clipboard holds over the limit of {MAX_IMAGE_BYTES} bytes."),
                    );
                }
                Some(bytes) if bytes.starts_with(b"\x89PNG") => return Update::PastedImage(bytes),
                Some(bytes) => return Update::Pasted(String::from_utf8_lossy(&bytes).into()),
                None => {}
            }
        }
        let advice = "Nothing came from the clipboard. Reading it needs wl-paste, xclip or pngpaste; /image PATH does not.";
        Update::note(Tone::Warning, advice)
    }
}

async fn output_of(mut command: Command) -> Option<Vec<u8>> {
    let (mut child, mut bytes) = (command.stdout(Stdio::piped()).spawn().ok()?, Vec::new());
    child
        .stdout
        .take()?
        .take(MAX_IMAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .await
        .ok()?;
    (!bytes.is_empty()).then_some(bytes)
}
