//! The members that are ready to run, in one queue for each resource request.
//!
//! The queues are indexed by their first member and by their size, so a round costs what it hands out and not what
//! waits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, Range};
use std::sync::Arc;

use anagrammer_proto::job::{ExecutorKind, JobId};
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anyhow::ensure;
use rustc_hash::FxHashMap;

use super::id_map::IdMap;
use super::member_queue::MemberQueue;
use super::named_queue::{NamedQueue, ShareId};
use super::named_queues::{Expected, NamedQueues};
use super::recent_use::size_of_member;
use super::shapes::{Shape, ShapeId, Shapes};
use super::tally::Tally;
use super::turns::Turn;
use super::{Lease, Leases, QueueKey, Rule};
use crate::core::ResourceRequest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReadyQueueId(pub u64);

/// The ready members of all the jobs with one resource request. Any of them can run in a lease of any other.
pub struct ReadyQueue {
    pub request: Arc<ResourceRequest>,
    pub members: MemberQueue,
    /// How many jobs and leases name it. It goes with the last of them.
    pub users: usize,
    pub shape: ShapeId,
    share: ShareId,
    /// What each of its members counts as while it runs.
    size: u64,
    status: Status,
    /// How many ready members its named queue counts for it.
    counted: u64,
}

impl ReadyQueue {
    pub fn awaits_turn(&self) -> bool {
        matches!(self.status, Status::Waiting(_))
    }
}

/// Which index a ready queue is in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Empty,
    /// It waits for its turn, which comes with this first member.
    Waiting(QueueKey),
    /// It is having its turn, or has had it in this round. It is indexed again afterwards.
    InTurn,
    /// It fits no agent, and is not looked at until the agents change.
    Unfit,
    /// Its jobs are held, so it gets no turn.
    Held,
}

impl Status {
    fn turn(self, id: ReadyQueueId) -> Option<Turn> {
        if let Status::Waiting(head) = self { Some(Turn::new(id, head)) } else { None }
    }
}

#[derive(Default)]
pub struct ReadyQueues {
    by_id: IdMap<ReadyQueueId, ReadyQueue>,
    next_id: u64,
    by_request: FxHashMap<Arc<ResourceRequest>, ReadyQueueId>,
    by_kind: BTreeMap<ExecutorKind, BTreeSet<ReadyQueueId>>,
    named: NamedQueues,
    shapes: Shapes,
    /// The leases of the jobs that share none. One job's may be in several ready queues, as its request can change.
    own_leases: BTreeMap<JobId, BTreeSet<LeaseId>>,
    unfit: BTreeSet<ReadyQueueId>,
    /// For each resource, the amounts that the waiting queues ask for.
    sizes: [Tally<u64>; 3],
    /// Whether a queue has filled or emptied, or a rule has changed, since this was last taken.
    has_changed: bool,
}

impl Index<ReadyQueueId> for ReadyQueues {
    type Output = ReadyQueue;

    fn index(&self, id: ReadyQueueId) -> &ReadyQueue {
        &self.by_id[id]
    }
}

/// Jobs and leases come and go.
impl ReadyQueues {
    pub fn iter(&self) -> impl Iterator<Item = (ReadyQueueId, &ReadyQueue)> {
        self.by_id.iter()
    }

    /// The queue for this request, which lasts at least until the matching [`Self::leave`].
    pub fn join(&mut self, request: &ResourceRequest) -> ReadyQueueId {
        let known = self.by_request.get(request).copied();
        let id = known.unwrap_or_else(|| self.insert(Arc::new(request.clone())));
        self.by_id[id].users += 1;
        id
    }

