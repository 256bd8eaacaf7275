//! Adds jobs to the store, and changes what they are to run.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use anagrammer_proto::api::Link;
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_spec::account::own_reference;
use rusqlite::Connection;

use super::inputs::replace_inputs;
use super::items::ItemsRow;
use super::reader::find_job;
use super::sql::{Sql, from_json, to_json, to_name};
use super::{After, Error, JobSpec, NewDependency, NewJob, Step, Store, dependencies, feeders, items, reuse};
use crate::core::{Archive, Awaited, Items, Job, Progress};

/// A batch's jobs, or why none of them was taken.
pub type BatchResult = Result<Vec<Accepted>, Error>;

/// A job of a batch that the store has taken.
pub struct Accepted {
    /// Its id.
    pub id: JobId,
    /// What the core is to admit. `None` if its key or its step has been seen before, so that nothing was added.
    pub admission: Option<(Job, Progress)>,
}

impl Store {
    /// Whether submitting this would only give an earlier job's id, or be refused for that job's key.
    pub fn is_repeat(&self, new: &NewJob) -> bool {
        !matches!(repeat_of(&self.db, new), Ok(None))
    }

    /// Makes the job another with as many members. The core takes that up at the job's next retry.
    pub fn replace(&mut self, id: JobId, new: &NewJob) -> Result<(), Error> {
        self.check_uploaded(&new.files)?;
        let transaction = self.db.transaction()?;
        let spec = &new.spec;
        let sql =
            "UPDATE jobs SET name = ?, owner = ?, queue = ?, priority = ?, executor = ? WHERE id = ? AND total = ?";
        let row =
            (&spec.name, &spec.owner, &spec.queue, spec.priority, to_name(&spec.executor()), id.0, new.items.count());
        if transaction.run(sql, row)? == 0 {
            return Err(Error::Conflict(format!("a replacement must have as many members as job {id}")));
        }
        transaction.run("DELETE FROM items WHERE job = ?", [id.0])?;
        write_spec(&transaction, id, new)?;
        Ok(transaction.commit()?)
    }

    /// The same for its spec and its files alone. The spec must keep its name, queue, priority and executor.
    pub fn replace_sources(&mut self, id: JobId, spec: &JobSpec, files: Option<&[FileEntry]>) -> Result<(), Error> {
        self.check_uploaded(files.unwrap_or_default())?;
        let transaction = self.db.transaction()?;
        let exists = transaction.run("UPDATE specs SET spec = ? WHERE job = ?", (to_json(spec), id.0))? > 0;
        if exists {
            reuse::note_change(&transaction, id, spec)?;
        }
        if let Some(files) = files.filter(|_| exists) {
            replace_inputs(&transaction, id, files)?;
        }
        Ok(transaction.commit()?)
    }

    /// Changes the spec of a job, and those of its steps, within the same bounds.
    pub fn change_specs(&mut self, id: JobId, change: impl Fn(&mut JobSpec)) -> rusqlite::Result<()> {
        let transaction = self.db.transaction()?;
        let sql = "SELECT job, spec FROM jobs JOIN specs ON job = id WHERE id = ?1 OR parent = ?1";
        for (job, mut spec) in transaction.all(sql, [id.0], |row| Ok((row.get::<_, u64>(0)?, from_json(row, 1)?)))? {
            change(&mut spec);
            transaction.run("UPDATE specs SET spec = ? WHERE job = ?", (to_json(&spec), job))?;
        }
        transaction.commit()
    }

    /// Call this in a transaction. The inner error refuses the batch, and leaves the transaction as it was.
    pub(super) fn submit(&self, batch: Vec<NewJob>) -> rusqlite::Result<BatchResult> {
        self.db.run("SAVEPOINT batch", [])?;
        let outcome = match self.insert_batch(batch) {
            Err(Error::Database(error)) => return Err(error),
            outcome => outcome,
        };
        if outcome.is_err() {
            self.db.run("ROLLBACK TO batch", [])?;
        }
        self.db.run("RELEASE batch", [])?;
        Ok(outcome)
    }

