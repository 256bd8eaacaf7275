//! What the core shows of its queues and its agents.

use std::collections::BTreeSet;

use anagrammer_proto::api::{AgentView, GoneHost, QueueView, ShareView};
use anagrammer_proto::host::PILOT_ATTRIBUTE;
use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

use super::{AgentId, Core, DEFAULT_QUEUE, Rule};

const GONE_HOSTS_KEPT: usize = 100;

impl Core {
    /// Every queue that has a rule or work, and the default one, in order of name.
    pub fn queues(&self) -> Vec<QueueView> {
        let mut names = BTreeSet::from([DEFAULT_QUEUE]);
        let all = self.ready_queues.named();
        let listed = all.iter().filter(|(_, named)| named.rule.is_some() || named.ready_queues > 0);
        names.extend(listed.map(|(name, _)| &**name));
        let all_use = self.all_use();
        let view = |name: &str| {
            let Rule { cap, backlog, paused, weight } = self.rule(name);
            let leases = all.get(name).into_iter().flat_map(|named| &named.leases);
            let running = leases.filter(|lease| self.leases[**lease].assigned > 0).count() as u64;
            let share = all.get(name).map_or(0.0, |named| named.recent_use.average() / all_use);
            QueueView { name: name.into(), cap, backlog, paused, weight, share, queued: self.queued_in(name), running }
        };
        names.into_iter().map(view).collect()
    }

    /// Every agent that has any capacity, in no particular order.
    pub fn agents(&self) -> Vec<AgentView> {
        let mut views = Vec::new();
        for (id, agent) in self.agents.iter().filter(|(_, agent)| agent.capacity != Resources::NONE) {
            let in_use: Resources = self.leases_on(id).map(|lease| self.resources_of(lease)).sum();
            let [cpus_in_use, mem_in_use, gpus_in_use] = in_use.amounts();
            let [cpus, mem, gpus] = agent.capacity.amounts();
            views.push(AgentView {
                id: id.name.to_string(),
                host: agent.info.host.to_string(),
                cpus,
                mem,
                gpus,
                cpus_in_use,
                mem_in_use,
                mem_measured: self.pressure.on(id).used as f64,
                gpus_in_use,
                leases: self.leases.on_agent(id).count(),
                drained: self.is_drained(id),
                away: agent.is_away,
                ends: agent.info.lifetime.map(|lifetime| lifetime.ends.rfc3339()),
                attributes: agent.info.attributes.clone(),
            });
        }
        views
    }

    /// Each owner's part in each queue, for those that have work or have had some lately.
    pub fn shares(&self) -> Vec<ShareView> {
        let all_use = self.all_use();
        let queues = self.ready_queues.named();
        let views = queues.shares().map(|(queue, share)| ShareView {
            queue: queue.into(),
            owner: share.owner.to_string(),
            share: share.recent_use.average() / all_use,
        });
        views.collect()
    }

    /// It is at least 1, so that a trace of use is not shown as all of it.
    fn all_use(&self) -> f64 {
        self.ready_queues.named().iter().map(|(_, named)| named.recent_use.average()).sum::<f64>().max(1.0)
    }

    /// The service jobs that have a copy waiting to start.
    pub fn waiting_services(&self) -> Vec<JobId> {
        let queues = self.ready_queues.iter().filter(|(_, queue)| queue.request.is_service);
        queues.flat_map(|(_, queue)| queue.members.firsts()).map(|member| member.job).collect()
    }

    /// The last hosts to go, newest first, each with the time.
    pub fn gone_hosts(&self) -> impl Iterator<Item = &(Time, GoneHost)> {
        self.gone_hosts.iter()
    }

    /// To be called before the agent is forgotten.
    pub(super) fn note_gone(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get(id).filter(|agent| agent.capacity != Resources::NONE) else { return };
        let gone = GoneHost {
            host: agent.info.host.to_string(),
            pilot: agent.info.attributes.get(PILOT_ATTRIBUTE).cloned(),
            when: self.now.rfc3339(),
            lost: !self.drains.leaving.contains(id),
        };
        self.gone_hosts.push_front((self.now, gone));
        self.gone_hosts.truncate(GONE_HOSTS_KEPT);
    }
}
