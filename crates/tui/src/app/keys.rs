//! What the keyboard does.

use consort::{MAX_PROMPT_BYTES, protocol::Command};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use regex::RegexBuilder;

use super::{App, Focus};
use crate::{
    commands::{DEFAULT_AGENT, MODES},
    composer::{Editor, dropped_image, normalise},
    dialog::{Action, Origin, menus},
    messages::{Effect, Request},
    tree::ROOT,
};

const PRESS_AGAIN: &str = "Press ctrl+c again to leave.";

impl App {
    /// Takes in what the terminal sent at one time.
    pub fn input(&mut self, events: &[Event]) {
        match self.wheel(events) {
            Some(rows) => self.scroll(rows),
            None => events.iter().for_each(|event| self.take_in(event)),
        }
        self.follow_draft();
        self.start_queued();
    }

    /// The mouse stays with the terminal, for its selection. Its wheel then arrives as a burst of one arrow key.
    fn wheel(&self, events: &[Event]) -> Option<isize> {
        let is_free = !self.is_dialog_open
            && matches!(self.focus, Focus::Composer)
            && !self.composer.completion.is_open();
        let least = if self.tree.agents[self.viewed].transcript.view.is_scrolled()
            && self.composer.is_empty()
        {
            1
        } else {
            2
        };
        let all_are = |code: KeyCode| events.iter().all(|event| *event == Event::Key(code.into()));
        let step = [(KeyCode::Up, -1), (KeyCode::Down, 1)]
            .into_iter()
            .find(|(code, _)| all_are(*code))?
            .1;
        (is_free && events.len() >= least).then_some(step * events.len().cast_signed())
    }

