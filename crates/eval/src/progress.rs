//! What a long run shows meanwhile.

use std::{io::Write, time::Duration};

use consort_common::LogError;
use indicatif::{ProgressBar, ProgressStyle};

/// A line for each result on standard error, above a bar if that is a terminal. The default shows nothing.
#[derive(Clone, Default)]
pub struct Progress(Option<ProgressBar>);

impl Progress {
    /// Shows progress.
    pub fn on_standard_error() -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len}  {elapsed}  {msg}");
        Self(Some(ProgressBar::new(0).with_style(
            style.unwrap_or_else(|_| ProgressStyle::default_bar()),
        )))
    }

    pub(crate) fn begin(&self, total: usize, done: usize) {
        if let Some(bar) = &self.0 {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.enable_steady_tick(Duration::from_millis(500));
        }
    }

    pub(crate) fn advance(&self, message: String) {
        if let Some(bar) = &self.0 {
            bar.inc(1);
            bar.set_message(message);
        }
    }

    /// Shows the first line of `text`, which cannot drive the terminal.
    pub fn say(&self, text: &str) {
        let line = text
            .lines()
            .next()
            .unwrap_or_default()
            .replace(char::is_control, " ");
        // Work goes on when nobody reads the progress.
        if let Some(bar) = &self.0 {
            bar.suspend(|| writeln!(std::io::stderr(), "{line:.400}"))
                .log_error("show progress");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.0 {
            bar.finish_and_clear();
        }
    }
}
