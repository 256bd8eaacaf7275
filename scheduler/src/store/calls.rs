//! What pools ask of the store. Their calls are ordinary members, and their large values are in the content store.

use std::fs::File;
use std::ops::RangeInclusive;

use anagrammer_proto::call::{Call, CallSpec};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::pool::{CallResult, PoolJob};

use super::attempts::{AttemptLog, LoggedAttempt, block_of};
use super::sql::{Sql, from_json};
use super::{Error, JobSpec, Reader, Store, blobs};

impl Reader {
    /// Fails unless it is a job of calls.
    pub fn call_spec(&self, job: JobId) -> Result<CallSpec, Error> {
        self.spec(job)?.calls.ok_or_else(|| Error::Invalid(format!("job {job} is not a job of calls")))
    }

    /// The results of the first block, from the member `from` on, that may have any. Also gives where that block ends.
    pub fn next_call_results(&self, from: Member) -> Result<Option<(Vec<CallResult>, u32)>, Error> {
        let Some(block) = AttemptLog::of(&self.db, from.job).next_block(from.index)? else { return Ok(None) };
        let end = block.end().saturating_add(1);
        Ok(Some((self.results_in(from.job, block)?, end)))
    }

    /// The results that these members have, if they are of the same pool as `job`.
    pub fn needed_results(&self, job: JobId, mut needs: Vec<Member>) -> Result<Vec<CallResult>, Error> {
        let pool = self.call_spec(job)?.pool(job);
        let mut results = Vec::new();
        needs.sort_unstable();
        for of_job in needs.chunk_by(|a, b| a.job == b.job) {
            let needed = of_job[0].job;
            if !self.is_in_pool(needed, pool)? {
                continue;
            }
            for of_block in of_job.chunk_by(|a, b| block_of(a.index) == block_of(b.index)) {
                let found = self.results_in(needed, of_block[0].index..=of_block[of_block.len() - 1].index)?;
                results.extend(found.into_iter().filter(|result| of_block.binary_search(&result.member).is_ok()));
            }
        }
        Ok(results)
    }

    /// The members must be of one block.
    fn results_in(&self, job: JobId, members: RangeInclusive<u32>) -> Result<Vec<CallResult>, Error> {
        let attempts = AttemptLog::of(&self.db, job).of_members(members)?;
        let results =
            attempts.into_iter().filter(LoggedAttempt::is_result).map(|LoggedAttempt { row, .. }| CallResult {
                member: Member::new(job, row.member),
                outcome: row.outcome,
                host: row.host,
                report: row.result,
            });
        Ok(results.collect())
    }

    /// Whether any job in the pool of `job` has been given this content, or has returned it.
    pub fn pool_has_value(&self, job: JobId, blob: &str) -> Result<bool, Error> {
        let pool = self.call_spec(job)?.pool(job);
        for holder in self.db.job_ids("SELECT job FROM returned WHERE blob = ? ORDER BY job DESC", [blob])? {
            if self.is_in_pool(holder, pool)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_in_pool(&self, job: JobId, pool: JobId) -> Result<bool, Error> {
        match self.call_spec(job) {
            Ok(spec) => Ok(spec.pool(job) == pool),
            Err(Error::Unknown(_) | Error::Invalid(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The jobs of the newest detached pool of this name. One of `owner`'s comes before any other's.
    pub fn detached_pool(&self, name: &str, owner: &str) -> Result<Vec<PoolJob>, Error> {
        // Their names start with the pool's and a dot, and a slash is the next letter after that.
        let sql = "SELECT id, spec FROM jobs JOIN specs ON job = id
                   WHERE name > ?1 || '.' AND name < ?1 || '/' ORDER BY owner = ?2, id";
        let named = self.db.all(sql, (name, owner), |row| Ok((JobId(row.get(0)?), from_json::<JobSpec>(row, 1)?)))?;
        let pool_of = |(id, spec): (JobId, JobSpec)| {
            let calls = spec.command()?.calls.as_ref().filter(|calls| calls.detached_as.as_deref() == Some(name))?;
            Some((spec.owner == owner, calls.pool(id), id))
        };
        let jobs = Vec::from_iter(named.into_iter().filter_map(pool_of));
        let newest = jobs.iter().map(|&(is_own, pool, _)| (is_own, pool)).max();
        let (_, newest) = newest.ok_or_else(|| Error::Unknown(format!("there is no detached pool \"{name}\"")))?;
        let describe = |id| {
            let numbers = self.items(id)?.iter().map(|item| Call::number(&item).unwrap_or_default()).collect();
            Ok(PoolJob { id, numbers })
        };
        jobs.into_iter().filter(|(_, pool, _)| *pool == newest).map(|(_, _, id)| describe(id)).collect()
    }
}

impl Store {
    /// Takes a content from a job, and removes it unless another has it. Drop its file once the store is free for others.
    pub fn release_value(&mut self, job: JobId, blob: &str) -> rusqlite::Result<Option<File>> {
        let db = self.db.transaction()?;
        db.run("DELETE FROM returned WHERE job = ? AND blob = ?", (job.0, blob))?;
        let is_pinned = db.exists("SELECT 1 FROM pins WHERE blob = ? AND until > 0", [blob])?;
        let mut file = None;
        if !is_pinned && !blobs::is_named(&db, blob)? {
            db.run("DELETE FROM pins WHERE blob = ?", [blob])?;
            file = blobs::remove(&db, &self.folder, blob)?;
        }
        db.commit().map(|()| file)
    }

    /// Removes the items and the attempts of the members before `end`. This is only for a state
    /// that is never opened again.
    pub fn forget_calls(&mut self, job: JobId, end: u32) -> rusqlite::Result<()> {
        let db = self.db.transaction()?;
        db.run("DELETE FROM items WHERE job = ? AND first < ?", (job.0, end))?;
        db.run("DELETE FROM attempts WHERE job = ?1 AND first < ?2 AND last < ?2", (job.0, end))?;
        db.commit()
    }
}
