//! Brings rows into the processor's cache just before they are needed. Nothing here changes what the core decides.
//!
//! On a large cluster, a result's executor, lease and job were each last touched thousands of results ago, and waiting
//! for memory is most of what a placement costs. Handling one event after another pays for each miss in turn. A short
//! loop that only reads the rows of many events lets the processor wait for them all at once. A pointer in a row is
//! followed in a later loop, when the row has arrived.

use std::hint::black_box;

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::Report;

use super::{Core, Event};

/// How many events to look ahead: few enough that their rows stay in the nearest caches.
pub(super) const EVENTS_AHEAD: usize = 64;
/// The later reports of a long message are about the same few leases and jobs.
const REPORTS_AHEAD: usize = 4;

impl Core {
    pub(super) fn prefetch_for_events(&self, events: &[Event]) {
        let messages = events.iter().filter_map(|event| match event {
            Event::Reports(executor, envelope) => Some((*executor, &envelope.items)),
            _ => None,
        });
        let reports = messages.clone().flat_map(|(_, reports)| reports.iter().take(REPORTS_AHEAD));
        let results = reports.filter_map(|report| match report {
            Report::Done { lease, member, .. } => Some((*lease, *member)),
            _ => None,
        });
        let executors = messages.filter_map(|(id, _)| self.executors.get(id));
        executors.clone().for_each(|executor| executor.prefetch());
        results.clone().filter_map(|(lease, _)| self.leases.get(lease)).for_each(|lease| lease.prefetch());
        self.prefetch_members(results.map(|(_, member)| member));
        executors.for_each(|executor| executor.prefetch_pointers());
    }

    /// For the jobs that the idle leases are about to get.
    pub(super) fn prefetch_for_dispatch(&self) {
        for (id, pool) in self.leases.idle_pools() {
            self.prefetch_members(self.ready_queues[id].members.firsts().take(pool.idle.len()));
        }
    }

    fn prefetch_members(&self, members: impl Iterator<Item = Member> + Clone) {
        let jobs = members.filter_map(|member| Some((self.jobs.get(member.job)?, member.index)));
        for (job, _) in jobs.clone() {
            black_box((job.backoff, job.name.len(), job.ready_queue, job.stopped, job.environment.is_some()));
        }
        for (job, index) in jobs {
            black_box((job.members.state(index), job.spec.text().bytes().next()));
        }
    }
}
