//! A workload makes jobs and reads their results. It knows the core, and no offer source.

pub mod crawl;
pub mod phrases;

use anagrammer_proto::job::{Json, Member, Outcome};
use anyhow::anyhow;

use crate::core::{Attempt, MAX_LOSSES, Record, Verdict};

/// A member's one result, if that is what the record is.
fn result_of(record: Record) -> Option<(Member, anyhow::Result<Json>)> {
    let Record::Attempted(Attempt { member, verdict, last: true, .. }) = record else { return None };
    let result = match verdict {
        Verdict::Ran(Outcome::Succeeded(result)) => Ok(result),
        Verdict::Ran(other) => Err(anyhow!("{}", other.result().text())),
        Verdict::Lost(cause) => Err(anyhow!("gave up after {MAX_LOSSES} attempts: {cause}")),
    };
    Some((member, result))
}
