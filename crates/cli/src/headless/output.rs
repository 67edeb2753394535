//! Where a headless run's results, progress and errors go.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use consort::{
    Error,
    protocol::{AgentId, AgentOutput, Event, Finish, TurnStatus, Usage},
};
use consort_common::LogError;
use consort_team::sweep;
use serde_json::json;

use super::{progress::Progress, sweep::SweepView};
use crate::{
    args::OutputFormat,
    exit::is_broken_pipe,
    text::{inert, say},
};

/// Results go to standard output in the chosen format, and progress to standard error.
pub struct Output {
    format: OutputFormat,
    stdout: BufWriter<Stdout>,
    progress: Progress,
    /// Takes the place of `progress` if the turn is a sweep's.
    sweep: Option<SweepView>,
}

impl Output {
    pub fn new(format: OutputFormat) -> Self {
        Self {
            format,
            stdout: BufWriter::new(io::stdout()),
            progress: Progress::default(),
            sweep: None,
        }
    }

    /// For a conversation that is thrown away afterwards.
    pub fn temporary() -> Self {
        let mut output = Self::new(OutputFormat::Text);
        output.progress.is_temporary = true;
        output
    }

    pub fn show(&mut self, event: &Event) -> io::Result<()> {
        if self.format == OutputFormat::StreamJson {
            serde_json::to_writer(&mut self.stdout, event)?;
            return writeln!(self.stdout);
        }
        match event {
            Event::Start { agent_type, .. } if agent_type == sweep::NAME => {
                self.sweep = Some(SweepView::new());
            }
            Event::Finish(finish) => {
                if let Some(sweep) = &mut self.sweep {
                    sweep.end(finish);
                }
                self.flush()?;
                self.show_result(finish)?;
                self.stdout.flush()?;
            }
            _ => {}
        }
        match &mut self.sweep {
            Some(sweep) => sweep.show(event),
            None => self.progress.show(event),
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.progress.flush();
        if let Some(sweep) = &mut self.sweep {
            sweep.flush();
        }
        self.stdout.flush()
    }

    fn show_result(&mut self, finish: &Finish) -> io::Result<()> {
        let text = match &self.sweep {
            Some(sweep) => sweep.table(),
            None => finish.output.text(),
        };
        if self.format == OutputFormat::Json {
            let mut object = json!(finish);
            if let Some(sweep) = &self.sweep {
                object["items"] = json!(sweep.items());
            }
            object["text"] = text.into();
            return writeln!(self.stdout, "{object}");
        }
        if self.sweep.is_some() {
            return write!(self.stdout, "{text}");
        }
        if !finish.status.is_finished() {
            return Ok(());
        }
        if io::stdout().is_terminal() {
            writeln!(self.stdout, "{}", inert(&text).trim_end())
        } else {
            writeln!(self.stdout, "{}", text.trim_end())
        }
    }
}

/// Tells of an error outside any turn. A program that reads JSON gets its closing object all the same.
pub fn report_error(format: OutputFormat, error: &Error) {
    if is_broken_pipe(error) {
        return;
    }
    say(&format!("error: {}", error.message()));
    for hint in error.hints() {
        say(&format!("hint: {hint}"));
    }
    if format == OutputFormat::Text {
        return;
    }
    let finish = Event::Finish(Finish {
        agent_id: AgentId::root(),
        conversation_id: String::new(),
        status: TurnStatus::Failed,
        output: AgentOutput::error(error.to_string()),
        usage: Usage::default(),
        total_cost: Some(0.0),
        agents: Vec::new(),
        changes: Vec::new(),
        checks: None,
    });
    let mut output = Output::new(format);
    let written = output.show(&finish).and_then(|()| output.stdout.flush());
    written.log_error("write the closing object");
}
