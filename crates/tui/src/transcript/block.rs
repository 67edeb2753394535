//! One entry of a transcript, and its cached layout.

use ratatui::{
    style::{Modifier, Style},
    text::Line,
};

use super::Tool;
use crate::{
    render::{
        Lines, Spans, diff,
        highlight::Colours,
        markdown,
        table::table,
        text::{Break, clip, hang, headline, one_line, span},
        units::count,
    },
    theme::{ACCENT, BAD, BAND, BOLD, DIM, PLAIN, WARN},
};

const FOLDED_PROMPT_LINES: usize = 8;

pub enum Content {
    /// From the user or the parent agent.
    Prompt(String),
    Reply(String),
    Thought(String),
    Tool(Tool),
    /// A child agent: a heading, and the task that it was given.
    Child {
        heading: Spans,
        task: String,
    },
    Note(Tone, String),
    Report(Report),
    Diff(String),
    /// Lines that are already styled, such as the greeting.
    Styled(Vec<Spans>),
    /// What a failed model call had streamed.
    Void,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Quiet,
    Warning,
    Error,
}

/// The answer to a command.
pub struct Report {
    pub title: String,
    /// Whether the first row names the columns.
    pub headed: bool,
    pub rows: Vec<Vec<String>>,
}

impl Report {
    pub fn new<R: Into<Vec<String>>>(
        title: &str,
        header: &[&str],
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let headed = !header.is_empty();
        let header = headed.then(|| header.iter().map(ToString::to_string).collect());
        Self {
            title: title.to_owned(),
            headed,
            rows: header
                .into_iter()
                .chain(rows.into_iter().map(R::into))
                .collect(),
        }
    }

    fn lines(&self, width: usize) -> Lines {
        let style = |row, column| match (row, column) {
            (0, _) if self.headed => DIM,
            (_, 0) => ACCENT,
            _ => PLAIN,
        };
        let row = |(row, cells): (usize, &Vec<String>)| {
            cells
                .iter()
                .enumerate()
                .map(|(column, cell)| vec![span(cell, style(row, column))])
                .collect()
        };
        let rows: Vec<_> = self.rows.iter().enumerate().map(row).collect();
        [
            hang(Vec::new(), &[span(&self.title, BOLD)], width, Break::Words),
            table(&rows, &[], self.headed, width),
        ]
        .concat()
    }
}

pub struct Block {
    content: Content,
    pub open: bool,
    /// Whether more text may come.
    growing: bool,
    /// Whether a blank line goes before it.
    spaced: bool,
    layout: Option<Layout>,
}

struct Layout {
    width: usize,
    open: bool,
    lines: Lines,
    /// How much of a growing reply is laid out for good, in bytes and in lines.
    settled: (usize, usize),
    has_grown: bool,
    /// If some colours were missing, how many had arrived by then.
    awaits_colours: Option<u64>,
}

impl Content {
    /// Rows stand together, with no blank line between them.
    pub fn is_row(&self) -> bool {
        matches!(self, Self::Tool(_) | Self::Child { .. } | Self::Thought(_))
    }

    pub fn is_shown(&self) -> bool {
        match self {
            Self::Tool(tool) => tool.is_shown(),
            Self::Void => false,
            _ => true,
        }
    }

    pub fn can_unfold(&self) -> bool {
        match self {
            Self::Prompt(text) => text.lines().nth(FOLDED_PROMPT_LINES).is_some(),
            _ => self.is_row() && self.is_shown(),
        }
    }

    /// What a search looks through.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Prompt(text)
            | Self::Reply(text)
            | Self::Thought(text)
            | Self::Note(_, text)
            | Self::Diff(text) => {
                vec![text]
            }
            Self::Tool(tool) => vec![
                &tool.summary,
                if tool.diff.is_empty() {
                    &tool.output
                } else {
                    &tool.diff
                },
            ],
            Self::Child { task, .. } => vec![task],
            Self::Report(report) => report.rows.iter().flatten().map(String::as_str).collect(),
            Self::Styled(_) | Self::Void => Vec::new(),
        }
    }
}

