//! A list to pick from: short and numbered, or long and filtered by typing.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Action, FromText, Inside};
use crate::{
    composer::{Editor, rank},
    render::text::{cells, clip, fit, one_line, span},
    theme::{ACCENT, BOLD, DIM, PLAIN, SELECTED},
};

const MOST_ROWS: usize = 10;

pub struct Item {
    label: String,
    detail: String,
    action: Action,
}

impl Item {
    pub fn new(label: impl AsRef<str>, detail: impl AsRef<str>, action: Action) -> Self {
        Self {
            label: one_line(label.as_ref()),
            detail: one_line(detail.as_ref()),
            action,
        }
    }
}

pub struct Menu {
    items: Vec<Item>,
    /// The places of the items that pass the filter.
    matches: Vec<usize>,
    at: usize,
    filter: Option<Editor>,
    /// What to do with typed text that is not in the list.
    other: Option<FromText>,
}

impl Menu {
    pub fn numbered(items: impl IntoIterator<Item = Item>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        Self {
            matches: (0..items.len()).collect(),
            items,
            at: 0,
            filter: None,
            other: None,
        }
    }

    pub fn filtered(items: impl IntoIterator<Item = Item>) -> Self {
        Self {
            filter: Some(Editor::default()),
            ..Self::numbered(items)
        }
    }

    pub fn or_typed(self, other: impl Fn(String) -> Action + Send + 'static) -> Self {
        Self {
            other: Some(Box::new(other)),
            ..self
        }
    }

    pub fn starting_at(self, label: &str) -> Self {
        Self {
            at: self
                .items
                .iter()
                .position(|item| item.label == label)
                .unwrap_or(0),
            ..self
        }
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.filter.is_some()
    }

    /// The typed text, when it is offered as a last row.
    fn typed(&self) -> Option<&str> {
        let text = self.filter.as_ref()?.text().trim();
        (self.other.is_some()
            && !text.is_empty()
            && self.items.iter().all(|item| item.label != text))
        .then_some(text)
    }

    fn len(&self) -> usize {
        self.matches.len() + usize::from(self.typed().is_some())
    }

    pub(super) fn key(&mut self, key: KeyEvent) -> Option<Action> {
        let (control, len) = (key.modifiers == KeyModifiers::CONTROL, self.len().max(1));
        match (key.code, control) {
            (KeyCode::Up | KeyCode::BackTab, _) | (KeyCode::Char('p'), true) => {
                self.at = (self.at + len - 1) % len
            }
            (KeyCode::Down | KeyCode::Tab, _) | (KeyCode::Char('n' | 'r'), true) => {
                self.at = (self.at + 1) % len
            }
            (KeyCode::PageUp, _) => self.at = self.at.saturating_sub(MOST_ROWS),
            (KeyCode::PageDown, _) => self.at = (self.at + MOST_ROWS).min(len - 1),
            (KeyCode::Enter, _) => return self.pick(self.at),
            (KeyCode::Char(digit @ '1'..='9'), false) if self.filter.is_none() => {
                return self.pick(digit as usize - '1' as usize);
            }
            _ if self.filter.as_mut().is_some_and(|filter| filter.key(key)) => self.refilter(),
            _ => {}
        }
        None
    }

    pub(super) fn paste(&mut self, text: &str) -> bool {
        self.filter
            .iter_mut()
            .for_each(|filter| filter.insert(&one_line(text)));
        self.refilter();
        self.filter.is_some()
    }

    fn refilter(&mut self) {
        if let Some(filter) = &self.filter {
            (self.matches, self.at) = (
                rank(
                    filter.text(),
                    self.items.iter().map(|item| item.label.as_str()),
                ),
                0,
            );
        }
    }

    fn pick(&mut self, row: usize) -> Option<Action> {
        match self.matches.get(row) {
            Some(place) => Some(std::mem::take(&mut self.items[*place].action)),
            None => Some(self.other.as_ref()?(self.typed()?.to_owned())),
        }
    }

    pub(super) fn inside(&mut self, width: usize, height: usize) -> Inside {
        let mut inside = Inside::default();
        if let Some(filter) = &mut self.filter {
            let placeholder = if self.other.is_some() {
                "Type to filter, or type another"
            } else {
                "Type to filter"
            };
            inside.push_editor(span("  ", ACCENT), filter, placeholder, (width, 1));
        }
        let most = height
            .saturating_sub(inside.lines.len())
            .clamp(1, MOST_ROWS);
        let listed = self
            .matches
            .iter()
            .map(|place| (&*self.items[*place].label, &*self.items[*place].detail));
        let rows = listed
            .chain(self.typed().map(|text| (text, "as typed")))
            .enumerate();
        let shown: Vec<_> = rows
            .skip((self.at + 1).saturating_sub(most))
            .take(most)
            .collect();
        let widest = shown
            .iter()
            .map(|(_, (label, _))| cells(label))
            .max()
            .unwrap_or(0);
        let widest_detail = shown
            .iter()
            .map(|(_, (_, detail))| cells(detail))
            .max()
            .unwrap_or(0);
        let column = widest.min(width.saturating_sub(4 + widest_detail).max(width / 2));
        for (row, (label, detail)) in shown {
            let is_selected = row == self.at;
            let mut spans = vec![span(if is_selected { "❯ " } else { "  " }, ACCENT)];
            spans.extend(
                self.filter
                    .is_none()
                    .then(|| span(format!("{} ", row + 1), DIM)),
            );
            spans.extend(fit(
                vec![span(label, if is_selected { BOLD } else { PLAIN })],
                column,
            ));
            spans.push(span(format!("  {detail}"), DIM));
            inside.lines.push(
                ratatui::text::Line::from(clip(spans, width)).style(if is_selected {
                    SELECTED
                } else {
                    PLAIN
                }),
            );
        }
        inside
            .lines
            .extend((self.len() == 0).then(|| span("  Nothing matches.", DIM).into()));
        let position = if self.len() > most {
            format!("{}/{} · ", self.at + 1, self.len())
        } else {
            String::new()
        };
        inside.hint = format!("{position}↑↓ · enter · esc");
        inside
    }
}
