//! Gives each member of a stopped server's first job a result with a value, as if it had run. For bench/results.py.

#![allow(clippy::restriction, reason = "a benchmark may panic")]

use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::command::{CommandResult, Output};
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{AgentInfo, Attempt, Record, Verdict};
use anagrammer_scheduler::store::{StateFolder, Store};
use anyhow::Context;

const JOB: JobId = JobId(1);
/// A row of the store has the results of one commit. It has about this many when one machine runs the members.
const RESULTS_PER_ROW: u32 = 2;
const RESULTS_PER_COMMIT: u32 = 10_000;

fn success(index: u32, agent_info: Arc<AgentInfo>) -> Record {
    let value = format!(r#"{{"loss": {}, "epochs": {}, "note": "fine"}}"#, 1.0 / f64::from(index + 3), index % 50);
    let started = Time::now();
    let result = CommandResult {
        started,
        ended: started + Duration::from_micros(index.into()),
        exit_code: Some(0),
        stdout: Output::small(b"done\n"),
        value: Output::small(value.as_bytes()),
        ..CommandResult::default()
    };
    Record::Attempted(Attempt {
        member: Member::new(JOB, index),
        agent_info,
        verdict: Verdict::Ran(Outcome::Succeeded(Json::of(&result))),
        last: true,
        is_reused: false,
        retry_counts: Default::default(),
        retry_at: None,
    })
}

fn main() -> anyhow::Result<()> {
    let folder = std::env::args_os().nth(1).context("name the state folder")?;
    let mut store = Store::open(StateFolder::new(folder.into()))?;
    let total = store.member_count(JOB)?.context("there is no job")?;
    let agent_info = Arc::new(AgentInfo { host: "node17".into(), ..AgentInfo::default() });
    for first in (0..total).step_by(RESULTS_PER_COMMIT as usize) {
        let mut records = Vec::new();
        for index in first..total.min(first + RESULTS_PER_COMMIT) {
            if index % RESULTS_PER_ROW == 0 {
                // A retry of no members ends a row as a commit would, and needs no sync.
                records.push(Record::MembersReopened {
                    job: JOB,
                    members: Vec::new(),
                    dropped: Vec::new(),
                    skipped: Vec::new(),
                });
            }
            records.push(success(index, agent_info.clone()));
        }
        store.record(&records)?;
    }
    store.record(&[Record::Ended(JOB, State::Succeeded)])?;
    Ok(store.close()?)
}
