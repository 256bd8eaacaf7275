//! What a pool has asked of its server, and which results it has had. A pure state machine.
//!
//! It hides a broken connection: what was not answered is asked again, and no result is passed on twice.

use std::collections::{BTreeMap, VecDeque};

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::pool::{FromCaller, Members, NewCalls};
use rangemap::RangeSet;

/// Calls beyond this size go into another request.
const BATCH_BYTES: usize = 1 << 20;

/// What the answer to a request is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Nobody waits for it.
    Nothing,
    /// It has the calls that were refused.
    Calls,
    /// The caller waits for it, under this number.
    Question(u64),
}

struct Watched {
    is_owner: bool,
    /// The members that have had their results, or were withdrawn.
    finished: RangeSet<u32>,
}

/// Give it the caller's requests and the server's answers, and after each call [`poll`](Self::poll) it for what to send.
#[derive(Default)]
pub struct Ledger {
    /// Oldest first. The first `sent` of them are on their way.
    unanswered: VecDeque<(FromCaller, Purpose)>,
    sent: usize,
    /// The size of the calls in the last request.
    batch_bytes: usize,
    /// The jobs that are not known to be over.
    jobs: BTreeMap<JobId, Watched>,
}

impl Ledger {
    /// Asks for the job's results.
    pub fn watch(&mut self, job: JobId, is_owner: bool) {
        self.jobs.insert(job, Watched { is_owner, finished: RangeSet::new() });
        self.ask(FromCaller::Watch { job, from: 0, is_owner }, Purpose::Nothing);
    }

    /// The open jobs that this pool has made.
    pub fn own_jobs(&self) -> Vec<JobId> {
        self.jobs.iter().filter(|(_, watched)| watched.is_owner).map(|(job, _)| *job).collect()
    }

    /// Adds a call, which must be its job's next. Calls gather while a request is on its way, and then go as one.
    pub fn call(&mut self, member: Member, item: String) {
        if !self.jobs.contains_key(&member.job) {
            return;
        }
        let is_gathering = self.sent < self.unanswered.len() && self.batch_bytes < BATCH_BYTES;
        if !(is_gathering && matches!(self.unanswered.back(), Some((FromCaller::Append(_), _)))) {
            self.unanswered.push_back((FromCaller::Append(Vec::new()), Purpose::Calls));
            self.batch_bytes = 0;
        }
        self.batch_bytes += item.len();
        let Some((FromCaller::Append(batch), _)) = self.unanswered.back_mut() else { return };
        match batch.iter_mut().find(|calls| calls.job == member.job) {
            Some(calls) => calls.items.push(item),
            None => batch.push(NewCalls { job: member.job, first: member.index, items: vec![item] }),
        }
    }

    /// Adds any other request. It follows all calls so far.
    pub fn ask(&mut self, request: FromCaller, purpose: Purpose) {
        self.unanswered.push_back((request, purpose));
    }

    /// The next request to send. Call it until it gives `None`.
    pub fn poll(&mut self) -> Option<FromCaller> {
        let (request, _) = self.unanswered.get(self.sent)?;
        let may_grow = matches!(request, FromCaller::Append(_)) && self.sent + 1 == self.unanswered.len();
        if may_grow && self.sent > 0 {
            return None;
        }
        self.sent += 1;
        Some(request.clone())
    }

    /// Takes the answer to the oldest request, and says what it is for.
    pub fn on_answer(&mut self, answer: &[Members]) -> Purpose {
        let Some((request, purpose)) = self.unanswered.pop_front() else { return Purpose::Nothing };
        self.sent = self.sent.saturating_sub(1);
        if matches!(request, FromCaller::Append(_) | FromCaller::Withdraw(_)) {
            for (job, members) in answer.iter().filter(|(_, members)| !members.is_empty()) {
                self.jobs.entry(*job).and_modify(|watched| watched.finished.insert(members.clone()));
            }
        }
        purpose
    }

    /// Whether the member has yet to get its result.
    pub fn awaits(&self, member: Member) -> bool {
        self.jobs.get(&member.job).is_some_and(|watched| !watched.finished.contains(&member.index))
    }

    /// Notes a result, and says whether it is new.
    pub fn on_result(&mut self, member: Member) -> bool {
        let is_new = self.awaits(member);
        if let Some(watched) = self.jobs.get_mut(&member.job).filter(|_| is_new) {
            watched.finished.insert(member.index..member.index + 1);
        }
        is_new
    }

    /// Notes that a job is over, and says whether that is new.
    pub fn on_ended(&mut self, job: JobId) -> bool {
        self.jobs.remove(&job).is_some()
    }

    /// There is a new connection, which knows nothing of the last.
    pub fn on_reconnected(&mut self) {
        self.sent = 0;
        self.unanswered.retain(|(request, _)| !matches!(request, FromCaller::Watch { .. }));
        for (&job, Watched { is_owner, finished }) in self.jobs.iter().rev() {
            let from = finished.get(&0).map_or(0, |run| run.end);
            self.unanswered.push_front((FromCaller::Watch { job, from, is_owner: *is_owner }, Purpose::Nothing));
        }
    }
}

#[test]
fn every_call_arrives_once_and_in_order_however_the_connection_breaks() {
    use proptest::prelude::*;

    let seeded = ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() };
    proptest!(seeded, |(steps in proptest::collection::vec(0..6u8, 0..200))| {
        let mut ledger = Ledger::default();
        let mut made = [Vec::new(), Vec::new()];
        let mut stored = [Vec::new(), Vec::new()];
        let mut on_the_way = VecDeque::new();
        let mut answers = 0;
        (0..2).for_each(|job| ledger.watch(JobId(job), true));
        let settling = std::iter::repeat_n([2, 3], 500).flatten();
        for (number, step) in steps.into_iter().chain(settling).enumerate() {
            match step {
                job @ (0 | 1) => {
                    let calls = &mut made[usize::from(job)];
                    ledger.call(Member::new(JobId(job.into()), calls.len() as u32), number.to_string());
                    calls.push(number.to_string());
                }
                2 if let Some(request) = on_the_way.pop_front() => {
                    answers += 1;
                    let FromCaller::Append(batch) = request else { continue };
                    for NewCalls { job, first, items } in batch {
                        let calls = &mut stored[job.0 as usize];
                        let known = calls.len().checked_sub(first as usize).expect("a gap");
                        calls.extend(items.into_iter().skip(known));
                    }
                }
                3 | 4 if answers > 0 => {
                    answers -= 1;
                    ledger.on_answer(&[]);
                }
                5 => {
                    on_the_way.clear();
                    answers = 0;
                    ledger.on_reconnected();
                }
                _ => {}
            }
            on_the_way.extend(std::iter::from_fn(|| ledger.poll()));
        }
        prop_assert_eq!(stored, made);
        prop_assert!(ledger.unanswered.is_empty());
    });
}
