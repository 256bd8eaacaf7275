//! Where waiting members' inputs are. A member's **home** is the agent that ran the last member that it needed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anagrammer_proto::job::{JobId, Member};

use crate::core::AgentId;

#[derive(Default)]
pub struct Homes {
    by_member: BTreeMap<Member, AgentId>,
    by_agent: BTreeSet<(AgentId, Member)>,
}

impl Homes {
    pub fn get(&self, member: Member) -> Option<&AgentId> {
        self.by_member.get(&member)
    }

    pub fn set(&mut self, member: Member, agent: &AgentId) {
        if let Some(former) = self.by_member.insert(member, agent.clone()) {
            self.by_agent.remove(&(former, member));
        }
        self.by_agent.insert((agent.clone(), member));
    }

    pub fn remove(&mut self, job: JobId, indexes: Range<u32>) {
        let members = Member::new(job, indexes.start)..Member::new(job, indexes.end);
        for (member, agent) in self.by_member.extract_if(members, |_, _| true) {
            self.by_agent.remove(&(agent, member));
        }
    }

    /// Those of these members whose home this is, in order.
    pub fn at(&self, agent: &AgentId, job: JobId, indexes: Range<u32>) -> impl Iterator<Item = u32> + use<'_> {
        let key = |index| (agent.clone(), Member::new(job, index));
        self.by_agent.range(key(indexes.start)..key(indexes.end)).map(|(_, member)| member.index)
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.by_member.keys().copied()
    }
}
