//! Follows the edges between jobs: to the rest of a workflow, and from a failure to all that it has held up.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use anagrammer_proto::api::{JobView, Link, State};
use anagrammer_proto::job::{JobId, Member};
use rangemap::RangeSet;
use rusqlite::Row;

use super::sql::{Sql, from_name};
use super::{Error, Reader, skipped};
use crate::core::{Awaited, Cause};

impl Reader {
    /// The job, and those that are joined to it by edges in either direction. Of more than `most` it gives the nearest.
    pub fn connected_jobs(&self, job: JobId, most: usize) -> Result<Vec<JobId>, Error> {
        let sql = "SELECT after FROM dependencies JOIN jobs ON id = after WHERE job = ?1
                   UNION ALL SELECT job FROM dependencies WHERE after = ?1 LIMIT ?2";
        let mut found = vec![job];
        let mut seen = BTreeSet::from([job]);
        let mut next = 0;
        while next < found.len() && found.len() < most {
            let neighbours = self.db.job_ids(sql, (found[next].0, most as u64))?;
            found.extend(neighbours.into_iter().filter(|id| seen.insert(*id)));
            next += 1;
        }
        found.truncate(most);
        Ok(found)
    }

    /// The members that were skipped and that need this one, directly or through one another. It stops at `most` jobs.
    pub fn held_up_by(&self, member: Member, most: usize) -> Result<BTreeMap<JobId, RangeSet<u32>>, Error> {
        let sql = "SELECT job, awaited FROM dependencies WHERE after = ? AND awaited != 'end' ORDER BY job LIMIT ?";
        let mut held = BTreeMap::<JobId, RangeSet<u32>>::new();
        let mut causes = VecDeque::from([(member.job, std::iter::once(member.index..member.index + 1).collect())]);
        while let Some((earlier, members)) = causes.pop_front() {
            let read = |row: &Row| Ok((JobId(row.get(0)?), from_name(row, 1)?));
            for (later, awaited) in self.db.all(sql, (earlier.0, most as u64), read)? {
                let mut new = self.skipped_for(&self.job(later)?, earlier, awaited, &members)?;
                held.get(&later).into_iter().flat_map(RangeSet::iter).for_each(|known| new.remove(known.clone()));
                if !new.is_empty() && (held.len() < most || held.contains_key(&later)) {
                    held.entry(later).or_default().extend(new.iter().cloned());
                    causes.push_back((later, new));
                }
            }
        }
        Ok(held)
    }

    /// The members of `later` that were skipped, and that need any of these members of `earlier`.
    fn skipped_for(
        &self,
        later: &JobView,
        earlier: JobId,
        awaited: Awaited,
        members: &RangeSet<u32>,
    ) -> Result<RangeSet<u32>, Error> {
        let all = 0..later.counts.total;
        if later.counts.skipped == 0 {
            return Ok(RangeSet::new());
        }
        let skips = skipped::of_job(&self.db, later.id, u32::MAX)?;
        let is_skipped_whole = later.state == State::Skipped && later.counts.skipped == later.counts.total;
        let mut skipped = RangeSet::from_iter(skips.iter().map(|skip| skip.members.clone()));
        skipped.extend(is_skipped_whole.then_some(all.clone()));

        let links = self.links_between(later.id, earlier)?;
        let mut needing = RangeSet::new();
        if links.is_empty() && awaited == Awaited::Success {
            needing.insert(all);
        }
        needing.extend(skips.into_iter().filter(|skip| skip.cause == Cause::Job(earlier)).map(|skip| skip.members));
        for link in links {
            let within = |range: &Range<u32>| range.start.max(link.needs.start)..range.end.min(link.needs.end);
            needing.extend(members.overlapping(&link.needs).map(|range| link.needing(within(range))));
        }
        Ok(needing.intersection(&skipped).collect())
    }

    fn links_between(&self, later: JobId, earlier: JobId) -> rusqlite::Result<Vec<Link>> {
        let sql = "SELECT start, end, needs_start, needs_end, pairwise FROM links
                   WHERE job = ? AND after = ? AND start < end AND needs_start < needs_end";
        self.db.all(sql, (later.0, earlier.0), |row| {
            Ok(Link { members: row.get(0)?..row.get(1)?, needs: row.get(2)?..row.get(3)?, pairwise: row.get(4)? })
        })
    }
}
