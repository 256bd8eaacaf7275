//! Gives a call the results of those that it needs: from this executor's latest, or else from the server.

use std::collections::VecDeque;

use anagrammer_proto::api::AttemptOutcome;
use anagrammer_proto::call::{Input, Value};
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::Member;
use anagrammer_proto::pool::CallResult;
use anyhow::Context;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::generic::context::MemberContext;

const RESULTS_KEPT: usize = 256;
const NEEDS_PER_REQUEST: usize = 256;
const NEED_FAILED: &str = "a call that it needs did not succeed";

/// What the latest calls here have returned, so that a link in a chain asks the server nothing.
///
/// These are the results that count. Had the server run one of those calls again, it would have given this executor up.
#[derive(Default)]
pub struct RecentResults(Mutex<VecDeque<(Member, Value)>>);

/// A call cannot run, as one that it needs has failed or was cancelled.
pub struct NeedFailed {
    pub error: String,
    /// What that one has raised, if anything.
    pub raised: Option<Value>,
}

impl RecentResults {
    pub fn add(&self, member: Member, value: Value) {
        let mut results = self.0.lock();
        results.truncate(RESULTS_KEPT - 1);
        results.push_front((member, value));
    }

    fn get(&self, member: Member) -> Option<Value> {
        self.0.lock().iter().find(|(known, _)| *known == member).map(|(_, value)| value.clone())
    }

    /// The call's inputs, as values.
    pub fn resolve(&self, member: MemberContext, inputs: Vec<Input>) -> anyhow::Result<Result<Vec<Value>, NeedFailed>> {
        let from_recent = |input| match input {
            Input::Result(need) => self.get(need).map_or(input, Input::Value),
            value => value,
        };
        let inputs = Vec::from_iter(inputs.into_iter().map(from_recent));
        let need_of = |input: &Input| if let Input::Result(need) = input { Some(*need) } else { None };
        let fetched = fetch(member, &Vec::from_iter(inputs.iter().filter_map(need_of)))?;
        let value_of = |input| match input {
            Input::Value(value) => Ok(value),
            Input::Result(need) => returned_by(fetched.get(&need)),
        };
        Ok(inputs.into_iter().map(value_of).collect())
    }
}

fn fetch(member: MemberContext, needs: &[Member]) -> anyhow::Result<FxHashMap<Member, CallResult>> {
    let mut fetched = FxHashMap::default();
    for some in needs.chunks(NEEDS_PER_REQUEST) {
        let asked = member.server.request(member.stop, |rest| rest.send("POST", &member.route("needs"), &some));
        let results: Vec<CallResult> = asked.context("cannot fetch the results that it needs")?;
        fetched.extend(results.into_iter().map(|result| (result.member, result)));
    }
    Ok(fetched)
}

fn returned_by(need: Option<&CallResult>) -> Result<Value, NeedFailed> {
    let Some(need) = need else {
        return Err(NeedFailed { error: format!("{NEED_FAILED}: it was cancelled or removed"), raised: None });
    };
    let result = CommandResult::from_report(&need.report);
    match result.returned {
        Some(value) if need.outcome == AttemptOutcome::Succeeded => Ok(value),
        raised => {
            let cause = result.error.unwrap_or_default();
            // Along a chain, only the first cause is told.
            let error = if cause.starts_with(NEED_FAILED) { cause } else { format!("{NEED_FAILED}: {cause}") };
            Err(NeedFailed { error, raised })
        }
    }
}
