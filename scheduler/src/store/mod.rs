//! The server's state: one SQLite database with one writer, and the files beside it.
//!
//! It writes down new jobs and the core's records, and reads them back. It decides nothing about a job's life.
//! `schema.sql` describes the tables, and `rows.rs` and `job_spec.rs` what their JSON columns hold.

mod archive;
mod assignments;
mod attempts;
mod blobs;
mod brief_result;
mod calls;
mod connection;
mod dependencies;
mod dropped;
mod feeders;
mod folder;
mod identity;
mod inputs;
mod items;
mod job_spec;
mod journal;
mod logs;
mod member_states;
mod members;
mod new_job;
mod notifications;
mod obstacles;
mod outputs;
mod prune;
mod prune_blobs;
mod reader;
mod recovery;
mod redact;
mod relatives;
mod removal;
mod request;
mod results;
mod reuse;
mod rows;
mod schedule_views;
mod schedules;
mod skipped;
mod space;
mod sql;
mod submissions;
mod summaries;
mod tokens;
mod upgrade;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use anagrammer_proto::job::JobId;
use anyhow::{Context, bail, ensure};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

pub use self::blobs::{Content, Received, Upload};
pub use self::brief_result::BriefResult;
pub use self::dependencies::Needed;
pub use self::folder::StateFolder;
pub use self::inputs::{Paths, Source};
pub use self::job_spec::{DRIVER_QUEUE, DRIVER_RULE, JobSpec, Work};
pub use self::logs::{Claim, Extent, Logs};
pub use self::members::{MemberQuery, StoredAttempt, StoredMember};
pub use self::new_job::{After, Environment, NewDependency, NewJob, Step};
pub use self::notifications::Notification;
pub use self::outputs::Output;
pub use self::reader::{JobQuery, Reader};
pub use self::recovery::Recovered;
pub(crate) use self::redact::without_login;
pub use self::reuse::{EarlierWork, StoredResult};
pub use self::rows::{Hooks, NamedResources};
pub use self::schedules::{NewSchedule, ScheduledJobs};
pub use self::space::Disk;
use self::sql::Sql;
pub use self::submissions::{Accepted, BatchResult};
pub use self::summaries::{JobSnapshot, MemberSummary, Run};
pub use self::tokens::StoredToken;
use crate::core::{Record, Rule};

/// A server that has been told to stop takes less than this to let go of its folder.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// The format that this program writes, kept as SQLite's `user_version`.
const FORMAT: u32 = 5;
const SCHEMA: &str = include_str!("schema.sql");
/// Room to keep every statement prepared.
const STATEMENTS: usize = 128;

/// Why the store did not do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request names something that is not there.
    #[error("{0}")]
    Unknown(String),
    /// The request is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// The request does not go with what is stored.
    #[error("{0}")]
    Conflict(String),
    /// A file beside the database cannot be read.
    #[error("{0}")]
    Unreadable(String),
    /// The database cannot be read or written.
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
}

impl Error {
    /// For a content that is not there, or that is not the caller's to read.
    pub fn no_file() -> Error {
        Error::Unknown("there is no such file".into())
    }

    fn no_job(id: JobId) -> Error {
        Error::Unknown(format!("there is no job {id}"))
    }
}

/// What a power loss may cost. A crash of the process alone costs nothing either way.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Nothing: each commit and each finished log is synced.
    Synced,
    /// The last second's commits, whole, and the logs of short members. That suits a command's own server: its
    /// members die with the power too, and `--resume` runs again those whose result is gone or whose log does not
    /// have its checksum.
    Lazy,
    /// Everything, as nothing is synced. That suits a private pool, whose state is never opened again.
    Throwaway,
}

/// The one connection that writes.
pub struct Store {
    db: Connection,
    /// Where the state is.
    pub folder: StateFolder,
    durability: Durability,
    /// The one that was last used, so that jobs which have the same share it in memory too.
    last_environment: RefCell<Option<Environment>>,
    /// The kernel lets go of it when the process ends, however it ends.
    _lock: Option<File>,
}

impl Store {
    /// Opens what is there, or starts afresh in a folder that has never held a state.
    pub fn open(folder: StateFolder) -> anyhow::Result<Store> {
        Self::open_with(folder, Durability::Synced)
    }

    /// As [`Self::open`], with a choice of how much to sync.
    pub fn open_with(folder: StateFolder, durability: Durability) -> anyhow::Result<Store> {
        let place = folder.root().display().to_string();
        Self::try_open(folder, durability).with_context(|| format!("cannot open the state in {place}"))
    }

    /// For simulations, which crash a scheduler without ending their process.
    pub fn in_memory() -> rusqlite::Result<Store> {
        Self::new(Connection::open_in_memory()?, StateFolder::new(Default::default()), None)
    }

    /// Stores the records and then the batches of jobs, in one transaction. Each batch is taken whole or refused whole.
    pub fn commit(&mut self, records: &[Record], batches: Vec<Vec<NewJob>>) -> rusqlite::Result<Vec<BatchResult>> {
        let transaction = self.db.unchecked_transaction()?;
        journal::write(&transaction, records)?;
        let outcomes = batches.into_iter().map(|batch| self.submit(batch)).collect::<Result<_, _>>()?;
        transaction.commit().map(|()| outcomes)
    }

