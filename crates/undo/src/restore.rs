//! Writes moves to disk. A failure puts everything back.

use consort_disk::{Write, Writer};

use crate::db::Db;
use crate::error::{Error, Result};
use crate::layout::Moves;

pub(crate) fn run(db: &Db, moves: &Moves) -> Result<()> {
    let mut writes = Vec::new();
    for (path, step) in moves {
        writes.push(Write {
            keeps_hard_links: step.is_same_file,
            ..Write::new(path, step.before.clone(), step.after.clone())
        });
    }
    let writer = Writer {
        spool: Some(&db.dir.join("drafts")),
        unlocks_folders: true,
    };
    let Err(failure) = writer.write(&writes, &|id, file| db.copy_into(id, file)) else {
        return Ok(());
    };
    let error = Error::Io {
        path: failure.path,
        source: failure.source,
    };
    if failure.not_put_back.is_empty() {
        Err(error)
    } else {
        Err(Error::Interrupted(Box::new(error)))
    }
}
