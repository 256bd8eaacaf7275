//! Reads back what the core needs: at a start, and for each job that is submitted or retried.

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::{ExecutorId, LeaseId};

use super::{Sql, Store, from_json, to_json};
use crate::Keys;
use crate::core::{AgentId, Counters, Items, Job, Progress, Rule, Source, Survivor};
use crate::hosts::LOCAL;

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
        // This machine's executors died with the last scheduler, through no fault of their members.
        db.run(
            "DELETE FROM executors WHERE agent = ?",
            [to_json(&AgentId { source: Source::Hosts, name: LOCAL.into() })],
        )?;
        db.run("DELETE FROM leases WHERE executor NOT IN (SELECT id FROM executors)", [])?;
        db.run("DELETE FROM assignments WHERE executor NOT IN (SELECT id FROM executors)", [])?;

        let (epoch, keys) = (db.meta("epoch")?.unwrap_or(0) + 1, db.meta("secret")?.map_or_else(Keys::random, Keys));
        db.set_meta("epoch", epoch)?;
        db.set_meta("secret", keys.0)?;
        // Every executor comes with a lease, so no executor's id has reached the next lease's.
        let next_lease = db.meta("next_lease")?.unwrap_or(0);

        let mut survivors = db.all("SELECT id, kind, agent, site FROM executors ORDER BY id", [], |row| {
            let (kind, agent, site) = (from_json(row, 1)?, from_json(row, 2)?, from_json(row, 3)?);
            Ok(Survivor { id: ExecutorId(row.get(0)?), kind, agent, site, leases: Vec::new(), held: Vec::new() })
        })?;
        let ids: Vec<_> = survivors.iter().map(|survivor| survivor.id.0).collect();
        let at = |executor: u64| ids.partition_point(|id| *id < executor);
        db.all("SELECT executor, id, shape FROM leases", [], |row| {
            survivors[at(row.get(0)?)].leases.push((LeaseId(row.get(1)?), from_json(row, 2)?));
            Ok(())
        })?;
        db.all("SELECT executor, job, member, lease FROM assignments", [], |row| {
            survivors[at(row.get(0)?)].held.push((Member(JobId(row.get(1)?), row.get(2)?), LeaseId(row.get(3)?)));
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

    pub fn load(&self, id: JobId) -> rusqlite::Result<(Job, Progress)> {
        let db = &self.connection;
        let stored = db.one(
            "SELECT core, failed > 0, cancelling, succeeded > 0 FROM jobs JOIN specs ON job = id WHERE id = ?",
            [id.0],
            |row| Ok((from_json::<Job>(row, 0)?, row.get(1)?, row.get::<_, bool>(2)?, row.get(3)?)),
        )?;
        let (mut job, any_failed, cancelling, any_succeeded) = stored.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        if let Items::List(list) = &mut job.items {
            db.all("SELECT list FROM items WHERE job = ? ORDER BY chunk", [id.0], |row| {
                from_json::<Vec<String>>(row, 0).map(|chunk| list.extend(chunk))
            })?;
        }
        let mut progress = Progress { any_failed, ..Progress::default() };

        let mut taken: Vec<u32> = db.all("SELECT member FROM assignments WHERE job = ?", [id.0], |row| row.get(0))?;
        db.all(
            "SELECT member, standing = 'result', outcome FROM attempts WHERE job = ? AND standing != 'past'",
            [id.0],
            |row| {
                let member = row.get(0)?;
                match (row.get(1)?, row.get_ref(2)?.as_str()?) {
                    (true, _) => taken.push(member),
                    (false, "failed") => progress.setbacks.entry(member).or_default().failures += 1,
                    (false, "lost" | "interrupted") => {
                        let losses = &mut progress.setbacks.entry(member).or_default().losses;
                        *losses = losses.saturating_add(1);
                    }
                    _ => {}
                }
                Ok(())
            },
        )?;
        taken.sort_unstable();
        let mut next = 0;
        for member in taken.into_iter().chain([job.items.count()]) {
            progress.pending.extend(Some(next..member).filter(|gap| !gap.is_empty()));
            next = member + 1;
        }

        // One that has been pruned had succeeded, or this job would be over too.
        let sql = "SELECT id, state IS NULL FROM dependencies JOIN jobs ON id = after
                   WHERE job = ? AND state IS NOT 'succeeded'";
        for (earlier, is_open) in db.all(sql, [id.0], |row| <(u64, bool)>::try_from(row))? {
            progress.after.extend(is_open.then_some(JobId(earlier)));
            progress.fate = progress.fate.or((!is_open).then_some(State::Skipped));
        }
        progress.fate = cancelling.then_some(State::Cancelled).or(progress.fate);
        progress.fate = (job.race && any_succeeded).then_some(State::Succeeded).or(progress.fate);
        Ok((job, progress))
    }
}
