//! Changes how many members an open job has to run.

use std::ops::Range;

use anagrammer_proto::job::{JobId, Json, Member, Outcome};

use super::tables::QueueKey;
use super::{Attempt, Conflict, Core, List, MemberState, Record, RetryCounts, Timer, Verdict};

impl Core {
    /// Adds a member for each item to an open-ended job.
    pub fn append(&mut self, id: JobId, items: List) -> Result<(), Conflict> {
        if !self.jobs.is_active(id) || self.jobs[id].cut_short.is_some() {
            return Err(Conflict::Over(id));
        }
        let added = self.jobs.append(id, &items)?;
        if !added.is_empty() {
            self.outbox.record(Record::Appended { job: id, first: added.start, items });
            self.enqueue_new(id, added);
        }
        Ok(())
    }

    /// Lets an open-ended job end once its members have. Does nothing to a job that is sealed, cut short, stopped
    /// or over.
    pub fn seal(&mut self, id: JobId) {
        if self.jobs.takes_members(id) {
            self.jobs.seal(id);
            self.outbox.record(Record::Sealed(id));
        }
    }

    /// Gives an open job of indexes, or of one member, at least so many members in all.
    pub fn grow(&mut self, id: JobId, members: u32) -> Result<(), Conflict> {
        if !self.jobs.is_active(id) {
            return Err(Conflict::Over(id));
        }
        let added = self.jobs.grow(id, members)?;
        self.outbox.record(Record::Grown(id, self.jobs[id].members.items().clone()));
        self.enqueue_new(id, added);
        Ok(())
    }

    fn enqueue_new(&mut self, id: JobId, indexes: Range<u32>) {
        if !self.jobs.is_blocked(id) {
            self.recall_less_urgent(self.jobs[id].priority);
            self.unblock(id, indexes);
        }
    }

    /// Makes those of these members that wait succeed with `result`, without running. This is how a service shrinks.
    pub fn dismiss(&mut self, id: JobId, indexes: &[u32], result: &Json) {
        let count = self.member_count(id).unwrap_or(0);
        for &index in indexes.iter().filter(|index| **index < count) {
            let member = Member::new(id, index);
            let job = &self.jobs[id];
            match job.members.state(index) {
                MemberState::Backoff(until) => self.timers.cancel(until, Timer::Backoff(member)),
                MemberState::Ready => {
                    let key = QueueKey { priority: job.priority, job: id, index };
                    self.ready_queues.remove_member(job.ready_queue, key);
                }
                _ => continue,
            }
            self.finish(member, true, None);
            self.outbox.record(Record::Attempted(Attempt {
                member,
                agent_info: Default::default(),
                verdict: Verdict::Ran(Outcome::Succeeded(result.clone())),
                last: true,
                is_reused: false,
                retry_counts: RetryCounts::default(),
                retry_at: None,
            }));
        }
    }
}
