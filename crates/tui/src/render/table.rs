//! Cells in columns.

use pulldown_cmark::Alignment;
use ratatui::text::{Line, Span};

use super::{
    Lines, Spans,
    text::{Break, span, width_of, wrap},
};
use crate::theme::FAINT;

const GUTTER: usize = 2;

/// Lays out rows, wrapping the widest columns if need be. `ruled` draws a line under the first row.
pub fn table(rows: &[Vec<Spans>], alignments: &[Alignment], ruled: bool, width: usize) -> Lines {
    let widths = column_widths(rows, width);
    let mut lines = Lines::new();
    for (number, row) in rows.iter().enumerate() {
        let mut cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| wrap(cell, *width, Break::Words).into_iter())
            .collect();
        for _ in 0..cells.iter().map(ExactSizeIterator::len).max().unwrap_or(0) {
            let (mut spans, mut owed) = (Spans::new(), 0);
            for (column, (cell, width)) in cells.iter_mut().zip(&widths).enumerate() {
                let piece = cell.next().unwrap_or_default();
                let spare = width.saturating_sub(width_of(&piece));
                let before = match alignments.get(column) {
                    Some(Alignment::Right) => spare,
                    Some(Alignment::Center) => spare / 2,
                    _ => 0,
                };
                spans.push(Span::raw(" ".repeat(owed + before)));
                spans.extend(piece);
                owed = spare - before + GUTTER;
            }
            lines.push(spans.into());
        }
        if number == 0 && ruled {
            let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            lines.push(Line::from(span(dashes.join(&" ".repeat(GUTTER)), FAINT)));
        }
    }
    lines
}

fn column_widths(rows: &[Vec<Spans>], width: usize) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &Spans| width_of(cell))
            .max()
    };
    let mut widths: Vec<usize> = (0..columns)
        .map(|column| widest(column).unwrap_or(0))
        .collect();
    let mut narrowest_first: Vec<usize> = (0..columns).collect();
    narrowest_first.sort_by_key(|column| widths[*column]);
    let mut room = width.saturating_sub(GUTTER * columns.saturating_sub(1));
    for (done, column) in narrowest_first.into_iter().enumerate() {
        widths[column] = widths[column].min(room / (columns - done)).max(1);
        room = room.saturating_sub(widths[column]);
    }
    widths
}
