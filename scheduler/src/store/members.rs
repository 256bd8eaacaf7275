//! Questions about a job's members. Those that have never run are made up from the job.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::api::{AttemptView, JobView, MemberResult, MemberView, State};
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Json, Member};
use anagrammer_proto::lease::ExecutorId;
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
    /// Only members that have been attempted, or that run.
    pub started: bool,
    /// Only members with this array index or line.
    pub item: Option<String>,
    /// With `false`, values over 4 KiB are left out. Otherwise a page with large values may be shorter than `limit`.
    pub values: Option<bool>,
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
    /// The first `limit` members that the query asks for, in order.
    pub fn members(&self, job: &JobView, query: &MemberQuery, limit: u32) -> Result<Vec<StoredMember>, Error> {
        let db = &self.0;
        let id = job.id.0;
        let sql = "SELECT min(member), site ->> 'host' FROM assignments JOIN executors ON id = executor
                   WHERE job = ? GROUP BY lease";
        let running = BTreeMap::<u32, String>::from_iter(db.all(sql, [id], |row| row.try_into())?);
        let items =
            db.one("SELECT items FROM specs WHERE job = ?", [id], |row| from_json(row, 0))?.unwrap_or(Items::None);
        let indexes = match (attempt_filter(query)?, &query.item) {
            (None, None) => (query.from..job.counts.total).take(limit as usize).collect(),
            (None, Some(item)) => self.indexes_of(job, &items, item, query.from, limit)?,
            (Some(_), Some(_)) => return Err(Error::Conflict("`item` goes with no other filter".into())),
            (Some(filter), None) => {
                let sql = format!(
                    "SELECT DISTINCT member FROM attempts WHERE job = ? AND member >= ? AND {filter} ORDER BY member LIMIT ?"
                );
                let mut indexes = BTreeSet::from_iter(db.all(&sql, (id, query.from, limit), |row| row.get(0))?);
                if query.started && query.state.is_none() && !query.attempted {
                    indexes.extend(running.range(query.from..).map(|(index, _)| *index));
                }
                indexes.into_iter().take(limit as usize).collect()
            }
        };
        let mut members = Vec::new();
        let mut chunk_number = None;
        let mut chunk = Vec::new();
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
            if matches!(items, Items::List(_)) && chunk_number != Some(index / ITEMS_PER_CHUNK) {
                chunk = self.item_chunk(job.id, *chunk_number.insert(index / ITEMS_PER_CHUNK))?;
            }
            let item =
                chunk.get((index % ITEMS_PER_CHUNK) as usize).cloned().or_else(|| items.get(index).map(String::from));
            members.push(StoredMember { index, item, state, host, attempts });
        }
        Ok(members)
    }

    /// The results that were stored after the one with this cursor. This format does not keep their order.
    pub fn results(&self, _job: JobId, after: u64, _limit: u32) -> Result<Vec<MemberResult>, Error> {
        if after == u64::MAX { Ok(Vec::new()) } else { Err(Error::Conflict("results have no cursors yet".into())) }
    }

    /// The number of the attempt that began at `started`, if this executor has the member and the attempt is not over.
    pub fn running_attempt(
        &self,
        Member { job, index }: Member,
        executor: ExecutorId,
        started: Time,
    ) -> Result<Option<usize>, Error> {
        let sql = "SELECT 1 FROM assignments WHERE job = ? AND member = ? AND executor = ?";
        let is_assigned = self.0.one(sql, (job.0, index, executor.0), |_| Ok(()))?.is_some();
        let sql = "SELECT result ->> 'started' FROM attempts WHERE job = ? AND member = ?";
        let earlier: Vec<Option<u64>> = self.0.all(sql, (job.0, index), |row| row.get(0))?;
        Ok((is_assigned && !earlier.contains(&Some(started.0))).then_some(earlier.len() + 1))
    }

    fn item_chunk(&self, job: JobId, number: u32) -> Result<Vec<String>, Error> {
        let sql = "SELECT list FROM items WHERE job = ? AND chunk = ?";
        Ok(self.0.one(sql, (job.0, number), |row| from_json(row, 0))?.unwrap_or_default())
    }

    fn indexes_of(&self, job: &JobView, items: &Items, item: &str, from: u32, limit: u32) -> Result<Vec<u32>, Error> {
        if !matches!(items, Items::List(_)) {
            return Ok(Vec::from_iter(
                index_in_range(items, item).filter(|index| (from..job.counts.total).contains(index)),
            ));
        }
        let mut indexes = Vec::new();
        for number in from / ITEMS_PER_CHUNK..job.counts.total.div_ceil(ITEMS_PER_CHUNK) {
            let lines = (number * ITEMS_PER_CHUNK..).zip(self.item_chunk(job.id, number)?);
            indexes.extend(lines.filter(|(index, line)| *index >= from && line == item).map(|(index, _)| index));
            if indexes.len() >= limit as usize {
                break;
            }
        }
        indexes.truncate(limit as usize);
        Ok(indexes)
    }
}

/// The condition that one of a member's attempts must meet, if there is one.
fn attempt_filter(query: &MemberQuery) -> Result<Option<&'static str>, Error> {
    match query.state {
        Some(State::Succeeded) => Ok(Some("outcome = 'succeeded'")),
        Some(State::Failed) => Ok(Some("standing = 'result' AND outcome != 'succeeded'")),
        Some(other) => Err(Error::Conflict(format!("members can be filtered by succeeded or failed, not {other}"))),
        None => Ok((query.attempted || query.started).then_some("1")),
    }
}

/// By arithmetic, as a range may have millions.
fn index_in_range(items: &Items, item: &str) -> Option<u32> {
    let number = |text: &str| text.parse::<i64>().ok().map(i128::from);
    let first = number(&items.get(0)?)?;
    let step = if items.count() > 1 { number(&items.get(1)?)? - first } else { 1 };
    let index = u32::try_from((number(item)? - first).checked_div(step)?).ok()?;
    (index < items.count() && items.get(index)? == item).then_some(index)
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
