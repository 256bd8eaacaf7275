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
/// So many consecutive members are spread over [`COMMITS`] commits. The store's rows then have two results each, as
/// they do when one machine runs the members, but with far fewer syncs.
const WINDOW: u32 = 1 << 15;
const COMMITS: u32 = 128;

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
        retry_counts: Default::default(),
        retry_at: None,
    })
}

fn main() -> anyhow::Result<()> {
    let folder = std::env::args_os().nth(1).context("name the state folder")?;
    let mut store = Store::open(StateFolder::new(folder.into()))?;
    let total = store.member_count(JOB)?.context("there is no job")?;
    let agent_info = Arc::new(AgentInfo { host: "node17".into(), ..AgentInfo::default() });
    for first in (0..total).step_by(WINDOW as usize) {
        for commit in 0..COMMITS {
            let members = (first + commit..total.min(first + WINDOW)).step_by(COMMITS as usize);
            store.record(&Vec::from_iter(members.map(|index| success(index, agent_info.clone()))))?;
        }
    }
    store.record(&[Record::Ended(JOB, State::Succeeded)])?;
    Ok(store.close()?)
}
