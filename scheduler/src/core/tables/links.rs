//! What the members of open jobs still need of other jobs' members.
//!
//! A member has one unmet need for each of its links that is not yet met, and one for each job that it waits for as a
//! whole. All of this follows from the links and from the earlier members' states, so none of it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anagrammer_proto::api::Link;
use anagrammer_proto::job::{JobId, Member};
use rangemap::RangeSet;

use super::link_index::{LinkId, LinkIndex, blocks};
use super::need_counts::NeedCounts;
use crate::core::dependency::overlap;
use crate::core::{Awaited, Cause, Dependency, Skip};

/// What follows for a job from the outcome of something that it needs.
pub enum Effect {
    /// These members have one unmet need less.
    Met(JobId, Range<u32>),
    /// These members' need will not be met.
    Broken(JobId, Skip),
}

/// A job whose members wait for others.
#[derive(Default)]
struct Dependant {
    unmet: NeedCounts,
    links: Vec<OpenLink>,
    /// For each job that it has links to, its members that wait for all of that job instead.
    unlinked: BTreeMap<JobId, Vec<Range<u32>>>,
}

struct OpenLink {
    earlier: JobId,
    link: Link,
    /// Unless it is pairwise: how many of its blocks have members that have yet to succeed.
    unmet_blocks: u32,
}

/// A job, open or not, that others have links to.
#[derive(Default)]
struct Earlier {
    succeeded: RangeSet<u32>,
    /// Its members that have failed, were dropped or were skipped.
    failed: RangeSet<u32>,
    pairwise: LinkIndex,
    /// The other links, under the blocks that they still wait for.
    all_to_all: LinkIndex,
    dependants: BTreeSet<JobId>,
}

#[derive(Default)]
pub struct Links {
    dependants: BTreeMap<JobId, Dependant>,
    earlier: BTreeMap<JobId, Earlier>,
}

/// Jobs come and go.
impl Links {
    /// Counts what the job's members, of which it can have `len`, need of an earlier job. They go on needing that until
    /// [`Self::watch`] is called with the positions that this gives.
    pub fn add(&mut self, id: JobId, len: u32, dependency: &Dependency) -> Range<u32> {
        let dependant = self.dependants.entry(id).or_default();
        let first = dependant.links.len() as u32;
        let mut linked = RangeSet::new();
        for link in &dependency.links {
            linked.insert(link.members.clone());
            dependant.unmet.add(&link.members, 1);
            dependant.links.push(OpenLink { earlier: dependency.job, link: link.clone(), unmet_blocks: 0 });
        }
        let unlinked = dependant.unlinked.entry(dependency.job).or_default();
        if dependency.awaited == Awaited::Success {
            unlinked.extend(linked.gaps(&(0..len)));
            unlinked.iter().for_each(|members| dependant.unmet.add(members, 1));
        }
        first..dependant.links.len() as u32
    }

    /// Whether the outcomes of the job's members are followed.
    pub fn is_watched(&self, earlier: JobId) -> bool {
        self.earlier.contains_key(&earlier)
    }

    /// Begins to follow the outcomes of the job's members, with none known.
    pub fn begin_watching(&mut self, earlier: JobId) {
        self.earlier.insert(earlier, Earlier::default());
    }

    /// Lets these links of a job follow their earlier job, and gives what follows from its outcomes so far.
    pub fn watch(&mut self, id: JobId, earlier_id: JobId, positions: Range<u32>) -> Vec<Effect> {
        let earlier = self.earlier.entry(earlier_id).or_default();
        earlier.dependants.insert(id);
        let mut effects = Vec::new();
        for position in positions {
            let link_id = LinkId { job: id, position };
            let OpenLink { link, unmet_blocks, .. } = open_link(&mut self.dependants, link_id);
            let most_failures = if link.pairwise { usize::MAX } else { 1 };
            for failed in earlier.failed.overlapping(&link.needs).take(most_failures) {
                effects.push(broken(id, link, earlier_id, overlap(failed, &link.needs)));
            }
            if link.pairwise {
                blocks(link.needs.clone()).for_each(|block| earlier.pairwise.insert(block, link_id));
                let succeeded = earlier.succeeded.overlapping(&link.needs);
                effects.extend(succeeded.map(|run| Effect::Met(id, link.needing(overlap(run, &link.needs)))));
                continue;
            }
            for block in blocks(link.needs.clone()) {
                if earlier.succeeded.gaps(&block.members()).next().is_some() {
                    earlier.all_to_all.insert(block, link_id);
                    *unmet_blocks += 1;
                }
            }
            if *unmet_blocks == 0 {
                effects.push(Effect::Met(id, link.members.clone()));
            }
        }
        effects
    }

    /// Forgets what the job needs. What others need of it stays.
    pub fn remove(&mut self, id: JobId) {
        let Some(dependant) = self.dependants.remove(&id) else { return };
        for (position, OpenLink { earlier, link, .. }) in (0..).zip(dependant.links) {
            let Some(earlier) = self.earlier.get_mut(&earlier) else { continue };
            let index = if link.pairwise { &mut earlier.pairwise } else { &mut earlier.all_to_all };
            blocks(link.needs).for_each(|block| index.remove(&(block, LinkId { job: id, position })));
        }
        for earlier_id in dependant.unlinked.into_keys() {
            let Some(earlier) = self.earlier.get_mut(&earlier_id) else { continue };
            earlier.dependants.remove(&id);
            if earlier.dependants.is_empty() {
                self.earlier.remove(&earlier_id);
            }
        }
    }
}

