//! `find find --json --limit K -` searches the current folder like `consort find`, with its index in `CONSORT_HOME`.
//!
//! In place of `find`, `explain` prints each file's signals for `fit.py`, `explain-passages` each piece's for
//! `fit_passages.py`, and `suggest` what a first request would carry in K bytes.

use std::{env, error::Error, io};

use consort_files::Project;
use consort_finder::{CodeQuery, Finder, Query, Settings};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [command, "--json", "--limit", limit, "-"] =
        arguments.iter().map(String::as_str).collect::<Vec<_>>()[..]
    else {
        return Err(
            "usage: find (find|explain|explain-passages|suggest) --json --limit K -".into(),
        );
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
    finder.refresh(&|_| false, &|| false, &|_| {})?;
    let output = match command {
        "find" => serde_json::to_string(&finder.search(&query, &|_| false)?)?,
        "explain" => serde_json::to_string(&finder.explain(&query, &|_| false)?)?,
        "explain-passages" => serde_json::to_string(&finder.explain_passages(&text, &|_| false))?,
        "suggest" => {
            serde_json::to_string(&finder.suggest(&CodeQuery::new(&text, query.limit), &|_| false))?
        }
        _ => return Err(format!("no command named `{command}`").into()),
    };
    println!("{output}");
    Ok(())
}
