//! Writing changes: all are checked and staged before the first becomes visible.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use consort_common::lock;
use tempfile::{NamedTempFile, TempPath};

use crate::{
    Change, Error, MAX_FILE_BYTES, Project, Result,
    buffers::{View, same_content},
    project::real_path,
    read::check_size,
};

impl Project {
    /// Writes all of `changes` or none, provided that each file still holds its `old` bytes.
    ///
    /// A file is replaced by a rename, so readers see either version whole. The exceptions are written in place:
    /// a file with other hard links, and one whose owner or folder does not allow an identical replacement.
    pub fn apply(&self, changes: &[Change]) -> Result<()> {
        // Buffers may be slow, so they are read before the lock is taken. The disk is checked again under it.
        let mut seen = HashSet::new();
        let mut checked = Vec::new();
        for change in changes.iter().filter(|change| change.old != change.new) {
            let next = self.check(change)?;
            if !seen.insert(next.path.clone()) {
                return Err(Error::invalid(format!(
                    "`{}` is changed twice. Combine the changes.",
                    next.name
                )));
            }
            checked.push(next);
        }
        let mut created = Vec::new();
        let outcome = self.write_all(&mut checked, &mut created);
        for Checked {
            path, before, new, ..
        } in checked.iter().filter(|file| file.in_buffer)
        {
            match &outcome {
                Ok(()) => self.settle_buffer(path, before, *new),
                Err(_) if before.bytes().is_none() => _ = fs::remove_file(path),
                Err(_) => _ = self.write_buffer(path, before, before.bytes()),
            }
        }
        if outcome.is_err() {
            created
                .iter()
                .rev()
                .for_each(|folder| _ = fs::remove_dir(folder));
        }
        outcome
    }

    /// Buffers go first: an editor that saw its file change on disk would reload it, and then apply the edit twice.
    fn write_all(&self, files: &mut [Checked], created: &mut Vec<PathBuf>) -> Result<()> {
        for file in files
            .iter_mut()
            .filter(|file| self.has_buffers() && !file.is_moved)
        {
            let folder = file
                .path
                .parent()
                .filter(|_| file.new.is_some())
                .unwrap_or(Path::new("/"));
            create_folders(folder, created)
                .map_err(|cause| Error::io("write", &file.name, &cause))?;
            file.in_buffer = self.write_buffer(&file.path, &file.before, file.new)?;
        }
        let _turn = lock(&self.writing);
        let disks = files
            .iter()
            .map(|file| self.load_saved(&file.path))
            .collect::<Result<Vec<_>>>()?;
        let mut writes = Vec::new();
        for (
            Checked {
                name,
                path,
                before,
                new,
                like,
                in_buffer,
                ..
            },
            disk,
        ) in files.iter().zip(&disks)
        {
            let (old, new) = (disk.as_deref(), *new);
            let is_untouched = *disk == before.disk;
            if !is_untouched && !in_buffer {
                return Err(Error::conflict(name));
            }
            // Other text is the work of the editor's formatter, and stays.
            if old != new
                && (is_untouched
                    || old
                        .zip(new)
                        .is_some_and(|(old, new)| same_content(old, new)))
            {
                writes.push(FileWrite {
                    name,
                    path,
                    old,
                    new,
                    like: like.clone(),
                });
            }
        }
        commit(&writes, created)
    }

    fn check<'a>(&self, change: &'a Change) -> Result<Checked<'a>> {
        let name = self.display(&change.path);
        let failed = |cause| Error::io("write", &name, &cause);
        check_size(
            &name,
            change.new.as_ref().map_or(0, Vec::len) as u64,
            MAX_FILE_BYTES,
        )?;
        let path = real_path(&self.root().join(&change.path)).map_err(failed)?;
        let before = self.view(&path)?;
        if before.bytes() != change.old.as_deref() {
            return Err(Error::conflict(&name));
        }
        if self.has_diverged(&path, &before) {
            return Err(Error::invalid(format!(
                "`{name}` has unsaved work in the editor, and has changed on disk too, so an edit would lose one of \
                 the two. Ask the user to save or reload it."
            )));
        }
        let existing = before
            .disk
            .as_ref()
            .map(|_| fs::metadata(&path))
            .transpose()
            .map_err(failed)?;
        let denied = || rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).is_err();
        if existing
            .as_ref()
            .is_some_and(|metadata| metadata.permissions().readonly() || denied())
        {
            return Err(Error::invalid(format!(
                "`{name}` is read-only. Leave it, or ask the user to make it writable."
            )));
        }
        let like = existing.or_else(|| fs::metadata(change.moved_from.as_ref()?).ok());
        let (new, is_moved) = (change.new.as_deref(), change.moved_from.is_some());
        Ok(Checked {
            name,
            path,
            before,
            new,
            like,
            is_moved,
            in_buffer: false,
        })
    }
}