/// Outcomes come in. To hear of one twice does no harm.
impl Links {
    pub fn on_succeeded(&mut self, id: JobId, members: Range<u32>) -> Vec<Effect> {
        let Some(earlier) = self.earlier.get_mut(&id) else { return Vec::new() };
        let mut effects = Vec::new();
        for new in Vec::from_iter(earlier.succeeded.gaps(&members)) {
            for (block, link_id) in earlier.pairwise.overlapping(&new) {
                let link = &open_link(&mut self.dependants, link_id).link;
                effects.push(Effect::Met(link_id.job, link.needing(overlap(&block.members(), &new))));
            }
        }
        earlier.succeeded.insert(members.clone());
        let run = earlier.succeeded.get(&members.start).unwrap_or(&members);
        for entry @ (_, link_id) in earlier.all_to_all.within(run) {
            earlier.all_to_all.remove(&entry);
            let open = open_link(&mut self.dependants, link_id);
            open.unmet_blocks -= 1;
            if open.unmet_blocks == 0 {
                effects.push(Effect::Met(link_id.job, open.link.members.clone()));
            }
        }
        effects
    }

    /// These members have failed, were dropped or were skipped.
    pub fn on_failed(&mut self, id: JobId, members: Range<u32>) -> Vec<Effect> {
        let Some(earlier) = self.earlier.get_mut(&id) else { return Vec::new() };
        earlier.failed.insert(members.clone());
        let mut entries = earlier.all_to_all.overlapping(&members);
        entries.iter().for_each(|entry| earlier.all_to_all.remove(entry));
        entries.extend(earlier.pairwise.overlapping(&members));
        let mut effects = Vec::new();
        for (block, link_id) in entries {
            let link = &open_link(&mut self.dependants, link_id).link;
            effects.push(broken(link_id.job, link, id, overlap(&block.members(), &members)));
        }
        effects
    }

    /// The job is retried, so those of its members that had not succeeded may yet.
    pub fn on_reopened(&mut self, id: JobId) {
        if let Some(earlier) = self.earlier.get_mut(&id) {
            earlier.failed.clear();
        }
    }

    /// What follows from an earlier job's end for those of this job's members that wait for all of it.
    pub fn on_ended(&mut self, id: JobId, earlier: JobId, has_succeeded: bool) -> Vec<Effect> {
        let unlinked = self.dependants.get_mut(&id).and_then(|dependant| dependant.unlinked.get_mut(&earlier));
        let effect = |members| match has_succeeded {
            true => Effect::Met(id, members),
            false => Effect::Broken(id, Skip { members, cause: Cause::Job(earlier) }),
        };
        unlinked.map(std::mem::take).into_iter().flatten().map(effect).collect()
    }

    /// Carries out an [`Effect::Met`].
    pub fn meet(&mut self, id: JobId, members: &Range<u32>) {
        if let Some(dependant) = self.dependants.get_mut(&id) {
            dependant.unmet.add(members, -1);
        }
    }
}

impl Links {
    /// Those of these members that have no unmet need, or `None` if the job has no links.
    pub fn satisfied(&self, id: JobId, members: &Range<u32>) -> Option<Vec<Range<u32>>> {
        self.dependants.get(&id).map(|dependant| dependant.unmet.zeros(members))
    }

    /// The jobs that this one has links to.
    pub fn earlier_jobs(&self, id: JobId) -> impl Iterator<Item = JobId> {
        self.dependants.get(&id).into_iter().flat_map(|dependant| dependant.unlinked.keys().copied())
    }

    /// The open jobs that have links to this one.
    pub fn dependants(&self, id: JobId) -> Vec<JobId> {
        self.earlier.get(&id).map(|earlier| earlier.dependants.iter().copied().collect()).unwrap_or_default()
    }

    /// Whether the member is known to have succeeded, or known not to. `None` while neither is.
    pub fn outcome(&self, member: Member) -> Option<bool> {
        let earlier = self.earlier.get(&member.job)?;
        let has_succeeded = earlier.succeeded.contains(&member.index);
        (has_succeeded || earlier.failed.contains(&member.index)).then_some(has_succeeded)
    }

    /// Every job that has links, or is known as a dependant.
    pub fn all_dependants(&self) -> impl Iterator<Item = JobId> {
        self.dependants.keys().chain(self.earlier.values().flat_map(|earlier| &earlier.dependants)).copied()
    }
}

fn open_link(dependants: &mut BTreeMap<JobId, Dependant>, id: LinkId) -> &mut OpenLink {
    let Some(dependant) = dependants.get_mut(&id.job) else { panic!("{id:?} has outlived its job") };
    &mut dependant.links[id.position as usize]
}

/// What follows for a link of job `id` when these of its `needs` have failed.
fn broken(id: JobId, link: &Link, earlier: JobId, failed: Range<u32>) -> Effect {
    let first = Member::new(earlier, failed.start);
    let cause = if link.pairwise { Cause::Pairwise(first) } else { Cause::Member(first) };
    Effect::Broken(id, Skip { members: link.needing(failed), cause })
}
