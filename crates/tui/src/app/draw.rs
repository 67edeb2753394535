//! One frame. From the bottom: the status line, the composer or a dialog, the panes, and the transcript.
//!
//! Nothing stands beside the transcript, so that the terminal's own selection takes only its text.

use ratatui::{
    buffer::Buffer,
    layout::{Margin, Position, Rect},
    style::Style,
    text::Line,
    widgets::{Block, BorderType, Widget},
};

use super::{App, Focus};
use crate::{
    dialog::Inside,
    render::{
        Lines, Spans, put,
        text::{clip, one_line, rule, span, spread},
        units::count,
    },
    theme::{ACCENT, BOLD, DIM, FAINT, PLAIN, SELECTED, WARN},
    tree::ROOT,
};

const MOST_FOLLOWUPS: usize = 3;

/// The box at the bottom.
struct Frame {
    title: Spans,
    border: Style,
    inside: Inside,
}

impl App {
    /// Draws the whole screen, and returns where the cursor belongs.
    pub fn draw(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let mut rest = buffer.area;
        let (width, height) = (usize::from(rest.width), usize::from(rest.height));
        put(
            buffer,
            take_bottom(&mut rest, 1),
            [&self.status_line(width)],
        );

        let mut cursor = None;
        if let Some(frame) = self.frame(width.saturating_sub(4), height) {
            let area = take_bottom(&mut rest, frame.inside.lines.len() + 2);
            cursor = frame.draw(buffer, area);
        }
        let panes = self.panes(width, usize::from(rest.height));
        put(buffer, take_bottom(&mut rest, panes.len()), &panes);

        let gap = take_bottom(&mut rest, 1);
        if self.viewed != ROOT && rest.height > 0 {
            let agent = &self.tree.agents[self.viewed];
            let title = vec![
                span(" main › ", DIM),
                agent.name(),
                span(format!("  {}", agent.state.name()), agent.state.style()),
            ];
            let hint = if agent.state.is_live() {
                "ctrl+x stop · esc back "
            } else {
                "esc back "
            };
            put(
                buffer,
                rest,
                [&spread(title, vec![span(hint, DIM)], width).style(SELECTED)],
            );
            (rest.y, rest.height) = (rest.y + 1, rest.height - 1);
        }
        let sought = if let Focus::Search { pattern, .. } = &self.focus {
            pattern.as_ref()
        } else {
            None
        };
        let transcript = &mut self.tree.agents[self.viewed].transcript;
        transcript.draw(buffer, rest, sought, &mut self.look);
        let hint = match (transcript.view.selected, transcript.view.is_scrolled()) {
            (Some(_), _) => "enter unfolds · esc ",
            (None, true) => "↓ more below · esc ",
            (None, false) => "",
        };
        put(
            buffer,
            gap,
            [&spread(Vec::new(), vec![span(hint, ACCENT)], width)],
        );
        self.theme().paint(buffer);
        cursor
    }

    /// The root's transcript, for the scrollback.
    pub(crate) fn farewell(&mut self) -> Lines {
        let transcript = &mut self.tree.agents[ROOT].transcript;
        transcript.settle();
        if transcript.has_prompt() {
            transcript.all_lines(&mut self.look)
        } else {
            Vec::new()
        }
    }

    fn frame(&mut self, width: usize, height: usize) -> Option<Frame> {
        if self.is_dialog_open {
            let dialog = &mut self.dialogs[0];
            let inside = dialog.inside(width, height.saturating_sub(6).max(3));
            return Some(Frame {
                title: dialog.title.clone(),
                border: dialog.tone,
                inside,
            });
        }
        let mut inside = Inside::default();
        match &mut self.focus {
            Focus::Agents => None,
            Focus::Search {
                query, is_found, ..
            } => {
                inside.push_editor(span("❯ ", ACCENT), query, "", (width, 1));
                inside.hint = format!(
                    "{}↑ earlier · ↓ later · esc",
                    if *is_found { "" } else { "no more matches · " }
                );
                Some(Frame {
                    title: vec![span("Search", BOLD)],
                    border: if *is_found { ACCENT } else { WARN },
                    inside,
                })
            }
            Focus::Composer => {
                let agent = &self.tree.agents[self.viewed];
                let (mut title, border, placeholder) = match (self.viewed, agent.state.is_live()) {
                    _ if self.composer.editor.text().starts_with('!') => {
                        (vec![span("shell", WARN)], WARN, "")
                    }
                    (ROOT, true) => (Vec::new(), FAINT, "Type to steer; esc interrupts"),
                    (ROOT, false) if self.turn.in_shell => {
                        (Vec::new(), FAINT, "Esc stops the command")
                    }
                    (ROOT, false) => (Vec::new(), FAINT, "What shall we do?"),
                    (_, true) => (
                        vec![span("to ", DIM), agent.name()],
                        agent.ink,
                        "Type to steer this agent",
                    ),
                    (_, false) => (
                        Vec::new(),
                        FAINT,
                        "This agent is not running; esc goes back to main",
                    ),
                };
                let images = self.composer.image_count();
                let gap = if title.is_empty() { "" } else { " " };
                title.extend(
                    (images > 0)
                        .then(|| span(format!("{gap}+ {}", count(images, "picture")), ACCENT)),
                );
                let lead = span("❯ ", self.mode_style().patch(BOLD));
                inside.push_editor(
                    lead,
                    &mut self.composer.editor,
                    placeholder,
                    (width, height / 3),
                );
                Some(Frame {
                    title,
                    border,
                    inside,
                })
            }
        }
    }

