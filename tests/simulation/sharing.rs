//! Users who change, hold and remove jobs, and the audit of that and of fair turns.

use std::collections::BTreeSet;
use std::sync::Arc;

use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::core::{JobChange, Record, ResourceRequest};
use rand::RngExt;

use crate::audit::Audit;
use crate::users::{CAPPED_QUEUE, Request};
use crate::world::{Step, World};

#[derive(Default)]
pub struct Sharing {
    held: BTreeSet<JobId>,
    pub removed: BTreeSet<JobId>,
    /// The owners that have ever been handed a member.
    known_owners: BTreeSet<Arc<str>>,
    /// The jobs whose use the scheduler cannot have forgotten, as they have stayed in their queue since their last start.
    pub served: BTreeSet<JobId>,
}

impl World {
    pub fn update_job(&mut self, id: JobId) {
        let Some(audited) = self.audit.jobs.get(&id) else { return };
        let has_needs = !audited.job.request.needs_no_resources();
        let gpus = audited.job.request.resources.whole_gpus() as f64;
        let random = &mut self.random;
        let queue = ["default", CAPPED_QUEUE][random.random_range(0..2)];
        let resources = Resources::new([0.5, 1.0, 2.0][random.random_range(0..3)], 128.0, gpus);
        let change = JobChange {
            priority: random.random_bool(0.4).then(|| random.random_range(0..2)),
            queue: (has_needs && random.random_bool(0.4)).then(|| queue.into()),
            resources: (has_needs && random.random_bool(0.4)).then_some(resources),
            max_running: random.random_bool(0.4).then(|| random.random_range(0..3)),
        };
        _ = self.scheduler.as_mut().unwrap().core.update(id, change);
    }

    pub fn hold(&mut self, id: JobId) {
        if self.scheduler.as_mut().unwrap().core.set_held(id, true).is_ok() {
            self.within(8000, Step::Request(Request::Release(id)));
        }
    }

    /// It is asked for until it is stored.
    pub fn release(&mut self, id: JobId) {
        _ = self.scheduler.as_mut().unwrap().core.set_held(id, false);
        if self.audit.sharing.held.contains(&id) {
            self.within(2000, Step::Request(Request::Release(id)));
        }
    }

    pub fn remove(&mut self, id: JobId) {
        for id in self.store.remove(&[id]).unwrap_or_default() {
            self.audit.check_ending(id);
            self.audit.sharing.removed.insert(id);
            self.audit.totals.count("jobs removed", 1);
        }
    }
}

impl Audit {
    pub fn note_for_sharing(&mut self, record: &Record) {
        match record {
            Record::Updated(id, change) => {
                self.totals.count("updates", 1);
                self.sharing.served.remove(id);
                let job = &mut self.job(*id).job;
                job.priority = change.priority.unwrap_or(job.priority);
                job.request.queue = change.queue.clone().unwrap_or(job.request.queue.clone());
                job.request.resources = change.resources.unwrap_or(job.request.resources);
                if let Some(most) = change.max_running {
                    job.limits.max_running = (most > 0).then_some(most);
                }
            }
            Record::Held { job, is_held: true } => {
                self.totals.count("holds", 1);
                assert!(self.sharing.held.insert(*job), "job {job} had lost its hold");
            }
            Record::Held { job, is_held: false } => {
                assert!(self.sharing.held.remove(job), "job {job} was held again after its release");
            }
            Record::Ended(job, _) => _ = self.sharing.held.remove(job),
            Record::Reopened(job) | Record::MembersReopened { job, .. } | Record::Unskipped { job, .. } => {
                assert!(!self.sharing.removed.contains(job), "job {job} comes back after its removal");
                self.sharing.served.remove(job);
            }
            _ => {}
        }
    }

    pub fn is_held(&self, id: JobId) -> bool {
        self.sharing.held.contains(&id) || self.jobs[&id].job.parent.is_some_and(|parent| self.is_held(parent))
    }

    /// A member of the job is being handed out. Once it has had one, it gets none while a new owner waits for such a slot.
    pub fn check_turn(&mut self, id: JobId) {
        assert!(!self.is_held(id), "job {id} starts a member while it is held");
        let own = &self.jobs[&id];
        let owner = own.job.request.owner.clone();
        let rivals = self.jobs.iter().filter(|(other_id, other)| {
            let request = ResourceRequest { owner: owner.clone(), ..other.job.request.clone() };
            let waits = other.job.items.count() > 0 && other.ended.is_none();
            waits && other.job.request.owner != owner && request == own.job.request && self.is_rival(**other_id, own)
        });
        let mut has_passed_one = false;
        for (other_id, other) in rivals {
            let is_new = !self.sharing.known_owners.contains(&other.job.request.owner);
            assert!(!is_new || !self.sharing.served.contains(&id), "job {id} takes the turn of job {other_id}");
            has_passed_one |= *other_id < id;
        }
        self.totals.count("turns before another owner's earlier job", has_passed_one.into());
        self.sharing.known_owners.insert(owner);
        self.sharing.served.insert(id);
    }
}
