//! Questions about jobs, on connections of their own so that they never hold up the writer.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use anagrammer_proto::api::{Counts, JobView, State};
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_spec::account::{LAST_OF, PREFERRED_OWNER};
use anagrammer_spec::units::is_digits;
use rusqlite::{Connection, Row};
use schemars::JsonSchema;
use serde::Deserialize;

use super::attempts::AttemptLog;
use super::sql::{Sql, from_json, from_name, to_json, to_name};
use super::{Environment, Error, JobSpec, StateFolder, Work, assignments, dropped, skipped};

/// A connection that only reads.
pub struct Reader {
    pub(super) db: Connection,
}

/// Which jobs to list.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobQuery {
    /// Only jobs in this state.
    pub state: Option<State>,
    /// Only jobs in this queue.
    pub queue: Option<String>,
    /// Only the jobs of this owner.
    pub owner: Option<String>,
    /// Only jobs whose name contains this, in upper or lower case.
    pub name: Option<String>,
    /// The same, or the job that has this id.
    pub search: Option<String>,
    /// Only the steps of this job.
    pub parent: Option<JobId>,
    /// Only jobs with a lower id.
    pub before: Option<JobId>,
    /// 100 by default, and 1000 at most.
    pub limit: Option<u32>,
}

/// By id, by `last`, by `last=OWNER`, or by name, where the newest wins. `name=` before a name keeps it from being taken
/// for the others, and `;owner=OWNER` after it puts that owner's jobs first. A step is found only by its id.
pub(super) fn find_job(db: &Connection, reference: &str) -> Result<JobId, Error> {
    if let Some(owner) = reference.strip_prefix(LAST_OF) {
        let sql = "SELECT id FROM jobs WHERE owner = ? AND parent IS NULL ORDER BY id DESC LIMIT 1";
        let unknown = || Error::Unknown(format!("there is no job \"last\", as none is owned by {owner}"));
        return db.value(sql, [owner])?.map(JobId).ok_or_else(unknown);
    }
    let (reference, owner) = reference.rsplit_once(PREFERRED_OWNER).unwrap_or((reference, ""));
    let by_name = |name| {
        let sql =
            "SELECT id FROM jobs WHERE name = ?1 AND parent IS NULL AND ?2 IN ('', owner) ORDER BY id DESC LIMIT 1";
        db.value(sql, [name, owner])?.map_or_else(|| db.value(sql, [name, ""]), |own| Ok(Some(own)))
    };
    let id = reference.parse::<i64>().ok().filter(|_| is_digits(reference));
    let mut found = match id {
        Some(id) => db.value("SELECT id FROM jobs WHERE id = ?", [id])?,
        None if reference.eq_ignore_ascii_case("last") => {
            db.value("SELECT id FROM jobs WHERE parent IS NULL ORDER BY id DESC LIMIT 1", [])?
        }
        None => by_name(reference)?,
    };
    if found.is_none() {
        // The id of a job that has been pruned must not come to mean another job.
        let was_given_out = |id| db.exists("SELECT 1 FROM sqlite_sequence WHERE name = 'jobs' AND seq >= ?", [id]);
        match (reference.strip_prefix("name="), id) {
            (Some(name), _) => found = by_name(name)?,
            (_, Some(id)) if !was_given_out(id)? => found = by_name(reference)?,
            _ => {}
        }
    }
    found.map(JobId).ok_or_else(|| match reference.strip_prefix('s').filter(|number| is_digits(number)) {
        Some(_) => {
            Error::Unknown(format!("there is no job \"{reference}\"; for a schedule, see `anagrammer schedules`"))
        }
        None => Error::Unknown(format!("there is no job \"{reference}\"")),
    })
}

/// From a row that starts with the column `state`, and with whether any member runs.
fn job_state(row: &Row) -> rusqlite::Result<State> {
    let ended: Option<State> = from_name(row, 0)?;
    Ok(ended.unwrap_or(if row.get(1)? { State::Running } else { State::Queued }))
}

/// A condition on a job's name, and the pattern that it takes as `?3`. `LIKE` knows the cases of ASCII alone.
fn name_filter(text: &str) -> (&'static str, Option<String>) {
    if text.is_ascii() {
        let escaped = text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
        return ("name LIKE ?3 ESCAPE '\\'", Some(format!("%{escaped}%")));
    }
    let in_any_case = |letter: char| match letter {
        '^' | ']' => letter.to_string(),
        _ => format!("[{letter}{}{}]", letter.to_lowercase(), letter.to_uppercase()).replace("---", "-"),
    };
    ("name GLOB ?3", Some(format!("*{}*", String::from_iter(text.chars().map(in_any_case)))))
}

