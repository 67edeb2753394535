//! A sweep's items: the matches of globs, or the lines of standard input.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
};

use consort::{Client, Error, MAX_PROMPT_BYTES};
use consort_files::{Glob, Hidden, Project};
use consort_team::sweep::{Item, MAX_ITEMS};

use crate::headless::read_standard_input;

/// As a glob, this stands for standard input.
const STANDARD_INPUT: &str = "-";

/// Each item once, in the order given. There is at least one.
pub fn read(client: &Client, globs: &[String]) -> Result<Vec<Item>, Error> {
    let mut names = Vec::new();
    if globs.is_empty() {
        names = lines()?;
    }
    for pattern in globs {
        if pattern == STANDARD_INPUT {
            names.extend(lines()?);
        } else {
            names.extend(matches(client, pattern)?);
        }
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    if names.len() > MAX_ITEMS {
        return Err(Error::usage(format!(
            "There are more than {MAX_ITEMS} items, the limit for one sweep."
        )));
    }
    Ok(names.into_iter().map(Item::new).collect())
}

fn lines() -> Result<Vec<String>, Error> {
    let mut text = String::new();
    if !io::stdin().is_terminal() {
        text = read_standard_input()?;
    }
    if text.len() > MAX_PROMPT_BYTES {
        let limit = MAX_PROMPT_BYTES >> 20;
        return Err(Error::usage(format!(
            "Standard input has more than {limit} MiB, the limit for a sweep's items."
        )));
    }
    let lines = text.lines().map(str::trim);
    let lines: Vec<String> = lines
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect();
    if lines.is_empty() {
        return Err(Error::usage("There are no items.")
            .hint("Give --each GLOB, or one item a line on standard input."));
    }
    Ok(lines)
}

/// The files that match. With a final `/`, or if only folders match, the folders.
fn matches(client: &Client, pattern: &str) -> Result<Vec<String>, Error> {
    let project = Project::open(client.root()).map_err(usage)?;
    let hidden = client.hidden()?;
    let root = project.root();
    let mut names = Vec::new();
    if !pattern.ends_with('/') {
        let glob = Glob::new(&project, pattern, root).map_err(usage)?;
        names = find(&project, &glob, &hidden)?;
    }
    if names.is_empty() {
        let glob = Glob::of_folders(&project, pattern, root).map_err(usage)?;
        names = find(&project, &glob, &hidden)?;
    }
    if names.is_empty() {
        return Err(Error::usage(format!("Nothing matches `{pattern}`."))
            .hint("Ignored and secret files are skipped."));
    }
    // A worker would be given another name, and make a second file.
    let is_garbled =
        |name: &&String| name.contains(char::REPLACEMENT_CHARACTER) && !root.join(name).exists();
    if let Some(name) = names.iter().find(is_garbled) {
        return Err(Error::usage(format!("The name of {name} is not UTF-8."))
            .hint("Rename it, or leave it out of the pattern."));
    }
    Ok(names)
}

/// It names one match more than a sweep takes, which is enough to refuse them.
fn find(project: &Project, glob: &Glob, hidden: Hidden) -> Result<Vec<String>, Error> {
    if !glob.base().starts_with(project.root()) {
        let folder = glob.base().display();
        return Err(Error::usage(format!(
            "{folder} is outside the project, where workers change nothing."
        )));
    }
    let found = project.glob(glob, MAX_ITEMS + 1, hidden, &|| false);
    Ok(found.map_err(usage)?.files)
}

fn usage(error: consort_files::Error) -> Error {
    Error::usage(error.message)
}
