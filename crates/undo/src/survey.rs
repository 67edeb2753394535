//! Compares one folder with its catalog entries. Runs on several threads, and never touches the database.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use consort_common::paths::is_absent;
use consort_disk::{is_draft, open_plain};
use rustix::fs::{Access, access};

use crate::catalog::Entry;
use crate::error::{At, Result};
use crate::git::Committed;
use crate::ignored::{self, Cover, MAX_TOTAL_ENTRIES};
use crate::objects::{Content, MAX_INLINE, Reflink};
use crate::rules::Rules;
use crate::state::{Id, State, mode_of};
use crate::{Settings, dot_git, is_cache};

/// A folder to look at.
pub(crate) struct Visit {
    pub folder: PathBuf,
    pub rules: Rules,
    /// Only these names; otherwise all.
    pub names: Option<BTreeSet<OsString>>,
    pub cover: Cover,
    /// The folder was there before but not covered, so what is in it is not new.
    pub adopted: bool,
}

/// A path whose entry must be replaced.
pub(crate) struct Difference {
    pub path: PathBuf,
    pub old: Entry,
    pub new: Entry,
    pub content: Option<Content>,
    pub adopted: bool,
    /// A file of which there was no copy has changed.
    pub spoiled: bool,
    /// When the file came into being, if it is new to this path and has no other name.
    pub born: Option<i64>,
}

impl Difference {
    pub fn gone(path: PathBuf, old: Entry) -> Self {
        Self {
            path,
            old,
            new: Entry::of(State::Absent),
            content: None,
            adopted: false,
            spoiled: false,
            born: None,
        }
    }
}

pub(crate) enum Finding {
    Differs(Difference),
    Folder(Visit),
    /// A file with several names, which can change without an event in its folder.
    HardLinked(PathBuf),
}

pub(crate) struct Survey<'a> {
    pub settings: &'a Settings,
    pub commit: Option<&'a str>,
    pub committed: &'a OnceLock<Committed>,
    /// The catalog was not made against `commit`, so what depends on git is decided afresh.
    pub new_commit: bool,
    /// Whether folders that have become ignored stop being covered. Never while their loss could go unnoticed.
    pub drop_ignored: bool,
    pub tally: Tally,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub files: AtomicU64,
    pub copied_bytes: AtomicU64,
    /// The part of `files` that lies in ignored folders.
    pub ignored_files: AtomicU64,
    /// Copies of the small ones among those, which `copied_bytes` leaves out.
    pub small: Allowance,
    /// Copies of larger ignored files, and clones, which it leaves out too.
    pub bulk: Allowance,
    /// Entries counted to decide on ignored folders' cover.
    pub measured: AtomicU64,
    /// Set past a limit: known files are still followed, but no new ones are taken on.
    pub full: AtomicBool,
}

/// The bytes that copies of one kind take.
#[derive(Default)]
pub(crate) struct Allowance {
    pub limit: u64,
    /// As of the last snapshot, with the files that this one has taken on.
    pub used: AtomicU64,
    /// Those of the files that this snapshot has seen, which is the exact figure if it sees all.
    pub seen: AtomicU64,
}

impl Allowance {
    pub fn new(limit: u64, used: i64) -> Self {
        Self {
            limit,
            used: used.cast_unsigned().into(),
            seen: 0.into(),
        }
    }