/// A change whose file was found as it should be.
struct Checked<'a> {
    name: String,
    path: PathBuf,
    before: View,
    new: Option<&'a [u8]>,
    like: Option<Metadata>,
    /// An editor would make the file with a mode of its own.
    is_moved: bool,
    in_buffer: bool,
}

#[derive(Clone)]
struct FileWrite<'a> {
    name: &'a str,
    path: &'a Path,
    old: Option<&'a [u8]>,
    new: Option<&'a [u8]>,
    /// The mode and owner to keep.
    like: Option<Metadata>,
}

enum Staged<'a> {
    Create(TempPath),
    Replace(TempPath),
    InPlace(&'a [u8]),
    Delete,
}

fn commit(writes: &[FileWrite], created: &mut Vec<PathBuf>) -> Result<()> {
    let stage = |write| {
        FileWrite::stage(write, created).map_err(|cause| Error::io("write", write.name, &cause))
    };
    let staged = writes.iter().map(stage).collect::<Result<Vec<_>>>()?;
    for (index, (write, staged)) in writes.iter().zip(staged).enumerate() {
        // Only a write in place can fail half way.
        let touched = index + usize::from(matches!(staged, Staged::InPlace(_)));
        let Err(cause) = write.publish(staged) else {
            continue;
        };
        let mut error = Error::io("write", write.name, &cause);
        for done in writes[..touched].iter().rev() {
            let undo = FileWrite {
                old: done.new,
                new: done.old,
                ..done.clone()
            };
            if let Err(cause) = undo.stage(created).and_then(|staged| undo.publish(staged)) {
                error.message += &format!(
                    " `{}` could not be put back ({cause}); check it.",
                    done.name
                );
            }
        }
        return Err(error);
    }
    Ok(())
}

impl<'a> FileWrite<'a> {
    fn stage(&self, created: &mut Vec<PathBuf>) -> io::Result<Staged<'a>> {
        let Some(new) = self.new else {
            return Ok(Staged::Delete);
        };
        let folder = self.path.parent().unwrap_or(self.path);
        let fill = |mut file: NamedTempFile| {
            file.as_file_mut().write_all(new)?;
            // Last, because writing and changing the owner both clear the set-id bits.
            self.like
                .as_ref()
                .map(|like| file.as_file().set_permissions(like.permissions()))
                .transpose()?;
            io::Result::Ok(file.into_temp_path())
        };
        if self.old.is_none() {
            create_folders(folder, created)?;
            let file = self.temporary(folder)?;
            // Like `mv` between disks, a move goes ahead when the owner cannot be kept.
            _ = self.keep_owner(file.as_file());
            return fill(file).map(Staged::Create);
        }
        if self.like.as_ref().is_some_and(|like| like.nlink() > 1) {
            return Ok(Staged::InPlace(new));
        }
        match self
            .temporary(folder)
            .and_then(|file| self.keep_owner(file.as_file()).map(|()| file))
        {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                Ok(Staged::InPlace(new))
            }
            file => fill(file?).map(Staged::Replace),
        }
    }

    fn temporary(&self, folder: &Path) -> io::Result<NamedTempFile> {
        let mode = if self.like.is_some() { 0o600 } else { 0o666 };
        tempfile::Builder::new()
            .prefix(".consort-")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)
    }

    fn keep_owner(&self, file: &File) -> io::Result<()> {
        let Some(like) = &self.like else {
            return Ok(());
        };
        let made = file.metadata()?;
        if (made.uid(), made.gid()) == (like.uid(), like.gid()) {
            return Ok(());
        }
        fchown(file, Some(like.uid()), Some(like.gid()))
    }

    fn publish(&self, staged: Staged) -> io::Result<()> {
        let in_place = |new: &[u8]| {
            let mut file = File::options().write(true).open(self.path)?;
            file.write_all(new)?;
            file.set_len(new.len() as u64)
        };
        match staged {
            Staged::Create(file) => Ok(file.persist_noclobber(self.path)?),
            Staged::Replace(file) => Ok(file.persist(self.path)?),
            Staged::InPlace(new) => in_place(new),
            Staged::Delete => fs::remove_file(self.path),
        }
    }
}

fn create_folders(folder: &Path, created: &mut Vec<PathBuf>) -> io::Result<()> {
    let missing: Vec<_> = folder
        .ancestors()
        .take_while(|folder| !folder.is_dir())
        .collect();
    for folder in missing.into_iter().rev() {
        if folder.exists() {
            return Err(io::Error::other(format!(
                "{} is a file, not a folder",
                folder.display()
            )));
        }
        fs::create_dir(folder)?;
        created.push(folder.into());
    }
    Ok(())
}
