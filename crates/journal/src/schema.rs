use std::{
    fs::{DirBuilder, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use consort_common::paths::private_file;
use rusqlite::{Connection, config::DbConfig};
use rusqlite_migration::{M, Migrations};

use crate::Error;

/// One step for each format version. Released steps never change.
const STEPS: &[M<'_>] = &[M::up(include_str!("schema/1.sql"))];

/// The newest format that this build reads, and the one that it writes.
pub const FORMAT_VERSION: usize = STEPS.len();

const WAIT_FOR_OTHER_WRITERS: Duration = Duration::from_secs(30);

/// Opens the database in `dir`, creating or upgrading it as needed.
pub(crate) fn open(dir: &Path) -> Result<Connection, Error> {
    let path = dir.join("journal.db");
    let failed = |cause: &dyn ToString| Error::Open {
        path: path.clone(),
        cause: cause.to_string(),
    };
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir.join("owners"))
        .map_err(|error| failed(&error))?;
    // SQLite gives its side files the mode of this one. Closing a second handle would drop this process's locks on
    // it, so it is opened here only to create it.
    match OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)
    {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(failed(&error)),
        _ => {}
    }
    let mut connection = Connection::open(&path).map_err(|error| failed(&error))?;
    let found = configure(&connection).map_err(|error| failed(&error))?;
    if found > FORMAT_VERSION {
        return Err(Error::Newer { path, found });
    }
    if found < FORMAT_VERSION {
        // SQLite does not wait for other processes when it switches to WAL, so first starts take turns.
        let turn = private_file(&dir.join("upgrade.lock")).map_err(|error| failed(&error))?;
        turn.lock().map_err(|error| failed(&error))?;
        connection
            .pragma_update(None, "journal_mode", "WAL")
            .map_err(|error| failed(&error))?;
        Migrations::from_slice(STEPS)
            .to_latest(&mut connection)
            .map_err(|error| failed(&error))?;
    }
    Ok(connection)
}

/// Returns the format version.
fn configure(connection: &Connection) -> rusqlite::Result<usize> {
    connection.busy_timeout(WAIT_FOR_OTHER_WRITERS)?;
    // A checkpoint at exit would make every run wait for the disk.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512;")?;
    connection
        .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        .map(|version| version as usize)
}
