//! A snapshot: brings the catalog up to date, and charges what changed to the commands that were running.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use crate::error::{Error, Result};
use crate::git::{self, Committed};
use crate::ignored::Cover;
use crate::notify::{Dirty, Notifier};
use crate::rules::{self, Rules};
use crate::state::real_path;
use crate::store::{Shared, Transaction};
use crate::survey::{Allowance, Survey, Tally, Visit, nanos, stamp};
use crate::walk::Walk;
use crate::{Settings, attribute, prune};

/// What one process remembers between snapshots.
#[derive(Default)]
pub(crate) struct Scanner {
    /// The number of the latest snapshot that succeeded.
    pub completed: u64,
    notifier: Option<Notifier>,
    cannot_notify: bool,
    hard_linked: BTreeSet<PathBuf>,
    /// The commit that borrowed content belongs to. While it exists, so does the content.
    commit: Option<String>,
    committed: OnceLock<Committed>,
    git_stamp: i64,
    coverage: i64,
    refusal: Option<String>,
    departed: attribute::Departed,
}

impl Scanner {
    /// With `charge` false, nothing found counts as a command's work.
    pub fn scan(&mut self, shared: &Shared, charge: bool) -> Result<()> {
        if let Some(reason) = &self.refusal {
            return Err(Error::TooLarge(reason.clone()));
        }
        let number = shared.scans_begun.fetch_add(1, Relaxed) + 1;
        let outcome = self.update(shared, charge);
        match &outcome {
            Ok(()) => self.completed = number,
            Err(error) => {
                // The events that were read are lost with the transaction.
                self.notifier = None;
                if let Error::TooLarge(reason) = error {
                    self.refusal = Some(reason.clone());
                }
            }
        }
        outcome
    }

    fn update(&mut self, shared: &Shared, charge: bool) -> Result<()> {
        let settings = shared.settings();
        refuse_home(settings)?;
        self.choose_commit(settings);
        let mut db = shared.begin()?;
        let suspect = if charge {
            attribute::suspect(settings, &db)?
        } else {
            None
        };
        let commit = self.commit.as_deref();
        let new_commit = db.get::<String>("commit")? != commit.unwrap_or("none");
        if new_commit {
            db.set("commit", "")?;
        }
        let drop_ignored = self.completed == 0 && suspect.is_none();
        let tally = Tally {
            small: Allowance::new(
                settings.max_ignored_folder_bytes * 2,
                db.get("small_bytes")?,
            ),
            bulk: Allowance::new(settings.max_bulk_bytes, db.get("bulk_bytes")?),
            ..Tally::default()
        };
        let survey = Survey {
            settings,
            commit,
            committed: &self.committed,
            new_commit,
            drop_ignored,
            tally,
        };

        let usable = !new_commit && db.get::<i64>("coverage")? == self.coverage;
        let dirty = self
            .notifier
            .as_mut()
            .and_then(Notifier::drain)
            .filter(|_| usable);
        let size = db.get::<i64>("files")?.cast_unsigned().max(if new_commit {
            survey.committed().files
        } else {
            0
        });
        let notify = size >= settings.large_project_files && !self.cannot_notify;
        if notify && self.notifier.is_none() {
            self.notifier = Notifier::new();
        }
        let mut walk = Walk {
            survey: &survey,
            db: &mut db,
            notifier: &mut self.notifier,
            hard_linked: &mut self.hard_linked,
            differences: suspect.is_some().then(Vec::new),
            coverage_changed: false,
            began: Instant::now(),
        };
        let walked = look(&mut walk, dirty);
        let Walk {
            differences,
            coverage_changed,
            ..
        } = walk;
        if matches!(walked, Err(Error::TooLarge(_))) && survey.tally.full.load(Relaxed) {
            return discard_catalog(db).and(walked);
        }
        walked?;
        for (name, allowance) in [
            ("small_bytes", &survey.tally.small),
            ("bulk_bytes", &survey.tally.bulk),
        ] {
            db.set(name, allowance.used.load(Relaxed).cast_signed())?;
        }
        self.cannot_notify |= notify && self.notifier.is_none();
        self.coverage = db.add("coverage", coverage_changed.into())?;
        db.set("commit", commit.unwrap_or("none"))?;
        if let Some((suspect, differences)) = suspect.zip(differences) {
            attribute::charge(settings, &db, &suspect, &mut self.departed, differences)?;
        }
        attribute::settle(&db)?;
        prune::keep_to_cap(&db, settings.max_bytes)?;
        db.commit()
    }