    fn panes(&self, width: usize, room: usize) -> Lines {
        if self.is_dialog_open {
            return Vec::new();
        }
        if matches!(self.focus, Focus::Agents) {
            let hint = if width < 100 {
                "enter talk · x stop · esc"
            } else {
                "↑↓ watch · tab next running · enter talk · x stop · esc"
            };
            return self
                .tree
                .browser(self.viewed, (room / 2).max(1), hint, width, self.now);
        }
        if self.composer.completion.is_open() {
            return self.composer.completion.lines((room / 2).min(8), width);
        }
        let mut lines = Lines::new();
        if self.tree.is_running() {
            lines = self.tree.board.lines(room / 5, width);
            if lines.is_empty() || self.viewed != ROOT {
                lines = self.tree.agents[self.viewed].todo_lines(room / 6, width);
            }
            let most = (room / 2).saturating_sub(lines.len()).clamp(3, 16);
            lines.extend(self.tree.overview(
                most,
                "ctrl+t agents",
                !lines.is_empty(),
                width,
                self.now,
            ));
        } else if self.viewed == ROOT && !self.tree.followups.is_empty() {
            lines.push(rule(vec![span("Next", BOLD)], "tab", width));
            lines.extend(
                self.tree
                    .followups
                    .iter()
                    .take(MOST_FOLLOWUPS)
                    .map(|followup| {
                        let text = one_line(followup.label.as_ref().unwrap_or(&followup.prompt));
                        let style = if followup.prompt == self.composer.editor.text() {
                            PLAIN
                        } else {
                            DIM
                        };
                        Line::from(clip(vec![span("→ ", ACCENT), span(text, style)], width))
                    }),
            );
        }
        let queued = self.turn.queued.iter().take(2);
        lines.extend(queued.map(|next| {
            Line::from(clip(
                vec![span("queued ", ACCENT), span(one_line(&next.typed), DIM)],
                width,
            ))
        }));
        lines
    }
}

impl Frame {
    fn draw(self, buffer: &mut Buffer, area: Rect) -> Option<Position> {
        let room = usize::from(area.width).saturating_sub(6);
        let padded = |spans: Spans| {
            Line::from(
                [
                    vec![span("─ ", self.border)],
                    clip(spans, room),
                    vec![span(" ", PLAIN)],
                ]
                .concat(),
            )
        };
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(self.border)
            .render(area, buffer);
        let edge = area.inner(Margin::new(1, 0));
        if !self.title.is_empty() && !edge.is_empty() {
            let title = padded(self.title);
            // The border's colour must not tint the title.
            let under = Rect {
                height: 1,
                width: edge.width.min(title.width() as u16),
                ..edge
            };
            buffer.set_style(under, Style::reset());
            put(buffer, under, [&title]);
        }
        let hint = Line::from(span(format!(" {} ", self.inside.hint), DIM));
        if !self.inside.hint.is_empty() && hint.width() < room && area.height > 1 {
            let width = hint.width() as u16;
            put(
                buffer,
                Rect::new(edge.right() - width - 1, area.bottom() - 1, width, 1),
                [&hint],
            );
        }
        let inner = area.inner(Margin::new(2, 1));
        put(buffer, inner, &self.inside.lines);
        let (column, row) = self.inside.cursor?;
        Some(Position::new(inner.x + column as u16, inner.y + row as u16))
            .filter(|cursor| area.contains(*cursor))
    }
}

fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect {
        y: area.bottom(),
        height,
        ..*area
    }
}
