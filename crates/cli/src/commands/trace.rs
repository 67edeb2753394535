//! `consort trace`: where a conversation's time and money went.

use std::{
    fs::OpenOptions,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use consort::{Client, Options};
use consort_trace::Trace;

use super::print;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct TraceArgs {
    /// The conversation, as `consort history` lists it [default: this folder's latest]
    id: Option<String>,
    /// The file to write; `-` for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What to write [default: chrome if FILE ends in .json, else html]
    #[arg(long)]
    format: Option<Format>,
}

impl TraceArgs {
    pub fn of_latest(output: PathBuf) -> Self {
        Self {
            id: None,
            output,
            format: None,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One page with the timeline, a summary, transcripts and diffs
    Html,
    /// Chrome's trace format, for Perfetto
    Chrome,
}

pub async fn trace(
    options: Options,
    TraceArgs { id, output, format }: TraceArgs,
) -> Result<ExitCode, Failure> {
    let timeline = Client::new(options)?.timeline(id.as_deref()).await?;
    let (id, trace) = (timeline.id.clone(), Trace::new(timeline));
    let is_json = output
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let text = match format.unwrap_or(if is_json {
        Format::Chrome
    } else {
        Format::Html
    }) {
        Format::Html => trace.page(),
        Format::Chrome => trace.chrome(),
    };
    if output == Path::new("-") {
        let mut stdout = std::io::stdout();
        stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush())?;
        return Ok(ExitCode::SUCCESS);
    }
    // As private as the journal that it comes from.
    let file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&output);
    let path = output.display();
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| Failure::failed(format!("cannot write {path}: {error}")))?;
    let (agents, seconds) = (
        crate::text::count(trace.agents(), "agent"),
        trace.active_ms() as f64 / 1000.0,
    );
    print(&format!(
        "Wrote {path}: conversation {id}, {agents}, {seconds:.1} s, {}.",
        trace.usage()
    ))
}
