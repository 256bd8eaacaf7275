//! Brings a database of an earlier format up to the current one. A released format's step is never edited.

mod outputs;

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::api::Definition;
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::{ExecutorId, LeaseId};
use anagrammer_proto::time::Time;
use anagrammer_spec::account::current_owner;
use rusqlite::Connection;
use serde::Deserialize;

pub(super) use self::outputs::move_outputs;
use super::assignments::{Changes, Holder};
use super::sql::{Sql, from_json, to_json};
use super::{JobSpec, NamedResources, SCHEMA, Work};
use crate::core::SHARED_FOLDERS_ATTRIBUTE;

/// The tables whose rows format 4 changed. All others have only gained columns.
const CONVERTED: [&str; 7] = ["jobs", "specs", "items", "attempts", "executors", "leases", "assignments"];

/// Builds today's tables, and fills them from the former ones. Call this in a transaction.
pub(super) fn upgrade(db: &Connection, format: u32) -> rusqlite::Result<()> {
    if format < 2 {
        db.execute_batch(include_str!("2.sql"))?;
    }
    if format < 3 {
        db.execute_batch(include_str!("3.sql"))?;
    }
    for index in names(db, "index")? {
        db.execute_batch(&format!("DROP INDEX {index}"))?;
    }
    let tables = names(db, "table")?;
    for table in &tables {
        db.execute_batch(&format!("ALTER TABLE {table} RENAME TO old_{table}"))?;
    }
    db.execute_batch(SCHEMA)?;
    for table in &tables {
        if format >= 4 || !CONVERTED.contains(&table.as_str()) {
            copy_rows(db, table)?;
        }
    }
    // No earlier format names an owner, so their jobs are those of the server's own user.
    let owner = current_owner();
    db.run(r#"UPDATE specs SET spec = '{"owner":' || json_quote(?) || ',' || substr(spec, 2)"#, [&owner])?;
    if format < 4 {
        db.execute_batch(include_str!("4.sql"))?;
        convert_specs(db, &owner)?;
        convert_assignments(db)?;
    }
    db.run("UPDATE jobs SET owner = ?", [&owner])?;
    // The id of a pruned job is never given out again.
    db.execute_batch(
        "DELETE FROM sqlite_sequence WHERE name = 'jobs';
         UPDATE sqlite_sequence SET name = 'jobs' WHERE name = 'old_jobs'",
    )?;
    tables.iter().try_for_each(|table| db.execute_batch(&format!("DROP TABLE old_{table}")))?;
    outputs::list_outputs(db)
}

/// The columns that the former table lacks get their defaults.
fn copy_rows(db: &Connection, table: &str) -> rusqlite::Result<()> {
    let sql = "SELECT group_concat(name) FROM pragma_table_info(?)";
    let columns: String = db.query_row(sql, [format!("old_{table}")], |row| row.get(0))?;
    db.execute_batch(&format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM old_{table}"))
}

/// The names of our tables or indexes, without SQLite's own.
fn names(db: &Connection, kind: &str) -> rusqlite::Result<Vec<String>> {
    db.all("SELECT name FROM sqlite_schema WHERE type = ? AND name NOT LIKE 'sqlite%'", [kind], |row| row.get(0))
}

/// This is not SQL, so that a job's input stays exactly as it was written.
fn convert_specs(db: &Connection, owner: &str) -> rusqlite::Result<()> {
    db.all("SELECT job, core, definition FROM old_specs", [], |row| {
        let job: u64 = row.get(0)?;
        let spec = job_spec(from_json(row, 1)?, from_json(row, 2)?, owner);
        let sql =
            "INSERT INTO specs SELECT job, fingerprint, environment, hooks, items, ? FROM old_specs WHERE job = ?";
        db.run(sql, (to_json(&spec), job))
    })?;
    Ok(())
}

fn convert_assignments(db: &Connection) -> rusqlite::Result<()> {
    let mut changes = Changes::new(db);
    db.all("SELECT job, member, executor, lease FROM old_assignments", [], |row| {
        let member = Member::new(JobId(row.get(0)?), row.get(1)?);
        let holder = Holder { executor: ExecutorId(row.get(2)?), lease: LeaseId(row.get(3)?), since: Time::default() };
        changes.set(member, Some(holder))
    })?;
    changes.write()
}

/// The column `core` of formats 1 to 3.
#[derive(Deserialize)]
struct OldJob {
    name: String,
    shape: OldShape,
    priority: i32,
    retries: u32,
    backoff: Duration,
    #[serde(default)]
    race: bool,
    spec: CommandSpec,
}

#[derive(Deserialize)]
struct OldShape {
    /// Thousandths of cpus, MiB and gpus.
    resources: [f64; 3],
    queue: String,
    constraints: BTreeMap<String, String>,
}

/// The column `definition` held what the API shows.
fn job_spec(mut job: OldJob, definition: Definition, owner: &str) -> JobSpec {
    // These two ran whole inside their one member, and are workloads from format 4 on.
    if let Some(kind) = &mut job.spec.kind {
        kind.is_workload = matches!(kind.name.as_str(), "crawl" | "phrases");
    }
    let [cpus, mebibytes, gpus] = job.shape.resources.map(|thousandths| thousandths / 1000.0);
    JobSpec {
        name: job.name,
        owner: owner.into(),
        queue: job.shape.queue,
        priority: job.priority,
        resources: NamedResources { cpus, mebibytes, gpus },
        retries: job.retries,
        backoff: job.backoff,
        race: job.race,
        is_gated: false,
        limits: Default::default(),
        constraints: definition.constraints,
        image: definition.image,
        local: definition.local,
        here: definition.here,
        needs_shared_folders: job.shape.constraints.contains_key(SHARED_FOLDERS_ATTRIBUTE.0),
        inputs: definition.inputs,
        workflow: None,
        fed_patterns: Vec::new(),
        origin: definition.origin,
        work: Work::Command(job.spec.into()),
    }
}
