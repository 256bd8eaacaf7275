//! Finds the job that keeps another from starting, on agents that are large enough for it.

use anagrammer_proto::job::JobId;
use anagrammer_proto::lease::LeaseId;

use super::{Core, Waiting};

impl Core {
    /// The reservation that keeps the job off resources which are free.
    pub(super) fn reservation_in_the_way(&self, job: JobId) -> Option<Waiting> {
        let request = self.request_of(job);
        self.reserved_agents().find_map(|(id, _)| {
            let agent = self.agents.get(id).filter(|agent| request.suits(id, &agent.info))?;
            let earlier = self.reserved_against(id, self.jobs[job].ready_queue)?;
            let would_fit = request.resources.fits_in(self.unleased(id));
            would_fit.then(|| Waiting::Reserved { job: earlier, host: agent.info.host.clone() })
        })
    }

    /// The job that has the most of the gpus or memory which this one lacks, on the agent where it is likeliest to run.
    pub(super) fn job_in_the_way(&self, job: JobId) -> Option<Waiting> {
        let request = self.request_of(job);
        let reserved = self.reserved_agents().find(|(_, holder)| *holder == self.jobs[job].ready_queue);
        let agent = reserved.map(|(id, _)| id).or_else(|| {
            self.agents.fitting(request).map(|(id, _)| id).find(|id| self.leases_on(id).next().is_some())
        })?;
        let lacking = request.resources - self.unleased(agent);
        if lacking.is_only_cpus() {
            return None;
        }
        let lacks_gpus = lacking.whole_gpus() > 0;
        let amount = |id: &LeaseId| {
            let [_, mem, gpus] = self.resources_of(&self.leases[*id]).thousandths();
            if lacks_gpus { gpus } else { mem }
        };
        let holders = self.leases.on_agent(agent).filter(|id| self.leases[*id].assigned > 0 && amount(id) > 0);
        let largest = holders.max_by_key(amount)?;
        let executor = &self.executors[self.leases[largest].executor()];
        Some(Waiting::Occupied {
            wanted: request.resources,
            job: executor.assignments.first_job_of(largest).filter(|other| *other != job)?,
            resource: if lacks_gpus { "gpus" } else { "memory" },
            host: executor.agent_info.host.clone(),
        })
    }
}