    fn take(&self, bytes: u64) -> bool {
        let add = |used: u64| Some(used + bytes).filter(|sum| *sum <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}

/// Nanoseconds since 1970.
pub(crate) fn nanos(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_nanos() as i64)
}

/// How far file times may lag the clock.
pub(crate) const CLOCK_TICK: i64 = 20_000_000;

/// Zero for a file changed so lately that another change could leave the same times.
pub(crate) fn stamp(meta: &Metadata, now: i64) -> i64 {
    let tick = if meta.ctime_nsec() == 0 {
        2_000_000_000
    } else {
        CLOCK_TICK
    };
    if meta
        .ctime()
        .saturating_mul(1_000_000_000)
        .saturating_add(meta.ctime_nsec())
        > now - tick
    {
        return 0;
    }
    let mut hasher = DefaultHasher::new();
    (
        meta.ino(),
        meta.len(),
        meta.mode(),
        meta.mtime(),
        meta.mtime_nsec(),
        meta.ctime(),
        meta.ctime_nsec(),
    )
        .hash(&mut hasher);
    hasher.finish().cast_signed()
}

/// Differs once a file has been written to or replaced.
fn outline(meta: &Metadata) -> i64 {
    let mut hasher = DefaultHasher::new();
    (meta.ino(), meta.len(), meta.mtime(), meta.mtime_nsec()).hash(&mut hasher);
    hasher.finish().cast_signed()
}

impl Survey<'_> {
    pub fn committed(&self) -> &Committed {
        self.committed.get_or_init(|| {
            self.commit
                .map(|id| Committed::list(self.settings, id))
                .unwrap_or_default()
        })
    }

    /// Reports each finding until `report` returns false.
    pub fn visit(
        &self,
        visit: &Visit,
        mut known: HashMap<OsString, Entry>,
        report: &mut dyn FnMut(Finding) -> bool,
    ) -> Result<()> {
        let folder = self.settings.root.join(&visit.folder);
        let now = nanos(SystemTime::now());
        let listing: Box<dyn Iterator<Item = io::Result<_>>> = match &visit.names {
            Some(names) => Box::new(
                names
                    .iter()
                    .map(|name| Ok((name.clone(), folder.join(name).symlink_metadata()))),
            ),
            None => match fs::read_dir(&folder) {
                Ok(items) => {
                    Box::new(items.map(|item| item.map(|item| (item.file_name(), item.metadata()))))
                }
                Err(error) if is_absent(&error) => Box::new(std::iter::empty()),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(()),
                Err(error) => return Err(error).at(&folder),
            },
        };
        for item in listing {
            let (name, meta) = match item {
                Err(error) if is_absent(&error) => break,
                item => item.at(&folder)?,
            };
            if is_draft(&name) || meta.as_ref().is_err_and(is_absent) {
                continue;
            }
            let old = known.remove(&name).unwrap_or(Entry::of(State::Absent));
            // What cannot be examined is left as it was known.
            let Ok(meta) = meta else { continue };
            for finding in self
                .examine(visit, name, old, &meta, now)?
                .into_iter()
                .flatten()
            {
                if !report(finding) {
                    return Ok(());
                }
            }
        }
        known.into_iter().all(|(name, old)| {
            report(Finding::Differs(Difference::gone(
                visit.folder.join(name),
                old,
            )))
        });
        Ok(())
    }