impl Reader {
    /// Opens the database in this folder.
    pub fn open(folder: &StateFolder) -> rusqlite::Result<Reader> {
        let db = super::connection::for_reading(folder)?;
        db.set_prepared_statement_cache_capacity(super::STATEMENTS);
        Ok(Reader { db })
    }

    /// All that `read` sees is of one moment.
    pub fn snapshot<T>(&self, read: impl FnOnce(&Reader) -> Result<T, Error>) -> Result<T, Error> {
        let _transaction = self.db.unchecked_transaction()?;
        read(self)
    }

    /// The job that a user means by an id, a name or `last`.
    pub fn find(&self, reference: &str) -> Result<JobId, Error> {
        find_job(&self.db, reference)
    }

    /// The job's state alone, which costs less than its view.
    pub fn state(&self, id: JobId) -> Result<State, Error> {
        let sql = "SELECT state, EXISTS (SELECT 1 FROM assignments WHERE job = id) FROM jobs WHERE id = ?";
        self.db.one(sql, [id.0], job_state)?.ok_or_else(|| Error::no_job(id))
    }

    /// The job as the API shows it, but for what only the core knows.
    pub fn job(&self, id: JobId) -> Result<JobView, Error> {
        let sql = "SELECT state, EXISTS (SELECT 1 FROM assignments WHERE job = id),
                       total, succeeded, failed, reused, submitted, started, ended, parent, step, spec, open_ended,
                       error, EXISTS (SELECT 1 FROM jobs AS other WHERE other.id IN (jobs.id, jobs.parent) AND other.held),
                       stopped IS NOT NULL
                   FROM jobs JOIN specs ON job = id WHERE id = ?";
        let view = self.db.one(sql, [id.0], |row| {
            let state = job_state(row)?;
            let mut counts = Counts {
                running: if state == State::Running { assignments::running(&self.db, id)?.len() as u32 } else { 0 },
                total: row.get(2)?,
                succeeded: row.get(3)?,
                failed: row.get(4)?,
                reused: row.get(5)?,
                ..Counts::default()
            };
            let rest = counts.total - counts.succeeded - counts.failed - counts.running;
            let sql = "SELECT after, awaited = 'end' FROM dependencies WHERE job = ?";
            let earlier = self.db.all(sql, [id.0], |row| Ok((JobId(row.get(0)?), row.get::<_, bool>(1)?)))?;
            let awaited = |any_outcome| earlier.iter().filter(move |(_, any)| *any == any_outcome).map(|(job, _)| *job);
            if !earlier.is_empty() {
                counts.skipped = skipped::count(&self.db, id, counts.total)?;
            }
            match state {
                State::Cancelled | State::Succeeded | State::Failed => counts.cancelled = rest - counts.skipped,
                State::Skipped => counts.skipped = rest,
                State::Queued | State::Running => {
                    counts.cancelled = dropped::count(&self.db, id, counts.total)?;
                    counts.queued = rest - counts.cancelled - counts.skipped;
                }
            }
            let time = |column| row.get::<_, Option<u64>>(column).map(|time| time.map(|time| Time(time).rfc3339()));
            let spec: JobSpec = from_json(row, 11)?;
            Ok(JobView {
                id,
                name: spec.name.clone(),
                owner: spec.owner.clone(),
                state,
                waiting: None,
                held: !state.is_over() && row.get(14)?,
                stopping: !state.is_over() && row.get(15)?,
                error: row.get(13)?,
                counts,
                open_ended: row.get(12)?,
                submitted: time(6)?.unwrap_or_default(),
                started: time(7)?,
                ended: time(8)?,
                queue: spec.queue.clone(),
                priority: spec.priority,
                after: awaited(false).collect(),
                after_any: awaited(true).collect(),
                skipped_for: if state == State::Skipped { self.failed_dependency(id)? } else { None },
                parent: row.get::<_, Option<u64>>(9)?.map(JobId),
                step: row.get(10)?,
                winner: if spec.race && counts.succeeded > 0 { self.winner(id)? } else { None },
                set_aside: Vec::new(),
                mem_grown: None,
                service: Default::default(),
                definition: spec.into_definition(),
            })
        })?;
        view.ok_or_else(|| Error::no_job(id))
    }

