//! The master is shared, so it gets at most 2,000 calls from us in any second. The rest wait, and grow no longer
//! for being repeated.

use std::collections::VecDeque;
use std::time::Duration;

use anagrammer_proto::lease::ExecutorId;
use anagrammer_proto::mesos::scheduler::Call;
use anagrammer_proto::time::Time;
use rustc_hash::FxHashMap;

/// 1,818 calls a second, and a burst of 182 more.
const SPACING: Duration = Duration::from_micros(550);
const BURST: Duration = Duration::from_millis(99);

/// A later call with the same topic takes the place of one that waits.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    /// An executor's orders, from this number on.
    Orders(ExecutorId, u64),
    /// A task's acknowledgement. An agent repeats its update until that comes.
    Task(String),
    Other(u64),
}

/// The calls that wait for their turn.
#[derive(Default)]
pub struct Pacer {
    /// Acknowledgements are in the second, as nothing waits for them.
    queues: [VecDeque<Topic>; 2],
    calls: FxHashMap<Topic, Call>,
    numbered: u64,
    /// When the calls so far would have ended, had they been evenly spaced.
    paid_until: Time,
    released: u64,
}

impl Pacer {
    pub fn push(&mut self, topic: Option<Topic>, mut call: Call) {
        let last =
            self.queues[0].back().and_then(|topic| self.calls.get_mut(topic)).and_then(|last| last.decline.as_mut());
        if let Some((last, next)) = last.zip(call.decline.as_mut()).filter(|(last, next)| last.filters == next.filters)
        {
            return last.offer_ids.append(&mut next.offer_ids);
        }
        self.numbered += 1;
        let topic = topic.unwrap_or(Topic::Other(self.numbered));
        if self.calls.insert(topic.clone(), call).is_none() {
            self.queues[usize::from(matches!(topic, Topic::Task(_)))].push_back(topic);
        }
    }

    pub fn pop(&mut self, now: Time) -> Option<Call> {
        self.deadline().filter(|at| *at <= now)?;
        // Every fourth turn is the acknowledgements', so that they cannot starve.
        let first = usize::from(self.released % 4 == 3);
        let topic = self.queues[first].pop_front().or_else(|| self.queues[1 - first].pop_front())?;
        self.paid_until = self.paid_until.max(now) + SPACING;
        self.released += 1;
        self.calls.remove(&topic)
    }

    pub fn deadline(&self) -> Option<Time> {
        (!self.calls.is_empty()).then(|| Time(0) + (self.paid_until - (Time(0) + BURST)))
    }

    pub fn clear(&mut self) {
        *self = Pacer { paid_until: self.paid_until, ..Pacer::default() };
    }
}
