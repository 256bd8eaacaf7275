//! Starts a member on the host that has its inputs, if that costs nothing.
//!
//! No slot ever waits for this. It only decides which of the free slots a member gets, and which of a job's next
//! members a slot gets.

use anagrammer_proto::lease::LeaseId;

use super::tables::QueueKey;
use super::{AgentId, Core, MemberState};

/// How far past a job's first ready member a slot may look. So that member is passed over at most this often.
const LOOKAHEAD: u32 = 1024;
/// How many members that are at home, but not ready, it may pass on the way.
const MOST_TRIED: usize = 16;

impl Core {
    /// A lease on the member's home that passes this test.
    pub(super) fn lease_at_home(&self, key: QueueKey, is_usable: impl Fn(&LeaseId) -> bool) -> Option<LeaseId> {
        self.leases.on_agent(self.homes.get(key.member())?).find(is_usable)
    }

    /// The member for a slot on this agent: the head of the queue, unless that has another home and one soon after it
    /// in the same job has this one.
    pub(super) fn member_for(&self, agent: &AgentId, head: QueueKey) -> QueueKey {
        if self.homes.get(head.member()).is_none_or(|home| home == agent) {
            return head;
        }
        let members = &self.jobs[head.job].members;
        let at_home = self.homes.at(agent, head.job, head.index..head.index.saturating_add(LOOKAHEAD));
        let ready = at_home.take(MOST_TRIED).find(|index| members.state(*index) == MemberState::Ready);
        ready.map_or(head, |index| QueueKey { index, ..head })
    }
}
