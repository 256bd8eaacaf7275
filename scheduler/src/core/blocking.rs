//! Frees a member once all that it needs has succeeded, and skips it once any of that has not.
//!
//! A change to a member that others need is only noted. The next round follows it up, from the member's state at that
//! time. So jobs may be admitted in any order, and skips spread through any number of jobs without recursion.

use std::collections::VecDeque;
use std::ops::Range;

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::job::{JobId, Member};

use super::tables::Effect;
use super::{AgentId, Cause, Core, Dependency, ExecutorId, MemberState, Record, Skip};

/// What the next round has to follow up.
#[derive(Default)]
pub(super) struct LinkAgenda {
    new_links: VecDeque<NewLinks>,
    outcomes: VecDeque<NewOutcomes>,
}

impl LinkAgenda {
    pub fn is_empty(&self) -> bool {
        self.new_links.is_empty() && self.outcomes.is_empty()
    }
}

/// A job's links to one earlier job, which have yet to catch up with that.
struct NewLinks {
    job: JobId,
    positions: Range<u32>,
    dependency: Dependency,
}

/// Members that may have come to their end.
struct NewOutcomes {
    job: JobId,
    members: Range<u32>,
    /// Where they ran, if they have only just done so.
    agent: Option<AgentId>,
}

impl Core {
    /// Says that an open-ended job gets no more members, as the job that feeds it has ended without success. It runs
    /// what it has, and does not succeed. A retry of either job opens it again.
    ///
    /// Does nothing if the feeder is open again, or to a job that is sealed, stopped or over.
    pub fn cut_short(&mut self, id: JobId, feeder: JobId) {
        if self.jobs.get(feeder).is_none() {
            self.skip_members_to_come(id, Cause::Job(feeder));
        }
    }

    pub(super) fn add_links(&mut self, id: JobId, dependency: Dependency) {
        let job = &self.jobs[id];
        let len = if job.is_open_ended { Link::OPEN_END } else { job.members.len() };
        let positions = self.links.add(id, len, &dependency);
        self.link_agenda.new_links.push_back(NewLinks { job: id, positions, dependency });
    }

    pub(super) fn remove_links(&mut self, id: JobId) {
        self.links.remove(id);
        self.link_agenda.new_links.retain(|new| new.job != id);
        self.homes.remove(id, 0..u32::MAX);
    }

    /// Call this when members have got a result, were dropped or were skipped. `executor` has their outputs.
    pub(super) fn note_outcomes(&mut self, job: JobId, members: Range<u32>, executor: Option<ExecutorId>) {
        self.calls.on_over(job, members.clone());
        if self.links.is_watched(job) {
            let agent = executor.map(|executor| self.executors[executor].agent.clone());
            self.link_agenda.outcomes.push_back(NewOutcomes { job, members, agent });
        }
    }

    pub(super) fn follow_links(&mut self) {
        while let Some(new) = self.link_agenda.new_links.pop_front() {
            self.catch_up(new);
        }
        while let Some(NewOutcomes { job, members, agent }) = self.link_agenda.outcomes.pop_front() {
            let effects = self.read_outcomes(job, members);
            self.apply(effects, agent.as_ref());
        }
    }

    fn catch_up(&mut self, NewLinks { job, positions, dependency }: NewLinks) {
        let earlier = dependency.job;
        let is_open = self.jobs.get(earlier).is_some();
        // As yet no link follows it, so its outcomes have no effects.
        if !self.links.is_watched(earlier) {
            self.links.begin_watching(earlier);
            if is_open {
                self.read_outcomes(earlier, 0..u32::MAX);
            } else {
                dependency.succeeded.iter().for_each(|run| _ = self.links.on_succeeded(earlier, run.clone()));
                dependency.succeeded.gaps(&(0..u32::MAX)).for_each(|gap| _ = self.links.on_failed(earlier, gap));
            }
        }
        let mut effects = self.links.watch(job, earlier, positions);
        if !is_open {
            effects.extend(self.links.on_ended(job, earlier, dependency.state == Some(State::Succeeded)));
        }
        self.apply(effects, None);
    }

    /// Tells the links which of these members of an open job have come to their end.
    fn read_outcomes(&mut self, id: JobId, members: Range<u32>) -> Vec<Effect> {
        let mut effects = Vec::new();
        for (run, state) in self.jobs[id].members.runs_in(members) {
            match state.outcome() {
                Some(true) => effects.extend(self.links.on_succeeded(id, run)),
                Some(false) => effects.extend(self.links.on_failed(id, run)),
                None => {}
            }
        }
        effects
    }

    /// Frees or skips the members that have waited for the whole of a job to which others of their job have links.
    pub(super) fn on_linked_job_ended(&mut self, id: JobId, state: State) {
        for dependant in self.links.dependants(id) {
            let effects = self.links.on_ended(dependant, id, state == State::Succeeded);
            self.apply(effects, None);
        }
    }

    /// `agent` has made what the members needed.
    fn apply(&mut self, effects: Vec<Effect>, agent: Option<&AgentId>) {
        for effect in effects {
            match effect {
                Effect::Broken(id, skip) => self.skip(id, &skip),
                Effect::Met(id, members) => {
                    // What many members need is soon on every host.
                    if let Some(agent) = agent.filter(|_| members.len() == 1 && self.jobs[id].follows_inputs) {
                        self.homes.set(Member::new(id, members.start), agent);
                    }
                    self.links.meet(id, &members);
                    self.unblock(id, members);
                }
            }
        }
    }

    /// Frees those of these members that are blocked, and have nothing left to wait for.
    pub(super) fn unblock(&mut self, id: JobId, members: Range<u32>) {
        if self.jobs.is_blocked(id) {
            return;
        }
        match self.links.satisfied(id, &members) {
            None => self.free(id, members),
            Some(satisfied) => satisfied.into_iter().for_each(|members| self.free(id, members)),
        }
    }

    fn free(&mut self, id: JobId, members: Range<u32>) {
        for run in self.jobs[id].members.blocked_runs_in(members) {
            if self.jobs[id].is_gated {
                self.stop_at_gate(id, run);
            } else if self.jobs[id].members.are_calls() {
                self.await_needs(id, run);
            } else {
                self.enqueue(id, run);
            }
        }
    }

    fn skip(&mut self, id: JobId, skip: &Skip) {
        for run in self.jobs[id].members.blocked_runs_in(skip.members.clone()) {
            self.jobs.set_state(id, run.clone(), MemberState::Skipped);
            self.outbox.record(Record::Skipped(id, skip.part(run.clone())));
            self.note_outcomes(id, run, None);
        }
        if skip.members.end == Link::OPEN_END {
            self.skip_members_to_come(id, skip.cause);
        }
    }

    fn skip_members_to_come(&mut self, id: JobId, cause: Cause) {
        if self.jobs.takes_members(id) {
            self.jobs.cut_short(id, State::Skipped);
            let members = self.jobs[id].members.len()..Link::OPEN_END;
            self.outbox.record(Record::Skipped(id, Skip { members, cause }));
        }
    }
}
