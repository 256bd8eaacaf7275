//! Reads a job back as the core's records have left it.

use std::collections::BTreeMap;

use anagrammer_proto::api::{AttemptOutcome, State};
use anagrammer_proto::job::{JobId, Json};
use rangemap::RangeSet;
use rusqlite::Error::QueryReturnedNoRows;

use super::attempts::AttemptLog;
use super::rows::AttemptRow;
use super::sql::{Sql, from_json, from_name};
use super::{Environment, JobSpec, Store, assignments, dependencies, dropped, items, skipped};
use crate::core::{Archive, Awaited, Dependency, Job, MemberState, Peak, Progress, Skip};

impl Archive for Store {
    type Error = rusqlite::Error;

    fn state(&self, id: JobId) -> rusqlite::Result<Option<State>> {
        let ended: Option<Option<State>> =
            self.db.one("SELECT state FROM jobs WHERE id = ?", [id.0], |row| from_name(row, 0))?;
        Ok(ended.map(|ended| ended.unwrap_or(State::Queued)))
    }

    fn load(&self, id: JobId) -> rusqlite::Result<(Job, Progress)> {
        let sql = "SELECT spec, items, environment, open_ended, parent, stopped, held
                   FROM jobs JOIN specs ON job = id WHERE id = ?";
        let loaded = self.db.one(sql, [id.0], |row| {
            let spec: JobSpec = from_json(row, 0)?;
            let items = items::load(&self.db, id, from_json(row, 1)?)?;
            let mut job = Job {
                environment: row.get_ref(2)?.as_str_or_null()?.map(|hash| self.environment(hash)).transpose()?,
                is_open_ended: row.get(3)?,
                parent: row.get::<_, Option<u64>>(4)?.map(JobId),
                ..spec.into_job(items)
            };
            job.request.is_held = row.get(6)?;
            let mut progress =
                Progress { stopped: from_name(row, 5)?, after: self.dependencies(id)?, ..Progress::default() };
            self.load_members(id, &mut progress)?;
            Ok((job, progress))
        })?;
        loaded.ok_or(QueryReturnedNoRows)
    }

    fn stopped(&self, id: JobId) -> rusqlite::Result<Option<State>> {
        // A job of an earlier format may have been skipped as a whole without a note in `stopped`.
        let sql = "SELECT coalesce(stopped, iif(state = 'skipped'
                       AND NOT EXISTS (SELECT 1 FROM skipped WHERE job = id), state, NULL)) FROM jobs WHERE id = ?";
        Ok(self.db.one(sql, [id.0], |row| from_name::<Option<State>>(row, 0))?.flatten())
    }

    fn skips(&self, id: JobId) -> rusqlite::Result<Vec<Skip>> {
        skipped::of_job(&self.db, id, u32::MAX)
    }

    fn dependencies(&self, id: JobId) -> rusqlite::Result<Vec<Dependency>> {
        let sql = "SELECT after, awaited FROM dependencies WHERE job = ? AND NOT met";
        let earlier = self.db.all(sql, [id.0], read_awaited)?;
        let mut links = if earlier.is_empty() { BTreeMap::new() } else { dependencies::links_of_job(&self.db, id)? };
        let read = |(job, awaited)| {
            let links = links.remove(&job).unwrap_or_default();
            let mut dependency = Dependency { job, state: self.state(job)?, awaited, links, ..Dependency::default() };
            if dependency.is_by_member() && dependency.state.is_some_and(State::is_over) {
                dependency.succeeded = self.successes(job)?;
            }
            Ok(dependency)
        };
        earlier.into_iter().map(read).collect()
    }

    fn dependants(&self, id: JobId) -> rusqlite::Result<Vec<(JobId, Awaited)>> {
        self.db.all("SELECT job, awaited FROM dependencies WHERE after = ?", [id.0], read_awaited)
    }
}

/// See [`Progress::peaks`]. For an attempt that was killed unmeasured, what its member was given next stands in.
fn note_peak(attempt: &AttemptRow, peaks: &mut Vec<Peak>) {
    if attempt.outcome == AttemptOutcome::OutOfMemory || (attempt.has_succeeded() && !peaks.is_empty()) {
        let given = attempt.retry.map(|retry| Peak { index: attempt.member, mebibytes: retry.needs_mebibytes });
        peaks.extend(Peak::reported(attempt.member, &attempt.result).or(given));
    }
}

fn read_awaited(row: &rusqlite::Row) -> rusqlite::Result<(JobId, Awaited)> {
    Ok((JobId(row.get(0)?), from_name(row, 1)?))
}

impl Store {
    /// `None` if there is no such job.
    pub fn member_count(&self, id: JobId) -> rusqlite::Result<Option<u32>> {
        self.db.value("SELECT total FROM jobs WHERE id = ?", [id.0])
    }

    /// The job's members that have succeeded.
    fn successes(&self, id: JobId) -> rusqlite::Result<RangeSet<u32>> {
        let mut successes = RangeSet::new();
        let sql = "SELECT total FROM jobs WHERE id = ? AND succeeded = total AND total > 0";
        if let Some(total) = self.db.value(sql, [id.0])? {
            successes.insert(0..total);
            return Ok(successes);
        }
        AttemptLog::of(&self.db, id).for_each(|attempt| {
            let index = attempt.row.member;
            successes.extend(attempt.row.has_succeeded().then_some(index..index + 1));
            Ok(())
        })?;
        Ok(successes)
    }

    fn load_members(&self, id: JobId, progress: &mut Progress) -> rusqlite::Result<()> {
        // For the members that have no result yet, the latest attempt says all there is to know.
        let mut retries = BTreeMap::new();
        AttemptLog::of(&self.db, id).for_each(|attempt| {
            let index = attempt.row.member;
            note_peak(&attempt.row, &mut progress.peaks);
            match attempt.row.retry {
                _ if attempt.is_superseded => {}
                Some(retry) => _ = retries.insert(index, retry),
                None => {
                    retries.remove(&index);
                    let state = if attempt.row.has_succeeded() { MemberState::Succeeded } else { MemberState::Failed };
                    progress.members.push((index, state));
                }
            }
            Ok(())
        })?;
        progress.skipped = self.skips(id)?;
        progress.dropped = dropped::of_job(&self.db, id)?;
        retries.retain(|index, _| !dropped::contains(&progress.dropped, *index));
        progress.retry_counts = retries.iter().map(|(index, retry)| (*index, (*retry).into())).collect();
        for (member, holder) in assignments::of_job(&self.db, id)? {
            // An assignment is later than any attempt of its member.
            retries.remove(&member.index);
            progress.members.push((member.index, MemberState::Assigned(holder.executor)));
        }
        for (index, retry) in retries {
            progress.members.extend(retry.at.map(|at| (index, MemberState::Backoff(at))));
        }
        progress.members.sort_by_key(|(index, _)| *index);
        Ok(())
    }

    /// The variables that have this hash. Jobs that ask for the same one after another share them in memory.
    pub(super) fn environment(&self, hash: &str) -> rusqlite::Result<Json> {
        let mut last = self.last_environment.borrow_mut();
        if let Some(known) = last.as_ref().filter(|known| known.hash == hash) {
            return Ok(known.variables.clone());
        }
        let sql = "SELECT variables FROM environments WHERE hash = ?";
        let variables: Json = self.db.one(sql, [hash], |row| from_json(row, 0))?.ok_or(QueryReturnedNoRows)?;
        *last = Some(Environment { hash: hash.into(), variables: variables.clone() });
        Ok(variables)
    }
}
