use std::{ffi::OsString, path::Path, process::Stdio, str::FromStr};

use tokio::process::Command;

/// Where teammates run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Launcher {
    /// In the lead's process.
    #[default]
    InProcess,
    /// Each in a tmux pane.
    Tmux,
    /// Each in an iTerm2 pane.
    Iterm2,
}

impl FromStr for Launcher {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "in-process" => Ok(Self::InProcess),
            "tmux" => Ok(Self::Tmux),
            "iterm2" => Ok(Self::Iterm2),
            _ => Err(format!(
                "Teammates cannot run in `{name}`. Choose in-process, tmux or iterm2."
            )),
        }
    }
}

/// The words reach the script as arguments, so that none is read as AppleScript.
const ITERM2_SCRIPT: &str = r#"on run words
  set line_ to ""
  repeat with word_ in words
    set line_ to line_ & quoted form of word_ & " "
  end repeat
  tell application "iTerm2" to tell current session of current window to split vertically with default profile command line_
end run"#;

impl Launcher {
    /// Opens a pane whose process will connect to `socket`. Returns what the user must do to see it, if anything.
    pub(super) async fn open(
        self,
        socket: &Path,
        session: &str,
        env: &[(OsString, OsString)],
    ) -> Result<Option<String>, String> {
        let variable = |name: &str| {
            env.iter()
                .find(|(known, value)| known == name && !value.is_empty())
                .map(|(_, value)| value.clone())
        };
        // A program that embeds consort is not consort.
        let own = std::env::current_exe()
            .ok()
            .filter(|path| path.ends_with("consort"))
            .map(OsString::from);
        let teammate = [
            variable("CONSORT_BIN")
                .or(own)
                .unwrap_or_else(|| "consort".into()),
            "teammate".into(),
            socket.into(),
        ];
        let run = async |program: &str, arguments: &[&str], command: &[OsString]| {
            let mut process = Command::new(program);
            let output = process
                .args(arguments)
                .args(command)
                .env_clear()
                .envs(env.iter().cloned())
                .stdin(Stdio::null())
                .output()
                .await;
            let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
            output.status.success().then_some(()).ok_or_else(|| {
                format!(
                    "{program} failed: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                )
            })
        };
        if self == Self::Iterm2 {
            return run("osascript", &["-e", ITERM2_SCRIPT], &teammate)
                .await
                .map(|()| None);
        }
        let own_pane = variable("TMUX")
            .and(variable("TMUX_PANE"))
            .map(|pane| pane.to_string_lossy().into_owned());
        let target = own_pane.clone().unwrap_or_else(|| format!("={session}:"));
        if run("tmux", &["split-window", "-d", "-t", &target], &teammate)
            .await
            .is_ok()
        {
            let _ = run(
                "tmux",
                &[
                    "select-layout",
                    "-t",
                    &target,
                    if own_pane.is_some() {
                        "main-vertical"
                    } else {
                        "tiled"
                    },
                ],
                &[],
            )
            .await;
            return Ok(None);
        }
        // There is no room for another pane, or no session yet.
        if run(
            "tmux",
            &[
                "new-window",
                "-d",
                "-a",
                "-t",
                if own_pane.is_some() { ":" } else { &target },
            ],
            &teammate,
        )
        .await
        .is_ok()
        {
            return Ok(None);
        }
        let arguments = ["new-session", "-d", "-x", "200", "-y", "50", "-s", session];
        // The first try fails if it meets a server that is ending because its last pane has closed.
        if run("tmux", &arguments, &teammate).await.is_err() {
            run("tmux", &arguments, &teammate).await?;
        }
        Ok(Some(format!(
            "To watch the teammates: tmux attach -t {session}"
        )))
    }
}
