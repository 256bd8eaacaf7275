//! Reads back what a scheduler needs at its start, apart from the jobs themselves.

use std::collections::HashMap;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::{ExecutorId, LeaseId};

use super::{Sql, Store, from_json};
use crate::Keys;
use crate::core::{Counters, Rule, Survivor};

pub struct Recovered {
    pub counters: Counters,
    pub keys: Keys,
    pub framework_id: Option<String>,
    pub rules: Vec<(String, Rule)>,
    pub open_jobs: Vec<JobId>,
    pub survivors: Vec<Survivor>,
}

impl Store {
    /// Begins a new epoch.
    pub fn recover(&mut self) -> rusqlite::Result<Recovered> {
        let db = self.connection.transaction()?;
        let (epoch, keys) = (db.meta("epoch")?.unwrap_or(0) + 1, db.meta("secret")?.map_or_else(Keys::random, Keys));
        db.set_meta("epoch", epoch)?;
        db.set_meta("secret", keys.0)?;
        // Every executor comes with a lease, so no executor's id has reached the next lease's.
        let next_lease = db.meta("next_lease")?.unwrap_or(0);

        let mut survivors = db.all("SELECT id, kind, agent, site FROM executors ORDER BY id", [], |row| {
            let (kind, agent, agent_info) = (from_json(row, 1)?, from_json(row, 2)?, from_json(row, 3)?);
            Ok(Survivor { id: ExecutorId(row.get(0)?), kind, agent, agent_info, leases: Vec::new(), held: Vec::new() })
        })?;
        let mut by_id = HashMap::<u64, _>::from_iter(survivors.iter_mut().map(|survivor| (survivor.id.0, survivor)));
        db.all("SELECT executor, id, shape FROM leases", [], |row| {
            let lease = (LeaseId(row.get(1)?), from_json(row, 2)?);
            by_id.entry(row.get(0)?).and_modify(|survivor| survivor.leases.push(lease));
            Ok(())
        })?;
        db.all("SELECT executor, job, member, lease FROM assignments", [], |row| {
            let held = (Member::new(JobId(row.get(1)?), row.get(2)?), LeaseId(row.get(3)?));
            by_id.entry(row.get(0)?).and_modify(|survivor| survivor.held.push(held));
            Ok(())
        })?;
        let recovered = Recovered {
            counters: Counters { epoch, next_lease, next_executor: next_lease },
            keys,
            framework_id: db.meta("framework")?,
            rules: db.all("SELECT name, cap, paused, backlog FROM queues", [], |row| {
                Ok((row.get(0)?, Rule { cap: row.get(1)?, paused: row.get(2)?, backlog: row.get(3)? }))
            })?,
            open_jobs: db.job_ids("SELECT id FROM jobs WHERE state IS NULL ORDER BY id", [])?,
            survivors,
        };
        db.commit().map(|()| recovered)
    }
}
