//! Text being typed, with readline's keys. It moves and deletes by grapheme, so an emoji is one character.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Line;
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    render::{
        Lines,
        text::{Break, cells, rows, span},
    },
    theme::PLAIN,
};

const UNDO_STEPS: usize = 32;

#[derive(Default)]
pub struct Editor {
    text: String,
    cursor: usize,
    killed: String,
    undo: Vec<(String, usize)>,
    /// The width of the last layout, and its rows.
    width: usize,
    rows: Vec<Range<usize>>,
    /// After an edit, how many bytes at the start and at the end are still as they were laid out.
    intact: Option<(usize, usize)>,
    top: usize,
}

/// The visible rows of an editor, and the cursor's column and row among them.
pub struct View {
    pub lines: Lines,
    pub cursor: (usize, usize),
    /// The cursor's row and the number of rows, if some are out of sight.
    pub overflow: Option<(usize, usize)>,
}

impl Editor {
    pub fn with(text: &str) -> Self {
        let mut editor = Self::default();
        editor.set(text);
        editor
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub fn take(&mut self) -> String {
        let text = self.text.clone();
        self.set("");
        text
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        let is_typing = range.len().max(text.len()) <= 4 && text != " ";
        if !is_typing {
            self.undo
                .drain(..(self.undo.len() + 1).saturating_sub(UNDO_STEPS));
            self.undo.push((self.text.clone(), self.cursor));
        }
        self.cursor = range.start + text.len();
        let (head, tail) = self.intact.unwrap_or((usize::MAX, usize::MAX));
        self.intact = Some((head.min(range.start), tail.min(self.text.len() - range.end)));
        self.text.replace_range(range, text);
    }

    /// Whether the key is one for editing.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        let (control, alt) = (
            key.modifiers.contains(KeyModifiers::CONTROL),
            key.modifiers.contains(KeyModifiers::ALT),
        );
        let (at, by_word) = (self.cursor, control || alt);
        match (key.code, control, alt) {
            (KeyCode::Char(c), false, false) => self.insert(c.encode_utf8(&mut [0; 4])),
            (KeyCode::Left, ..) if by_word => self.cursor = self.word_before(char::is_alphanumeric),
            (KeyCode::Right, ..) if by_word => self.cursor = self.word_after(),
            (KeyCode::Char('b'), false, true) => {
                self.cursor = self.word_before(char::is_alphanumeric)
            }
            (KeyCode::Char('f'), false, true) => self.cursor = self.word_after(),
            (KeyCode::Left, ..) | (KeyCode::Char('b'), true, _) => self.cursor = self.before(),
            (KeyCode::Right, ..) | (KeyCode::Char('f'), true, _) => self.cursor = self.after(),
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, _) => self.cursor = self.line_start(),
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, _) => self.cursor = self.line_end(),
            (KeyCode::Backspace, ..) if by_word => {
                self.kill(self.word_before(char::is_alphanumeric)..at)
            }
            (KeyCode::Backspace, ..) | (KeyCode::Char('h'), true, _) => {
                self.replace(self.before()..at, "")
            }
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, _) => {
                self.replace(at..self.after(), "")
            }
            (KeyCode::Char('d'), false, true) => self.kill(at..self.word_after()),
            (KeyCode::Char('w'), true, _) => {
                self.kill(self.word_before(|c| !c.is_whitespace())..at)
            }
            (KeyCode::Char('u'), true, _) => self.kill(self.line_start().min(self.before())..at),
            (KeyCode::Char('k'), true, _) => self.kill(at..self.line_end().max(self.after())),
            (KeyCode::Char('y'), true, _) => self.insert(&self.killed.clone()),
            // Terminals send Ctrl+_ under several names.
            (KeyCode::Char('_' | '7' | '-' | '/'), true, _) => {
                (self.text, self.cursor) = self.undo.pop().unwrap_or_default();
                self.rows.clear();
            }
            _ => return false,
        }
        true
    }

    fn kill(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.killed = self.text[range.clone()].to_owned();
            self.replace(range, "");
        }
    }

    fn before(&self) -> usize {
        self.text[..self.cursor]
            .grapheme_indices(true)
            .next_back()
            .map_or(0, |(at, _)| at)
    }

    fn after(&self) -> usize {
        self.cursor
            + self.text[self.cursor..]
                .graphemes(true)
                .next()
                .map_or(0, str::len)
    }

    fn line_start(&self) -> usize {
        self.text[..self.cursor].rfind('\n').map_or(0, |at| at + 1)
    }

    fn line_end(&self) -> usize {
        self.text[self.cursor..]
            .find('\n')
            .map_or(self.text.len(), |at| self.cursor + at)
    }

    fn word_before(&self, in_word: fn(char) -> bool) -> usize {
        let is_word = |(_, grapheme): &(usize, &str)| grapheme.starts_with(in_word);
        let backwards = self.text[..self.cursor].grapheme_indices(true).rev();
        backwards
            .skip_while(|each| !is_word(each))
            .take_while(is_word)
            .last()
            .map_or(0, |(at, _)| at)
    }

    fn word_after(&self) -> usize {
        let is_word = |(_, grapheme): &(usize, &str)| grapheme.starts_with(char::is_alphanumeric);
        let mut forwards = self.text[self.cursor..]
            .grapheme_indices(true)
            .skip_while(|each| !is_word(each));
        forwards
            .find(|each| !is_word(each))
            .map_or(self.text.len(), |(at, _)| self.cursor + at)
    }

    /// Wraps again only the lines that were edited, so that typing in a huge paste stays quick.
    fn lay_out(&mut self) {
        let (head, tail) = match self.intact.take() {
            _ if self.rows.is_empty() => (0, 0),
            Some(intact) => intact,
            None => return,
        };
        let (length, old_length) = (self.text.len(), self.rows.last().map_or(0, |row| row.end));
        let start = self.text[..head].rfind('\n').map_or(0, |at| at + 1);
        let end = self.text[length - tail..]
            .find('\n')
            .map_or(length, |at| length - tail + at);
        let first = self.rows.partition_point(|row| row.start < start);
        let after = self
            .rows
            .partition_point(|row| row.start + length <= end + old_length);
        for row in &mut self.rows[after..] {
            *row = row.start + length - old_length..row.end + length - old_length;
        }
        let fresh = rows(
            &self.text[start..end],
            if self.width == 0 {
                usize::MAX / 2
            } else {
                self.width
            },
            Break::Words,
        );
        self.rows.splice(
            first..after,
            fresh
                .into_iter()
                .map(|row| start + row.start..start + row.end),
        );
    }

    /// The cursor's row and column.
    fn locate(&mut self) -> (usize, usize) {
        self.lay_out();
        let row = self.rows.partition_point(|row| row.start <= self.cursor) - 1;
        (row, cells(&self.text[self.rows[row].start..self.cursor]))
    }

    /// Moves up or down a row, unless there is none.
    pub fn move_rows(&mut self, step: isize) -> bool {
        let (row, column) = self.locate();
        let Some(target) = row
            .checked_add_signed(step)
            .filter(|target| *target < self.rows.len())
        else {
            return false;
        };
        let (range, mut used) = (self.rows[target].clone(), 0);
        let is_wrapped = self
            .rows
            .get(target + 1)
            .is_some_and(|next| next.start == range.end);
        let mut graphemes = self.text[range.clone()]
            .grapheme_indices(true)
            .map(|(at, each)| (range.start + at, each));
        let past = graphemes.find(|(at, grapheme)| {
            used += cells(grapheme);
            used > column || (is_wrapped && at + grapheme.len() == range.end)
        });
        self.cursor = past.map_or(range.end, |(at, _)| at);
        true
    }

    pub fn view(&mut self, width: usize, most: usize) -> View {
        // The last column is for the cursor.
        let (width, most) = (width.saturating_sub(1).max(1), most.max(1));
        if std::mem::replace(&mut self.width, width) != width {
            self.rows.clear();
        }
        let (row, column) = self.locate();
        self.top = self
            .top
            .clamp((row + 1).saturating_sub(most), row)
            .min(self.rows.len().saturating_sub(most));
        let shown = self.rows.iter().skip(self.top).take(most);
        View {
            lines: shown
                .map(|row| Line::from(span(&self.text[row.clone()], PLAIN)))
                .collect(),
            cursor: (column.min(width), row - self.top),
            overflow: (self.rows.len() > most).then_some((row + 1, self.rows.len())),
        }
    }
}
