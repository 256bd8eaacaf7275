//! Adds jobs to the store, and opens failed ones again.

use anagrammer_proto::api::Definition;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::reader::find_job;
use super::{Error, ITEMS_PER_CHUNK, Sql, Store, to_json};
use crate::core::{Items, Job};

/// A request that has been checked.
pub struct NewJob {
    pub job: Job,
    pub definition: Definition,
    pub key: Option<String>,
    pub fingerprint: String,
    pub after: Vec<After>,
    pub files: Vec<FileEntry>,
    pub hooks: Option<Hooks>,
}

pub enum After {
    /// The job at this position in the same batch.
    Sibling(usize),
    Stored(String),
}

#[derive(Serialize, Deserialize)]
pub struct Hooks {
    pub command: Option<String>,
    pub webhook: Option<String>,
}

/// Each job's id, and whether it is new: a key that has been seen before adds nothing.
pub type Accepted = Vec<(JobId, bool)>;

impl Store {
    /// One commit for all the batches. Each is taken whole or refused whole.
    pub fn submit(&mut self, batches: &[Vec<NewJob>]) -> rusqlite::Result<Vec<Result<Accepted, Error>>> {
        let mut transaction = self.connection.transaction()?;
        let mut outcomes = Vec::new();
        for batch in batches {
            let savepoint = transaction.savepoint()?;
            outcomes.push(match insert_batch(&savepoint, batch) {
                Err(Error::Database(error)) => return Err(error),
                Err(refusal) => Err(refusal),
                Ok(accepted) => savepoint.commit().map(|()| Ok(accepted))?,
            });
        }
        transaction.commit().map(|()| outcomes)
    }

    /// Gives an open job of indexes, or of one member, so many members in all.
    pub fn grow(&mut self, id: JobId, members: u32) -> Result<(), Error> {
        let (mut job, _) = self.load(id)?;
        job.items = match job.items {
            Items::None => Items::Range { first: 1, step: 1, count: members },
            Items::Range { first, step, .. } => Items::Range { first, step, count: members },
            Items::List(_) => return Err(Error::Conflict(format!("job {id} has a list of items, so it cannot grow"))),
        };
        let transaction = self.connection.transaction()?;
        if transaction.run("UPDATE jobs SET total = ? WHERE id = ? AND state IS NULL", (members, id.0))? == 0 {
            return Err(Error::Conflict(format!("job {id} is over")));
        }
        transaction
            .run("UPDATE specs SET items = ?, core = ? WHERE job = ?", (to_json(&job.items), to_json(&job), id.0))?;
        Ok(transaction.commit()?)
    }

    /// Forgets the results of members that failed, and opens again the jobs that were skipped because of it.
    /// With a `replacement`, they run as it says. Gives every job that must be admitted again.
    pub fn retry(&mut self, id: JobId, replacement: Option<&NewJob>) -> Result<Vec<JobId>, Error> {
        let transaction = self.connection.transaction()?;
        let standing = transaction.one(
            "SELECT total, succeeded = total OR (succeeded AND core ->> 'race' IS 1), cancelling AND state IS NULL
             FROM jobs JOIN specs ON job = id WHERE id = ?",
            [id.0],
            |row| row.try_into(),
        )?;
        let (total, has_succeeded, stopping): (u32, bool, bool) =
            standing.ok_or_else(|| Error::Unknown(format!("there is no job {id}")))?;
        if stopping {
            return Err(Error::Conflict(format!("job {id} is still being cancelled")));
        }
        if has_succeeded {
            return Ok(Vec::new());
        }
        let sql = "SELECT id FROM dependencies JOIN jobs ON id = after WHERE job = ? AND state != 'succeeded'";
        if let Some(earlier) = transaction.job_ids(sql, [id.0])?.first() {
            return Err(Error::Conflict(format!(
                "job {id} comes after job {earlier}, which did not succeed; retry that one"
            )));
        }
        if let Some(new) = replacement {
            if new.job.items.count() != total {
                return Err(Error::Conflict(format!(
                    "job {id} has {total} members, so its replacement must have as many"
                )));
            }
            transaction.run(
                "UPDATE jobs SET name = ?, queue = ?, priority = ? WHERE id = ?",
                (&*new.job.name, &*new.job.shape.queue, new.job.priority, id.0),
            )?;
            write_spec(&transaction, id, new)?;
        }
        let reopened = transaction.job_ids(
            "WITH RECURSIVE reopened(id) AS (VALUES (?) UNION SELECT job FROM dependencies, reopened, jobs
                 WHERE after = reopened.id AND jobs.id = job AND state = 'skipped')
             SELECT id FROM reopened",
            [id.0],
        )?;
        for job in &reopened {
            transaction
                .run("UPDATE attempts SET standing = 'past' WHERE job = ? AND outcome != 'succeeded'", [job.0])?;
            transaction
                .run("UPDATE jobs SET state = NULL, ended = NULL, cancelling = 0, failed = 0 WHERE id = ?", [job.0])?;
        }
        transaction.commit()?;
        Ok(reopened)
    }
}

