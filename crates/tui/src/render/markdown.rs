//! Markdown, laid out as it streams.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::{
    style::{Modifier, Style},
    text::{Line, Span},
};

use super::{
    Lines, Spans,
    highlight::Colours,
    table::table,
    text::{Break, span, wrap},
};
use crate::theme::{ACCENT, BAND, BOLD, CODE, DIM, FAINT, GOOD, PLAIN};

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(
        text,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

/// Appends the text's lines. With `growing`, a code block at the very end is not worth colouring yet.
pub fn render(text: &str, growing: bool, width: usize, colours: &mut Colours, lines: &mut Lines) {
    let gap = lines.last().is_some_and(|line| !line.spans.is_empty());
    let mut writer = Writer {
        width,
        gap,
        lines: std::mem::take(lines),
        ..Writer::default()
    };
    for (event, source) in parser(text).into_offset_iter() {
        match event {
            Event::Start(tag) => writer.start(tag),
            Event::End(TagEnd::CodeBlock) => {
                writer.end_code((!growing || source.end < text.len()).then_some(&mut *colours));
            }
            Event::End(tag) => writer.end(tag),
            Event::Text(text) | Event::InlineHtml(text) | Event::Html(text) => {
                match &mut writer.code {
                    Some((_, code)) => code.push_str(&text),
                    None => writer.write(&text, PLAIN),
                }
            }
            Event::Code(text) | Event::InlineMath(text) | Event::DisplayMath(text) => {
                writer.write(&text, CODE)
            }
            Event::FootnoteReference(name) => writer.write(&format!("[^{name}]"), DIM),
            // Models break lines where they mean to.
            Event::SoftBreak | Event::HardBreak => writer.write("\n", PLAIN),
            Event::TaskListMarker(done) => {
                let mark = if done {
                    span("✓ ", GOOD)
                } else {
                    span("○ ", DIM)
                };
                match writer
                    .margins
                    .last_mut()
                    .and_then(|margin| margin.first.as_mut())
                {
                    Some(bullet) if bullet.content == "• " => *bullet = mark,
                    _ => writer.spans.push(mark),
                }
            }
            Event::Rule => {
                writer.write(&"─".repeat(writer.room().min(40)), FAINT);
                writer.end(TagEnd::Paragraph);
            }
        }
    }
    writer.flush();
    *lines = writer.lines;
}

/// The length of the leading blocks that no further text can change. A half-written line may yet join the block before
/// it, so the last two are left out.
pub fn settled_length(text: &str) -> usize {
    let (mut depth, mut starts) = (0_usize, [0, 0]);
    for (event, source) in parser(text).into_offset_iter() {
        if depth == 0 {
            starts = [
                starts[1],
                text[..source.start].rfind('\n').map_or(0, |end| end + 1),
            ];
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    starts[0]
}

/// The language and the exact text of each code block.
pub fn code_blocks(text: &str) -> Vec<(String, String)> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for event in parser(text) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(kind)), _) => {
                open = Some((language(&kind), String::new()))
            }
            (Event::Text(text), Some((_, code))) => code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

fn language(kind: &CodeBlockKind) -> String {
    match kind {
        CodeBlockKind::Fenced(info) => info
            .split([' ', ',', ':'])
            .next()
            .unwrap_or_default()
            .to_owned(),
        CodeBlockKind::Indented => String::new(),
    }
}

/// What a list item or a quote puts before each of its rows.
struct Margin {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

#[derive(Default)]
struct Writer {
    width: usize,
    lines: Lines,
    /// Whether a blank line is owed before the next block.
    gap: bool,
    spans: Spans,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// Each open link's address, and where its text began.
    links: Vec<(String, usize)>,
    code: Option<(String, String)>,
    alignments: Vec<Alignment>,
    cells: Vec<Vec<Spans>>,
}

impl Writer {
    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { level, .. } => {
                self.flush();
                self.push_style(if level <= HeadingLevel::H2 {
                    BOLD.patch(ACCENT)
                } else {
                    BOLD
                });
            }
            Tag::Strong => self.push_style(BOLD),
            Tag::Emphasis => self.push_style(Modifier::ITALIC.into()),
            Tag::Strikethrough => self.push_style(Modifier::CROSSED_OUT.into()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.spans.len()));
                self.push_style(ACCENT.add_modifier(Modifier::UNDERLINED));
            }
            Tag::BlockQuote(_) => {
                self.flush();
                self.pay_gap();
                self.margins.push(Margin {
                    first: None,
                    rest: span("▎ ", FAINT),
                });
                self.push_style(DIM);
            }
            Tag::List(first) => {
                self.flush();
                self.lists.push(first);
            }
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".to_owned(),
                };
                let first = span(marker, ACCENT);
                self.margins.push(Margin {
                    rest: Span::raw(" ".repeat(first.width())),
                    first: Some(first),
                });
            }
            Tag::CodeBlock(kind) => {
                self.flush();
                self.code = Some((language(&kind), String::new()));
            }
            Tag::Table(alignments) => {
                self.flush();
                self.alignments = alignments;
            }
            Tag::TableHead => {
                self.cells.push(Vec::new());
                self.push_style(BOLD);
            }
            Tag::TableRow => self.cells.push(Vec::new()),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough | TagEnd::TableHead => {
                _ = self.styles.pop()
            }
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                let (address, start) = self.links.pop().unwrap_or_default();
                if self
                    .spans
                    .iter()
                    .skip(start)
                    .map(|span| &*span.content)
                    .collect::<String>()
                    != address
                {
                    self.write(&format!(" ({address})"), DIM);
                }
            }
            TagEnd::Paragraph | TagEnd::HtmlBlock | TagEnd::Heading(_) => {
                self.flush();
                if matches!(tag, TagEnd::Heading(_)) {
                    self.styles.pop();
                }
                self.gap = true;
            }
            TagEnd::BlockQuote(_) => {
                self.flush();
                self.margins.pop();
                self.styles.pop();
            }
            TagEnd::Item => {
                self.flush();
                if self
                    .margins
                    .last()
                    .is_some_and(|margin| margin.first.is_some())
                {
                    self.emit(Line::default());
                }
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.gap |= self.lists.is_empty();
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.spans);
                if let Some(row) = self.cells.last_mut() {
                    row.push(cell);
                }
            }
            TagEnd::Table => {
                let cells = std::mem::take(&mut self.cells);
                table(&cells, &self.alignments, true, self.room())
                    .into_iter()
                    .for_each(|line| self.emit(line));
                self.gap = true;
            }
            _ => {}
        }
    }

    /// Code has no border and no padding, so that the terminal's own selection copies it as it is.
    fn end_code(&mut self, colours: Option<&mut Colours>) {
        let (language, code) = self.code.take().unwrap_or_default();
        let plain = || code.lines().map(|line| vec![span(line, PLAIN)]).collect();
        for line in colours
            .and_then(|colours| colours.of(&language, &code))
            .unwrap_or_else(plain)
        {
            for row in wrap(&line, self.room(), Break::Anywhere) {
                self.emit(Line::from(row).style(BAND));
            }
        }
        self.gap = true;
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn push_style(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    fn write(&mut self, text: &str, style: Style) {
        self.spans.push(span(text, self.style().patch(style)));
    }

    fn room(&self) -> usize {
        self.width
            .saturating_sub(self.margins.iter().map(|margin| margin.rest.width()).sum())
    }

    fn flush(&mut self) {
        let spans = std::mem::take(&mut self.spans);
        if !spans.is_empty() {
            wrap(&spans, self.room(), Break::Words)
                .into_iter()
                .for_each(|row| self.emit(row.into()));
        }
    }

    fn pay_gap(&mut self) {
        if std::mem::take(&mut self.gap) {
            self.lines.push(
                self.margins
                    .iter()
                    .map(|margin| margin.rest.clone())
                    .collect(),
            );
        }
    }

    fn emit(&mut self, mut line: Line<'static>) {
        self.pay_gap();
        let margins = self
            .margins
            .iter_mut()
            .map(|margin| margin.first.take().unwrap_or_else(|| margin.rest.clone()));
        // Never empty, so that it is not taken for the gap between blocks.
        line.spans.splice(0..0, margins.chain([Span::raw("")]));
        self.lines.push(line);
    }
}
