//! The promises about what members need: none starts before that has succeeded, and none is skipped without cause.
//!
//! This knows the links one edge at a time, and shares no logic with the core.

use std::ops::Range;

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_scheduler::core::{Awaited, Cause, Skip};

use crate::audit::Audit;

/// What a job was submitted to wait for.
#[derive(Clone)]
pub struct Earlier {
    pub job: JobId,
    pub awaited: Awaited,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Member(Member),
    Success(JobId),
    End(JobId),
}

impl Audit {
    fn needs(&self, member: Member) -> Vec<Need> {
        let mut needs = Vec::new();
        for Earlier { job, awaited, links } in &self.jobs[&member.job].after {
            let mut linked = Vec::new();
            for link in links.iter().filter(|link| link.members.contains(&member.index)) {
                let offset = (member.index - link.members.start) as usize;
                let needed = link.needs.clone().enumerate().filter(|(at, _)| !link.pairwise || *at == offset);
                linked.extend(needed.map(|(_, index)| Need::Member(Member::new(*job, index))));
            }
            // A member that a job has grown by, as a service does, need not wait for an earlier job that has links.
            let has_grown = member.index >= self.jobs[&member.job].linked_members && !links.is_empty();
            match awaited {
                Awaited::End => needs.push(Need::End(*job)),
                Awaited::Success if linked.is_empty() && !has_grown => needs.push(Need::Success(*job)),
                _ => needs.extend(linked),
            }
        }
        needs
    }

    fn is_met(&self, need: Need) -> bool {
        match need {
            Need::Member(member) => self.members.get(&member).is_some_and(|audited| audited.result == Some(true)),
            Need::Success(job) => self.jobs[&job].ended == Some(State::Succeeded),
            Need::End(job) => self.jobs[&job].has_ever_ended,
        }
    }

    /// Whether nothing but a retry can meet it.
    fn is_broken(&self, need: Need) -> bool {
        match need {
            _ if self.is_met(need) => false,
            Need::Member(member) => {
                let job = &self.jobs[&member.job];
                let is_over = job.is_stopped || job.ended.is_some();
                self.members.get(&member).map_or(is_over, |audited| {
                    let is_left_out = is_over || audited.is_dropped || audited.skipped_for.is_some();
                    audited.result.is_some() || (is_left_out && !audited.is_assigned)
                })
            }
            Need::Success(job) => self.jobs[&job].ended.is_some(),
            Need::End(_) => false,
        }
    }

    /// The member is about to be handed out, or offered at its job's gate.
    pub fn check_needs(&mut self, member: Member) {
        let needs = self.needs(member);
        let unmet = needs.iter().find(|need| !self.is_met(**need));
        assert!(unmet.is_none(), "{member:?} has not waited for {unmet:?}");
        let is_early = |need: &Need| matches!(need, Need::Member(other) if self.jobs[&other.job].ended.is_none());
        let follows_failure = |need: &Need| matches!(need, Need::End(job) if !self.is_met(Need::Success(*job)));
        let counts = [needs.iter().any(is_early), needs.iter().any(follows_failure)];
        self.totals.count("members that start before an earlier job ends", counts[0].into());
        self.totals.count("members that start after a failed job", counts[1].into());
    }

    pub fn gated(&mut self, id: JobId, members: Range<u32>) {
        assert!(self.jobs[&id].job.is_gated, "job {id} has no gate");
        for member in members.map(|index| Member::new(id, index)) {
            self.check_needs(member);
            let audited = self.members.entry(member).or_default();
            assert!(audited.result.is_none() && !audited.is_assigned, "{member:?} is offered though it has run");
        }
    }

    pub fn skipped(&mut self, id: JobId, skip: &Skip) {
        if skip.members.end == Link::OPEN_END {
            let need = need_of(skip, skip.members.start);
            assert!(self.awaits_seal(id) && self.is_broken(need), "job {id} is cut short without cause");
            self.totals.count("jobs cut short", 1);
            return self.job(id).cut_short_for = Some(need);
        }
        for index in skip.members.clone() {
            let member = Member::new(id, index);
            let need = need_of(skip, index);
            // After a restart or a retry, the core cannot tell a member that the job has grown by from the others.
            let has_grown = index >= self.jobs[&id].linked_members && matches!(need, Need::Success(_));
            let has_cause = (has_grown || self.needs(member).contains(&need)) && self.is_broken(need);
            assert!(has_cause, "{member:?} is skipped for {need:?}, which is no cause");
            let audited = self.members.entry(member).or_default();
            assert!(audited.runs.is_empty() && audited.result.is_none(), "{member:?} is skipped though it has run");
            assert!(audited.skipped_for.replace(need).is_none(), "{member:?} is skipped twice");
            self.totals.count("members skipped", 1);
        }
    }

    /// A retry of an earlier job has opened the job, and left it these skips.
    pub fn unskipped(&mut self, id: JobId, left: &[Skip]) {
        assert!(!self.jobs[&id].is_stopped, "job {id} comes back though it was stopped");
        let is_left = |index| left.iter().any(|skip| skip.members.contains(&index));
        if !is_left(Link::OPEN_END - 1) {
            self.job(id).cut_short_for = None;
        }
        for index in (0..self.jobs[&id].job.items.count()).filter(|index| !is_left(*index)) {
            let member = Member::new(id, index);
            let Some(need) = self.members.get_mut(&member).and_then(|audited| audited.skipped_for.take()) else {
                continue;
            };
            // Jobs are opened in order of id, and one may be stopped again as it is.
            let (Need::Member(Member { job: earlier, .. }) | Need::Success(earlier) | Need::End(earlier)) = need;
            let is_stopped_again = self.jobs[&earlier].is_stopped && self.jobs[&earlier].ended.is_none();
            let is_retried = earlier > id || is_stopped_again || !self.is_broken(need);
            assert!(is_retried, "{member:?} comes back, though {need:?} is not retried");
            self.totals.count("skipped members brought back", 1);
        }
        self.job(id).ended = None;
    }

    /// At the end, whatever was skipped for something that has since been retried must have come back.
    pub fn check_skips(&self, id: JobId) {
        let job = &self.jobs[&id];
        let members = self.members.range(Member::new(id, 0)..=Member::new(id, u32::MAX));
        for need in members.filter_map(|(_, member)| member.skipped_for).chain(job.cut_short_for) {
            assert!(job.was_ever_stopped || self.is_broken(need), "job {id} is still skipped for {need:?}");
        }
    }
}

fn need_of(skip: &Skip, index: u32) -> Need {
    match skip.cause {
        Cause::Job(job) => Need::Success(job),
        Cause::Member(member) => Need::Member(member),
        Cause::Pairwise(first) => Need::Member(Member::new(first.job, first.index + index - skip.members.start)),
    }
}
