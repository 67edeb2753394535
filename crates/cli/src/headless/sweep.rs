//! What a sweep shows: its progress on standard error, and a table of its items at the end.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
};

use consort::{
    display,
    protocol::{Event, Finish, TurnStatus, Usage},
};
use consort_session::display::units;
use consort_team::sweep::{Item, ItemState, Report};

use super::progress::usage_table;
use crate::text::{count, inert, one_line, table};

const BAR_CELLS: usize = 24;
const ITEM_WIDTH: usize = 200;
const NOTE_WIDTH: usize = 100;
const DEFAULT_COLUMNS: usize = 80;
const ERASE_LINE: &str = "\r\x1b[K";

pub struct SweepView {
    /// By their place in the sweep.
    items: BTreeMap<usize, Item>,
    counts: BTreeMap<ItemState, usize>,
    total: Usage,
    /// Whether there is a bar. Otherwise each item gets a line as it ends.
    has_bar: bool,
    /// The bar as it stands on the screen.
    drawn: String,
    /// Lines that have not been written yet.
    buffer: String,
}

impl SweepView {
    pub fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            items: BTreeMap::new(),
            counts: BTreeMap::new(),
            total: Usage::default(),
            has_bar: io::stderr().is_terminal() && !is_dumb,
            drawn: String::new(),
            buffer: String::new(),
        }
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Task { task } => {
                if let Some((index, item)) = Item::of_task(task) {
                    self.update(index, item);
                }
            }
            Event::Usage { total, .. } => self.total = *total,
            Event::Notice { message } => self.line(&format!("note: {message}")),
            // A worker's error is in the row of its item.
            Event::Error { agent_id, message } if agent_id.iter().all(|id| id.is_root()) => {
                self.line(&format!("error: {message}"));
            }
            Event::Finish(finish) => self.sum_up(finish),
            _ => {}
        }
    }

    fn update(&mut self, index: usize, item: Item) {
        *self.counts.entry(item.state).or_default() += 1;
        let earlier = self.items.remove(&index).map(|earlier| earlier.state);
        if let Some(state) = earlier {
            *self.counts.entry(state).or_default() -= 1;
        }
        let has_ended = earlier == Some(ItemState::Running);
        if has_ended && (!self.has_bar || item.state.is_setback()) {
            let place = format!("{}/{}", self.ended(), self.items.len() + 1);
            let name = one_line(&item.item, ITEM_WIDTH);
            self.line(&format!("[{place}] {} {name}", item.state.name()));
        }
        self.items.insert(index, item);
    }

    pub fn items(&self) -> Vec<&Item> {
        self.items.values().collect()
    }

    /// A row for each item that was started. Those that need a look come last, where they stay on the screen.
    pub fn table(&self) -> String {
        let mut items = self.items();
        items.retain(|item| item.state != ItemState::Pending);
        if items.is_empty() {
            return String::new();
        }
        items.sort_by_key(|item| item.state);
        let mut rows = vec![["Item", "Result", "Notes"].map(String::from).to_vec()];
        for item in items {
            let name = one_line(&item.item, ITEM_WIDTH);
            rows.push(vec![name, item.state.name().to_owned(), note(item)]);
        }
        table(&rows)
    }

    /// Writes the new lines, and under them the bar.
    pub fn flush(&mut self) {
        let bar = self.bar();
        if self.buffer.is_empty() && bar == self.drawn {
            return;
        }
        let erase = if self.drawn.is_empty() {
            ""
        } else {
            ERASE_LINE
        };
        let text = format!("{erase}{}{bar}", self.buffer);
        // Work goes on when nobody reads the progress.
        io::stderr().write_all(text.as_bytes()).ok();
        self.buffer.clear();
        self.drawn = bar;
    }

    /// The next [`flush`](Self::flush) takes the bar off the screen.
    pub fn end(&mut self, finish: &Finish) {
        self.has_bar = false;
        // A turn that had finished before it was continued has no events for its items.
        if let Some(report) = Report::of(finish) {
            for (index, item) in report.items.into_iter().enumerate() {
                self.update(index, item);
            }
        }
    }

    fn bar(&self) -> String {
        if !self.has_bar || self.items.is_empty() {
            return String::new();
        }
        let ended = self.ended();
        let all = self.items.len();
        let filled = "#".repeat(BAR_CELLS * ended / all);
        let cost = units::cost(&self.total);
        let bar = format!(
            "[{filled:-<BAR_CELLS$}] {ended}/{all}  {cost}  {}",
            self.tally()
        );
        // A bar that wraps cannot be erased.
        let size = rustix::termios::tcgetwinsize(io::stderr());
        let columns = match size.map(|size| usize::from(size.ws_col)) {
            Ok(columns @ 1..) => columns,
            _ => DEFAULT_COLUMNS,
        };
        bar.chars().take(columns - 1).collect()
    }

    fn ended(&self) -> usize {
        self.count_of(|state| state.is_done() || state.is_setback())
    }

    fn count_of(&self, is_wanted: impl Fn(ItemState) -> bool) -> usize {
        let wanted = self.counts.iter().filter(|(state, _)| is_wanted(**state));
        wanted.map(|(_, number)| number).sum()
    }

    /// Such as `12 merged, 1 failed`.
    fn tally(&self) -> String {
        let mut parts = Vec::new();
        for (state, number) in &self.counts {
            if *number > 0 {
                parts.push(format!("{number} {}", state.name()));
            }
        }
        parts.join(", ")
    }

    fn sum_up(&mut self, finish: &Finish) {
        self.buffer.push_str(&usage_table(finish));
        // The table has the changes that are not merged.
        let mut rest = finish.clone();
        rest.changes.retain(|it| !it.test_changes.is_empty());
        if self.count_of(ItemState::is_setback) > 0 {
            rest.status = TurnStatus::Completed;
        }
        for finding in display::findings(&rest) {
            self.line(&finding.text);
        }
        if matches!(finish.status, TurnStatus::Limit | TurnStatus::Interrupted) {
            self.line(&finish.output.text());
        }
        if self.items.is_empty() {
            return;
        }
        self.line(&format!(
            "{}: {}.",
            count(self.items.len(), "item"),
            self.tally()
        ));
        if self.items.values().any(|item| item.reference.is_some()) {
            self.line(
                "Changes that are not merged are kept. To read one: consort work show WORKER",
            );
        }
        let left = self.count_of(|state| !state.is_done());
        let id = &finish.conversation_id;
        if left > 0 {
            let left = count(left, "item");
            self.line(&format!("To go on with {left}: consort sweep -r {id}"));
        }
    }

    fn line(&mut self, text: &str) {
        self.buffer.push_str(&inert(text));
        self.buffer.push('\n');
    }
}

/// What a merged item changed, what the worker of an unchanged one said, or why an item is not done.
fn note(item: &Item) -> String {
    let text = match (&item.agent_id, item.state) {
        (_, ItemState::Merged) if item.files == [item.item.as_str()] => String::new(),
        (_, ItemState::Merged) => item.files.join(", "),
        (_, ItemState::Unchanged) => item.report.clone(),
        (Some(worker), state) if state.is_setback() => format!("{worker}: {}", item.detail),
        _ => String::new(),
    };
    one_line(&text, NOTE_WIDTH)
}
