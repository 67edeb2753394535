//! Makes the catalog entry for one path: whether it gets a copy, and who made it.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use consort_common::paths::is_absent;
use consort_disk::open_plain;
use rustix::fs::{Access, access};

use crate::catalog::{Entry, Origin};
use crate::compare::{Comparison, Visit};
use crate::coverage::{self, Coverage};
use crate::dot_git;
use crate::error::{At, Result};
use crate::ignored::{is_cache, is_compiled, is_tools_own};
use crate::objects::{Content, MAX_INLINE, Reflink};
use crate::stamp::{content_stamp, was_created_since, write_stamp};
use crate::state::{Id, State, mode_of};
use crate::usage::Quota;

/// A file in build output needs no room if it is this many times smaller than a small file. Notes, keys and scripts are.
const TINY_FILE_RATIO: u64 = 64;

/// An entry, and the content that the store must save for it.
type Inspected = (Entry, Option<Content>);

/// Something that exists in a folder which is being compared.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub comparison: &'a Comparison<'a>,
    pub visit: &'a Visit,
    /// Relative to the project.
    pub path: &'a Path,
    pub old: &'a Entry,
    pub meta: &'a Metadata,
}

impl Item<'_> {
    pub fn inspect(&self, now: i64) -> Result<Inspected> {
        let stamp = content_stamp(self.meta, now);
        if self.is_unchanged(stamp) {
            return Ok((self.old.clone(), None));
        }
        if self.meta.is_dir() {
            return Ok((self.folder_entry(), None));
        }
        if self.is_left_out() || !(self.meta.is_file() || self.meta.is_symlink()) {
            return Ok((Entry::of(State::Uncovered), None));
        }
        if self.is_still_a_tools_file() {
            return Ok((self.old.clone(), None));
        }

        let is_output = self.visit.coverage.is_output() && !self.is_committed();
        let origin = self.origin_of_change(is_output);
        let (mut entry, content) = self.read(origin, is_output)?;
        if is_output {
            entry.coverage = Coverage::Output;
        }
        if entry.state == State::Uncovered {
            entry.stamp = write_stamp(self.meta);
            entry.origin = self.origin_without_copy(origin, is_output);
        } else {
            entry.stamp = stamp;
            let is_same = entry.state.same_content(&self.old.state);
            entry.origin = if is_same { self.old.origin } else { origin };
        }
        entry.inode = self.inode();
        Ok((entry, content))
    }

    /// What a copy of the file counts against, if not against the project's own limit.
    pub fn quota(&self) -> Option<&Quota> {
        let Comparison {
            settings, usage, ..
        } = self.comparison;
        let is_small = self.meta.len() <= settings.small_file_bytes;
        if self.visit.coverage.is_output() {
            Some(if is_small {
                &usage.small_output
            } else {
                &usage.bulk_output
            })
        } else if self.meta.len() > settings.max_file_bytes {
            Some(&usage.bulk)
        } else if is_small {
            self.visit
                .coverage
                .is_ignored_data()
                .then_some(&usage.small)
        } else {
            self.is_ignored().then_some(&usage.bulk)
        }
    }

    fn full_path(&self) -> PathBuf {
        self.comparison.settings.root.join(self.path)
    }

    fn inode(&self) -> i64 {
        self.meta.ino().cast_signed()
    }

    fn was_covered(&self) -> bool {
        !matches!(self.old.state, State::Absent | State::Uncovered)
    }

    fn is_ignored(&self) -> bool {
        if self.visit.coverage != Coverage::Whole {
            return true;
        }
        dot_git::enclosing(self.path).is_none()
            && self
                .visit
                .rules
                .ignore(&self.full_path(), self.meta.is_dir())
    }

    fn is_committed(&self) -> bool {
        // An uncovered path was already looked up in this commit.
        let is_known_not_to_be =
            self.old.state == State::Uncovered && !self.comparison.is_new_commit;
        !is_known_not_to_be && self.comparison.committed().has_path(self.path)
    }

    fn is_unchanged(&self, stamp: i64) -> bool {
        if stamp == 0 || stamp != self.old.stamp || self.old.state == State::Uncovered {
            return false;
        }
        let has_left_output = self.old.coverage.is_output() && !self.visit.coverage.is_output();
        let has_left_git = |id| {
            self.old.is_borrowed
                && self.comparison.is_new_commit
                && !self.comparison.committed().has_content(self.path, id)
        };
        !has_left_output && !self.old.state.content().is_some_and(has_left_git)
    }

    /// Whether the path is neither copied nor watched for changes.
    fn is_left_out(&self) -> bool {
        self.comparison.settings.excludes(&self.full_path())
            || !self.was_covered()
                && self.visit.coverage.is_committed_only()
                && !self.is_committed()
    }

    /// Whether the path is new to a catalog that may not grow.
    fn is_past_limits(&self) -> bool {
        !self.was_covered() && self.comparison.usage.is_full.load(Relaxed)
    }

    fn is_unwritten(&self) -> bool {
        self.old.stamp == write_stamp(self.meta)
    }

    /// Whether a file that needs no copy is as it was. What was only presumed is tried again by the next process.
    fn is_still_a_tools_file(&self) -> bool {
        let is_settled = match self.old.origin {
            Origin::Unknown => false,
            Origin::Presumed => !self.comparison.rechooses_coverage,
            Origin::Command => true,
        };
        is_settled && self.old.state == State::Uncovered && self.is_unwritten()
    }

    /// Whether it came into being under the running commands. A file that they moved here is older.
    fn is_new(&self) -> bool {
        let Some(author) = self.comparison.author else {
            return false;
        };
        author.is_attended && was_created_since(self.meta, author.turn_began) == Some(true)
    }

    fn is_named(&self) -> bool {
        self.comparison
            .author
            .is_some_and(|author| author.names(&self.full_path()))
    }

    /// The origin of an ignored path, supposing that it has changed since the last snapshot.
    fn origin_of_change(&self, is_output: bool) -> Origin {
        let Some(author) = self.comparison.author.filter(|author| author.is_attended) else {
            return Origin::Unknown;
        };
        // What a command writes by name among build output, as `echo > build/notes` does, is not built.
        if !self.is_ignored() || is_output && self.is_named() {
            return Origin::Unknown;
        }
        if self.old.state == State::Absent {
            return if self.is_new() {
                Origin::Command
            } else {
                Origin::Unknown
            };
        }
        if self.old.origin.is_command() && (self.old.inode == self.inode() || self.is_new()) {
            return Origin::Command;
        }
        let is_rebuilt =
            !author.is_quick && (is_output || self.was_covered() && is_compiled(&self.full_path()));
        if is_rebuilt {
            Origin::Command
        } else {
            Origin::Unknown
        }
    }

    /// A file with no copy is protected exactly if this gives [`Origin::Unknown`]. Outside build output, that a command
    /// made it is no reason to leave it free: it may be the result of days of work.
    fn origin_without_copy(&self, origin: Origin, is_output: bool) -> Origin {
        let was_protected = self.old.is_unrecoverable_file() && self.is_unwritten();
        if is_output && self.may_be_users_own(origin, was_protected) {
            Origin::Unknown
        } else if is_output || self.visit.coverage.is_committed_only() {
            origin.max(Origin::Presumed)
        } else if was_protected {
            Origin::Unknown
        } else if self.is_ignored() && is_compiled(&self.full_path()) {
            Origin::Presumed
        } else {
            Origin::Unknown
        }
    }

    /// Whether nothing but its folder's name says that a build would make this file again.
    fn may_be_users_own(&self, origin: Origin, was_protected: bool) -> bool {
        // A command cannot lift the protection by adding a marker.
        if was_protected && !self.comparison.rechooses_coverage {
            return true;
        }
        // Small files lack a copy only where there are a great many, as a build leaves them.
        self.meta.len() > self.comparison.settings.small_file_bytes
            && !origin.is_command()
            && !is_compiled(&self.full_path())
            && !self.is_in_tools_folder()
    }

    fn is_in_tools_folder(&self) -> bool {
        let root = &self.comparison.settings.root;
        is_tools_own(root, &root.join(&self.visit.folder))
    }

    fn folder_entry(&self) -> Entry {
        let full_path = self.full_path();
        let is_unreadable = || access(&full_path, Access::READ_OK | Access::EXEC_OK).is_err();
        if self.is_left_out() || self.is_past_limits() && is_cache(&full_path) {
            return Entry::of(State::Uncovered);
        }
        if self.is_past_limits() || !self.was_covered() && is_unreadable() {
            return Entry {
                coverage: Coverage::TooLarge,
                ..Entry::of(State::Uncovered)
            };
        }
        let folder = Entry::of(State::Folder(mode_of(self.meta)));
        match dot_git::enclosing(self.path) {
            Some(dot_git) if dot_git == self.path => return self.repository_entry(),
            Some(_) => return folder,
            None => {}
        }

        let Comparison {
            is_new_commit,
            rechooses_coverage,
            ..
        } = *self.comparison;
        let coverage = self.folder_coverage(&full_path);
        let is_as_before = self.old.state.is_folder()
            && self.old.coverage == coverage
            && !(is_new_commit && rechooses_coverage);
        if !coverage.is_committed_only() || is_as_before || self.is_committed() {
            return Entry { coverage, ..folder };
        }
        let mut entry = Entry {
            coverage,
            ..Entry::of(State::Uncovered)
        };
        if coverage == Coverage::Committed {
            entry.stamp = write_stamp(self.meta);
            entry.origin = Origin::Presumed;
        }
        entry
    }

    fn folder_coverage(&self, full_path: &Path) -> Coverage {
        let old = self.old;
        let is_known = old.state.is_folder()
            || old.coverage == Coverage::TooLarge
            || old.coverage == Coverage::Committed && self.is_unwritten();
        if is_known && !self.comparison.rechooses_coverage {
            return old.coverage;
        }
        let folder = coverage::Folder {
            path: full_path,
            parent: self.visit.coverage,
            rules: &self.visit.rules,
        };
        coverage::choose(self.comparison.settings, &self.comparison.usage, &folder)
    }

    /// The entry of a `.git` folder, which is followed if it is small.
    fn repository_entry(&self) -> Entry {
        let Comparison {
            settings, usage, ..
        } = self.comparison;
        let is_output = self.visit.coverage.is_output();
        let has_no_room = match self.visit.coverage {
            Coverage::SmallFiles => true,
            _ => is_output && usage.copied_bytes.get() > settings.max_bytes / 4,
        };
        let is_followed = if has_no_room && !self.was_covered() {
            false
        } else if self.old.state == State::Absent || self.comparison.rechooses_coverage {
            dot_git::is_small(&self.full_path(), settings.max_git_bytes)
        } else {
            self.was_covered()
        };
        // A commit changes the folder's time, so it is a command's only while nobody else has committed in it.
        let origin = if is_output {
            Origin::Presumed
        } else if self.visit.coverage == Coverage::Whole || !is_followed {
            Origin::Unknown
        } else if self.old.origin.is_command() && self.is_unwritten() {
            self.old.origin
        } else {
            self.origin_of_change(false)
        };
        let state = if is_followed {
            State::Folder(mode_of(self.meta))
        } else {
            State::Uncovered
        };
        let mut entry = Entry {
            origin,
            ..Entry::of(state)
        };
        if origin.is_command() {
            entry.stamp = write_stamp(self.meta);
            entry.inode = self.inode();
        }
        entry
    }

    /// Reads a link, or copies a file if there is room for it.
    fn read(&self, origin: Origin, is_output: bool) -> Result<Inspected> {
        let settings = self.comparison.settings;
        let full_path = self.full_path();
        let uncovered = Ok((Entry::of(State::Uncovered), None));
        if self.is_past_limits() {
            return uncovered;
        }
        if self.meta.is_symlink() {
            let state = fs::read_link(&full_path).map_or(State::Absent, State::Link);
            return Ok((Entry::of(state), None));
        }
        let file = match open_plain(&full_path) {
            Ok(file) => file,
            Err(error) if is_absent(&error) => return Ok((Entry::of(State::Absent), None)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return uncovered,
            Err(error) => return Err(error).at(&full_path),
        };
        // A file keeps its copy, unless builds keep rewriting it.
        let keeps_copy = self.was_covered() && !(is_output && self.old.origin.is_command());
        let is_wanted = keeps_copy || self.wants_copy(origin, is_output);
        let has_room = || self.was_covered() || self.reserve_room(origin, is_output);
        if self.meta.len() <= settings.max_file_bytes {
            if is_wanted && has_room() || self.is_committed() {
                return self.copy(file).at(&full_path);
            }
            return uncovered;
        }

        // Having failed once, a clone is tried again only by the next process.
        let was_tried = self.is_unwritten() && !self.comparison.rechooses_coverage;
        if was_tried || !is_wanted || self.meta.len() > settings.max_bulk_bytes {
            return uncovered;
        }
        match Reflink::of(&file, &settings.dir) {
            Some(clone) if has_room() => {
                let content = clone.into_content().at(&full_path)?;
                Ok((
                    Entry::of(State::File(content.id, mode_of(self.meta))),
                    Some(content),
                ))
            }
            _ => uncovered,
        }
    }

    /// Whether a file that has no copy yet should get one, room permitting.
    fn wants_copy(&self, origin: Origin, is_output: bool) -> bool {
        let is_small = self.meta.len() <= self.comparison.settings.small_file_bytes;
        if is_output {
            return is_small || !origin.is_command() && !is_compiled(&self.full_path());
        }
        is_small || self.visit.coverage != Coverage::SmallFiles
    }

    fn reserve_room(&self, origin: Origin, is_output: bool) -> bool {
        let Some(quota) = self.quota() else {
            return true;
        };
        let size = self.meta.len();
        // A tool's files leave room for those that would be protected if they had no copy.
        let is_small = size <= self.comparison.settings.small_file_bytes;
        if is_output && (origin.is_command() || !is_small && self.is_in_tools_folder()) {
            return quota.take_from_half(size);
        }
        let is_tiny = size <= self.comparison.settings.small_file_bytes / TINY_FILE_RATIO;
        quota.take(size) || is_output && is_tiny
    }

    /// Reads the file into the store's form, unless git already holds the same bytes.
    fn copy(&self, mut file: File) -> io::Result<Inspected> {
        let comparison = self.comparison;
        let settings = comparison.settings;
        let size = self.meta.len();
        let entry = |id, is_borrowed| Entry {
            is_borrowed,
            ..Entry::of(State::File(id, mode_of(self.meta)))
        };
        let may_borrow = comparison.is_new_commit
            && (comparison.committed().files >= settings.large_project_files
                || comparison.usage.copied_bytes.get() > settings.max_bytes / 4);
        let is_in_git = |id| {
            if comparison.is_new_commit {
                may_borrow && comparison.committed().has_content(self.path, id)
            } else {
                self.old.is_borrowed && self.old.state.content() == Some(id)
            }
        };
        // Hashing first saves staging a large file that git turns out to have.
        if may_borrow && size > MAX_INLINE {
            let id = Id::of_stream(&mut file, size)?;
            if is_in_git(id) {
                return Ok((entry(id, true), None));
            }
            file.rewind()?;
        }
        let content = Content::read(file, size, &settings.dir)?;
        if is_in_git(content.id) {
            return Ok((entry(content.id, true), None));
        }
        Ok((entry(content.id, false), Some(content)))
    }
}
