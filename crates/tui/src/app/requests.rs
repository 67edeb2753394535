//! Requests to the session, and what their replies do.

use std::collections::HashMap;

use consort_protocol::{AgentId, Error, Part};
use consort_session::{
    Block, Outcome, Preferences, RecordedTurn, Reply, Request, RequestId, Submission, Target, Tone,
};
use serde_json::json;

use super::App;
use crate::{
    composer::normalise,
    dialog::Dialog,
    messages::Effect,
    theme::Theme,
    transcript::{Content, OWN_CALL, Transcript},
};

/// Why a request was sent, which decides what its reply does.
pub(super) enum Purpose {
    /// The user need not hear of a failure, such as that of an answer that came too late.
    Background,
    /// A failure is shown.
    Reported,
    /// The interface cannot go on if it fails. No turn starts until it is answered.
    Startup,
    /// As `Startup`, for a session that is under way. The words follow its transcript.
    Attach(Option<String>),
    /// A command, or a choice in a dialog. No turn starts until it is answered.
    Command,
    Start,
    /// The text goes back to the draft if it is not delivered.
    Steer(String),
    Shell,
    /// The prompt goes back to the draft if the session does not take it.
    Queue(Box<Submission>),
    /// A side question. Turns and commands do not wait for its answer.
    Aside(String),
    SetLead,
    Survey,
    History(AgentId),
}

#[derive(Default)]
pub(super) struct Requests {
    unsent: Vec<(Request, Purpose)>,
    unanswered: HashMap<RequestId, Purpose>,
    /// How many changes of lead the screen shows that the session has not confirmed.
    pub unconfirmed_leads: usize,
    /// The lead that was named at launch, for the conversation that the user is yet to pick.
    lead_for_choice: Option<String>,
    is_surveying: bool,
    /// Whether files have changed since the survey that is under way began.
    is_survey_stale: bool,
}

impl App {
    /// Asks for what the first screen needs, and opens a conversation.
    pub fn begin(&mut self, conversation: Target, agent: Option<String>) {
        self.request(Request::Preferences, Purpose::Background);
        if conversation != Target::New {
            if matches!(conversation, Target::Choose { .. }) {
                self.requests.lead_for_choice.clone_from(&agent);
            } else {
                self.lead = None;
            }
            self.request(Request::Switch(conversation), Purpose::Startup);
        }
        if let Some(agent) = agent {
            self.set_lead(&agent);
        }
        self.request(Request::Introduce, Purpose::Startup);
        self.request(Request::NextRecordedTurn, Purpose::Background);
    }

    /// Asks for what the first screen needs, and for all that has happened in a session that is under way.
    pub fn attach(&mut self, note: Option<String>) {
        self.request(Request::Subscribe { after: None }, Purpose::Attach(note));
        self.request(Request::Preferences, Purpose::Background);
    }

    /// Hands over the requests that keys and messages have led to. `send` returns the id that the reply will have.
    pub fn send_requests(&mut self, mut send: impl FnMut(Request) -> RequestId) {
        for (request, purpose) in self.requests.unsent.drain(..) {
            self.requests.unanswered.insert(send(request), purpose);
        }
    }

    pub(super) fn request(&mut self, request: Request, purpose: Purpose) {
        if matches!(
            purpose,
            Purpose::Startup | Purpose::Attach(_) | Purpose::Command
        ) {
            self.turns.reserve();
        }
        let resumes = matches!(request, Request::Switch(Target::Id(_) | Target::Fork(_)));
        self.requests.unsent.push((request, purpose));
        if resumes && let Some(agent) = self.requests.lead_for_choice.take() {
            self.set_lead(&agent);
        }
    }

    /// The screen shows the new lead at once, so that Shift+Tab never lags.
    pub(super) fn set_lead(&mut self, agent: &str) {
        self.lead = Some(agent.to_owned());
        self.requests.unconfirmed_leads += 1;
        self.request(Request::SetLead(agent.to_owned()), Purpose::SetLead);
    }

    /// Has the git state read again. One survey runs at a time.
    pub(super) fn resurvey(&mut self) {
        if self.requests.is_surveying {
            self.requests.is_survey_stale = true;
        } else {
            self.requests.is_surveying = true;
            self.request(Request::Survey, Purpose::Survey);
        }
    }

