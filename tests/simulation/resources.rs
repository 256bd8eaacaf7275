//! The promises about gpus, and about what a job that waits keeps others from using.

use std::collections::BTreeSet;

use anagrammer_proto::job::JobId;
use anagrammer_scheduler::core::{Core, Waiting};

use crate::audit::Audit;
use crate::world::World;

/// How many gpus each host has that has any cpus.
pub const GPUS: u8 = 2;

impl World {
    /// Members that run at once on a worker have different gpus, and as many as they asked for.
    pub fn check_gpus(&mut self) {
        for worker in &self.workers {
            // An executor that has been given up may go on for a while, on gpus that are another's by now.
            let trusted = worker.executors.iter().filter(|(id, _)| !self.audit.is_excused(**id));
            let mut used = BTreeSet::new();
            for work in trusted.flat_map(|(_, executor)| executor.running()) {
                let asked = self.audit.jobs[&work.member.job].job.request.resources.whole_gpus();
                assert_eq!(work.gpus.len(), asked, "{work:?} has the wrong number of gpus");
                assert!(work.gpus.iter().all(|gpu| used.insert(gpu)), "{work:?} shares a gpu");
            }
            self.audit.totals.count("steps with all of a host's gpus in use", (used.len() == usize::from(GPUS)).into());
        }
    }
}

impl Audit {
    /// To be called just after the core has decided.
    pub fn check_reservations(&mut self, core: &Core) {
        for id in Vec::from_iter(self.jobs.keys().copied()) {
            match core.waiting(id) {
                Some(Waiting::Reserved { job, host }) if self.is_childless(id) => {
                    self.totals.count("rounds with a job kept off a reserved host", 1);
                    assert!(core.waiting(job).is_some(), "{host} is reserved for job {job}, which does not wait");
                    assert!(!self.could_share(core, &host, id, job), "job {job} keeps job {id} off idle cpus");
                }
                Some(Waiting::Occupied { job, resource: "gpus", .. }) => {
                    self.totals.count("rounds with a job that waits for gpus", 1);
                    assert!(self.jobs[&job].job.request.resources.whole_gpus() > 0, "job {job} has no gpus");
                }
                _ => {}
            }
        }
    }

    /// Otherwise the reason why it waits may be a child's.
    fn is_childless(&self, id: JobId) -> bool {
        self.jobs.values().all(|other| other.job.parent != Some(id))
    }

    /// Whether the first job lacks only gpus on the host, and would still if the later one started there.
    fn could_share(&self, core: &Core, host: &str, later: JobId, first: JobId) -> bool {
        let later = self.jobs[&later].job.request.resources;
        let [cpus, mem, gpus] = (self.jobs[&first].job.request.resources + later).amounts();
        let mut there = core.agents().into_iter().filter(|agent| agent.host == host);
        later.whole_gpus() == 0
            && there.all(|agent| {
                agent.cpus_in_use + cpus <= agent.cpus
                    && agent.mem_in_use + mem <= agent.mem
                    && agent.gpus_in_use + gpus > agent.gpus
            })
    }
}
