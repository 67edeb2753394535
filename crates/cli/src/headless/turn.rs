//! Runs a turn through the session protocol, and prints its events.

use consort::{
    Client, Error, ErrorKind, Session, TurnRequest,
    protocol::{Command, Event, TurnStatus},
};
use consort_common::LogError;
use consort_session::{
    Block, Connection, FrontEnd, Incoming, Reply, Request, SessionEvent, Settings, Source,
    Submission, TurnOrder, Work,
};

use super::{
    input::{self, Forwarding, LaterInput},
    output::Output,
};
use crate::{signals, text::say};

const INPUT_MISSED: &str = "The answer was made without standard input, which came too late. Save that input to a file first.";

/// An open conversation, seen from a headless run.
pub struct Conversation {
    connection: Connection,
    /// About the configuration. They are shown when a turn starts.
    warnings: Vec<String>,
}

impl Conversation {
    pub fn open(client: &Client, session: Session) -> Self {
        let settings = Settings::new(Source::Session(Box::new(session)), FrontEnd::Program);
        Self {
            connection: consort_session::open(settings),
            warnings: client.warnings().to_vec(),
        }
    }

    pub async fn run_turn(
        &mut self,
        request: TurnRequest,
        later: LaterInput,
        mut output: Output,
    ) -> Result<TurnStatus, Error> {
        let stop_requested = signals::stop_requested()?;
        signals::abandon_stalled_output_after(&signals::STOP_SIGNALS)?;
        self.connection.send(Request::Start(order_for(request)));

        let handle = self.connection.handle();
        // A task of its own, so that a signal is obeyed even while standard output is blocked.
        tokio::spawn(async move {
            stop_requested.await;
            let cancel = Request::Control(Command::Cancel { agent_id: None });
            handle.call(cancel).await.log_error("interrupt the turn");
        });

        // Input is read only once the turn has started, so that its first event is always `start`.
        loop {
            let incoming = self.connection.next().await;
            if let Some(event) = turn_event(incoming)? {
                output.show(&event)?;
                match event {
                    Event::Start { .. } => break,
                    Event::Finish(finish) => {
                        output.flush()?;
                        return Ok(finish.status);
                    }
                    _ => {}
                }
            }
        }
        self.show_warnings(&mut output)?;
        let mut forwarding = input::forward(later, self.connection.handle());

        loop {
            output.flush()?;
            tokio::select! {
                // An error about one line of input comes before whatever the next line causes.
                biased;
                Some(error) = forwarding.errors.recv() => output.show(&Event::Error {
                    agent_id: None,
                    message: error.to_string(),
                })?,
                incoming = self.connection.next() => {
                    if let Some(status) = self.show_available(incoming, &forwarding, &mut output)? {
                        output.flush()?;
                        return Ok(status);
                    }
                }
            }
        }
    }

    /// Shows `incoming` and whatever else has come already, so that they share one write. Gives the turn's status at its end.
    fn show_available(
        &mut self,
        mut incoming: Option<Incoming>,
        forwarding: &Forwarding,
        output: &mut Output,
    ) -> Result<Option<TurnStatus>, Error> {
        loop {
            if let Some(mut event) = turn_event(incoming)? {
                if let Event::Finish(finish) = &mut event
                    && finish.status == TurnStatus::Completed
                    && forwarding.has_unsent_text()
                {
                    finish.status = TurnStatus::Incomplete;
                    let message = INPUT_MISSED.to_owned();
                    output.show(&Event::Notice { message })?;
                }
                output.show(&event)?;
                if let Event::Finish(finish) = event {
                    return Ok(Some(finish.status));
                }
            }
            incoming = self.connection.try_next();
            if incoming.is_none() {
                return Ok(None);
            }
        }
    }

    fn show_warnings(&self, output: &mut Output) -> Result<(), Error> {
        for warning in &self.warnings {
            let message = warning.clone();
            output.show(&Event::Notice { message })?;
        }
        Ok(())
    }

    /// Ends every process that the conversation started.
    pub async fn close(self) {
        self.send_close(false).await;
    }

    /// Also waits for work in the background, so that the project can be deleted.
    pub async fn close_and_wait(self) {
        self.send_close(true).await;
    }

    async fn send_close(self, waits_for_background: bool) {
        let request = Request::Close {
            waits_for_background,
        };
        let reply = self.connection.handle().call(request).await;
        if let Some(Reply::Outcome(outcome)) = reply.log_error("close the conversation") {
            for block in outcome.blocks {
                if let Block::Note(_, text) = block {
                    say(&format!("note: {text}"));
                }
            }
        }
    }
}

pub fn order_for(request: TurnRequest) -> TurnOrder {
    let work = match request.prompt {
        Some(prompt) => Work::Prompt(Submission {
            prompt,
            // The user's commands and skills have been expanded, or the text comes from a recording.
            is_verbatim: true,
            ..Submission::default()
        }),
        None => Work::Continue,
    };
    TurnOrder {
        work,
        agent: request.agent,
        is_attended: request.attended,
    }
}

/// The turn's event in this message, if it holds one. The only request that gets a reply here starts the turn.
pub fn turn_event(incoming: Option<Incoming>) -> Result<Option<Event>, Error> {
    let Some(incoming) = incoming else {
        return Err(Error::new(
            ErrorKind::Internal,
            "The turn ended without a result.",
        ));
    };
    match incoming {
        Incoming::Event { event, .. } => match event {
            SessionEvent::Turn(event) => Ok(Some(event)),
            SessionEvent::JobEnded { report, .. } => Ok(Some(Event::Notice { message: report })),
            SessionEvent::Closed(Some(error)) => Err(error),
            _ => Ok(None),
        },
        Incoming::Reply { result, .. } => result.map(|_| None),
        // The connection that opened a session never falls behind.
        Incoming::FellBehind => Ok(None),
    }
}
