//! Reads a job back as the core's records have left it.

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::lease::ExecutorId;
use anagrammer_proto::time::Time;
use rusqlite::types::Type;
use rusqlite::{Connection, Row};

use super::{Sql, Store, from_json};
use crate::core::{Archive, Items, Job, MemberState, Progress};

impl Archive for Store {
    type Error = rusqlite::Error;

    fn state(&self, id: JobId) -> rusqlite::Result<Option<State>> {
        let sql = "SELECT coalesce(state, 'queued') FROM jobs WHERE id = ?";
        Ok(self.connection.one(sql, [id.0], |row| state_in(row, 0))?.flatten())
    }

    fn load(&self, id: JobId) -> rusqlite::Result<(Job, Progress)> {
        let db = &self.connection;
        let sql = "SELECT core, items, environment, stopped FROM jobs JOIN specs ON job = id WHERE id = ?";
        let stored = db.one(sql, [id.0], |row| {
            let environment = row.get_ref(2)?.as_str_or_null()?.map(|hash| self.environment(hash)).transpose()?;
            Ok((Job { items: from_json(row, 1)?, environment, ..from_json(row, 0)? }, state_in(row, 3)?))
        })?;
        let (mut job, stopped) = stored.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        read_list(db, id, &mut job.items)?;
        let mut progress = Progress { stopped, after: self.dependencies(id)?, ..Progress::default() };
        self.load_members(id, &mut progress)?;
        Ok((job, progress))
    }

    fn dependencies(&self, id: JobId) -> rusqlite::Result<Vec<(JobId, Option<State>)>> {
        let sql = "SELECT after, iif(id IS NULL, NULL, coalesce(state, 'queued'))
                   FROM dependencies LEFT JOIN jobs ON id = after WHERE job = ? AND NOT met";
        self.connection.all(sql, [id.0], |row| Ok((JobId(row.get(0)?), state_in(row, 1)?)))
    }

    fn dependants(&self, id: JobId) -> rusqlite::Result<Vec<JobId>> {
        self.connection.job_ids("SELECT job FROM dependencies WHERE after = ?", [id.0])
    }
}

impl Store {
    fn load_members(&self, id: JobId, progress: &mut Progress) -> rusqlite::Result<()> {
        // Each member's latest attempt says all there is to know: beside max(), SQLite gives that row's columns.
        let sql = "SELECT member, standing = 'result', outcome = 'succeeded', retry_counts, retry_at, max(number)
                   FROM attempts WHERE job = ? AND standing != 'past' GROUP BY member";
        self.connection.all(sql, [id.0], |row| {
            let index = row.get(0)?;
            let state = match (row.get(1)?, row.get(2)?) {
                (true, true) => Some(MemberState::Succeeded),
                (true, false) => Some(MemberState::Failed),
                (false, _) => {
                    progress.retry_counts.insert(index, from_json(row, 3)?);
                    row.get::<_, Option<u64>>(4)?.map(|at| MemberState::Backoff(Time(at)))
                }
            };
            progress.members.extend(state.map(|state| (index, state)));
            Ok(())
        })?;
        let sql = "SELECT member, executor FROM assignments WHERE job = ? ORDER BY member";
        let assigned = self
            .connection
            .all(sql, [id.0], |row| Ok((row.get(0)?, MemberState::Assigned(ExecutorId(row.get(1)?)))))?;
        // An assignment is later than any attempt of its member.
        progress.members.retain(|(index, _)| assigned.binary_search_by_key(index, |(index, _)| *index).is_err());
        progress.members.extend(assigned);
        Ok(())
    }

    /// Jobs that were submitted together share one in memory too.
    fn environment(&self, hash: &str) -> rusqlite::Result<Json> {
        let mut last = self.last_environment.borrow_mut();
        if let Some((_, variables)) = last.as_ref().filter(|(known, _)| known == hash) {
            return Ok(variables.clone());
        }
        let sql = "SELECT variables FROM environments WHERE hash = ?";
        let variables: Option<Json> = self.connection.one(sql, [hash], |row| from_json(row, 0))?;
        let variables = variables.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        *last = Some((hash.into(), variables.clone()));
        Ok(variables)
    }
}

/// A list of items is stored apart from its job.
pub(super) fn read_list(db: &Connection, id: JobId, items: &mut Items) -> rusqlite::Result<()> {
    if let Items::List(list) = items {
        db.all("SELECT list FROM items WHERE job = ? ORDER BY chunk", [id.0], |row| {
            from_json::<Vec<String>>(row, 0).map(|chunk| list.extend(chunk))
        })?;
    }
    Ok(())
}

fn state_in(row: &Row, column: usize) -> rusqlite::Result<Option<State>> {
    let parsed = row.get_ref(column)?.as_str_or_null()?.map(str::parse).transpose();
    parsed.map_err(|problem: String| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, problem.into()))
}
