//! Files as people write them, and what is read from them.

mod agents;
mod hooks;
mod settings;
mod templates;

use std::fs;

use consort_conventions::{Problem, Reader};

/// Reads a folder that holds these files.
fn read<T>(files: &[(&str, &str)], what: impl FnOnce(&mut Reader<'_>) -> T) -> (T, Vec<Problem>) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut reader = Reader::new(folder.path(), &|_| true);
    (what(&mut reader), reader.problems)
}
