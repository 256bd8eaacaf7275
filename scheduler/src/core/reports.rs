//! What executors tell the core: results, and members that they give back.

use std::time::Duration;

use anagrammer_proto::job::{Member, Outcome};
use anagrammer_proto::lease::{LeaseId, Order, Report};
use anagrammer_proto::stream::Envelope;
use smallvec::SmallVec;

use super::lease::Phase;
use super::{Core, ExecutorId, Record, Verdict};

impl Core {
    pub(super) fn on_reports(&mut self, id: ExecutorId, envelope: Envelope<Report>) {
        let Some(executor) = self.executors.get_mut(&id) else { return };
        if *executor.incarnation.get_or_insert(envelope.sender) != envelope.sender {
            return self.lose_executor(id, "its executor died and was started again");
        }
        executor.note_heard(self.now);
        self.dirty.push(id);
        let mut changed = SmallVec::<[LeaseId; 4]>::new();
        for report in executor.stream.receive(envelope, self.now) {
            changed.extend(match report {
                Report::Began(lease) => self.on_began(lease),
                Report::Holding(members) => {
                    self.on_holding(id, members);
                    None
                }
                Report::Done { lease, member, micros, outcome } => {
                    self.on_done(id, lease, member, Duration::from_micros(micros), outcome)
                }
                Report::Returned { lease, members } => self.on_returned(id, lease, members),
                Report::Closed(lease) => self.leases.get_mut(&lease).map(|l| l.phase = Phase::Closed).and(Some(lease)),
            });
        }
        changed.dedup();
        changed.into_iter().for_each(|lease| self.sort_lease(lease));
    }

    fn on_began(&mut self, id: LeaseId) -> Option<LeaseId> {
        let lease = self.leases.get_mut(&id).filter(|lease| lease.phase == Phase::Launching)?;
        lease.phase = Phase::Open;
        let (executor, job) = (lease.executor, lease.first_job);
        if lease.unwanted {
            self.end_lease(id);
        }
        // The first order to cancel may have overtaken the grant.
        if self.jobs.get(&job).is_some_and(|open| open.stopped.is_some()) {
            self.order(executor, Order::Cancel(job));
        }
        Some(id)
    }

    fn on_done(
        &mut self,
        executor: ExecutorId,
        id: LeaseId,
        member: Member,
        took: Duration,
        outcome: Outcome,
    ) -> Option<LeaseId> {
        self.release(executor, id, member).then_some(())?;
        let request = &self.jobs[&member.job].job.request;
        if let Some(lease) = self.leases.get_mut(&id).filter(|_| !request.is_service && !request.needs_no_resources()) {
            lease.measure(&self.jobs[&member.job].job.spec, took);
        }
        if self.executors[&executor].quarantine {
            self.end_lease(id);
        }
        self.finish_attempt(executor, member, Verdict::Ran(outcome));
        Some(id)
    }

    fn on_returned(&mut self, executor: ExecutorId, id: LeaseId, mut members: Vec<Member>) -> Option<LeaseId> {
        members.retain(|member| self.release(executor, id, *member));
        self.requeue(&members);
        let lease = self.leases.get_mut(&id)?;
        if !members.is_empty() {
            lease.forget_pace();
        }
        lease.recalling = false;
        Some(id)
    }

    /// For members that one executor had, and never started.
    pub(super) fn requeue(&mut self, members: &[Member]) {
        for run in members.chunk_by(|a, b| Member::new(a.job, a.index + 1) == *b) {
            run.iter().for_each(|member| self.outbox.record(Record::Requeued(*member)));
            let Member { job, index: first } = run[0];
            self.enqueue(job, first..first + run.len() as u32);
        }
    }
}