    fn insert_batch(&self, mut batch: Vec<NewJob>) -> Result<Vec<Accepted>, Error> {
        let tick = batch.first_mut().and_then(|new| new.tick.take());
        // Before any is added, so that `last` and names mean earlier jobs.
        let mut dependants = Vec::new();
        for (position, new) in batch.iter_mut().enumerate() {
            if !new.after.is_empty() && repeat_of(&self.db, new)?.is_none() {
                let found =
                    new.after.iter_mut().map(|dependency| FoundDependency::find(&self.db, dependency, &new.spec.owner));
                dependants.push((position, found.collect::<Result<Vec<_>, _>>()?));
            }
        }
        let mut accepted = batch.into_iter().map(|new| self.insert(new)).collect::<Result<Vec<_>, _>>()?;
        for (position, found) in dependants {
            let id = accepted[position].id;
            self.insert_dependencies(id, found, &accepted)?;
            if let Some((_, progress)) = &mut accepted[position].admission {
                progress.after = self.dependencies(id)?;
            }
        }
        if let Some(advance) = tick {
            super::schedules::fire(&self.db, &advance, &accepted)?;
        }
        Ok(accepted)
    }

    fn insert_dependencies(&self, id: JobId, found: Vec<FoundDependency>, batch: &[Accepted]) -> Result<(), Error> {
        let mut by_job = BTreeMap::new();
        let mut file_makers = BTreeSet::new();
        for FoundDependency { job, awaited, links, is_feeder, gives_files } in found {
            let earlier = match job {
                Found::Sibling(position) => batch[position].id,
                Found::Stored(id) => id,
            };
            if is_feeder {
                feeders::add(&self.db, id, earlier)?;
            }
            file_makers.extend(gives_files.then_some(earlier));
            let (most_awaited, all_links) = by_job.entry(earlier).or_insert((awaited, Vec::new()));
            *most_awaited = awaited.max(*most_awaited);
            all_links.extend(links);
        }
        for (earlier, (awaited, links)) in by_job {
            if let Some(last) = links.iter().map(|link| link.needs.end - 1).max() {
                let count = self.member_count(earlier)?.unwrap_or(0);
                if last >= count {
                    let problem = format!("links: member {last} of an earlier job is needed, but it has only {count}");
                    return Err(Error::Conflict(problem));
                }
            }
            dependencies::insert(&self.db, id, earlier, awaited, &links, file_makers.contains(&earlier))?;
        }
        Ok(())
    }

    fn insert(&self, new: NewJob) -> Result<Accepted, Error> {
        if let Some(id) = repeat_of(&self.db, &new)? {
            return Ok(Accepted { id, admission: None });
        }
        self.check_uploaded(&new.files)?;
        let id = insert_job(&self.db, &new)?;
        let job = Job {
            is_open_ended: new.is_open_ended,
            parent: new.step.map(|step| step.parent),
            environment: new.environment.map(|environment| self.environment(&environment.hash)).transpose()?,
            ..new.spec.into_job(new.items)
        };
        Ok(Accepted { id, admission: Some((job, Progress::default())) })
    }
}

/// A [`NewDependency`] whose job has been looked up.
struct FoundDependency {
    job: Found,
    awaited: Awaited,
    links: Vec<Link>,
    is_feeder: bool,
    gives_files: bool,
}

enum Found {
    /// The job at this position in the same batch.
    Sibling(usize),
    Stored(JobId),
}

impl FoundDependency {
    /// Takes the links out of the dependency.
    fn find(db: &Connection, dependency: &mut NewDependency, owner: &str) -> Result<FoundDependency, Error> {
        let job = match &dependency.job {
            After::Sibling(position) => Found::Sibling(*position),
            After::Stored(reference) => Found::Stored(find_job(db, &own_reference(reference, || owner.into()))?),
        };
        Ok(FoundDependency {
            job,
            awaited: dependency.awaited,
            links: take(&mut dependency.links),
            is_feeder: dependency.is_feeder,
            gives_files: dependency.gives_files,
        })
    }
}