    /// Stores the records in one transaction.
    pub fn record(&mut self, records: &[Record]) -> rusqlite::Result<()> {
        self.commit(records, Vec::new()).map(drop)
    }

    /// Stores a queue's rule.
    pub fn set_rule(&mut self, queue: &str, rule: Rule) -> rusqlite::Result<()> {
        let row = (queue, rule.cap, rule.paused, rule.backlog, rule.weight);
        self.db.run("REPLACE INTO queues VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    /// Stores which hosts are drained.
    pub fn set_drained(&mut self, names: &BTreeSet<String>) -> rusqlite::Result<()> {
        let db = self.db.transaction()?;
        db.run("DELETE FROM drained_hosts", [])?;
        names.iter().try_for_each(|name| db.run("INSERT INTO drained_hosts VALUES (?)", [name]).map(drop))?;
        db.commit()
    }

    /// Makes a [lazy](Durability::Lazy) store's commits so far outlast a power loss.
    pub fn sync(&self) -> rusqlite::Result<()> {
        self.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")
    }

    /// Leaves everything in state.db itself, even while readers are still open. A [lazy](Durability::Lazy) store
    /// leaves its log as it is.
    pub fn close(self) -> rusqlite::Result<()> {
        if self.db.db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)? {
            return Ok(());
        }
        self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
    }

    fn new(mut db: Connection, folder: StateFolder, lock: Option<File>) -> rusqlite::Result<Store> {
        db.set_prepared_statement_cache_capacity(STATEMENTS);
        make_current(&mut db)?;
        Ok(Store { db, folder, durability: Durability::Synced, last_environment: None.into(), _lock: lock })
    }

    fn try_open(folder: StateFolder, durability: Durability) -> anyhow::Result<Store> {
        folder.create()?;
        let lock = File::create(folder.root().join("lock"))?;
        let patience = if durability == Durability::Synced { LOCK_PATIENCE } else { Duration::ZERO };
        let began = Instant::now();
        loop {
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) if began.elapsed() >= patience => bail!("another server is using it"),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
                other => {
                    break other.context(
                        "its file system has no locks; keep the state on a local disk, with --state or XDG_STATE_HOME",
                    )?;
                }
            }
        }
        folder.release_reserve();
        let is_new = !folder.database().exists();
        if is_new {
            // The token is written only once there is a database.
            ensure!(!folder.token().exists(), "state.db is missing; restore it, or remove the folder to start afresh");
            create(&folder, durability)?;
        } else {
            check(&folder).context("state.db is left as it is")?;
        }
        let db = connection::for_writing(&folder)?;
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216")?;
        let is_lazy = durability != Durability::Synced;
        if is_lazy && is_new {
            // SQLite syncs its log's header so that no older log can show through. This write makes the first one.
            db.pragma_update(None, "synchronous", "OFF")?;
            db.pragma_update(None, "user_version", FORMAT)?;
        }
        let synchronous = match durability {
            Durability::Synced => "FULL",
            // This still syncs whenever the order of writes matters, so the database stays sound.
            Durability::Lazy => "NORMAL",
            Durability::Throwaway => "OFF",
        };
        db.pragma_update(None, "synchronous", synchronous)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_lazy)?;
        let store = Store { durability, ..Self::new(db, folder, Some(lock))? };
        upgrade::move_outputs(&store.db, &store.folder).context("cannot move jobs' files into the content store")?;
        Ok(store)
    }
}

/// The database is made under another name, so that an empty state.db always means damage.
fn create(folder: &StateFolder, durability: Durability) -> anyhow::Result<()> {
    let draft = tempfile::NamedTempFile::new_in(folder.root())?;
    let mut db = Connection::open(&draft)?;
    // A draft needs no journal, and only the one sync before it gets its name.
    db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    make_current(&mut db)?;
    db.execute_batch("PRAGMA journal_mode = WAL")?;
    drop(db);
    if durability != Durability::Throwaway {
        draft.as_file().sync_all()?;
    }
    draft.persist_noclobber(folder.database())?;
    if durability == Durability::Synced {
        File::open(folder.root())?.sync_all()?;
    }
    Ok(())
}

/// Fails unless the database is whole, ours, and of a format that we know. It writes nothing.
fn check(folder: &StateFolder) -> anyhow::Result<()> {
    ensure!(folder.database().metadata()?.len() > 0, "it is damaged: it is empty");
    let db = Reader::open(folder)?.db;
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)).context("it is damaged")?;
    ensure!(verdict == "ok", "it is damaged: {}", verdict.replace('\n', " "));
    match format_of(&db)? {
        0 => bail!("it is not Anagrammer's"),
        1..=FORMAT => Ok(()),
        newer => bail!("it has version {newer}, and this program reads up to {FORMAT}"),
    }
}

fn format_of(db: &Connection) -> rusqlite::Result<u32> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Gives an empty or older database the current format, in one transaction.
fn make_current(db: &mut Connection) -> rusqlite::Result<()> {
    let transaction = db.transaction()?;
    match format_of(&transaction)? {
        FORMAT => return Ok(()),
        0 => transaction.execute_batch(SCHEMA)?,
        older => upgrade::upgrade(&transaction, older)?,
    }
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}
