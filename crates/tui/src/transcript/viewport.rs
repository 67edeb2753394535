//! The visible part of a transcript. A position is a block and a line in it, so only visible blocks are laid out.

use ratatui::{buffer::Buffer, layout::Rect, text::Line};
use regex::Regex;
use unicode_width::UnicodeWidthStr;

use super::Transcript;
use crate::{
    render::{Lines, highlight::Colours, put},
    theme::{FOUND, SELECTED},
};

type Position = (usize, usize);

/// How transcripts are laid out.
#[derive(Default)]
pub struct Look {
    pub width: usize,
    pub height: usize,
    pub open_all: bool,
    pub colours: Colours,
}

#[derive(Default)]
pub struct Viewport {
    /// The first visible line. `None` follows the end.
    top: Option<Position>,
    /// The row that Enter unfolds.
    pub selected: Option<usize>,
    /// The line at which a search stands.
    found: Option<Position>,
}

impl Viewport {
    pub fn is_scrolled(&self) -> bool {
        self.top.is_some()
    }
}

impl Transcript {
    fn lines(&mut self, block: usize, look: &mut Look) -> &[Line<'static>] {
        self.blocks[block].lines(look.width, look.open_all, &mut look.colours)
    }

    fn up(
        &mut self,
        (mut block, mut line): Position,
        mut rows: usize,
        look: &mut Look,
    ) -> Position {
        while rows > line && block > 0 {
            rows -= line;
            block -= 1;
            line = self.lines(block, look).len();
        }
        (block, line.saturating_sub(rows))
    }

    /// The top of the screen when it shows the end.
    fn last_top(&mut self, look: &mut Look) -> Position {
        self.up((self.blocks.len(), 0), look.height, look)
    }

    fn go_to(&mut self, (mut block, mut line): Position, look: &mut Look) {
        while block < self.blocks.len() && line >= self.lines(block, look).len() {
            line -= self.lines(block, look).len();
            block += 1;
        }
        self.view.top = Some((block, line)).filter(|top| *top < self.last_top(look));
    }

    fn top(&mut self, look: &mut Look) -> Position {
        self.view.top.unwrap_or_else(|| self.last_top(look))
    }

    pub fn scroll(&mut self, rows: isize, look: &mut Look) {
        let (block, line) = self.top(look);
        let target = match usize::try_from(rows) {
            Ok(down) => (block, line + down),
            Err(_) => self.up((block, line), rows.unsigned_abs(), look),
        };
        self.go_to(target, look);
    }

    pub fn scroll_to_start(&mut self, look: &mut Look) {
        self.go_to((0, 0), look);
    }

    fn reveal(&mut self, position: Position, look: &mut Look) {
        let top = self.up(position, look.height / 3, look);
        self.go_to(top, look);
    }

    /// Selects the next row that can unfold.
    pub fn select(&mut self, backwards: bool, look: &mut Look) {
        let from = self.view.selected.unwrap_or(self.blocks.len());
        let can_unfold = |place: &usize| self.blocks[*place].content().can_unfold();
        self.view.selected = match backwards {
            true => (0..from).rev().find(can_unfold).or(self.view.selected),
            false => (from + 1..self.blocks.len()).find(can_unfold),
        };
        match self.view.selected {
            Some(block) => self.reveal((block, 0), look),
            None => self.view.top = None,
        }
    }

    pub fn toggle_selected(&mut self, look: &mut Look) {
        if let Some(block) = self.view.selected {
            self.blocks[block].open ^= true;
            self.reveal((block, 0), look);
        }
    }

    /// Goes to the next line that matches, unfolding what hides it. With `afresh`, starts from the end.
    pub fn find(
        &mut self,
        pattern: &Regex,
        afresh: bool,
        backwards: bool,
        look: &mut Look,
    ) -> bool {
        let from = self
            .view
            .found
            .filter(|_| !afresh)
            .unwrap_or((self.blocks.len(), 0));
        let blocks: Box<dyn Iterator<Item = usize>> = match backwards {
            true => Box::new((0..self.blocks.len().min(from.0 + 1)).rev()),
            false => Box::new(from.0..self.blocks.len()),
        };
        for block in blocks {
            let content = self.blocks[block].content();
            if !content.is_shown() || !content.texts().iter().any(|text| pattern.is_match(text)) {
                continue;
            }
            let mut hits = self.matching_lines(block, pattern, look);
            if hits.is_empty() {
                self.blocks[block].open = true;
                hits = self.matching_lines(block, pattern, look);
            }
            // A match may be wrapped over two rows.
            hits.extend(hits.is_empty().then_some(0));
            let mut hits = hits.into_iter().map(|line| (block, line));
            if let Some(hit) = if backwards {
                hits.rfind(|hit| *hit < from)
            } else {
                hits.find(|hit| *hit > from)
            } {
                self.view.found = Some(hit);
                self.reveal(hit, look);
                return true;
            }
        }
        false
    }

    fn matching_lines(&mut self, block: usize, pattern: &Regex, look: &mut Look) -> Vec<usize> {
        let lines = self.lines(block, look).iter().enumerate();
        lines
            .filter(|(_, line)| pattern.is_match(&line.to_string()))
            .map(|(number, _)| number)
            .collect()
    }

    pub fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        sought: Option<&Regex>,
        look: &mut Look,
    ) {
        (look.width, look.height) = (area.width.into(), area.height.into());
        if let Some(top) = self.view.top {
            self.go_to(top, look);
        }
        let ((first, mut skip), mut rows) = (self.top(look), area.rows().peekable());
        let (selected, found) = (
            self.view.selected,
            self.view.found.filter(|_| sought.is_some()),
        );
        for block in first..self.blocks.len() {
            if rows.peek().is_none() {
                break;
            }
            let lines = self.lines(block, look);
            let heading = lines.iter().position(|line| !line.spans.is_empty());
            for ((number, line), row) in lines
                .iter()
                .enumerate()
                .skip(std::mem::take(&mut skip))
                .zip(&mut rows)
            {
                put(buffer, row, [line]);
                if (selected == Some(block) && heading == Some(number))
                    || found == Some((block, number))
                {
                    buffer.set_style(row, SELECTED);
                }
                sought.inspect(|pattern| mark_matches(buffer, row, &line.to_string(), pattern));
            }
        }
    }

    /// Every line, for the scrollback.
    pub fn all_lines(&mut self, look: &mut Look) -> Lines {
        (0..self.blocks.len())
            .flat_map(|block| self.lines(block, look).to_vec())
            .collect()
    }
}

fn mark_matches(buffer: &mut Buffer, row: Rect, text: &str, pattern: &Regex) {
    let columns = |text: &str| u16::try_from(text.width()).unwrap_or(u16::MAX);
    for found in pattern.find_iter(text) {
        let x = row.x.saturating_add(columns(&text[..found.start()]));
        buffer.set_style(Rect::new(x, row.y, columns(found.as_str()), 1), FOUND);
    }
}