    pub(super) fn take_reply(&mut self, id: RequestId, result: Result<Reply, Error>) {
        let Some(purpose) = self.requests.unanswered.remove(&id) else {
            return;
        };
        match (purpose, result) {
            (Purpose::Startup | Purpose::Attach(_), Err(error)) => {
                self.effects.push(Effect::Fail(error));
            }
            (Purpose::Attach(note), Ok(Reply::CatchUp(catch_up))) => {
                self.catch_up(catch_up);
                self.fill_reservation(None);
                if let Some(note) = note {
                    self.tell(Content::Note(Tone::Warning, note));
                }
            }
            (Purpose::Startup | Purpose::Command, result) => self.finish_command(result),
            (Purpose::Start, Err(error)) => self.take_back_turn(&error),
            (Purpose::Steer(text), Err(error)) => {
                self.tell(Content::Note(Tone::Warning, error.to_string()));
                self.composer.restore_text(&text);
            }
            (Purpose::Shell, Ok(Reply::Text(output))) => self.finish_shell(&output),
            (Purpose::Shell, Err(error)) => self.finish_shell(&error.to_string()),
            (Purpose::Queue(submission), result) => self.finish_queueing(*submission, result),
            (Purpose::Aside(question), result) => self.finish_aside(&question, result),
            (_, Ok(Reply::Unqueued(submissions))) => self.restore_queued(submissions),
            (Purpose::SetLead, _) => self.requests.unconfirmed_leads -= 1,
            (Purpose::Survey, result) => self.finish_survey(result),
            (Purpose::History(id), Ok(Reply::Messages(history))) => {
                if let Some(agent) = self.tree.agent(&id) {
                    agent.transcript = Transcript::from_history(&history);
                }
            }
            (Purpose::Reported | Purpose::History(_), Err(error)) => self.show_error(error),
            (_, Ok(Reply::Preferences(preferences))) => self.restore_preferences(preferences),
            (_, Ok(Reply::RecordedTurn(Some(next)))) => self.offer_recorded(next),
            (_, Ok(Reply::CatchUp(catch_up))) => self.catch_up(catch_up),
            (_, Ok(Reply::Names(files))) => {
                self.composer.completion.set_files(Some(files));
                self.follow_draft();
            }
            (Purpose::Background, Err(_)) | (_, Ok(_)) => {}
        }
    }

    fn finish_command(&mut self, result: Result<Reply, Error>) {
        let mut turn = None;
        match result {
            Ok(Reply::Outcome(mut outcome)) => {
                turn = outcome.turn.take();
                self.show_outcome(outcome);
            }
            Ok(_) => {}
            Err(error) => self.show_error(error),
        }
        self.fill_reservation(turn.map(|order| *order));
        self.resurvey();
    }

    pub(super) fn show_outcome(&mut self, outcome: Outcome) {
        for block in outcome.blocks {
            match block {
                Block::Note(tone, text) => self.tell(Content::Note(tone, text)),
                Block::Remark(text) => self.flash = Some(text),
                Block::Listing(text) => self.tell(Content::Note(Tone::Quiet, text)),
                // A code block has no margin that would spoil a selection.
                Block::Address(address) => {
                    self.tell(Content::Reply(format!("```\n{address}\n```")));
                }
                Block::Table(table) => self.tell(Content::Table(table)),
                Block::Answer(text) => self.tell(Content::Reply(text)),
                Block::Diff(diff) => self.tell(Content::Diff(diff)),
            }
        }
        if let Some(draft) = outcome.draft {
            self.composer.restore_text(&normalise(&draft));
        }
        for dialog in outcome.dialogs {
            self.enqueue(Dialog::from(dialog));
        }
    }

    pub(super) fn finish_shell(&mut self, output: &str) {
        let successful_output = output.strip_suffix("Exit code 0.");
        let value = json!({ "stdout": successful_output.unwrap_or(output) });
        self.tree.main().finish_call(
            OWN_CALL,
            &[Part::Json { value }],
            successful_output.is_none(),
        );
        self.turns.is_in_shell = false;
        self.resurvey();
    }

    fn finish_survey(&mut self, result: Result<Reply, Error>) {
        if let Ok(Reply::Survey(survey)) = result {
            self.survey = survey;
        }
        self.requests.is_surveying = false;
        if std::mem::take(&mut self.requests.is_survey_stale) {
            self.resurvey();
        }
    }

    fn restore_preferences(&mut self, preferences: Preferences) {
        self.composer.history.splice(0..0, preferences.prompts);
        let has_no_color = self.detected_theme == Theme::Mono;
        if !has_no_color && self.chosen_theme.is_none() {
            self.chosen_theme = Theme::named(&preferences.theme);
        }
    }

    /// Says how a replay goes on, unless a prompt is on its way already.
    fn offer_recorded(&mut self, next: RecordedTurn) {
        if self.is_busy() || self.turns.has_queued() {
            return;
        }
        let needs_new = !next.continues && self.conversation.is_some();
        let first = if needs_new { "After /new, " } else { "" };
        let agent = next.agent.unwrap_or_default();
        let note =
            format!("The recording has a turn of `{agent}` next. {first}↑ recalls its prompt.");
        self.tree.main().note(Tone::Quiet, note);
        self.composer.history.push(match next.prompt {
            Some(prompt) => prompt.text,
            None => "/continue".to_owned(),
        });
    }
}