    /// The first of the jobs that this one waited for as a whole to have ended without success, or else one that has
    /// been pruned. Failing that, the job for which its first member was skipped.
    fn failed_dependency(&self, id: JobId) -> rusqlite::Result<Option<JobId>> {
        let sql = "SELECT after FROM dependencies LEFT JOIN jobs ON id = after
                   WHERE job = ?1 AND NOT met AND awaited = 'success' AND (id IS NULL OR state != 'succeeded')
                   AND after NOT IN (SELECT links.after FROM links WHERE links.job = ?1)
                   ORDER BY ended NULLS LAST, after LIMIT 1";
        match self.db.value(sql, [id.0])? {
            Some(earlier) => Ok(Some(JobId(earlier))),
            None => Ok(skipped::of_job(&self.db, id, 1)?.first().map(|skip| skip.cause.job())),
        }
    }

    fn winner(&self, race: JobId) -> rusqlite::Result<Option<u32>> {
        let mut winner = None;
        AttemptLog::of(&self.db, race).scan(0, |attempt| {
            winner = attempt.row.has_succeeded().then_some(attempt.row.member);
            Ok(if winner.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(winner)
    }

    /// A workload's steps, in order of id.
    pub fn steps(&self, parent: JobId) -> Result<Vec<JobId>, Error> {
        Ok(self.db.job_ids("SELECT id FROM jobs WHERE parent = ? ORDER BY id", [parent.0])?)
    }

    /// The jobs in this queue that are not over, in order of id. With an owner, only theirs.
    pub fn open_jobs_in(&self, queue: &str, owner: Option<&str>) -> Result<Vec<JobId>, Error> {
        let sql = "SELECT id FROM jobs WHERE state IS NULL AND queue = ?1 AND (?2 IS NULL OR owner = ?2) ORDER BY id";
        Ok(self.db.job_ids(sql, (queue, owner))?)
    }

    /// The first `limit` jobs that the query asks for, newest first.
    pub fn job_ids(&self, query: &JobQuery, limit: u32) -> Result<Vec<JobId>, Error> {
        let state = match query.state {
            None => "1".into(),
            Some(State::Running) => "id IN (SELECT value FROM json_each(?7))".into(),
            Some(State::Queued) => "state IS NULL AND id NOT IN (SELECT value FROM json_each(?7))".into(),
            Some(over) => format!("state = '{}'", to_name(&over)),
        };
        let parent = query.parent.map_or("1".into(), |parent| format!("parent = {parent}"));
        let text = query.search.as_ref().or(query.name.as_ref());
        let (matches, pattern) = text.map_or(("1", None), |text| name_filter(text));
        let sql = format!(
            "SELECT id FROM jobs WHERE id < ?1 AND {state} AND {parent} AND (?2 IS NULL OR queue = ?2)
             AND (?5 IS NULL OR owner = ?5) AND ({matches} OR +id = ?6) AND ?7 NOT NULL ORDER BY id DESC LIMIT ?4"
        );
        let before = query.before.and_then(|before| i64::try_from(before.0).ok()).unwrap_or(i64::MAX);
        let id = query.search.as_ref().and_then(|text| text.parse::<i64>().ok());
        let is_for_open_jobs = query.state.is_some_and(|state| !state.is_over());
        let running = if is_for_open_jobs { self.running_jobs()? } else { BTreeSet::new() };
        Ok(self.db.job_ids(&sql, (before, &query.queue, pattern, limit, &query.owner, id, to_json(&running)))?)
    }

    /// The jobs that have a member that runs. Those whose members have only been sent ahead are not among them.
    pub fn running_jobs(&self) -> Result<BTreeSet<JobId>, Error> {
        Ok(assignments::running_jobs(&self.db)?)
    }

    /// What the job was asked to do.
    pub fn job_spec(&self, id: JobId) -> Result<JobSpec, Error> {
        let spec = self.db.one("SELECT spec FROM specs WHERE job = ?", [id.0], |row| from_json(row, 0))?;
        spec.ok_or_else(|| Error::no_job(id))
    }

    /// What the generic executor is given for the job. It is empty for opaque work.
    pub fn spec(&self, id: JobId) -> Result<CommandSpec, Error> {
        match self.job_spec(id)?.effective().work {
            Work::Command(command) => Ok(*command),
            Work::Opaque { .. } => Ok(CommandSpec::default()),
        }
    }

    /// The variables that the job has from its submitter.
    pub fn environment(&self, id: JobId) -> Result<Option<Environment>, Error> {
        let sql = "SELECT hash, variables FROM specs JOIN environments ON hash = environment WHERE job = ?";
        Ok(self.db.one(sql, [id.0], |row| Ok(Environment { hash: row.get(0)?, variables: from_json(row, 1)? }))?)
    }
}
