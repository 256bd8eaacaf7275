//! Reads back what a scheduler needs at its start, apart from the jobs themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::{ExecutorId, LeaseId};
use rusqlite::Connection;

use super::rows::{RequestRow, SourceRow};
use super::sql::{Sql, from_json, from_name};
use super::{Store, assignments};
use crate::Keys;
use crate::core::{AgentId, AgentInfo, Counters, Rule, SurvivingLease, Survivor};

/// What the last scheduler left.
pub struct Recovered {
    /// Where its numbering stopped, with the new epoch.
    pub counters: Counters,
    /// The secret behind executors' tokens.
    pub keys: Keys,
    /// What Mesos knows the framework as.
    pub framework_id: Option<String>,
    /// Each named queue's rule.
    pub rules: Vec<(String, Rule)>,
    /// The hosts that users have drained.
    pub drained: BTreeSet<String>,
    /// The jobs that are not over, in order.
    pub open_jobs: Vec<JobId>,
    /// Its executors, which may still be running.
    pub survivors: Vec<Survivor>,
}

impl Store {
    /// Begins a new epoch.
    pub fn recover(&mut self) -> rusqlite::Result<Recovered> {
        let db = self.db.transaction()?;
        let epoch = db.meta("epoch")?.unwrap_or(0) + 1;
        let keys = db.meta("secret")?.map_or_else(Keys::random, Keys);
        db.set_meta("epoch", epoch)?;
        db.set_meta("secret", keys.0)?;
        // Every executor comes with a lease, so no executor's id has reached the next lease's.
        let next_lease = db.meta("next_lease")?.unwrap_or(0);
        let recovered = Recovered {
            counters: Counters { epoch, next_lease, next_executor: next_lease },
            keys,
            framework_id: db.meta("framework")?,
            rules: db.all("SELECT name, cap, paused, backlog, weight FROM queues", [], |row| {
                Ok((
                    row.get(0)?,
                    Rule { cap: row.get(1)?, paused: row.get(2)?, backlog: row.get(3)?, weight: row.get(4)? },
                ))
            })?,
            drained: BTreeSet::from_iter(db.all("SELECT name FROM drained_hosts", [], |row| row.get(0))?),
            open_jobs: db.job_ids("SELECT id FROM jobs WHERE state IS NULL ORDER BY id", [])?,
            survivors: survivors(&db)?,
        };
        db.commit().map(|()| recovered)
    }
}

/// In order of id.
fn survivors(db: &Connection) -> rusqlite::Result<Vec<Survivor>> {
    let mut survivors = BTreeMap::new();
    db.all("SELECT id, kind, source, agent, host, address, attributes FROM executors", [], |row| {
        let id = ExecutorId(row.get(0)?);
        let kind = from_name(row, 1)?;
        let agent = AgentId { source: from_name::<SourceRow>(row, 2)?.into(), name: row.get(3)? };
        let agent_info = Arc::new(AgentInfo {
            host: row.get(4)?,
            address: row.get(5)?,
            attributes: from_json(row, 6)?,
            ..AgentInfo::default()
        });
        survivors.insert(id, Survivor { id, kind, agent, agent_info, leases: Vec::new(), held: Vec::new() });
        Ok(())
    })?;
    db.all("SELECT executor, id, request, gpus FROM leases", [], |row| {
        if let Some(survivor) = survivors.get_mut(&ExecutorId(row.get(0)?)) {
            let request = from_json::<RequestRow>(row, 2)?.into();
            survivor.leases.push(SurvivingLease { id: LeaseId(row.get(1)?), request, gpus: from_json(row, 3)? });
        }
        Ok(())
    })?;
    for (member, holder) in assignments::all(db)? {
        if let Some(survivor) = survivors.get_mut(&holder.executor) {
            survivor.held.push((member, holder.lease));
        }
    }
    Ok(survivors.into_values().collect())
}
