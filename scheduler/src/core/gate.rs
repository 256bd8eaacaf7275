//! A gated job's member does not queue when it comes free. It waits at the gate until the driver lets it
//! through, or gives it an earlier result to reuse.

use std::ops::Range;
use std::sync::Arc;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};

use super::{AgentInfo, Attempt, Core, MemberState, Record, RetryCounts, Verdict};

impl Core {
    pub(super) fn stop_at_gate(&mut self, job: JobId, members: Range<u32>) {
        self.jobs.set_state(job, members.clone(), MemberState::Gated);
        self.outbox.record(Record::Gated { job, members });
    }

    /// Queues those of these members that wait at the gate.
    pub fn let_through(&mut self, id: JobId, members: Range<u32>) {
        let Some(job) = self.jobs.get(id) else { return };
        for (run, state) in job.members.runs_in(members) {
            if state == MemberState::Gated {
                self.enqueue(id, run);
            }
        }
    }

    /// Makes a member at the gate succeed without running, with the result of an earlier run on `host`. Says whether
    /// it was at the gate.
    pub fn reuse(&mut self, member: Member, host: &str, result: Json) -> bool {
        let Some(job) = self.jobs.get(member.job) else { return false };
        if member.index >= job.members.len() || job.members.state(member.index) != MemberState::Gated {
            return false;
        }
        let is_race = job.is_race;
        self.finish(member, true, None);
        self.homes.remove(member.job, member.index..member.index + 1);
        self.outbox.record(Record::Attempted(Attempt {
            member,
            agent_info: Arc::new(AgentInfo { host: host.into(), ..AgentInfo::default() }),
            verdict: Verdict::Ran(Outcome::Succeeded(result)),
            last: true,
            is_reused: true,
            retry_counts: RetryCounts::default(),
            retry_at: None,
        }));
        if is_race {
            self.stop(member.job, State::Succeeded);
        }
        self.halt_if_due(member.job, true);
        true
    }
}