    fn examine(
        &self,
        visit: &Visit,
        name: OsString,
        old: Entry,
        meta: &Metadata,
        now: i64,
    ) -> Result<[Option<Finding>; 2]> {
        self.tally.files.fetch_add(1, Relaxed);
        let in_ignored = visit.cover.is_ignored_but_listed();
        self.tally
            .ignored_files
            .fetch_add(in_ignored.into(), Relaxed);
        let path = visit.folder.join(&name);
        let stamp = stamp(meta, now);
        let unchanged = stamp != 0 && stamp == old.stamp && old.state != State::Uncovered;
        let stranded =
            |id| old.borrowed && self.new_commit && !self.committed().has_content(&path, id);
        let (mut new, content) = if unchanged && !old.state.content().is_some_and(stranded) {
            (old.clone(), None)
        } else {
            self.read(visit, &path, &old, meta)?
        };
        if new.state.content().is_some() {
            (new.stamp, new.inode) = (stamp, meta.ino().cast_signed());
            let bytes = match self.allowance(visit, &path, meta) {
                Some(allowance) => &allowance.seen,
                None => &self.tally.copied_bytes,
            };
            bytes.fetch_add(if new.borrowed { 0 } else { meta.len() }, Relaxed);
        } else if new.state == State::Uncovered && meta.is_file() && !visit.cover.only_committed() {
            let full_path = self.settings.root.join(&path);
            let is_built = old.stamp != outline(meta)
                && (in_ignored || visit.rules.ignore(&full_path, false))
                && ignored::is_compiled(&full_path);
            new.stamp = if is_built { 0 } else { outline(meta) };
        }
        let spoiled = old.state == State::Uncovered && old.stamp != 0 && old.stamp != outline(meta);
        let adopted = visit.adopted || old.state == State::Uncovered;
        let follow_up = match new.state {
            State::Folder(_) => {
                let rules = visit.rules.enter(Path::new(&name));
                Some(Finding::Folder(Visit {
                    folder: path.clone(),
                    rules,
                    names: None,
                    cover: new.cover,
                    adopted,
                }))
            }
            State::File(..) if meta.nlink() > 1 => Some(Finding::HardLinked(path.clone())),
            _ => None,
        };
        let difference = (new != old).then(|| {
            let born = meta
                .created()
                .ok()
                .filter(|_| new.inode != old.inode && new.inode != 0 && meta.nlink() == 1);
            Finding::Differs(Difference {
                path,
                old,
                new,
                content,
                adopted,
                spoiled,
                born: born.map(nanos),
            })
        });
        Ok([difference, follow_up])
    }