    /// Takes HEAD at first, and again only if that commit is gone, as after `rm -rf .git`.
    fn choose_commit(&mut self, settings: &Settings) {
        let git_dir =
            consort_git::top_of(&settings.root).and_then(|top| top.join(".git").metadata().ok());
        let stamp = git_dir.map_or(0, |meta| stamp(&meta, nanos(SystemTime::now())));
        let untouched = std::mem::replace(&mut self.git_stamp, stamp) == stamp && stamp != 0;
        let holds = |commit: &String| untouched || git::commit(settings, commit).is_some();
        if self.completed == 0 || !self.commit.as_ref().is_none_or(holds) {
            (self.commit, self.committed) = (git::commit(settings, "HEAD"), OnceLock::new());
        }
    }
}

fn refuse_home(settings: &Settings) -> Result<()> {
    let root = &settings.root;
    let holds_home = settings
        .var("HOME")
        .is_some_and(|home| real_path(home).starts_with(root));
    if root.parent().is_none() || holds_home && !root.join(".git").exists() {
        return Err(Error::TooLarge(format!(
            "{} is or holds your home folder; start in a project",
            root.display()
        )));
    }
    Ok(())
}

/// Gives back the room taken by the part of an oversized project that was read.
fn discard_catalog(db: Transaction) -> Result<()> {
    db.run("DELETE FROM catalog", ())?;
    db.set("commit", "")?;
    db.unset("small_bytes")?;
    db.unset("bulk_bytes")?;
    db.add("coverage", 1)?;
    prune::collect_garbage(&db)?;
    db.commit()
}

fn look(walk: &mut Walk, dirty: Option<Dirty>) -> Result<()> {
    let rules = rules::of_root(walk.survey.settings);
    let linked_before = std::mem::take(walk.hard_linked);
    if let Some(mut dirty) = dirty {
        for (folder, name) in linked_before
            .iter()
            .filter_map(|path| path.parent().zip(path.file_name()))
        {
            dirty
                .entry(folder.to_owned())
                .or_default()
                .insert(name.to_owned());
        }
        look_at_dirty(walk, &rules, dirty)?;
        // A new hard link's other name got no event, and may be anywhere.
        if walk.hard_linked.is_subset(&linked_before) {
            return Ok(());
        }
    }
    let tally = &walk.survey.tally;
    for count in [
        &tally.files,
        &tally.copied_bytes,
        &tally.ignored_files,
        &tally.small.seen,
        &tally.bulk.seen,
    ] {
        count.store(0, Relaxed);
    }
    walk.run(vec![Visit {
        folder: PathBuf::new(),
        rules,
        names: None,
        cover: Cover::Whole,
        adopted: false,
    }])?;
    for allowance in [&tally.small, &tally.bulk] {
        allowance.used.store(allowance.seen.load(Relaxed), Relaxed);
    }
    walk.db
        .set("files", walk.survey.tally.files.load(Relaxed).cast_signed())
}

/// Goes level by level, because a change to a folder makes the events below it void.
fn look_at_dirty(walk: &mut Walk, rules: &Rules, dirty: Dirty) -> Result<()> {
    let mut levels = BTreeMap::<usize, Vec<_>>::new();
    for (folder, names) in dirty {
        levels
            .entry(folder.iter().count())
            .or_default()
            .push((folder, names));
    }
    let mut listed = HashSet::new();
    for level in levels.into_values() {
        let mut visits = Vec::new();
        for (folder, names) in level
            .into_iter()
            .filter(|(folder, _)| !listed.contains(folder))
        {
            let cover = match walk.db.entry(&folder)? {
                Some(entry) if entry.state.is_folder() => entry.cover,
                _ if folder == Path::new("") => Cover::Whole,
                _ => continue,
            };
            let names = Some(names).filter(|names| !names.iter().any(|name| name == ".gitignore"));
            visits.push(Visit {
                rules: rules.enter(&folder),
                folder,
                names,
                cover,
                adopted: false,
            });
        }
        listed.extend(walk.run(visits)?);
    }
    Ok(())
}