    fn insert(&mut self, request: Arc<ResourceRequest>) -> ReadyQueueId {
        let id = ReadyQueueId(self.next_id);
        self.next_id += 1;
        self.by_kind.entry(request.kind).or_default().insert(id);
        self.by_request.insert(request.clone(), id);
        let queue = ReadyQueue {
            members: MemberQueue::default(),
            users: 0,
            shape: self.shapes.join(&request),
            share: self.named.join(&request.queue, &request.owner),
            size: size_of_member(request.resources),
            status: Status::Empty,
            counted: 0,
            request,
        };
        self.by_id.insert(id, queue);
        id
    }

    pub fn leave(&mut self, id: ReadyQueueId) {
        let queue = &mut self.by_id[id];
        queue.users -= 1;
        if queue.users > 0 {
            return;
        }
        let ReadyQueue { request, status, shape, share, .. } = self.by_id.remove(id);
        assert_eq!(status, Status::Empty, "{id:?} has members of no job");
        self.by_request.remove(&request);
        self.by_kind.entry(request.kind).or_default().remove(&id);
        self.shapes.leave(shape);
        self.named.leave(share);
    }

    pub fn add_lease(&mut self, id: ReadyQueueId, lease: LeaseId) {
        let queue = &mut self.by_id[id];
        queue.users += 1;
        self.shapes[queue.shape].leases += 1;
        self.named.of_mut(queue.share).leases.insert(lease);
        if let Some(job) = queue.request.only_for {
            self.own_leases.entry(job).or_default().insert(lease);
        }
    }

    pub fn remove_lease(&mut self, id: ReadyQueueId, lease: LeaseId) {
        let queue = &self.by_id[id];
        self.shapes[queue.shape].leases -= 1;
        self.named.of_mut(queue.share).leases.remove(&lease);
        if let Some(job) = queue.request.only_for {
            let leases = self.own_leases.entry(job).or_default();
            leases.remove(&lease);
            if leases.is_empty() {
                self.own_leases.remove(&job);
            }
        }
        self.leave(id);
    }

    /// The leases of a job that has limits.
    pub fn leases_of(&self, job: JobId) -> impl ExactSizeIterator<Item = LeaseId> {
        self.own_leases.get(&job).map(BTreeSet::iter).unwrap_or_default().copied()
    }

    /// Moves a lease between two ready queues of one shape.
    pub fn move_lease(&mut self, from: ReadyQueueId, to: ReadyQueueId, lease: LeaseId) {
        let [former, new] = [from, to].map(|id| &self.by_id[id].request);
        if former.queue == new.queue && former.only_for == new.only_for {
            // Every index has it in the right place already.
            self.by_id[to].users += 1;
            self.leave(from);
        } else {
            self.remove_lease(from, lease);
            self.add_lease(to, lease);
        }
    }

    pub fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id]
    }

    /// The queues whose members need another kind of executor.
    pub fn of_other_kinds(&self, kind: ExecutorKind) -> impl Iterator<Item = ReadyQueueId> {
        self.by_kind.iter().filter(move |(other, _)| **other != kind).flat_map(|(_, ids)| ids.iter().copied())
    }
}

/// Members come and go.
impl ReadyQueues {
    /// The only way to change a queue's members, so that it cannot be left under the wrong key.
    fn update<T>(&mut self, id: ReadyQueueId, change: impl FnOnce(&mut MemberQueue) -> T) -> T {
        let queue = &mut self.by_id[id];
        let result = change(&mut queue.members);
        match queue.status {
            Status::InTurn => {}
            Status::Unfit if queue.members.len() > 0 => self.set_status(id, Status::Unfit),
            _ => self.reindex(id),
        }
        result
    }

    pub fn push(&mut self, id: ReadyQueueId, first: QueueKey, count: u32) {
        self.update(id, |members| members.insert(first, count));
    }

    /// Takes up to `most` consecutive members from the head, and says how many that was.
    pub fn take(&mut self, id: ReadyQueueId, most: u32) -> u32 {
        self.update(id, |members| members.take(most))
    }

    pub fn remove_member(&mut self, id: ReadyQueueId, key: QueueKey) {
        self.update(id, |members| members.remove(key));
    }

