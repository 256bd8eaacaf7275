//! Questions about a job's members. Those that have never run are made up from the job.

use std::collections::BTreeSet;
use std::sync::Arc;

use anagrammer_proto::api::{AttemptOutcome, AttemptView, JobView, MemberView, NeedView, State};
use anagrammer_proto::command::{CommandResult, Output};
use anagrammer_proto::job::{ExecutorKind, JobId, Json, Member};
use anagrammer_proto::lease::ExecutorId;
use anagrammer_proto::row::ItemView;
use anagrammer_proto::time::Time;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::attempts::{AttemptLog, LoggedAttempt, block_of, blocks};
use super::items::ItemReader;
use super::member_states::MemberStates;
use super::obstacles::Obstacles;
use super::rows::AttemptRow;
use super::sql::{Sql, from_name};
use super::{Error, Reader, assignments};

/// Which of a job's members to list.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemberQuery {
    /// The first index to consider.
    pub from: u32,
    /// 100 by default, and 1000 at most.
    pub limit: Option<u32>,
    /// Only members in this state.
    pub state: Option<State>,
    /// Only members that have been attempted.
    pub attempted: bool,
    /// Only members that have been attempted, or that run.
    pub started: bool,
    /// Only members with this array index or line, this `NAME=VALUE`, or all of these with spaces between.
    pub item: Option<String>,
    /// With `false`, values over 4 KiB are left out. Otherwise a page with large values may be shorter than `limit`.
    pub values: Option<bool>,
    /// Give only the members up to the first that is not over, waiting this many seconds (60 at most) for one.
    pub wait: Option<f64>,
    /// These very members, which are in order. It takes the place of `from` and the filters.
    #[serde(skip)]
    pub indexes: Option<Vec<u32>>,
}

/// A member, as far as the database knows it. Large output is in files; see [`super::Logs`].
pub struct StoredMember {
    /// Its position in the job.
    pub index: u32,
    /// Its row of values.
    pub item: Option<String>,
    /// The names of its job's parameters.
    pub names: Arc<[String]>,
    /// How far it has come.
    pub state: State,
    /// Where it runs now.
    pub host: Option<String>,
    /// For how long it has run there.
    pub seconds: Option<f64>,
    /// Something that it needs, and that has yet to succeed.
    pub waits_for: Option<NeedView>,
    /// What it was skipped for.
    pub skipped_for: Option<NeedView>,
    /// The attempts that are over, oldest first.
    pub attempts: Vec<StoredAttempt>,
}

/// An attempt that is over.
pub struct StoredAttempt {
    /// How it ended.
    pub outcome: AttemptOutcome,
    /// Where it ran.
    pub host: String,
    /// When it was stored.
    pub recorded: Time,
    /// What it left. The result of opaque work is this one's value.
    pub result: CommandResult,
}

impl Reader {
    /// The first `limit` members that the query asks for, in order.
    pub fn members(&self, job: &JobView, query: &MemberQuery, limit: u32) -> Result<Vec<StoredMember>, Error> {
        let log = AttemptLog::of(&self.db, job.id);
        let states = MemberStates::read(&self.db, job)?;
        let mut items = ItemReader::new(&self.db, job.id)?;
        let is_opaque = self.is_opaque(job.id)?;

        let filters_by_attempts = query.state.is_some() || query.attempted || query.started;
        let indexes = match (filters_by_attempts, &query.item) {
            _ if let Some(indexes) = &query.indexes => indexes.clone(),
            (false, None) => (query.from..job.counts.total).take(limit as usize).collect(),
            (false, Some(item)) => items.find(item, query.from, limit)?,
            (true, None) if query.state == Some(State::Skipped) => states.skipped_from(job, query.from, limit as usize),
            (true, None) if let Some(state @ (State::Queued | State::Cancelled)) = query.state => {
                without_result(log, &states, job, state, query.from, limit as usize)?
            }
            (true, None) => filter_by_attempts(log, &states, query, limit as usize)?,
            (true, Some(_)) => return Err(Error::Conflict("`item` goes with no other filter".into())),
        };
        let comes_after_others = !job.after.is_empty() || !job.after_any.is_empty();
        let mut obstacles = Obstacles::new(self);
        let mut members = Vec::new();
        for block in indexes.chunk_by(|a, b| block_of(*a) == block_of(*b)) {
            let logged = log.of_members(block[0]..=block[block.len() - 1])?;
            for &index in block {
                let start = logged.partition_point(|attempt| attempt.row.member < index);
                let end = logged.partition_point(|attempt| attempt.row.member <= index);
                let own = &logged[start..end];
                let state = states.of(index, own.last());
                if query.wait.is_some() && !state.is_over() {
                    return Ok(members);
                }
                let attempts = own.iter().map(|attempt| stored_attempt(attempt, is_opaque)).collect();
                let running = states.running(&self.db, index)?;
                let seconds = running.as_ref().and_then(|running| running.seconds);
                let host = running.map(|running| running.host);
                let may_wait = comes_after_others && state == State::Queued && own.is_empty();
                let waits_for = if may_wait { obstacles.awaited_by(Member::new(job.id, index))? } else { None };
                let cause = states.cause_of(index).filter(|_| state == State::Skipped);
                let skipped_for = cause.map(|cause| obstacles.describe(cause)).transpose()?;
                members.push(StoredMember {
                    index,
                    item: items.get(index)?,
                    names: items.names.clone(),
                    state,
                    host,
                    seconds,
                    waits_for,
                    skipped_for,
                    attempts,
                });
            }
        }
        Ok(members)
    }

