//! The store's folder and database.

use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use consort_common::claim::Claim;
use consort_common::paths::private_file;
use rusqlite::config::DbConfig;
use rusqlite::types::{FromSql, ToSql};
use rusqlite::{Connection, OptionalExtension, Params, Row};

use crate::error::{At, Error, Result};

/// The version of the stored format. A store with a higher one is refused.
pub const FORMAT_VERSION: u32 = 1;

pub(crate) const FILE_NAME: &str = "undo.db";

pub(crate) struct Db {
    pub sql: Connection,
    pub dir: PathBuf,
    /// Names this store handle to other processes.
    pub owner: i64,
    _alive: Claim,
}

impl Db {
    pub fn open(dir: &Path) -> Result<Self> {
        for folder in ["objects", "owners", "staging"] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(dir.join(folder))
                .at(dir)?;
        }
        fs::set_permissions(dir, Permissions::from_mode(0o700)).at(dir)?;
        let sql = connect(dir)?;
        let owner = RandomState::new()
            .hash_one(std::process::id())
            .cast_signed();
        let path = owner_file(dir, owner);
        let alive = Claim::create(&path).at(&path)?;
        Ok(Self {
            sql,
            dir: dir.to_owned(),
            owner,
            _alive: alive,
        })
    }

    pub fn is_alive(&self, owner: i64) -> bool {
        let path = owner_file(&self.dir, owner);
        let alive = owner == self.owner || Claim::is_taken(&path);
        if !alive {
            let _ = fs::remove_file(path);
        }
        alive
    }

    pub fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self
            .sql
            .prepare_cached(sql)?
            .query_row(params, |row| row.get(0))
            .optional()?
            .flatten())
    }

    pub fn rows<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self
            .sql
            .prepare_cached(sql)?
            .query_map(params, read)?
            .collect::<rusqlite::Result<C>>()?)
    }

    pub fn get<T: FromSql + Default>(&self, name: &str) -> Result<T> {
        Ok(self
            .value("SELECT value FROM meta WHERE name = ?", [name])?
            .unwrap_or_default())
    }

    pub fn set(&self, name: &str, value: impl ToSql) -> Result<()> {
        self.run("REPLACE INTO meta VALUES (?, ?)", (name, value))
            .map(drop)
    }

    pub fn add(&self, name: &str, amount: i64) -> Result<i64> {
        let sum = self.get::<i64>(name)? + amount;
        self.set(name, sum).map(|()| sum)
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        let _ = fs::remove_file(owner_file(&self.dir, self.owner));
    }
}

fn connect(dir: &Path) -> Result<Connection> {
    // Switching a new database to WAL does not wait for other processes by itself.
    let _opening = lock(&dir.join("open.lock"))?;
    let path = dir.join(FILE_NAME);
    // Only when new: closing any handle of the file would drop SQLite's locks in this process.
    if !path.exists() {
        private_file(&path).at(&path)?;
    }
    let sql = Connection::open(&path)?;
    sql.busy_timeout(Duration::from_secs(120))?;
    sql.set_prepared_statement_cache_capacity(48);
    match sql.pragma_query_value(None, "user_version", |row| row.get(0))? {
        0 => sql.execute_batch(&format!(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;
             BEGIN; {} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;",
            include_str!("schema.sql")
        ))?,
        FORMAT_VERSION => {}
        newer => return Err(Error::NewerFormat(newer)),
    }
    // A commit then survives a kill without waiting for the disk, and so does exit.
    sql.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1000; PRAGMA journal_size_limit = 0;",
    )?;
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(sql)
}

fn owner_file(dir: &Path, owner: i64) -> PathBuf {
    dir.join(format!("owners/{owner:x}"))
}

/// Waits for an exclusive lock, which lasts until the file is closed.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = private_file(path).at(path)?;
    file.lock().at(path).map(|()| file)
}