impl Block {
    pub fn new(content: Content, spaced: bool, growing: bool) -> Self {
        Self {
            content,
            open: false,
            growing,
            spaced,
            layout: None,
        }
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    pub fn edit(&mut self) -> &mut Content {
        self.layout = None;
        &mut self.content
    }

    pub fn append(&mut self, more: &str) {
        if let Content::Reply(text) | Content::Thought(text) = &mut self.content {
            text.push_str(more);
        }
        self.layout
            .iter_mut()
            .for_each(|layout| layout.has_grown = true);
    }

    pub fn seal(&mut self) {
        (self.growing, self.layout) = (false, None);
    }

    pub fn lines(
        &mut self,
        width: usize,
        open_all: bool,
        colours: &mut Colours,
    ) -> &[Line<'static>] {
        let open = self.open || open_all;
        let is_valid = |layout: &Layout| {
            (layout.width, layout.open) == (width, open)
                && layout
                    .awaits_colours
                    .is_none_or(|arrivals| arrivals == colours.arrivals)
        };
        let mut layout = self.layout.take().filter(is_valid).unwrap_or_else(|| {
            let lines = vec![Line::default(); usize::from(self.spaced && self.content.is_shown())];
            Layout {
                width,
                open,
                settled: (0, lines.len()),
                lines,
                has_grown: true,
                awaits_colours: None,
            }
        });
        if std::mem::take(&mut layout.has_grown) {
            let misses = colours.misses;
            layout.lines.truncate(layout.settled.1);
            self.lay_out(&mut layout, colours);
            if colours.misses > misses {
                layout.awaits_colours = Some(colours.arrivals);
            }
        }
        &self.layout.insert(layout).lines
    }

    fn lay_out(&self, layout: &mut Layout, colours: &mut Colours) {
        let Layout {
            width,
            open,
            ref mut lines,
            ref mut settled,
            ..
        } = *layout;
        let marked = |mark: &str, mark_style: Style, text: &str, style: Style| {
            hang(
                vec![span(mark, mark_style)],
                &[span(text, style)],
                width,
                Break::Words,
            )
        };
        match &self.content {
            Content::Reply(text) => {
                if self.growing {
                    let end = settled.0 + markdown::settled_length(&text[settled.0..]);
                    markdown::render(&text[settled.0..end], false, width, colours, lines);
                    *settled = (end, lines.len());
                }
                markdown::render(&text[settled.0..], self.growing, width, colours, lines);
            }
            Content::Prompt(text) => {
                let most = if open {
                    usize::MAX
                } else {
                    FOLDED_PROMPT_LINES
                };
                let mut rows = marked(
                    "❯ ",
                    ACCENT.patch(BOLD),
                    &text.lines().take(most).collect::<Vec<_>>().join("\n"),
                    BOLD,
                );
                let left_out = text.lines().count().saturating_sub(most);
                rows.extend(
                    (left_out > 0)
                        .then(|| span(format!("  … {}", count(left_out, "more line")), DIM).into()),
                );
                lines.extend(rows.into_iter().map(|row| row.style(BAND)));
            }
            Content::Thought(text) => {
                let (text, style) = (text.trim(), DIM.add_modifier(Modifier::ITALIC));
                let line = if self.growing {
                    text.lines().next_back()
                } else {
                    text.lines().next()
                };
                match open {
                    true => lines.extend(marked("∴ ", DIM, text, style)),
                    false => {
                        let gist = one_line(line.unwrap_or_default()).replace("**", "");
                        lines.push(clip(vec![span("∴ ", DIM), span(gist, style)], width).into());
                    }
                }
            }
            Content::Tool(tool) if tool.is_shown() => lines.extend(tool.lines(open, width)),
            Content::Child { heading, task } if open => {
                lines.push(clip(heading.clone(), width).into());
                lines.extend(marked("  ", PLAIN, task, DIM));
            }
            Content::Child { heading, task } => {
                lines.push(
                    clip(
                        [heading.clone(), vec![span(headline(task), DIM)]].concat(),
                        width,
                    )
                    .into(),
                );
            }
            Content::Note(Tone::Quiet, text) => lines.extend(marked("· ", DIM, text, DIM)),
            Content::Note(Tone::Warning, text) => {
                lines.extend(marked("! ", WARN.patch(BOLD), text, WARN))
            }
            Content::Note(Tone::Error, text) => lines.extend(marked("✗ ", BAD, text, BAD)),
            Content::Report(report) => lines.extend(report.lines(width)),
            Content::Diff(text) => lines.extend(diff::render(text, true, usize::MAX, width).0),
            Content::Styled(rows) => {
                lines.extend(rows.iter().map(|row| Line::from(clip(row.clone(), width))))
            }
            Content::Tool(_) | Content::Void => {}
        }
    }
}