fn insert_batch(db: &Connection, batch: &[NewJob]) -> Result<Accepted, Error> {
    let fresh = batch.iter().map(|new| Ok(repeat_of(db, new)?.is_none())).collect::<Result<Vec<_>, Error>>()?;
    // Before any is added, so that `last` and names mean earlier jobs.
    let mut edges = Vec::new();
    for (at, after) in batch
        .iter()
        .enumerate()
        .filter(|(at, _)| fresh[*at])
        .flat_map(|(at, new)| new.after.iter().map(move |a| (at, a)))
    {
        edges.push(match after {
            After::Sibling(sibling) => (at, Err(*sibling)),
            After::Stored(reference) => (at, Ok(find_job(db, reference)?)),
        });
    }
    let mut accepted = Vec::new();
    for new in batch {
        accepted.push(match repeat_of(db, new)? {
            Some(id) => (id, false),
            None => (insert_job(db, new)?, true),
        });
    }
    for (at, after) in edges {
        db.run(
            "INSERT OR IGNORE INTO dependencies VALUES (?, ?)",
            (accepted[at].0.0, after.unwrap_or_else(|sibling| accepted[sibling].0).0),
        )?;
    }
    Ok(accepted)
}

fn repeat_of(db: &Connection, new: &NewJob) -> Result<Option<JobId>, Error> {
    let Some(key) = &new.key else { return Ok(None) };
    let earlier = db.one("SELECT id, fingerprint FROM jobs JOIN specs ON job = id WHERE key = ?", [key], |row| {
        <(u64, String)>::try_from(row)
    })?;
    match earlier {
        Some((id, fingerprint)) if fingerprint != new.fingerprint => {
            Err(Error::Conflict(format!("the key \"{key}\" belongs to job {id}, which is different")))
        }
        earlier => Ok(earlier.map(|(id, _)| JobId(id))),
    }
}

fn insert_job(db: &Connection, new: &NewJob) -> rusqlite::Result<JobId> {
    let Job { name, shape, priority, items, .. } = &new.job;
    let values = (&new.key, name.as_str(), &*shape.queue, priority, items.count(), Time::now().0);
    db.run("INSERT INTO jobs (key, name, queue, priority, total, submitted) VALUES (?, ?, ?, ?, ?, ?)", values)?;
    let id = JobId(db.last_insert_rowid() as u64);
    write_spec(db, id, new).map(|()| id)
}

fn write_spec(db: &Connection, id: JobId, new: &NewJob) -> rusqlite::Result<()> {
    let items = &new.job.items;
    let values = (
        id.0,
        &new.fingerprint,
        new.hooks.as_ref().map(to_json),
        to_json(items),
        to_json(&new.definition),
        to_json(&new.job),
    );
    db.run("REPLACE INTO specs VALUES (?, ?, ?, ?, ?, ?)", values)?;
    if matches!(items, Items::List(_)) {
        for chunk in 0..items.count().div_ceil(ITEMS_PER_CHUNK) {
            let list: Vec<_> =
                (chunk * ITEMS_PER_CHUNK..(chunk + 1) * ITEMS_PER_CHUNK).map_while(|index| items.get(index)).collect();
            db.run("REPLACE INTO items VALUES (?, ?, ?)", (id.0, chunk, to_json(&list)))?;
        }
    }
    super::inputs::replace_inputs(db, id, &new.files)
}
