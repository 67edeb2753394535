//! One check: what is wrong now, and which of that was wrong before.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use tokio::task::spawn_blocking;

use crate::{
    Definition, Diagnostic, Error,
    client::{Client, Texts},
    compare::{State, new_errors},
    files::{FileChange, Snapshot},
    read_text, related,
};

/// The text that edited files had before, by real path. It is `None` for a file that was not there.
pub type Originals = BTreeMap<PathBuf, Option<String>>;

/// What a check found.
#[derive(Debug, Default)]
pub struct Findings {
    /// The new errors, those in the edited files first.
    pub errors: Vec<Diagnostic>,
    /// How many files were not checked although they mention what changed. It is 0 if no other file has a new error.
    pub unchecked: usize,
    /// The files as they were when the check began.
    pub(crate) snapshot: Arc<Snapshot>,
}

pub(crate) struct Check<'a> {
    pub client: &'a mut Client,
    pub definition: &'a Definition,
    pub originals: &'a Originals,
    pub snapshot: Arc<Snapshot>,
    /// What has happened on the disk since the server's last check.
    pub changes: Vec<(PathBuf, FileChange)>,
}

impl Check<'_> {
    pub async fn run(mut self) -> Result<Findings, Error> {
        self.client.begin();
        self.client.announce(&self.changes);
        // A server takes its time over news from the disk, but reads an open document at once.
        let changed = self.changes.iter().map(|(path, _)| path);
        let mut now = read(changed.chain(self.originals.keys()).cloned().collect()).await?;
        self.client.show(&now);

        let (related, left_out) = self.find_related(&now).await?;
        now.extend(read(related.clone()).await?);
        let mut asked: Vec<_> = self.originals.keys().cloned().chain(related).collect();
        asked.retain(|path| now.contains_key(path));
        self.client.show(&now);
        let mut errors = self.client.errors_in(&asked).await?.errors;
        tracing::debug!(
            files = asked.len(),
            errors = errors.len(),
            "asked for errors"
        );
        if !errors.is_empty() {
            errors = self.without_old(errors, &now).await?;
        }
        self.client.show(&Texts::new());

        let has_spread = errors
            .iter()
            .any(|it| !self.originals.contains_key(&it.path));
        Ok(Findings {
            errors,
            unchecked: if has_spread { left_out } else { 0 },
            snapshot: self.snapshot,
        })
    }

    async fn find_related(&mut self, now: &Texts) -> Result<(Vec<PathBuf>, usize), Error> {
        let mut edits = Vec::new();
        for (path, old) in self.originals {
            let mut symbols = Vec::new();
            if now.contains_key(path) {
                symbols = self.client.symbols_in(path).await?;
            }
            let old = old.clone().unwrap_or_default();
            let new = now.get(path).cloned().unwrap_or_default();
            edits.push((path.clone(), old, new, symbols));
        }
        let snapshot = self.snapshot.clone();
        let choosing = spawn_blocking(move || {
            let mut names = BTreeSet::new();
            for (path, old, new, symbols) in &edits {
                names.extend(related::touched_names(path, old, new, symbols));
            }
            let is_edited = |path: &PathBuf| edits.iter().any(|(edited, ..)| edited == path);
            related::choose(&names, snapshot.sources().filter(|it| !is_edited(it)))
        });
        Ok(choosing.await?)
    }

    /// Shows the server the edited files as they were, and drops the errors that it finds there too.
    async fn without_old(
        &mut self,
        mut errors: Vec<Diagnostic>,
        now: &Texts,
    ) -> Result<Vec<Diagnostic>, Error> {
        let mut then = now.clone();
        let mut asked: BTreeSet<_> = errors.iter().map(|it| it.path.clone()).collect();
        for (path, old) in self.originals {
            if let Some(old) = old {
                then.insert(path.clone(), old.clone());
                // An old error may have moved from here to another file.
                asked.insert(path.clone());
            } else if let Some(text) = then.get_mut(path) {
                *text = self.definition.stand_in_for_absent(text);
                asked.remove(path);
            }
        }
        self.client.show(&then);
        let mut old = self.client.errors_in(&Vec::from_iter(asked)).await?;
        errors.retain(|error| !old.refused.contains(&error.path));
        // To some servers, a module that is not on the disk is missing even while it is open. It was not missing then.
        for deleted in self.originals.keys().filter(|it| !now.contains_key(*it)) {
            old.errors
                .retain(|it| !related::names_module(&it.message, deleted));
        }
        // Closing a document does not make every server read the file again.
        self.client.show(now);

        let now = now.clone();
        let comparing = spawn_blocking(move || {
            let before = State {
                texts: &then,
                errors: old.errors,
            };
            let after = State {
                texts: &now,
                errors,
            };
            new_errors(before, after)
        });
        Ok(comparing.await?)
    }
}

async fn read(paths: Vec<PathBuf>) -> Result<Texts, Error> {
    let reading = spawn_blocking(move || {
        let mut texts = Texts::new();
        for path in paths {
            // A folder on the way may have become a link to a place that is closed.
            let is_real = path.canonicalize().is_ok_and(|real| real == path);
            if is_real && let Ok(Some(text)) = read_text(&path) {
                texts.insert(path, text);
            }
        }
        texts
    });
    Ok(reading.await?)
}
