//! Commands on the project: undo, redo and trust.

use std::process::ExitCode;

use consort::{
    Client, Error,
    display::{Reverted, revert},
    undo::{Direction, OnOverlap, Overlap},
};

use super::{print, short_path};

#[derive(clap::Args)]
pub struct UndoArgs {
    /// Leave the files whose changes may be yours or are committed, and do the rest
    #[arg(long, conflicts_with = "overwrite")]
    skip_overlaps: bool,
    /// Do those files too. Going the other way brings your version back
    #[arg(long)]
    overwrite: bool,
}

impl UndoArgs {
    pub(super) fn on_overlap(&self) -> OnOverlap {
        if self.overwrite {
            OnOverlap::Overwrite
        } else if self.skip_overlaps {
            OnOverlap::Skip
        } else {
            OnOverlap::Refuse
        }
    }
}

pub fn undo(client: &Client, direction: Direction, args: UndoArgs) -> Result<ExitCode, Error> {
    match revert(client, None, direction, args.on_overlap())? {
        Reverted::Nothing(words) => Err(Error::failed(words)),
        Reverted::Done(report) => print(&report.replace('\n', "\n  ")),
        Reverted::Overlaps { label, overlaps } => {
            let verb = match direction {
                Direction::Undo => "undo",
                Direction::Redo => "redo",
            };
            let result = format!("No file was changed for \"{label}\"");
            refuse_overlaps(verb, &result, &overlaps)
        }
    }
}

/// Prints the overlaps that stopped the subcommand `verb`, and fails with its `result` and the ways on.
pub(super) fn refuse_overlaps(
    verb: &str,
    result: &str,
    overlaps: &[Overlap],
) -> Result<ExitCode, Error> {
    let texts: Vec<_> = overlaps.iter().map(|it| it.text.trim_end()).collect();
    print(&texts.join("\n\n"))?;
    Err(Error::failed(format!(
        "{result}, because the changes above may be yours, are committed or have no copy."
    ))
    .hint(format!(
        "Use `consort {verb} --skip-overlaps` to leave them as they are, or `--overwrite` to {verb} those that have a copy too."
    )))
}

#[derive(clap::Args)]
pub struct TrustArgs {
    /// Withdraw trust
    #[arg(long)]
    revoke: bool,
}

pub fn trust(client: &Client, args: TrustArgs) -> Result<ExitCode, Error> {
    client.set_trust(!args.revoke)?;
    if args.revoke {
        return print("This project is no longer trusted.");
    }
    let declarations = client.declarations();
    if declarations.is_empty() {
        return print(
            "This project declares nothing that needs trust. Language servers may now run its code.",
        );
    }
    let mut lines = vec!["Trusted, until one of these changes:".to_owned()];
    for path in &declarations {
        lines.push(format!("  {}", short_path(client, path)));
    }
    lines.extend(client.hook_warning().map(str::to_owned));
    print(&lines.join("\n"))
}
