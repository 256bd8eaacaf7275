//! Names what a member waits for, or was skipped for.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use anagrammer_proto::api::{NeedView, State};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::row::ItemView;
use rangemap::RangeSet;

use super::attempts::{AttemptLog, block_of};
use super::items::ItemReader;
use super::sql::{Sql, from_name};
use super::{Error, Reader};
use crate::core::Cause;

/// Serves many members, and reads what they have in common once.
pub(super) struct Obstacles<'a> {
    reader: &'a Reader,
    /// `None` for a job that has been pruned.
    jobs: BTreeMap<JobId, Option<EarlierJob<'a>>>,
}

struct EarlierJob<'a> {
    name: String,
    is_over: bool,
    items: ItemReader<'a>,
    /// The members whose attempts have been read.
    read: RangeSet<u32>,
    /// Those of them that have succeeded.
    succeeded: RangeSet<u32>,
}

impl<'a> Obstacles<'a> {
    pub fn new(reader: &'a Reader) -> Obstacles<'a> {
        Obstacles { reader, jobs: BTreeMap::new() }
    }

    /// Something that the member needs, and that has yet to succeed.
    pub fn awaited_by(&mut self, member: Member) -> Result<Option<NeedView>, Error> {
        let db = &self.reader.db;
        for needed in self.reader.needs(member)? {
            let Some(job) = self.job(needed.job)?.filter(|job| !job.is_over) else { continue };
            if needed.awaits_end {
                return self.describe(Cause::Job(needed.job)).map(Some);
            }
            if let Some(index) = job.last_without_success(AttemptLog::of(db, needed.job), needed.members)? {
                return self.describe(Cause::Member(Member::new(needed.job, index))).map(Some);
            }
        }
        Ok(None)
    }

    pub fn describe(&mut self, cause: Cause) -> Result<NeedView, Error> {
        let index = match cause {
            Cause::Job(_) => None,
            Cause::Member(member) | Cause::Pairwise(member) => Some(member.index),
        };
        let mut view = NeedView { job: cause.job(), name: None, member: index, item: None };
        if let Some(job) = self.job(cause.job())? {
            let row = index.map(|index| job.items.get(index)).transpose()?.flatten();
            view.name = Some(job.name.clone());
            view.item = ItemView::new(row, &job.items.names).item;
        }
        Ok(view)
    }

    fn job(&mut self, id: JobId) -> Result<Option<&mut EarlierJob<'a>>, Error> {
        let job = match self.jobs.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(EarlierJob::read(self.reader, id)?),
        };
        Ok(job.as_mut())
    }
}

impl<'a> EarlierJob<'a> {
    fn read(reader: &'a Reader, id: JobId) -> Result<Option<EarlierJob<'a>>, Error> {
        let sql = "SELECT name, state FROM jobs WHERE id = ?";
        let row = reader.db.one(sql, [id.0], |row| Ok((row.get(0)?, from_name::<Option<State>>(row, 1)?)))?;
        let Some((name, ended)) = row else { return Ok(None) };
        let items = ItemReader::new(&reader.db, id)?;
        Ok(Some(EarlierJob {
            name,
            is_over: ended.is_some(),
            items,
            read: RangeSet::new(),
            succeeded: RangeSet::new(),
        }))
    }

    /// Members mostly finish in order, so a search from the last is short.
    fn last_without_success(&mut self, log: AttemptLog, members: Range<u32>) -> Result<Option<u32>, Error> {
        let mut end = members.end;
        while end > members.start {
            let index = end - 1;
            if !self.read.contains(&index) {
                let block = block_of(index);
                self.read.insert(*block.start()..block.end().saturating_add(1));
                let successes = log.of_members(block)?.into_iter().filter(|attempt| attempt.row.has_succeeded());
                self.succeeded.extend(successes.map(|attempt| attempt.row.member..attempt.row.member + 1));
            }
            match self.succeeded.get(&index) {
                Some(run) => end = run.start,
                None => return Ok(Some(index)),
            }
        }
        Ok(None)
    }
}