    /// Whether the job's results are not those of commands.
    pub(super) fn is_opaque(&self, job: JobId) -> rusqlite::Result<bool> {
        let executor = self.db.one("SELECT executor FROM jobs WHERE id = ?", [job.0], |row| from_name(row, 0))?;
        Ok(executor != Some(ExecutorKind::Generic))
    }

    /// The number of the attempt that began at `started`, if this executor has the member and the attempt is not over.
    pub fn running_attempt(&self, member: Member, executor: ExecutorId, started: Time) -> Result<Option<usize>, Error> {
        let is_assigned = assignments::holder(&self.db, member)?.is_some_and(|holder| holder.executor == executor);
        let earlier = AttemptLog::of(&self.db, member.job).of_members(member.index..=member.index)?;
        let is_over = earlier.iter().any(|attempt| stored_attempt(attempt, false).result.started == started);
        Ok((is_assigned && !is_over).then_some(earlier.len() + 1))
    }
}

/// The first `limit` indexes that pass the query's `state`, `attempted` and `started`.
fn filter_by_attempts(
    mut log: AttemptLog,
    states: &MemberStates,
    query: &MemberQuery,
    limit: usize,
) -> Result<Vec<u32>, Error> {
    let matches: fn(&LoggedAttempt) -> bool = match query.state {
        None => |_| true,
        Some(State::Succeeded) => |attempt| attempt.row.has_succeeded(),
        Some(State::Failed) => {
            log = log.failures();
            |attempt| attempt.is_result() && !attempt.row.has_succeeded()
        }
        Some(State::Running) => return Ok(states.running_from(query.from).take(limit).collect()),
        Some(State::Queued | State::Cancelled | State::Skipped) => |_| false,
    };
    let mut indexes = BTreeSet::new();
    let mut next = Some(query.from);
    while let Some(from) = next.filter(|_| indexes.len() < limit)
        && let Some(block) = log.next_block(from)?
    {
        next = block.end().checked_add(1);
        indexes.extend(log.of_members(block)?.into_iter().filter(matches).map(|attempt| attempt.row.member));
    }
    if query.state.is_none() && !query.attempted {
        indexes.extend(states.running_from(query.from));
    }
    Ok(indexes.into_iter().take(limit).collect())
}

/// The first `limit` members from `from` on that are queued, or that are cancelled.
fn without_result(
    log: AttemptLog,
    states: &MemberStates,
    job: &JobView,
    state: State,
    from: u32,
    limit: usize,
) -> Result<Vec<u32>, Error> {
    let count = if state == State::Queued { job.counts.queued } else { job.counts.cancelled };
    let limit = limit.min(count as usize);
    let mut indexes = Vec::new();
    for block in blocks(from..job.counts.total) {
        if indexes.len() >= limit {
            break;
        }
        let attempts = log.of_members_as::<IgnoredAny>(block.clone(), |list| serde_json::from_str(list))?;
        let mut attempts = attempts.iter().peekable();
        let mut latest = |index| std::iter::from_fn(|| attempts.next_if(|attempt| attempt.row.member == index)).last();
        indexes.extend(block.filter(|index| states.of(*index, latest(*index)) == state));
    }
    indexes.truncate(limit);
    Ok(indexes)
}

/// The result of opaque work becomes the value.
pub(super) fn result_of(row: &AttemptRow, is_opaque: bool) -> CommandResult {
    if is_opaque && row.has_succeeded() {
        CommandResult { value: Output::small(row.result.text().as_bytes()), ..CommandResult::default() }
    } else {
        CommandResult::from_report(&row.result)
    }
}

fn stored_attempt(LoggedAttempt { row, recorded, .. }: &LoggedAttempt, is_opaque: bool) -> StoredAttempt {
    let result = result_of(row, is_opaque);
    StoredAttempt { outcome: row.outcome, host: row.host.to_string(), recorded: *recorded, result }
}

impl From<StoredMember> for MemberView {
    fn from(member: StoredMember) -> MemberView {
        let StoredMember { index, item, names, state, host, seconds, waits_for, skipped_for, attempts } = member;
        let ItemView { item, items, params } = ItemView::new(item, &names);
        MemberView {
            index,
            item,
            items,
            params,
            state,
            host,
            seconds,
            waits_for,
            skipped_for,
            attempts: (1..).zip(attempts).map(attempt_view).collect(),
        }
    }
}

fn attempt_view((number, StoredAttempt { outcome, host, recorded, result }): (u32, StoredAttempt)) -> AttemptView {
    let ending = result.error.clone().or_else(|| result.exit_status()).unwrap_or_else(|| outcome.to_string());
    let seconds = result.seconds();
    let cpu_seconds = result.cpu_seconds();
    let peak_mib = result.peak_mib();
    let CommandResult { started, ended, exit_code, signal, error, slot, stdout, stderr, value, files, .. } = result;
    let times = (started != Time::default()).then_some((started, ended));
    AttemptView {
        number,
        outcome,
        host,
        started: times.map(|(started, _)| started.rfc3339()),
        ended: times.map_or(recorded, |(_, ended)| ended).rfc3339(),
        seconds,
        cpu_seconds,
        peak_mib,
        exit_code,
        signal,
        error,
        ending,
        slot,
        stdout,
        stderr,
        value_bytes: (!value.is_empty()).then_some(value.bytes),
        value: value.inline().and_then(|bytes| Json::from_bytes(&bytes).ok()),
        files,
    }
}
