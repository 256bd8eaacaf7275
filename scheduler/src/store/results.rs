//! A job's results in the order stored, for streaming.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::ControlFlow;

use anagrammer_proto::api::{JobView, MemberResult};
use anagrammer_proto::job::JobId;
use anagrammer_proto::row::ItemView;

use super::attempts::{AttemptLog, LoggedAttempt, block_of};
use super::items::ItemReader;
use super::{Error, MemberQuery, Reader, StoredMember, assignments};

/// A page takes no further result once it has this much.
const PAGE_BYTES: usize = 4 << 20;

impl Reader {
    /// Up to `limit` results that were stored after a cursor. The cursor 0 is before all.
    ///
    /// A page of large results is shorter, so only an empty page means that there are no more. A failure is left out
    /// once a user has retried the job.
    pub fn results(&self, job: JobId, after: u64, limit: u32) -> Result<Vec<MemberResult>, Error> {
        let log = AttemptLog::of(&self.db, job);
        let mut items = ItemReader::new(&self.db, job)?;
        let mut numbering = Numbering { log, failures: BTreeMap::new() };
        let mut results = Vec::new();
        let mut bytes = 0;
        log.scan(after, |attempt| {
            if attempt.is_result() {
                let item = items.get(attempt.row.member)?;
                bytes += attempt.row.result.text().len() + item.as_ref().map_or(0, String::len);
                let ItemView { item, items, params } = ItemView::new(item, &items.names);
                results.push(MemberResult {
                    cursor: attempt.cursor,
                    index: attempt.row.member,
                    item,
                    items,
                    params,
                    attempt: numbering.number_of(&attempt)?,
                    succeeded: attempt.row.has_succeeded(),
                    host: attempt.row.host.into(),
                    report: attempt.row.result,
                });
            }
            let is_full = results.len() >= limit as usize || bytes >= PAGE_BYTES;
            Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(results)
    }

    /// The members of [`Self::results`] with all their attempts, each after the cursor of its result.
    pub fn finished_members(&self, job: &JobView, after: u64, limit: u32) -> Result<Vec<(u64, StoredMember)>, Error> {
        let mut cursors = BTreeMap::new();
        AttemptLog::of(&self.db, job.id).scan(after, |attempt| {
            if attempt.is_result() {
                cursors.insert(attempt.row.member, attempt.cursor);
            }
            Ok(if cursors.len() >= limit as usize { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let query = MemberQuery { indexes: Some(cursors.keys().copied().collect()), ..MemberQuery::default() };
        let mut finished = Vec::from_iter(cursors.into_values().zip(self.members(job, &query, limit)?));
        finished.sort_unstable_by_key(|(cursor, _)| *cursor);
        Ok(finished)
    }

    /// The indexes of the job's members that run now.
    pub fn running_indexes(&self, job: JobId) -> Result<Vec<u32>, Error> {
        Ok(assignments::running(&self.db, job)?.into_keys().collect())
    }
}

/// Tells which of its member's attempts a result is. A member's earlier attempts were all unsuccessful, so only rows
/// with failures have to be read.
struct Numbering<'a> {
    log: AttemptLog<'a>,
    /// For each block that has been looked at, by its first index: the members of its unsuccessful attempts.
    failures: BTreeMap<u32, Vec<u32>>,
}

impl Numbering<'_> {
    fn number_of(&mut self, result: &LoggedAttempt) -> rusqlite::Result<u32> {
        let member = result.row.member;
        let block = block_of(member);
        let failures = match self.failures.entry(*block.start()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let attempts = self.log.failures().of_members(block)?;
                let failures = attempts.iter().filter(|attempt| !attempt.row.has_succeeded());
                unknown.insert(failures.map(|attempt| attempt.row.member).collect())
            }
        };
        let failed = failures.iter().filter(|failed| **failed == member).count() as u32;
        Ok(failed + u32::from(result.row.has_succeeded()))
    }
}