    fn read(
        &self,
        visit: &Visit,
        path: &Path,
        old: &Entry,
        meta: &Metadata,
    ) -> Result<(Entry, Option<Content>)> {
        let full_path = self.settings.root.join(path);
        let uncovered = Ok((Entry::of(State::Uncovered), None));
        let was_covered = !matches!(old.state, State::Absent | State::Uncovered);
        let settled = old.state == State::Uncovered && !self.new_commit;
        let committed = || !settled && self.committed().has_path(path);
        let unlisted = Entry {
            cover: Cover::TooLarge,
            ..Entry::of(State::Uncovered)
        };
        if self.settings.excludes(&full_path)
            || !was_covered && visit.cover.only_committed() && !committed()
        {
            return uncovered;
        }
        if !was_covered && self.tally.full.load(Relaxed) {
            return if meta.is_dir() && !is_cache(&full_path) {
                Ok((unlisted, None))
            } else {
                uncovered
            };
        }
        if !was_covered
            && meta.is_dir()
            && access(&full_path, Access::READ_OK | Access::EXEC_OK).is_err()
        {
            return Ok((unlisted, None));
        }
        let in_git = dot_git::enclosing(path);
        if in_git.is_some() && visit.cover == Cover::Names && !was_covered {
            return uncovered;
        }
        if meta.is_dir()
            && let Some(dot_git) = in_git
        {
            let covered = match old.state == State::Absent || self.drop_ignored {
                true => {
                    dot_git != path || dot_git::is_small(&full_path, self.settings.max_git_bytes)
                }
                false => dot_git != path || was_covered,
            };
            return if covered {
                Ok((Entry::of(State::Folder(mode_of(meta))), None))
            } else {
                uncovered
            };
        }
        if meta.is_dir() {
            let cover = match (old.state.is_folder() || old.cover == Cover::TooLarge)
                && !self.drop_ignored
            {
                true => old.cover,
                false => self.cover_of(visit, &full_path),
            };
            let kept = old.state.is_folder()
                && old.cover == cover
                && !(self.new_commit && self.drop_ignored);
            if cover.only_committed() && !kept && !committed() {
                return Ok((
                    Entry {
                        cover,
                        ..Entry::of(State::Uncovered)
                    },
                    None,
                ));
            }
            return Ok((
                Entry {
                    cover,
                    ..Entry::of(State::Folder(mode_of(meta)))
                },
                None,
            ));
        }
        if meta.is_symlink() {
            return Ok((
                Entry::of(fs::read_link(&full_path).map_or(State::Absent, State::Link)),
                None,
            ));
        }
        if !meta.is_file() {
            return uncovered;
        }
        let file = match open_plain(&full_path) {
            Ok(file) => file,
            Err(error) if is_absent(&error) => return Ok((Entry::of(State::Absent), None)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return uncovered,
            Err(error) => return Err(error).at(&full_path),
        };
        let is_left_out =
            visit.cover == Cover::Names && meta.len() > self.settings.small_file_bytes;
        let has_room = || {
            let allowance = self.allowance(visit, path, meta);
            was_covered || !is_left_out && allowance.is_none_or(|it| it.take(meta.len()))
        };
        if meta.len() <= self.settings.max_file_bytes {
            if has_room() || committed() {
                return self.read_file(file, path, old, meta).at(&full_path);
            }
            return uncovered;
        }
        // Having failed once, a clone is tried again only by the next process.
        let is_known = old.stamp == outline(meta) && !self.drop_ignored;
        if is_known || is_left_out || meta.len() > self.settings.max_bulk_bytes {
            return uncovered;
        }
        match Reflink::of(&file, &self.settings.dir) {
            Some(clone) if has_room() => {
                let content = clone.into_content().at(&full_path)?;
                Ok((
                    Entry::of(State::File(content.id, mode_of(meta))),
                    Some(content),
                ))
            }
            _ => uncovered,
        }
    }

    /// What a copy of the file counts against, if not against the project's own limit.
    fn allowance(&self, visit: &Visit, path: &Path, meta: &Metadata) -> Option<&Allowance> {
        let in_ignored = visit.cover.is_ignored_but_listed();
        if meta.len() > self.settings.max_file_bytes {
            return Some(&self.tally.bulk);
        }
        if meta.len() <= self.settings.small_file_bytes {
            return in_ignored.then_some(&self.tally.small);
        }
        let is_ignored = in_ignored
            || dot_git::enclosing(path).is_none()
                && visit.rules.ignore(&self.settings.root.join(path), false);
        is_ignored.then_some(&self.tally.bulk)
    }

    fn cover_of(&self, visit: &Visit, folder: &Path) -> Cover {
        match visit.cover {
            Cover::Whole if !visit.rules.ignore(folder, true) && !is_cache(folder) => Cover::Whole,
            Cover::Whole => {
                let has_room = self.tally.measured.load(Relaxed) < MAX_TOTAL_ENTRIES;
                let (cover, entries) = ignored::measure(self.settings, folder, has_room);
                self.tally.measured.fetch_add(entries, Relaxed);
                cover
            }
            cover if cover.only_committed() || is_cache(folder) => Cover::Committed,
            // An ignored folder that was small may have grown since.
            _ if self.tally.ignored_files.load(Relaxed) > MAX_TOTAL_ENTRIES * 2 => Cover::TooLarge,
            cover => cover,
        }
    }

    fn read_file(
        &self,
        mut file: fs::File,
        path: &Path,
        old: &Entry,
        meta: &Metadata,
    ) -> io::Result<(Entry, Option<Content>)> {
        let entry = |id, borrowed| Entry {
            borrowed,
            ..Entry::of(State::File(id, mode_of(meta)))
        };
        let may_borrow = self.new_commit
            && (self.committed().files >= self.settings.large_project_files
                || self.tally.copied_bytes.load(Relaxed) > self.settings.max_bytes / 4);
        let in_git = |id| match self.new_commit {
            true => may_borrow && self.committed().has_content(path, id),
            false => old.borrowed && old.state.content() == Some(id),
        };
        if may_borrow && meta.len() > MAX_INLINE {
            let id = Id::of_stream(&mut file, meta.len())?;
            if in_git(id) {
                return Ok((entry(id, true), None));
            }
            file.rewind()?;
        }
        let content = Content::read(file, meta.len(), &self.settings.dir)?;
        let borrowed = in_git(content.id);
        Ok((entry(content.id, borrowed), (!borrowed).then_some(content)))
    }
}
