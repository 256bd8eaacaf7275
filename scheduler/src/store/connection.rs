//! Opens the database in the way that is safe where it lies.
//!
//! SQLite's write-ahead log has an index that its users share as a mapped file, which a network file system does not keep
//! coherent. There the store uses SQLite's `unix-excl` layer. That locks the database for this process alone, and keeps the
//! index in the process's memory.

use anagrammer_unix::folders::is_on_network;
use rusqlite::{Connection, OpenFlags};

use super::StateFolder;

const EXCLUSIVE_VFS: &str = "unix-excl";

pub fn for_writing(folder: &StateFolder) -> rusqlite::Result<Connection> {
    if is_on_network(folder.root()) {
        return Connection::open_with_flags_and_vfs(folder.database(), OpenFlags::default(), EXCLUSIVE_VFS);
    }
    Connection::open(folder.database())
}

pub fn for_reading(folder: &StateFolder) -> rusqlite::Result<Connection> {
    if !is_on_network(folder.root()) {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        return Connection::open_with_flags(folder.database(), flags);
    }
    // A read-only connection would take ordinary locks, and in letting go of those, drop the whole process's.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags_and_vfs(folder.database(), flags, EXCLUSIVE_VFS)?;
    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(db)
}