    /// Takes out all of a job's members, and gives their indexes.
    pub fn remove_job(&mut self, id: ReadyQueueId, priority: i32, job: JobId) -> Vec<Range<u32>> {
        self.update(id, |members| members.remove_job(priority, job))
    }

    fn reindex(&mut self, id: ReadyQueueId) {
        let queue = &self.by_id[id];
        let status = match queue.members.head() {
            None => Status::Empty,
            Some(_) if queue.request.is_held => Status::Held,
            Some(head) => Status::Waiting(head),
        };
        self.set_status(id, status);
    }

    fn set_status(&mut self, id: ReadyQueueId, status: Status) {
        let queue = &mut self.by_id[id];
        let former = std::mem::replace(&mut queue.status, status);
        let ready = queue.members.len();
        let counted = std::mem::replace(&mut queue.counted, ready);
        self.has_changed |= (counted == 0) != (ready == 0);
        let named = self.named.of_mut(queue.share);
        named.ready_members = named.ready_members - counted + ready;
        if former != status {
            self.named.set_turn(queue.share, former.turn(id), status.turn(id));
        }
        if std::mem::discriminant(&former) == std::mem::discriminant(&status) {
            return;
        }
        let waiting = &mut self.shapes[queue.shape].waiting;
        *waiting = *waiting + usize::from(queue.awaits_turn()) - usize::from(former.turn(id).is_some());
        let amounts = queue.request.resources.thousandths();
        match former {
            Status::Empty | Status::InTurn | Status::Held => {}
            Status::Waiting(_) => self.sizes.iter_mut().zip(amounts).for_each(|(sizes, amount)| sizes.remove(amount)),
            Status::Unfit => _ = self.unfit.remove(&id),
        }
        match status {
            Status::Empty | Status::InTurn | Status::Held => {}
            Status::Waiting(_) => self.sizes.iter_mut().zip(amounts).for_each(|(sizes, amount)| sizes.add(amount)),
            Status::Unfit => _ = self.unfit.insert(id),
        }
    }
}

/// Whose turn it is.
impl ReadyQueues {
    /// The first of the waiting queues, among the named queues that may go on.
    pub fn next_turn(&mut self) -> Option<Turn> {
        self.named.next_turn()
    }

    /// Whether a queue that is having its turn still comes before all that wait for theirs.
    pub fn is_still_first(&mut self, id: ReadyQueueId) -> bool {
        self.next_turn().is_none_or(|rival| self.is_before(id, rival.ready_queue, 0))
    }

    /// Whether `first` comes before `other` even if that gives up one of its slots. Two that have their fair shares owe
    /// each other nothing, so their slots do not go back and forth.
    pub fn is_owed_a_slot(&self, first: ReadyQueueId, other: ReadyQueueId) -> bool {
        self.is_before(first, other, self.by_id[other].size)
    }

    /// An empty queue comes last.
    fn is_before(&self, first: ReadyQueueId, other: ReadyQueueId, less: u64) -> bool {
        let turn_of = |id| self.by_id[id].members.head().map(|head| Turn::new(id, head));
        let Some(turn) = turn_of(first) else { return false };
        let Some(rival) = turn_of(other) else { return true };
        self.named.is_before(self.by_id[first].share, turn, self.by_id[other].share, rival, less)
    }

    /// Changes how many members a lease has. While it has any, it counts as a running member.
    pub fn set_assigned(&mut self, lease: &mut Lease, assigned: u32, now: Time) {
        if lease.assigned == 0 {
            lease.running_since = now;
        }
        if (std::mem::replace(&mut lease.assigned, assigned) > 0) != (assigned > 0) {
            self.set_running(lease.ready_queue(), assigned > 0, now);
        }
    }

    /// Says that one of the queue's leases has become busy, or is busy no longer.
    pub fn set_running(&mut self, id: ReadyQueueId, is_running: bool, now: Time) {
        let queue = &self.by_id[id];
        self.named.set_running(queue.share, queue.size, is_running, now);
    }

