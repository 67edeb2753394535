//! Everything on screen, and what keys and updates do to it.

mod draw;
mod keys;
mod slash;
mod status;
mod updates;
mod work;

use std::{
    collections::VecDeque,
    path::PathBuf,
    time::{Duration, Instant},
};

use consort::protocol::{Event, Prompt, TurnStatus};
use regex::Regex;

use crate::{
    commands::{DEFAULT_AGENT, MODES},
    composer::{Composer, Editor},
    dialog::Dialog,
    messages::{Effect, Profile, Request, Submission, Survey, Update},
    render::text::span,
    theme::{ACCENT, BOLD, DIM, PLAIN, Theme},
    transcript::{Content, Look, Tone, Transcript},
    tree::{ROOT, Tree},
};

/// A dialog waits for a pause this long in the user's typing, so that a stray key cannot answer it.
const TYPING_PAUSE: Duration = Duration::from_millis(800);

/// The screen, as a function of keys, events and the time.
pub struct App {
    now: Instant,
    tree: Tree,
    /// The agent whose transcript is shown, and to which the draft goes.
    viewed: usize,
    focus: Focus,
    look: Look,
    composer: Composer,
    /// The first is open, unless it waits for a pause in typing.
    dialogs: VecDeque<Dialog>,
    is_dialog_open: bool,
    last_key: Instant,
    /// The root agent of the next turn.
    agent: String,
    pub(crate) conversation: Option<String>,
    turn: work::Progress,
    last_status: Option<TurnStatus>,
    profile: Profile,
    survey: Survey,
    /// Whether a survey is under way, and if so whether another must follow it.
    surveying: Option<bool>,
    folder: String,
    themes: Themes,
    /// A remark that takes the status line until the next key.
    flash: Option<String>,
    has_focus: bool,
    pub(crate) effects: Vec<Effect>,
}

enum Focus {
    Composer,
    Agents,
    Search {
        query: Editor,
        pattern: Option<Regex>,
        is_found: bool,
    },
}

struct Themes {
    chosen: Option<Theme>,
    detected: Theme,
}

impl App {
    /// An empty screen for the project in `folder`.
    pub fn new(folder: &str, now: Instant) -> Self {
        let mut app = Self {
            now,
            tree: Tree::new(now),
            viewed: ROOT,
            focus: Focus::Composer,
            look: Look::default(),
            composer: Composer::default(),
            dialogs: VecDeque::new(),
            is_dialog_open: false,
            last_key: now,
            agent: DEFAULT_AGENT.to_owned(),
            conversation: None,
            turn: work::Progress::default(),
            last_status: None,
            profile: Profile::default(),
            survey: Survey::default(),
            surveying: None,
            folder: folder.to_owned(),
            themes: Themes {
                chosen: None,
                detected: Theme::Ansi,
            },
            flash: None,
            has_focus: true,
            effects: Vec::new(),
        };
        app.greet();
        app
    }

    /// Takes in one of the engine's events.
    pub fn show(&mut self, event: Event) {
        self.update(Update::Event(event));
    }

    /// Moves the clock.
    pub fn tick(&mut self, now: Instant) {
        self.now = now;
        self.open_waiting_dialog();
    }

    /// Whether the screen changes with time alone. If not, nothing needs to wake the process.
    pub fn is_animated(&self) -> bool {
        !self.is_dialog_open && (self.tree.is_running() || !self.dialogs.is_empty())
    }

    pub(crate) fn begin_with(
        &mut self,
        agent: Option<String>,
        prompt: Option<Prompt>,
        images: Vec<PathBuf>,
    ) {
        self.agent = agent.unwrap_or_else(|| DEFAULT_AGENT.to_owned());
        match prompt {
            Some(prompt) => self.submit(Submission {
                typed: prompt.text.clone(),
                prompt,
                images,
            }),
            None => self.composer.image_files = images,
        }
    }

    /// How the latest turn ended, once the user is not looking into any agent.
    pub(crate) fn outcome(&self) -> Option<TurnStatus> {
        self.last_status
            .filter(|_| self.viewed == ROOT && matches!(self.focus, Focus::Composer))
    }

    pub(crate) fn detect_theme(&mut self, theme: Theme) {
        self.themes.detected = theme;
    }

    pub(crate) fn theme(&self) -> Theme {
        self.themes.chosen.unwrap_or(self.themes.detected)
    }

    pub(crate) fn look(&mut self) -> &mut Look {
        &mut self.look
    }

    pub(crate) fn set_draft(&mut self, text: &str) {
        self.composer
            .editor
            .set(crate::composer::normalise(text).trim_end());
    }

    fn greet(&mut self) {
        let tip = |key: &str, what: &str| vec![span(format!("{key:<11}"), ACCENT), span(what, DIM)];
        let title = vec![
            span("consort", ACCENT.patch(BOLD)),
            span(concat!(" ", env!("CARGO_PKG_VERSION")), DIM),
        ];
        let rows = vec![
            [vec![span("◆─┬─◇  ", ACCENT)], title].concat(),
            vec![span("  └─◇  ", ACCENT), span(&self.folder, PLAIN)],
            Vec::new(),
            tip("@ / !", "a file or agent, a command, the shell"),
            tip("ctrl+t", "watch, steer or stop any agent"),
            tip("shift+tab", "plan first, go fast, or coordinate workers"),
        ];
        self.tree.main().push(Content::Styled(rows));
    }

    fn transcript(&mut self) -> &mut Transcript {
        &mut self.tree.agents[self.viewed].transcript
    }

    /// Adds to the root's transcript, and brings it into view.
    fn tell(&mut self, content: Content) {
        self.viewed = ROOT;
        self.tree.main().view = Default::default();
        self.tree.main().push(content);
    }

    fn complain(&mut self, message: impl Into<String>) {
        self.tell(Content::Note(Tone::Error, message.into()));
    }

    fn request(&mut self, request: Request) {
        if matches!(
            request,
            Request::Change(_) | Request::Resume(_) | Request::New
        ) {
            self.turn.awaited += 1;
        }
        self.effects.push(Effect::Backend(request));
    }

    fn mode_name(&self) -> &str {
        MODES
            .iter()
            .find(|(_, agent, _)| *agent == self.agent)
            .map_or(&self.agent, |(name, ..)| name)
    }

    /// Opens a dialog that the user has just asked for.
    fn open(&mut self, dialog: Dialog) {
        self.dialogs.push_front(dialog);
        self.is_dialog_open = true;
    }

    fn enqueue(&mut self, dialog: Dialog) {
        self.dialogs.push_back(dialog);
        self.open_waiting_dialog();
    }

    fn withdraw(&mut self, is_void: impl Fn(&Dialog) -> bool) {
        self.is_dialog_open &= !self.dialogs.front().is_some_and(&is_void);
        self.dialogs.retain(|dialog| !is_void(dialog));
        self.open_waiting_dialog();
    }

    fn open_waiting_dialog(&mut self) {
        let has_begun = !self.composer.editor.is_empty() || !matches!(self.focus, Focus::Composer);
        let is_typing =
            has_begun && self.now.saturating_duration_since(self.last_key) < TYPING_PAUSE;
        self.is_dialog_open = !self.dialogs.is_empty() && (self.is_dialog_open || !is_typing);
    }
}
