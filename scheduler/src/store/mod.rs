//! The server's state: one SQLite database with one writer, and the files beside it.
//!
//! It writes down new jobs and the core's records, and reads them back. It decides nothing about a job's life.

mod archive;
mod folder;
mod inputs;
mod journal;
mod logs;
mod members;
mod notifications;
mod prune;
mod reader;
mod recovery;
mod reuse;
mod space;
mod submissions;

use std::cell::RefCell;
use std::fs::{File, TryLockError};

use anagrammer_proto::job::{JobId, Json};
use anyhow::{Context, bail, ensure};
use rusqlite::types::{FromSql, ToSql, Type};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::folder::StateFolder;
pub use self::logs::{Claim, Extent, Logs};
pub use self::members::{MemberQuery, StoredAttempt, StoredMember};
pub use self::notifications::Notification;
pub use self::reader::{JobQuery, Reader};
pub use self::recovery::Recovered;
pub use self::submissions::{After, Hooks, NewJob};

/// Each one takes the schema to the version of its number. A released one is never edited.
const MIGRATIONS: [&str; 3] = [include_str!("1.sql"), include_str!("2.sql"), include_str!("3.sql")];
const ITEMS_PER_CHUNK: u32 = 1024;
/// Room to keep every statement prepared.
const STATEMENTS: usize = 64;

#[derive(Debug)]
pub enum Error {
    /// The request names something that is not there.
    Unknown(String),
    /// The request does not go with what is stored.
    Conflict(String),
    Database(rusqlite::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        Error::Database(error)
    }
}

pub struct Store {
    connection: Connection,
    pub folder: StateFolder,
    /// The one that was last read, with its hash.
    last_environment: RefCell<Option<(String, Json)>>,
    /// The kernel lets go of it when the process ends, however it ends.
    _lock: Option<File>,
}

impl Store {
    /// Opens what is there, or starts afresh in a folder that has never held a state.
    pub fn open(folder: StateFolder) -> anyhow::Result<Store> {
        let place = folder.root().display().to_string();
        Self::try_open(folder).with_context(|| format!("cannot open the state in {place}"))
    }

    /// For simulations, which crash a scheduler without ending their process.
    pub fn in_memory() -> rusqlite::Result<Store> {
        let mut connection = Connection::open_in_memory()?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS);
        migrate(&mut connection)?;
        Ok(Store {
            connection,
            folder: StateFolder::new(Default::default()),
            last_environment: None.into(),
            _lock: None,
        })
    }

    fn try_open(folder: StateFolder) -> anyhow::Result<Store> {
        folder.create()?;
        let lock = File::create(folder.root().join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another server is using it"),
            other => other?,
        }
        folder.release_reserve();
        if !folder.database().exists() {
            // The token is written only once there is a database.
            ensure!(!folder.token().exists(), "state.db is missing; restore it, or remove the folder to start afresh");
            Self::create(&folder)?;
        }
        Self::check(&folder).context("state.db is left as it is")?;
        let mut connection = Connection::open(folder.database())?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216",
        )?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS);
        migrate(&mut connection)?;
        Ok(Store { connection, folder, last_environment: None.into(), _lock: Some(lock) })
    }

    /// Leaves everything in state.db itself, even while readers are still open.
    pub fn close(self) -> rusqlite::Result<()> {
        self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
    }

    /// Made under another name, so that an empty state.db always means damage.
    fn create(folder: &StateFolder) -> anyhow::Result<()> {
        let draft = tempfile::NamedTempFile::new_in(folder.root())?;
        migrate(&mut Connection::open(&draft)?)?;
        draft.persist_noclobber(folder.database())?;
        Ok(File::open(folder.root())?.sync_all()?)
    }

    fn check(folder: &StateFolder) -> anyhow::Result<()> {
        ensure!(folder.database().metadata()?.len() > 0, "it is damaged: it is empty");
        let reader = Reader::open(folder)?;
        let verdict: String =
            reader.0.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)).context("it is damaged")?;
        ensure!(verdict == "ok", "it is damaged: {}", verdict.replace('\n', " "));
        match version(&reader.0)? {
            0 => bail!("it is not Anagrammer's"),
            newer if newer > MIGRATIONS.len() => {
                bail!("it has version {newer}, and this program reads up to {}", MIGRATIONS.len())
            }
            _ => Ok(()),
        }
    }
}

fn version(connection: &Connection) -> rusqlite::Result<usize> {
    connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(|version| version as usize)
}

fn migrate(connection: &mut Connection) -> rusqlite::Result<()> {
    for (number, migration) in (1..).zip(MIGRATIONS).skip(version(connection)?) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", number)?;
        transaction.commit()?;
    }
    Ok(())
}

/// Statements, prepared once each.
trait Sql {
    fn run(&self, sql: &str, parameters: impl Params) -> rusqlite::Result<usize>;
    fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>>;
    fn one<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>>;

    fn meta<T: FromSql>(&self, key: &str) -> rusqlite::Result<Option<T>> {
        Ok(self.one("SELECT value FROM meta WHERE key = ?", [key], |row| row.get::<_, Option<T>>(0))?.flatten())
    }

    fn set_meta(&self, key: &str, value: impl ToSql) -> rusqlite::Result<usize> {
        self.run("REPLACE INTO meta VALUES (?, ?)", (key, value))
    }

    fn job_ids(&self, sql: &str, parameters: impl Params) -> rusqlite::Result<Vec<JobId>> {
        self.all(sql, parameters, |row| row.get(0).map(JobId))
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, parameters: impl Params) -> rusqlite::Result<usize> {
        self.prepare_cached(sql)?.execute(parameters)
    }

    fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(parameters, read)?.collect()
    }

    fn one<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>> {
        self.prepare_cached(sql)?.query_row(parameters, read).optional()
    }
}

#[expect(clippy::expect_used, reason = "only a map with keys that are not text fails, and we store none")]
fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values are plain data")
}

fn from_json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}