/// The stored job that is the same step, or has the same key.
fn repeat_of(db: &Connection, new: &NewJob) -> Result<Option<JobId>, Error> {
    if let Some(Step { parent, name }) = &new.step {
        return Ok(db.value("SELECT id FROM jobs WHERE parent = ? AND step = ?", (parent.0, name))?.map(JobId));
    }
    let Some(key) = &new.key else { return Ok(None) };
    let sql = "SELECT id, fingerprint FROM jobs JOIN specs ON job = id WHERE key = ?";
    let Some((id, fingerprint)) = db.one(sql, [key], |row| <(u64, String)>::try_from(row))? else { return Ok(None) };
    let id = JobId(id);
    if fingerprint == new.fingerprint || (fingerprint.is_empty() && does_the_same(db, id, new)?) {
        return Ok(Some(id));
    }
    Err(Error::Conflict(format!("the key \"{key}\" belongs to job {id}, which is different")))
}

/// Compares the command and the items, for a stored job that has no fingerprint.
fn does_the_same(db: &Connection, id: JobId, new: &NewJob) -> rusqlite::Result<bool> {
    let same = db.one("SELECT spec, items FROM specs WHERE job = ?", [id.0], |row| {
        let spec: JobSpec = from_json(row, 0)?;
        let items = items::load(db, id, from_json(row, 1)?)?;
        let commands = spec.command().zip(new.spec.command());
        Ok(commands.is_some_and(|(old, new)| is_same_command(old, new)) && are_same_items(&items, &new.items))
    })?;
    Ok(same == Some(true))
}

fn is_same_command(a: &CommandSpec, b: &CommandSpec) -> bool {
    a.arguments == b.arguments && a.script == b.script && a.input == b.input && a.outputs == b.outputs && a.cwd == b.cwd
}

fn are_same_items(a: &Items, b: &Items) -> bool {
    // Two ranges are told apart by their first two indexes.
    let are_ranges = matches!((a, b), (Items::Range { .. }, Items::Range { .. }));
    let compared = if are_ranges { a.count().min(2) } else { a.count() };
    a.count() == b.count() && (0..compared).all(|index| a.get(index) == b.get(index))
}

fn insert_job(db: &Connection, new: &NewJob) -> rusqlite::Result<JobId> {
    let spec = &new.spec;
    let has_inputs = !spec.inputs.is_empty() || spec.command().is_some_and(|command| command.kind.is_some());
    let may_get_files = has_inputs && new.after.iter().any(|earlier| earlier.awaited != Awaited::Links);
    let sql = "INSERT INTO jobs
               (key, parent, step, name, owner, queue, priority, executor, total, open_ended, inputs_stale, submitted)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let row = (
        &new.key,
        new.step.as_ref().map(|step| step.parent.0),
        new.step.as_ref().map(|step| &step.name),
        &spec.name,
        &spec.owner,
        &spec.queue,
        spec.priority,
        to_name(&spec.executor()),
        new.items.count(),
        new.is_open_ended,
        may_get_files,
        Time::now().0,
    );
    db.run(sql, row)?;
    let id = JobId(db.last_insert_rowid() as u64);
    write_spec(db, id, new).map(|()| id)
}

fn write_spec(db: &Connection, id: JobId, new: &NewJob) -> rusqlite::Result<()> {
    let row = (
        id.0,
        &new.fingerprint,
        new.environment.as_ref().map(|environment| &environment.hash),
        new.hooks.as_ref().map(to_json),
        to_json(&ItemsRow::from(&new.items)),
        to_json(&new.spec),
    );
    db.run("REPLACE INTO specs (job, fingerprint, environment, hooks, items, spec) VALUES (?, ?, ?, ?, ?, ?)", row)?;
    reuse::note_work(db, id, &new.spec)?;
    if let Some(environment) = &new.environment {
        db.run("INSERT OR IGNORE INTO environments VALUES (?, ?)", (&environment.hash, environment.variables.text()))?;
    }
    if let Some(list) = new.items.list() {
        items::append(db, id, 0, list)?;
    }
    replace_inputs(db, id, &new.files)
}
