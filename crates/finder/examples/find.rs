//! `find find --json --limit K -` searches the current folder like `consort find`, with its index in `CONSORT_HOME`.
//!
//! In place of `find`, `explain` prints each file's signals for `fit.py`, and `hints` what a first request would carry.

use std::{env, error::Error, io};

use consort_files::Project;
use consort_finder::{Finder, MAX_HINT_BYTES, Query, Settings, hints};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [command, "--json", "--limit", limit, "-"] =
        arguments.iter().map(String::as_str).collect::<Vec<_>>()[..]
    else {
        return Err("usage: find (find|explain|hints) --json --limit K -".into());
    };
    let cache_dir = env::var_os("CONSORT_HOME")
        .ok_or("CONSORT_HOME is not set")?
        .into();
    let finder = Finder::new(Settings {
        project: Project::open(".")?,
        cache_dir,
        git_environment: env::vars_os().collect(),
    });
    let text = io::read_to_string(io::stdin())?;
    let query = Query::new(&text, limit.parse()?);
    if command != "hints" {
        finder.refresh(&|_| false, &|| false, &|_| {})?;
    }
    let output = match command {
        "find" => serde_json::to_string(&finder.search(&query, &|_| false)?)?,
        "explain" => serde_json::to_string(&finder.explain(&query, &|_| false)?)?,
        "hints" => serde_json::to_string(&hints(
            &finder.search_if_ready(&query, &|_| false),
            MAX_HINT_BYTES,
        ))?,
        _ => return Err(format!("no command named `{command}`").into()),
    };
    println!("{output}");
    Ok(())
}
