//! Questions about a job's members. Those that have never run are made up from the job.

use std::collections::BTreeMap;

use anagrammer_proto::api::{AttemptView, JobView, MemberView, State};
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::Json;
use anagrammer_proto::time::Time;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Error, ITEMS_PER_CHUNK, Reader, Sql, from_json};
use crate::core::Items;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemberQuery {
    /// The first index to consider.
    pub from: u32,
    /// 100 by default, and 1000 at most.
    pub limit: Option<u32>,
    /// Only members with this result: `succeeded` or `failed`.
    pub state: Option<State>,
    /// Only members that have been attempted.
    pub attempted: bool,
    /// Give only the members up to the first that is not over, waiting this many seconds (60 at most) for one.
    pub wait: Option<f64>,
}

pub struct StoredMember {
    pub index: u32,
    pub item: Option<String>,
    pub state: State,
    pub host: Option<String>,
    pub attempts: Vec<StoredAttempt>,
}

pub struct StoredAttempt {
    pub outcome: String,
    pub host: String,
    pub recorded: Time,
    pub result: CommandResult,
}

impl Reader {
    pub fn members(&self, job: &JobView, query: &MemberQuery, limit: u32) -> Result<Vec<StoredMember>, Error> {
        let (db, id) = (&self.0, job.id.0);
        let filter = match query.state {
            Some(State::Succeeded) => Some("outcome = 'succeeded'"),
            Some(State::Failed) => Some("standing = 'result' AND outcome != 'succeeded'"),
            Some(other) => {
                return Err(Error::Conflict(format!("members can be filtered by succeeded or failed, not {other}")));
            }
            None => query.attempted.then_some("1"),
        };
        let indexes: Vec<u32> = match filter {
            None => (query.from..job.counts.total).take(limit as usize).collect(),
            Some(filter) => {
                let sql = format!(
                    "SELECT DISTINCT member FROM attempts WHERE job = ? AND member >= ? AND {filter} ORDER BY member LIMIT ?"
                );
                db.all(&sql, (id, query.from, limit), |row| row.get(0))?
            }
        };
        let sql = "SELECT min(member), site ->> 'host' FROM assignments JOIN executors ON id = executor
                   WHERE job = ? GROUP BY lease";
        let running = BTreeMap::<u32, String>::from_iter(db.all(sql, [id], |row| row.try_into())?);
        let items =
            db.one("SELECT items FROM specs WHERE job = ?", [id], |row| from_json(row, 0))?.unwrap_or(Items::None);
        let (mut members, mut chunk) = (Vec::new(), (u32::MAX, Vec::<String>::new()));
        for index in indexes {
            let host = running.get(&index).cloned();
            let mut state = if job.winner.is_some() && host.is_none() {
                State::Cancelled
            } else if job.state.is_over() {
                job.state
            } else if host.is_some() {
                State::Running
            } else {
                State::Queued
            };
            let sql = "SELECT outcome, host, recorded, result, standing = 'result' FROM attempts
                       WHERE job = ? AND member = ? ORDER BY number";
            let attempts = db.all(sql, (id, index), |row| {
                // A runner that could not make a result of its own reports plain text.
                let result = from_json(row, 3)
                    .or_else(|_| from_json(row, 3).map(|error| CommandResult { error, ..CommandResult::default() }))?;
                let attempt =
                    StoredAttempt { outcome: row.get(0)?, host: row.get(1)?, recorded: Time(row.get(2)?), result };
                if row.get(4)? {
                    state = if attempt.outcome == "succeeded" { State::Succeeded } else { State::Failed };
                }
                Ok(attempt)
            })?;
            if query.wait.is_some() && !state.is_over() {
                break;
            }
            if matches!(items, Items::List(_)) && chunk.0 != index / ITEMS_PER_CHUNK {
                chunk.0 = index / ITEMS_PER_CHUNK;
                chunk.1 = db
                    .one("SELECT list FROM items WHERE job = ? AND chunk = ?", (id, chunk.0), |row| from_json(row, 0))?
                    .unwrap_or_default();
            }
            let item =
                chunk.1.get((index % ITEMS_PER_CHUNK) as usize).cloned().or_else(|| items.get(index).map(String::from));
            members.push(StoredMember { index, item, state, host, attempts });
        }
        Ok(members)
    }
}

impl From<StoredMember> for MemberView {
    fn from(StoredMember { index, item, state, host, attempts }: StoredMember) -> MemberView {
        MemberView { index, item, state, host, attempts: (1..).zip(attempts).map(attempt_view).collect() }
    }
}

fn attempt_view((number, StoredAttempt { outcome, host, recorded, result }): (u32, StoredAttempt)) -> AttemptView {
    let CommandResult { started, ended, exit_code, signal, error, stdout, stderr, value, files } = result;
    let times = (started != Time::default()).then_some((started, ended));
    AttemptView {
        number,
        outcome,
        host,
        started: times.map(|(started, _)| started.rfc3339()),
        ended: times.map_or(recorded, |(_, ended)| ended).rfc3339(),
        seconds: times.map(|(started, ended)| (ended - started).as_secs_f64()),
        exit_code,
        signal,
        error,
        stdout,
        stderr,
        value: value.inline().and_then(|bytes| Json::from_bytes(&bytes).ok()),
        files,
    }
}
