//! Finds the files that git would pass through a filter, such as git-crypt's or Git LFS's, before it commits them.
//!
//! We run no filter, so our blob of such a file holds what was never meant to enter the history.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::disk::{self, bytes_of, path_from};
use crate::error::Result;
use crate::repo::Repo;

impl Repo {
    /// Those of `paths` that have a filter, each with its name, by the attributes of the user's files or of any of `trees`.
    /// The filter need not be set up here. The caller holds the lock on the user's files.
    pub fn filters_of(
        &self,
        paths: &BTreeSet<PathBuf>,
        trees: &[&str],
    ) -> Result<BTreeMap<PathBuf, String>> {
        let mut filters = BTreeMap::new();
        if paths.is_empty() {
            return Ok(filters);
        }
        let mut input = Vec::new();
        for path in paths {
            input.extend(bytes_of(path));
            input.push(0);
        }
        let git = || self.user_git().input(&input);
        let mut listings = vec![git().run(&["check-attr", "-z", "--stdin", "filter"])?];

        // Before git 2.40, `check-attr` can read a tree's attributes only from an index.
        let index = self.dir.join("attributes-index");
        disk::remove(&index.with_added_extension("lock"))?;
        for tree in trees {
            let reader = self.plumbing().env("GIT_INDEX_FILE", &index);
            reader.run(&["read-tree", tree])?;
            let arguments = ["check-attr", "--cached", "-z", "--stdin", "filter"];
            listings.push(git().env("GIT_INDEX_FILE", &index).run(&arguments)?);
            disk::remove(&index)?;
        }

        for listing in &listings {
            let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
            for [path, _, value] in fields.as_chunks().0 {
                if !matches!(*value, b"unspecified" | b"unset" | b"set" | b"") {
                    let name = String::from_utf8_lossy(value).into_owned();
                    filters.insert(path_from(path), name);
                }
            }
        }
        Ok(filters)
    }
}