    fn take_in(&mut self, event: &Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.key(*key);
                self.last_key = self.now;
            }
            Event::Paste(text) => self.paste(text),
            Event::FocusGained | Event::FocusLost => self.has_focus = *event == Event::FocusGained,
            Event::Key(_) | Event::Mouse(_) | Event::Resize(..) => {}
        }
    }

    pub(super) fn paste(&mut self, text: &str) {
        if self.composer.editor.text().len() + text.len() > MAX_PROMPT_BYTES {
            let limit = MAX_PROMPT_BYTES >> 20;
            self.flash = Some(format!(
                "Not pasted: a prompt holds at most {limit} MiB. Name a file with @ instead."
            ));
            return;
        }
        let text = normalise(text);
        if self.is_dialog_open && self.dialogs[0].paste(&text) {
            return;
        }
        match (&mut self.focus, dropped_image(&text)) {
            (Focus::Search { query, .. }, _) => {
                query.insert(text.trim());
                self.search(true, true);
            }
            (_, Some(path))
                if self
                    .composer
                    .editor
                    .text()
                    .trim_start()
                    .chars()
                    .next()
                    .is_none_or(|c| c != '!' && c != '/') =>
            {
                self.composer.image_files.push(path);
            }
            _ => self.composer.editor.insert(&text),
        }
    }

    pub(super) fn follow_draft(&mut self) {
        if self
            .composer
            .completion
            .follow(&self.composer.editor, &self.profile)
        {
            self.request(Request::ListFiles);
        }
    }

    fn key(&mut self, key: KeyEvent) {
        let (flash, control) = (self.flash.take(), key.modifiers == KeyModifiers::CONTROL);
        let page = self.look.height.saturating_sub(2).max(1).cast_signed();
        let scrolls_dialog = self.is_dialog_open && self.dialogs[0].takes_page_keys();
        match (key.code, control) {
            (KeyCode::Char('c'), true) => self.cancel(flash.as_deref() == Some(PRESS_AGAIN)),
            (KeyCode::Char('z'), true) => self.effects.push(Effect::Suspend),
            (KeyCode::Char('l'), true) => self.effects.push(Effect::Repaint),
            (KeyCode::Char('v'), true) => self.effects.push(Effect::ReadClipboard),
            (KeyCode::Char('o'), true) => self.look.open_all ^= true,
            (KeyCode::PageUp, _) if !scrolls_dialog => self.scroll(-page),
            (KeyCode::PageDown, _) if !scrolls_dialog => self.scroll(page),
            _ if self.is_dialog_open => self.dialog_key(key),
            (KeyCode::Home, true) => self.tree.agents[self.viewed]
                .transcript
                .scroll_to_start(&mut self.look),
            (KeyCode::End, true) => self.transcript().view = Default::default(),
            (KeyCode::Char('x'), true) => self.stop_viewed(),
            _ => match self.focus {
                Focus::Composer => self.composer_key(key),
                Focus::Agents => self.agents_key(key),
                Focus::Search { .. } => self.search_key(key),
            },
        }
    }

    fn scroll(&mut self, rows: isize) {
        self.tree.agents[self.viewed]
            .transcript
            .scroll(rows, &mut self.look);
    }

    fn cancel(&mut self, is_repeated: bool) {
        if is_repeated {
            return self.effects.push(Effect::Quit);
        }
        if self.is_dialog_open && !matches!(self.dialogs[0].origin, Origin::Agent(_)) {
            self.dialog_key(KeyCode::Esc.into());
        } else if !self.composer.is_empty() && !self.is_dialog_open {
            self.composer.take_text();
            self.composer.submission("", "");
            return;
        } else {
            self.focus = Focus::Composer;
            self.interrupt();
        }
        self.flash = Some(PRESS_AGAIN.to_owned());
    }

    fn dialog_key(&mut self, key: KeyEvent) {
        let Some(action) = self.dialogs[0].key(key) else {
            return;
        };
        if let Some(Origin::Agent(_)) = self.dialogs.pop_front().map(|dialog| dialog.origin) {
            self.tree.end_asking();
        }
        self.is_dialog_open = false;
        match action {
            Action::Nothing => {}
            Action::Request(request) => self.request(request),
            Action::Command(text) => self.enter(&text),
            Action::Draft(text) => self.composer.editor.set(&text),
            Action::Copy(text) => self.copy(text),
            Action::Open(dialog) => self.open(*dialog),
            Action::CarryOutPlan => {
                DEFAULT_AGENT.clone_into(&mut self.agent);
                self.viewed = ROOT;
                self.enter("Carry out the plan.");
            }
        }
        self.open_waiting_dialog();
    }

    fn composer_key(&mut self, key: KeyEvent) {
        if matches!(
            key.code,
            KeyCode::Enter | KeyCode::Tab | KeyCode::Up | KeyCode::Down | KeyCode::Esc
        ) {
            self.follow_draft();
        }
        if key.modifiers.is_empty()
            && self.composer.completion.is_open()
            && self.completion_key(key.code)
        {
            return;
        }
        let (control, is_empty) = (
            key.modifiers == KeyModifiers::CONTROL,
            self.composer.editor.is_empty(),
        );
        let transcript = &mut self.tree.agents[self.viewed].transcript;
        match (key.code, control) {
            (KeyCode::Enter, _) if !key.modifiers.is_empty() => self.composer.editor.insert("\n"),
            (KeyCode::Char('j'), true) => self.composer.editor.insert("\n"),
            (KeyCode::Enter, _) if is_empty && transcript.view.selected.is_some() => {
                transcript.toggle_selected(&mut self.look)
            }
            (KeyCode::Enter, _) => self.send_draft(),
            (KeyCode::Esc, _)
                if transcript.view.selected.is_some() || transcript.view.is_scrolled() =>
            {
                transcript.view = Default::default();
            }
            (KeyCode::Esc, _) if self.viewed != ROOT => self.viewed = ROOT,
            (KeyCode::Esc, _) => _ = self.interrupt(),
            (KeyCode::Up | KeyCode::Down, _) if !key.modifiers.is_empty() => {
                transcript.select(key.code == KeyCode::Up, &mut self.look);
            }
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => self.recall(-1),
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => self.recall(1),
            (KeyCode::BackTab, _) => {
                let next = MODES
                    .iter()
                    .position(|(_, agent, _)| *agent == self.agent)
                    .map_or(0, |at| at + 1);
                MODES[next % MODES.len()].1.clone_into(&mut self.agent);
            }
            (KeyCode::Tab, _) => self.take_followup(),
            (KeyCode::Backspace, _) if is_empty => self.composer.drop_last_image(),
            (KeyCode::Char('d'), true) if is_empty && !self.is_busy() => {
                self.effects.push(Effect::Quit)
            }
            (KeyCode::Char('g'), true) => self
                .effects
                .push(Effect::Edit(self.composer.editor.text().to_owned())),
            (KeyCode::Char('r'), true) => self.open(menus::earlier_prompts(&self.composer.history)),
            (KeyCode::Char('s'), true) => self.begin_search(""),
            (KeyCode::Char('f'), true) if is_empty => self.begin_search(""),
            (KeyCode::Char('t'), true) => self.focus = Focus::Agents,
            _ => _ = self.composer.editor.key(key),
        }
    }

    /// A recalled command is complete, so it opens no list that would take the arrows.
    fn recall(&mut self, by: isize) {
        self.composer.step(by);
        self.follow_draft();
        self.composer.completion.close();
    }

    fn completion_key(&mut self, code: KeyCode) -> bool {
        let composer = &mut self.composer;
        match code {
            KeyCode::Up => composer.completion.step(-1),
            KeyCode::Down => composer.completion.step(1),
            KeyCode::Esc => composer.completion.close(),
            KeyCode::Tab => _ = composer.completion.accept(&mut composer.editor),
            KeyCode::Enter => return !composer.completion.accept(&mut composer.editor),
            _ => return false,
        }
        true
    }

    fn take_followup(&mut self) {
        let (followups, editor) = (&self.tree.followups, &mut self.composer.editor);
        let taken = followups
            .iter()
            .position(|followup| followup.prompt == editor.text());
        if let Some(next) = taken
            .map(|at| at + 1)
            .or(editor.is_empty().then_some(0))
            .filter(|_| !followups.is_empty())
        {
            editor.set(followups.get(next).map_or("", |followup| &followup.prompt));
        }
    }

    fn agents_key(&mut self, key: KeyEvent) {
        let order = self.tree.order();
        let at = order
            .iter()
            .position(|place| *place == self.viewed)
            .unwrap_or(0);
        let is_live = |place: &&usize| self.tree.agents[**place].state.is_live();
        match key.code {
            KeyCode::Up | KeyCode::Char('k') => {
                self.view(order[(at + order.len() - 1) % order.len()])
            }
            KeyCode::Down | KeyCode::Char('j') => self.view(order[(at + 1) % order.len()]),
            KeyCode::Home => self.view(ROOT),
            KeyCode::End => self.view(order[order.len() - 1]),
            KeyCode::Tab => self.view(
                *order[at + 1..]
                    .iter()
                    .chain(&order)
                    .find(is_live)
                    .unwrap_or(&self.viewed),
            ),
            KeyCode::Char('x') | KeyCode::Delete => self.stop_viewed(),
            KeyCode::Enter => self.focus = Focus::Composer,
            KeyCode::Char('t') if key.modifiers == KeyModifiers::CONTROL => {
                self.focus = Focus::Composer
            }
            KeyCode::Esc => (self.focus, self.viewed) = (Focus::Composer, ROOT),
            _ => {}
        }
    }

    fn view(&mut self, place: usize) {
        self.viewed = place;
        let agent = &mut self.tree.agents[place];
        if std::mem::take(&mut agent.has_unread_past) {
            let id = agent.id.clone();
            self.request(Request::ReadPast(id));
        }
    }

    fn stop_viewed(&mut self) {
        let agent = &self.tree.agents[self.viewed];
        if agent.state.is_live() {
            self.request(Request::Send(Command::Cancel {
                agent_id: Some(agent.id.clone()),
            }));
        }
    }

    pub(super) fn begin_search(&mut self, text: &str) {
        self.focus = Focus::Search {
            query: Editor::with(text),
            pattern: None,
            is_found: true,
        };
        self.search(true, true);
    }

    fn search_key(&mut self, key: KeyEvent) {
        match (
            key.code,
            key.modifiers == KeyModifiers::CONTROL,
            &mut self.focus,
        ) {
            (KeyCode::Esc, ..) => self.focus = Focus::Composer,
            (KeyCode::Enter | KeyCode::Up, ..) | (KeyCode::Char('s' | 'p' | 'r'), true, _) => {
                self.search(false, true)
            }
            (KeyCode::Down, ..) | (KeyCode::Char('n'), true, _) => self.search(false, false),
            (.., focus) => {
                if let Focus::Search { query, .. } = focus
                    && query.key(key)
                {
                    self.search(true, true);
                }
            }
        }
    }

    fn search(&mut self, afresh: bool, backwards: bool) {
        let Focus::Search {
            query,
            pattern,
            is_found,
        } = &mut self.focus
        else {
            return;
        };
        *pattern = RegexBuilder::new(&regex::escape(query.text()))
            .case_insensitive(true)
            .build()
            .ok()
            .filter(|_| !query.is_empty());
        let transcript = &mut self.tree.agents[self.viewed].transcript;
        *is_found = pattern
            .as_ref()
            .is_none_or(|pattern| transcript.find(pattern, afresh, backwards, &mut self.look));
    }
}
