//! Adds jobs to the store, and changes what they are to run.

use anagrammer_proto::api::{Definition, Reuse};
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::time::Time;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::archive::read_list;
use super::inputs::replace_inputs;
use super::reader::find_job;
use super::{Error, ITEMS_PER_CHUNK, Sql, StateFolder, Store, from_json, reuse, to_json};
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
    /// Of the job's environment.
    pub environment_hash: Option<String>,
    pub reuse: Vec<Reuse>,
}

impl From<Job> for NewJob {
    /// With no key, files, hooks or jobs to wait for.
    fn from(job: Job) -> NewJob {
        NewJob {
            job,
            definition: Definition::default(),
            key: None,
            fingerprint: String::new(),
            after: Vec::new(),
            files: Vec::new(),
            hooks: None,
            environment_hash: None,
            reuse: Vec::new(),
        }
    }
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
            outcomes.push(match insert_batch(&savepoint, &self.folder, batch) {
                Err(Error::Database(error)) => return Err(error),
                Err(refusal) => Err(refusal),
                Ok(accepted) => savepoint.commit().map(|()| Ok(accepted))?,
            });
        }
        transaction.commit().map(|()| outcomes)
    }

    /// Whether submitting this would only give an earlier job's id, or be refused for that job's key.
    pub fn is_repeat(&self, new: &NewJob) -> bool {
        !matches!(repeat_of(&self.connection, new), Ok(None))
    }

    /// Makes the job another with as many members. The core takes that up at the job's next retry.
    pub fn replace(&mut self, id: JobId, new: &NewJob) -> Result<(), Error> {
        let transaction = self.connection.transaction()?;
        let row = (&*new.job.name, &*new.job.request.queue, new.job.priority, id.0, new.job.items.count());
        if transaction.run("UPDATE jobs SET name = ?, queue = ?, priority = ? WHERE id = ? AND total = ?", row)? == 0 {
            return Err(Error::Conflict(format!("a replacement must have as many members as job {id}")));
        }
        write_spec(&transaction, id, new)?;
        Ok(transaction.commit()?)
    }

    /// The same for its spec and its files alone.
    pub fn replace_sources(
        &mut self,
        id: JobId,
        spec: Json,
        script: Option<String>,
        files: Option<&[FileEntry]>,
    ) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction()?;
        let stored = transaction.one("SELECT core, definition FROM specs WHERE job = ?", [id.0], |row| {
            Ok((Job { spec, ..from_json(row, 0)? }, Definition { script, ..from_json(row, 1)? }))
        })?;
        if let Some((job, definition)) = stored {
            let row = (to_json(&job), to_json(&definition), id.0);
            transaction.run("UPDATE specs SET core = ?, definition = ? WHERE job = ?", row)?;
            files.into_iter().try_for_each(|files| replace_inputs(&transaction, id, files))?;
        }
        transaction.commit()
    }
}

fn insert_batch(db: &Connection, folder: &StateFolder, batch: &[NewJob]) -> Result<Accepted, Error> {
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
            None => {
                let id = insert_job(db, new)?;
                new.reuse.iter().try_for_each(|earlier| reuse::copy_results(db, folder, id, earlier))?;
                (id, true)
            }
        });
    }
    for (at, after) in edges {
        db.run(
            "INSERT OR IGNORE INTO dependencies (job, after) VALUES (?, ?)",
            (accepted[at].0.0, after.unwrap_or_else(|sibling| accepted[sibling].0).0),
        )?;
    }
    Ok(accepted)
}

fn repeat_of(db: &Connection, new: &NewJob) -> Result<Option<JobId>, Error> {
    let Some(key) = &new.key else { return Ok(None) };
    let sql = "SELECT id, fingerprint FROM jobs JOIN specs ON job = id WHERE key = ?";
    let Some((id, fingerprint)) = db.one(sql, [key], |row| <(u64, String)>::try_from(row))? else { return Ok(None) };
    let id = JobId(id);
    if fingerprint == new.fingerprint || (fingerprint.is_empty() && does_the_same(db, id, &new.job)?) {
        return Ok(Some(id));
    }
    Err(Error::Conflict(format!("the key \"{key}\" belongs to job {id}, which is different")))
}

/// For a stored job that has no fingerprint.
fn does_the_same(db: &Connection, id: JobId, new: &Job) -> rusqlite::Result<bool> {
    let stored: Option<Job> = db.one("SELECT core FROM specs WHERE job = ?", [id.0], |row| from_json(row, 0))?;
    let Some(mut stored) = stored else { return Ok(false) };
    read_list(db, id, &mut stored.items)?;
    let work = |job: &Job| {
        let spec: CommandSpec = job.spec.parse().unwrap_or_default();
        // A range is told by its first two indexes.
        let compared = if matches!(job.items, Items::List(_)) { job.items.count() } else { job.items.count().min(2) };
        let items = Vec::from_iter((0..compared).map(|index| job.items.get(index)));
        (spec.arguments, spec.script, spec.input, spec.outputs, spec.cwd, job.items.count(), items)
    };
    Ok(work(&stored) == work(new))
}

fn insert_job(db: &Connection, new: &NewJob) -> rusqlite::Result<JobId> {
    let Job { name, request, priority, items, .. } = &new.job;
    let has_inputs = !new.definition.inputs.is_empty() || new.definition.kind.is_some();
    let may_get_files = has_inputs && !new.after.is_empty();
    let values = (&new.key, name.as_str(), &*request.queue, priority, items.count(), Time::now().0, may_get_files);
    db.run(
        "INSERT INTO jobs (key, name, queue, priority, total, submitted, inputs_stale) VALUES (?, ?, ?, ?, ?, ?, ?)",
        values,
    )?;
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
        &new.environment_hash,
    );
    db.run("REPLACE INTO specs VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
    if let (Some(hash), Some(variables)) = (&new.environment_hash, &new.job.environment) {
        db.run("INSERT OR IGNORE INTO environments VALUES (?, ?)", (hash, variables.text()))?;
    }
    if matches!(items, Items::List(_)) {
        for chunk in 0..items.count().div_ceil(ITEMS_PER_CHUNK) {
            let list: Vec<_> =
                (chunk * ITEMS_PER_CHUNK..(chunk + 1) * ITEMS_PER_CHUNK).map_while(|index| items.get(index)).collect();
            db.run("REPLACE INTO items VALUES (?, ?, ?)", (id.0, chunk, to_json(&list)))?;
        }
    }
    replace_inputs(db, id, &new.files)
}
