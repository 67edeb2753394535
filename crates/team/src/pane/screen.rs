//! What a pane shows: plain lines, so that the terminal's own scrollback and line editing work.

use std::io::{self, IsTerminal, Write};

use consort_common::text::inert;
use consort_protocol::{Event, Part};

use super::wire::Hello;

pub(super) struct Screen {
    /// The escape code of the teammate's colour, or nothing.
    color: String,
    at_line_start: bool,
}

impl Screen {
    pub fn open(hello: &Hello) -> Self {
        let code = ["red", "green", "yellow", "blue", "magenta", "cyan"]
            .iter()
            .position(|name| *name == hello.color)
            .unwrap_or(0)
            + 31;
        let plain = !io::stdout().is_terminal()
            || hello
                .env
                .iter()
                .any(|(name, value)| name == "NO_COLOR" && !value.is_empty());
        let mut screen = Self {
            color: if plain {
                String::new()
            } else {
                format!("\x1b[{code}m")
            },
            at_line_start: true,
        };
        if io::stdout().is_terminal() {
            screen.write(&format!("\x1b]2;{}\x07", hello.agent));
        }
        screen.line(&format!(
            "{}: type a line to speak to this teammate",
            hello.agent
        ));
        screen
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Text { text, .. } => {
                self.write(&inert(text));
                self.at_line_start = text.ends_with('\n');
            }
            Event::SubagentStart { prompt, .. } => self.line(&format!(
                "» {}",
                prompt.lines().take(6).collect::<Vec<_>>().join("\n  ")
            )),
            Event::ToolCall {
                tool_name, summary, ..
            } => self.line(&format!(
                "• {tool_name} {}",
                summary.lines().next().unwrap_or_default()
            )),
            Event::ToolResult { output, .. } => {
                let reason = output.iter().find_map(|part| {
                    if let Part::Json { value } = part {
                        value["errorMessage"].as_str().or(value["message"].as_str())
                    } else {
                        None
                    }
                });
                self.line(&format!(
                    "  failed: {}",
                    reason
                        .and_then(|reason| reason.lines().next())
                        .unwrap_or_default()
                ));
            }
            Event::ApprovalRequest { action, .. } => self.line(&format!(
                "? waits for approval in the lead's pane: {action}"
            )),
            Event::Merge { state, detail, .. } => {
                self.line(&format!("change {}: {detail}", state.name()))
            }
            Event::SubagentFinish { usage, .. } => self.line(&format!("idle ({usage})")),
            _ => {}
        }
    }

    fn line(&mut self, text: &str) {
        let (gap, reset) = (
            if self.at_line_start { "" } else { "\n" },
            if self.color.is_empty() { "" } else { "\x1b[0m" },
        );
        self.write(&format!("{gap}{}{}{reset}\n", self.color, inert(text)));
        self.at_line_start = true;
    }

    fn write(&self, text: &str) {
        let mut stdout = io::stdout().lock();
        let _ = stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush());
    }
}
