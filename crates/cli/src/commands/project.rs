//! Commands on the project: undo, redo and trust.

use std::{fmt::Write, process::ExitCode};

use consort::{
    Client,
    undo::{Direction, OnOverlap},
};

use super::{print, shown};
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct UndoArgs {
    /// Leave files that you have since edited in the same place, and do the rest
    #[arg(long, conflicts_with = "overwrite")]
    skip_overlaps: bool,
    /// Do those files too. Going the other way brings your version back
    #[arg(long)]
    overwrite: bool,
}

pub fn undo(client: &Client, direction: Direction, args: UndoArgs) -> Result<ExitCode, Failure> {
    let (verb, done) = if direction == Direction::Undo {
        ("undo", "Undid")
    } else {
        ("redo", "Redid")
    };
    let Some(plan) = client.undo().plan(direction).map_err(Failure::failed)? else {
        return Err(Failure::failed(format!("There is nothing to {verb}.")));
    };
    let on_overlap = match args {
        UndoArgs {
            overwrite: true, ..
        } => OnOverlap::Overwrite,
        UndoArgs {
            skip_overlaps: true,
            ..
        } => OnOverlap::Skip,
        _ if plan.overlaps.is_empty() => OnOverlap::Refuse,
        _ => {
            print(
                &plan
                    .overlaps
                    .iter()
                    .map(|overlap| overlap.text.trim_end())
                    .collect::<Vec<_>>()
                    .join("\n\n"),
            )?;
            return Err(Failure::failed(format!(
                "No file was changed, because those above hold changes that may be yours. Use `consort {verb} \
                 --skip-overlaps` to leave them as they are, or `--overwrite` to {verb} them too."
            )));
        }
    };
    let notes = plan.notes.clone();
    let report = client
        .undo()
        .apply(plan, on_overlap)
        .map_err(Failure::failed)?;
    let mut text = format!("{done}: {}\n", report.label);
    report
        .files
        .iter()
        .for_each(|file| _ = writeln!(text, "  {file}"));
    report
        .skipped
        .iter()
        .for_each(|overlap| _ = writeln!(text, "  skip {}", overlap.path.display()));
    print(&(text + &notes.join("\n")))
}

#[derive(clap::Args)]
pub struct TrustArgs {
    /// Withdraw trust
    #[arg(long)]
    revoke: bool,
}

pub fn trust(client: &Client, args: TrustArgs) -> Result<ExitCode, Failure> {
    client.set_trust(!args.revoke)?;
    let files = if args.revoke {
        Vec::new()
    } else {
        client.declarations()
    };
    let files = files
        .iter()
        .map(|path| format!("\n  {}", shown(client, path)));
    match files.collect::<String>() {
        _ if args.revoke => print("This project is no longer trusted."),
        files if files.is_empty() => print("This project declares nothing that needs trust."),
        files => print(&format!("Trusted, until one of these changes:{files}")),
    }
}
