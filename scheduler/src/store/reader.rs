//! Questions about jobs, on connections of their own so that they never hold up the writer.

use anagrammer_proto::api::{Counts, Definition, JobView, State};
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use rusqlite::{Connection, OpenFlags};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Error, Sql, StateFolder, from_json};

pub struct Reader(pub(super) Connection);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobQuery {
    pub state: Option<State>,
    pub queue: Option<String>,
    /// Only jobs whose name contains this, in upper or lower case.
    pub name: Option<String>,
    /// Only jobs with a lower id.
    pub before: Option<JobId>,
    /// 100 by default, and 1000 at most.
    pub limit: Option<u32>,
}

/// By id, by `last`, or by name, where the newest wins. `name=` before a name keeps it from being taken for the others.
pub(super) fn find_job(db: &Connection, reference: &str) -> Result<JobId, Error> {
    let by_name = |name: &str| db.job_ids("SELECT id FROM jobs WHERE name = ? ORDER BY id DESC LIMIT 1", [name]);
    let id = reference.parse::<i64>().ok().filter(|_| reference.bytes().all(|byte| byte.is_ascii_digit()));
    let mut found = match id {
        Some(id) => db.job_ids("SELECT id FROM jobs WHERE id = ?", [id])?,
        None if reference.eq_ignore_ascii_case("last") => {
            db.job_ids("SELECT id FROM jobs ORDER BY id DESC LIMIT 1", [])?
        }
        None => by_name(reference)?,
    };
    if found.is_empty() {
        // The id of a job that has been pruned must not come to mean another job.
        let was_given_out =
            |id| db.one("SELECT 1 FROM sqlite_sequence WHERE name = 'jobs' AND seq >= ?", [id], |_| Ok(()));
        match (reference.strip_prefix("name="), id) {
            (Some(name), _) => found = by_name(name)?,
            (_, Some(id)) if was_given_out(id)?.is_none() => found = by_name(reference)?,
            _ => {}
        }
    }
    found.first().copied().ok_or_else(|| Error::Unknown(format!("there is no job \"{reference}\"")))
}

impl Reader {
    pub fn open(folder: &StateFolder) -> rusqlite::Result<Reader> {
        Connection::open_with_flags(
            folder.database(),
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )
        .map(Reader)
    }

    /// All that `read` sees is of one moment.
    pub fn snapshot<T>(&self, read: impl FnOnce(&Reader) -> Result<T, Error>) -> Result<T, Error> {
        let _transaction = self.0.unchecked_transaction()?;
        read(self)
    }

    pub fn find(&self, reference: &str) -> Result<JobId, Error> {
        find_job(&self.0, reference)
    }

    /// All but what only the core knows.
    pub fn job(&self, id: JobId) -> Result<JobView, Error> {
        // A lease runs one member at a time; the others that it has are still waiting.
        let sql =
            "SELECT name, queue, priority, total, succeeded, failed, state, submitted, started, ended, definition,
                       (SELECT count(DISTINCT lease) FROM assignments WHERE job = id), reused
                   FROM jobs JOIN specs ON job = id WHERE id = ?";
        let after = self.0.job_ids("SELECT after FROM dependencies WHERE job = ?", [id.0])?;
        let view = self.0.one(sql, [id.0], |row| {
            let mut counts = Counts {
                total: row.get(3)?,
                succeeded: row.get(4)?,
                failed: row.get(5)?,
                running: row.get(11)?,
                reused: row.get(12)?,
                ..Counts::default()
            };
            let open = if counts.running > 0 { State::Running } else { State::Queued };
            let state = row.get::<_, Option<String>>(6)?.and_then(|state| state.parse().ok()).unwrap_or(open);
            let rest = counts.total - counts.succeeded - counts.failed - counts.running;
            *match state {
                State::Cancelled | State::Succeeded => &mut counts.cancelled,
                State::Skipped => &mut counts.skipped,
                _ => &mut counts.queued,
            } = rest;
            let time = |column| row.get::<_, Option<u64>>(column).map(|time| time.map(|time| Time(time).rfc3339()));
            let definition: Definition = from_json(row, 10)?;
            let winner = || {
                self.0.one("SELECT member FROM attempts WHERE job = ? AND outcome = 'succeeded'", [id.0], |row| {
                    row.get(0)
                })
            };
            Ok(JobView {
                id,
                winner: if definition.race && counts.succeeded > 0 { winner()? } else { None },
                name: row.get(0)?,
                state,
                waiting: None,
                counts,
                submitted: time(7)?.unwrap_or_default(),
                started: time(8)?,
                ended: time(9)?,
                queue: row.get(1)?,
                priority: row.get(2)?,
                after,
                set_aside: Vec::new(),
                service: Default::default(),
                definition,
            })
        })?;
        view.ok_or_else(|| Error::Unknown(format!("there is no job {id}")))
    }

    /// Newest first.
    pub fn job_ids(&self, query: &JobQuery, limit: u32) -> Result<Vec<JobId>, Error> {
        let state = match query.state {
            None => "1".into(),
            Some(State::Running) => "id IN (SELECT job FROM assignments)".into(),
            Some(State::Queued) => "state IS NULL AND id NOT IN (SELECT job FROM assignments)".into(),
            Some(over) => format!("state = '{over}'"),
        };
        let sql = format!(
            "SELECT id FROM jobs WHERE id < ?1 AND {state} AND (?2 IS NULL OR queue = ?2)
             AND (?3 IS NULL OR name LIKE ?3 ESCAPE '\\') ORDER BY id DESC LIMIT ?4"
        );
        let before = query.before.and_then(|before| i64::try_from(before.0).ok()).unwrap_or(i64::MAX);
        let pattern = query
            .name
            .as_ref()
            .map(|name| format!("%{}%", name.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_")));
        Ok(self.0.job_ids(&sql, (before, &query.queue, pattern, limit))?)
    }

    pub fn spec(&self, job: JobId) -> Result<CommandSpec, Error> {
        let spec = self.0.one("SELECT core -> 'spec' FROM specs WHERE job = ?", [job.0], |row| from_json(row, 0))?;
        spec.ok_or_else(|| Error::Unknown(format!("there is no job {job}")))
    }
}