    /// Lets the recent use of queues and owners age.
    pub fn advance(&mut self, now: Time) {
        self.named.advance(now);
    }

    /// Takes the queue out of every index, until [`Self::end_turn`] or [`Self::mark_unfit`].
    pub fn begin_turn(&mut self, id: ReadyQueueId) {
        self.set_status(id, Status::InTurn);
    }

    pub fn end_turn(&mut self, id: ReadyQueueId) {
        self.reindex(id);
    }

    pub fn mark_unfit(&mut self, id: ReadyQueueId) {
        self.set_status(id, Status::Unfit);
    }

    /// The queues that fit no agent when they last had a turn.
    pub fn unfit(&self) -> &BTreeSet<ReadyQueueId> {
        &self.unfit
    }

    /// Gives those another turn.
    pub fn reconsider_unfit(&mut self) {
        while let Some(&id) = self.unfit.first() {
            self.reindex(id);
        }
    }

    /// If not, no queue that awaits its turn fits.
    pub fn any_may_fit_in(&self, room: Resources) -> bool {
        let mut amounts = self.sizes.iter().zip(room.thousandths());
        amounts.all(|(sizes, room)| sizes.values().next().is_some_and(|smallest| smallest <= room))
    }

    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }
}

/// The named queues.
impl ReadyQueues {
    pub fn named(&self) -> &NamedQueues {
        &self.named
    }

    /// The named queue that this ready queue is part of.
    pub fn named_queue_of(&self, id: ReadyQueueId) -> &NamedQueue {
        self.named.of(self.by_id[id].share)
    }

    pub fn set_rule(&mut self, name: &str, rule: Rule) {
        self.named.set_rule(name, rule);
        self.reconsider_unfit();
        self.has_changed = true;
    }

    /// Withholds or restores the turns of the whole named queue that this ready queue is part of.
    pub fn set_passed_over(&mut self, id: ReadyQueueId, is_passed_over: bool) {
        self.named.set_passed_over(self.by_id[id].share, is_passed_over);
    }
}

impl ReadyQueues {
    pub fn check_invariants(&self, leases: &Leases) -> anyhow::Result<()> {
        let mut sizes: [Tally<u64>; 3] = Default::default();
        let mut expected = BTreeMap::<ShareId, Expected>::new();
        for (id, queue) in self.iter() {
            ensure!(self.by_request.get(&queue.request) == Some(&id), "{id:?} cannot be found by its request");
            ensure!(self.unfit.contains(&id) == (queue.status == Status::Unfit), "{id:?} is wrongly unfit");
            let own_leases = leases.pool(id).into_iter().flat_map(|pool| &pool.all);
            let share = expected.entry(queue.share).or_default();
            share.ready_queues += 1;
            share.ready_members += queue.members.len();
            share.running += queue.size * own_leases.filter(|lease| leases[**lease].assigned > 0).count() as u64;
            let alike = self.iter().filter(|(_, other)| other.shape == queue.shape && other.awaits_turn());
            ensure!(self.shapes[queue.shape].waiting == alike.count(), "the shape of {id:?} is miscounted");
            match (queue.status, queue.members.head()) {
                (Status::Empty, None) | (Status::Unfit | Status::Held, Some(_)) => {}
                (Status::Waiting(key), Some(head)) if key == head => {
                    share.turns.insert(Turn::new(id, head));
                    let amounts = queue.request.resources.thousandths();
                    sizes.iter_mut().zip(amounts).for_each(|(sizes, amount)| sizes.add(amount));
                }
                (status, head) => anyhow::bail!("{id:?} is {status:?}, but its head is {head:?}"),
            }
        }
        ensure!(self.by_request.len() == self.by_id.len(), "a request has outlived its ready queue");
        ensure!(sizes == self.sizes, "the index of sizes is wrong");
        self.named.check_invariants(expected)
    }
}
