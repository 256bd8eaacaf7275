//! What executors tell the core: results, and members that they give back.

use anagrammer_proto::job::{Member, Outcome};
use anagrammer_proto::lease::{LeaseId, Order, Report};
use anagrammer_proto::stream::Envelope;

use super::tables::Phase;
use super::{Core, ExecutorId, Verdict};

impl Core {
    pub(super) fn on_reports(&mut self, executor: ExecutorId, envelope: Envelope<Report>) {
        if self.executors.get(executor).is_none() {
            return;
        }
        let Some(reports) = self.executors.receive(executor, envelope, self.now) else {
            return self.lose_executor(executor, "its executor died and was started again");
        };
        for report in reports {
            match report {
                Report::Began(lease) => self.on_began(lease),
                Report::Done { lease, member, micros, outcome } => {
                    self.on_done(executor, lease, member, micros, outcome)
                }
                Report::Returned { lease, members } => self.on_returned(executor, lease, members),
                Report::Closed(lease) => self.on_closed(lease),
                Report::Holding(members) => self.on_holding(executor, &members),
                Report::Memory(usage) => self.on_memory_use(executor, usage),
            }
        }
    }

    fn on_began(&mut self, id: LeaseId) {
        let Some(lease) = self.leases.get(id).filter(|lease| lease.phase == Phase::Launching) else { return };
        if let Some(job) = lease.first_job {
            // The first order to cancel may have overtaken the grant.
            if self.stops_running_members(job) {
                self.executors.order(lease.executor(), Order::Cancel(job));
            }
            self.restart_delay(job);
        }
        self.leases.update(id, |lease| lease.phase = Phase::Open);
        if self.leases[id].is_unwanted {
            self.end_leases([id]);
        }
    }

    fn on_done(&mut self, executor: ExecutorId, id: LeaseId, member: Member, micros: u64, outcome: Outcome) {
        if !self.unassign(executor, id, member) {
            return;
        }
        if let Some(lease) = self.leases.get(id) {
            // A lease whose pace is unknown is sent nothing ahead.
            let request = &self.ready_queues[lease.ready_queue()].request;
            if request.allows_sending_ahead() && !self.jobs.limits(member.job).decides_each_start() {
                self.leases.update(id, |lease| lease.measure(micros));
            }
            if self.durations.are_measured {
                self.leases.update(id, |lease| lease.running_since = self.now);
                self.durations.measure(member, micros, &outcome);
            }
            if self.executors[executor].is_quarantine {
                self.end_leases([id]);
            }
        }
        self.finish_attempt(executor, member, Verdict::Ran(outcome));
    }

    fn on_returned(&mut self, executor: ExecutorId, id: LeaseId, mut members: Vec<Member>) {
        members.retain(|member| self.unassign(executor, id, *member));
        self.requeue(&members);
        if self.leases.get(id).is_some() {
            self.leases.update(id, |lease| {
                lease.is_recalling = false;
                if !members.is_empty() {
                    lease.forget_pace();
                }
            });
        }
    }

    fn on_closed(&mut self, id: LeaseId) {
        if self.leases.get(id).is_some() {
            self.leases.update(id, |lease| lease.phase = Phase::Closed);
        }
    }

    /// An adopted executor has listed all that it still has. The rest never reached it.
    fn on_holding(&mut self, executor: ExecutorId, holding: &[Member]) {
        let never_arrived = self.take_back(executor, |member, _| !holding.contains(&member));
        self.requeue(&never_arrived);
    }
}
