//! The endings of jobs whose hooks have yet to be called. A job that is retried ends more than once.

use anagrammer_proto::api::State;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;

use super::sql::{Sql, from_json, from_name};
use super::{Error, Hooks, Reader, Store};

/// One ending of a job.
pub struct Notification {
    /// Later endings have higher numbers.
    pub id: u64,
    /// The job that ended.
    pub job: JobId,
    /// How it ended.
    pub state: State,
    /// When it ended.
    pub ended: Time,
    /// What to call.
    pub hooks: Hooks,
}

impl Reader {
    /// The next few, oldest first.
    pub fn notifications_after(&self, id: u64) -> Result<Vec<Notification>, Error> {
        let sql = "SELECT id, job, state, ended, hooks FROM notifications JOIN specs USING (job)
                   WHERE id > ? AND hooks IS NOT NULL ORDER BY id LIMIT 1000";
        Ok(self.db.all(sql, [id], |row| {
            Ok(Notification {
                id: row.get(0)?,
                job: JobId(row.get(1)?),
                state: from_name(row, 2)?,
                ended: Time(row.get(3)?),
                hooks: from_json(row, 4)?,
            })
        })?)
    }
}

impl Store {
    /// Forgets an ending whose hooks have been called.
    pub fn mark_notified(&mut self, notification: u64) -> rusqlite::Result<()> {
        self.db.run("DELETE FROM notifications WHERE id = ?", [notification]).map(drop)
    }
}
