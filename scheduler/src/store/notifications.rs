//! The endings of jobs whose hooks have yet to be called. A job that is retried ends more than once.

use anagrammer_proto::job::JobId;

use super::{Error, Hooks, Reader, Sql, Store, from_json};

impl Reader {
    /// Oldest first, each with the number that [`Store::mark_notified`] takes.
    pub fn jobs_to_notify(&self) -> Result<Vec<(u64, JobId, Hooks)>, Error> {
        let sql = "SELECT id, job, hooks FROM notifications JOIN specs USING (job) ORDER BY id LIMIT 100";
        Ok(self.0.all(sql, [], |row| Ok((row.get(0)?, JobId(row.get(1)?), from_json(row, 2)?)))?)
    }
}

impl Store {
    pub fn mark_notified(&mut self, notification: u64) -> rusqlite::Result<()> {
        self.connection.run("DELETE FROM notifications WHERE id = ?", [notification]).map(drop)
    }
}
