//! Changes what an open job asks for, or holds it. Its waiting members move, and its running ones are left to finish.

use std::collections::BTreeSet;
use std::sync::Arc;

use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::resources::Resources;

use super::{Conflict, Core, Record, ResourceRequest};

/// What to change about a job. A field that is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobChange {
    /// Lower runs first.
    pub priority: Option<i32>,
    /// The named queue.
    pub queue: Option<Arc<str>>,
    /// What each member needs.
    pub resources: Option<Resources>,
    /// The most members that run at once, or 0 for no limit.
    pub max_running: Option<u32>,
}

impl Core {
    /// Changes a job for all of its members that have yet to start. It keeps its place in the order of arrival.
    ///
    /// A job that needs no resources keeps that and its queue. The change is still recorded, for its steps to inherit.
    pub fn update(&mut self, id: JobId, change: JobChange) -> Result<(), Conflict> {
        if !self.jobs.is_active(id) {
            return Err(Conflict::Over(id));
        }
        let priority = change.priority.unwrap_or(self.jobs[id].priority);
        let mut request = self.request_of(id).clone();
        if !request.needs_no_resources() {
            request.queue = change.queue.clone().unwrap_or(request.queue);
            request.resources = change.resources.unwrap_or(request.resources);
        }
        if let Some(resources) = change.resources {
            self.sizes.set_asked(id, resources.mebibytes());
        }
        if let Some(most) = change.max_running {
            self.jobs.set_max_running(id, Some(most).filter(|most| *most > 0));
        }
        request.only_for = self.jobs.limits(id).holder(id);
        self.move_job(id, priority, &request);

        for lease in self.leases_of_job(id) {
            self.recall(lease, 0);
            self.count_lease_as(lease, id);
            if self.resources_of(&self.leases[lease]) != request.resources {
                self.end_leases([lease]);
            }
        }
        self.recall_less_urgent(priority);
        self.enforce_rule(&request.queue);
        self.enforce_max_running(id);
        self.demand.has_capacity_changed = true;
        self.outbox.record(Record::Updated(id, change));
        Ok(())
    }

    /// Keeps the members of a job and of its children from starting, or lets them again. Those that run go on.
    pub fn set_held(&mut self, id: JobId, is_held: bool) -> Result<(), Conflict> {
        if !self.jobs.is_active(id) {
            return Err(Conflict::Over(id));
        }
        if let Some(parent) = self.jobs.parent(id) {
            return Err(Conflict::Step { job: id, parent });
        }
        if self.request_of(id).is_held != is_held {
            self.hold_with_children(id, is_held);
            self.outbox.record(Record::Held { job: id, is_held });
        }
        Ok(())
    }

    fn hold_with_children(&mut self, id: JobId, is_held: bool) {
        let priority = self.jobs[id].priority;
        self.move_job(id, priority, &ResourceRequest { is_held, ..self.request_of(id).clone() });
        if is_held {
            self.leases_of_job(id).into_iter().for_each(|lease| self.recall(lease, 0));
        } else {
            self.recall_less_urgent(priority);
        }
        for child in Vec::from_iter(self.jobs.children(id)) {
            self.hold_with_children(child, is_held);
        }
    }

    /// Gives an open job's next members another spec. This is not recorded: it is for what follows from a change that is.
    pub fn set_spec(&mut self, id: JobId, spec: Json) {
        if self.jobs.get(id).is_some() {
            self.jobs.set_spec(id, spec);
        }
    }

    /// Moves the job, with its ready members, to this priority in the ready queue of this request.
    pub(super) fn move_job(&mut self, id: JobId, priority: i32, request: &ResourceRequest) {
        let former = self.jobs[id].ready_queue;
        let ready = self.ready_queues.remove_job(former, self.jobs[id].priority, id);
        self.jobs.set_place(id, self.ready_queues.join(request), priority);
        self.ready_queues.leave(former);
        for indexes in ready {
            self.enqueue(id, indexes);
        }
    }

    /// The leases that have members of the job, or that count against its limits.
    fn leases_of_job(&self, id: JobId) -> BTreeSet<LeaseId> {
        let mut leases = BTreeSet::from_iter(self.ready_queues.leases_of(id));
        for executor in self.jobs[id].members.executors() {
            let assignments = self.executors[executor].assignments.iter();
            leases.extend(assignments.filter(|(member, _)| member.job == id).map(|(_, lease)| lease));
        }
        // A member can outlive its lease.
        leases.retain(|lease| self.leases.get(*lease).is_some());
        leases
    }

    /// Counts the lease against the job's owner, and its present queue and limits. Its resources stay what they are.
    pub(super) fn count_lease_as(&mut self, lease: LeaseId, job: JobId) {
        let of_job = self.request_of(job);
        let request = ResourceRequest {
            queue: of_job.queue.clone(),
            owner: of_job.owner.clone(),
            only_for: of_job.only_for,
            ..(*self.ready_queues[self.leases[lease].ready_queue()].request).clone()
        };
        let ready_queue = self.ready_queues.join(&request);
        self.hand_over(lease, ready_queue);
        self.ready_queues.leave(ready_queue);
    }
}
