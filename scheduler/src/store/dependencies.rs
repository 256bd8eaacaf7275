//! The tables `dependencies` and `links`: what each job needs of earlier ones.

use std::collections::BTreeMap;
use std::ops::Range;

use anagrammer_proto::api::Link;
use anagrammer_proto::job::{JobId, Member};
use rusqlite::{Connection, Result, Row};

use super::sql::{Sql, from_name, to_name};
use super::{Error, Reader};
use crate::core::Awaited;

/// Some members of an earlier job that one member needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Needed {
    /// The earlier job.
    pub job: JobId,
    /// Their indexes.
    pub members: Range<u32>,
    /// Whether it waits for that job to end, and not only for those members.
    pub awaits_end: bool,
}

impl Reader {
    /// The jobs that it waits for, but not for the sake of their declared files alone, and what it awaits of each.
    pub fn awaited_for_order(&self, job: JobId) -> Result<Vec<(JobId, Awaited)>, Error> {
        let sql = "SELECT after, awaited FROM dependencies WHERE job = ? AND (awaited = ? OR NOT gives_files)";
        Ok(self.db.all(sql, (job.0, to_name(&Awaited::End)), |row| Ok((JobId(row.get(0)?), from_name(row, 1)?)))?)
    }

    /// What the member needs, in order of job. If it has no link to a job that it comes after, that is all the members
    /// that the job has.
    pub fn needs(&self, member: Member) -> Result<Vec<Needed>, Error> {
        let sql = "SELECT after, awaited, total FROM dependencies LEFT JOIN jobs ON id = after
                   WHERE job = ? ORDER BY after";
        let read = |row: &Row| Ok((JobId(row.get(0)?), from_name::<Awaited>(row, 1)?, row.get::<_, Option<u32>>(2)?));
        let earlier = self.db.all(sql, [member.job.0], read)?;
        let mut links = if earlier.is_empty() { BTreeMap::new() } else { links_of_member(&self.db, member)? };
        let mut needs = Vec::new();
        for (job, awaited, total) in earlier {
            if let Some(links) = links.remove(&job) {
                let awaits_end = awaited == Awaited::End;
                needs.extend(links.iter().map(|link| Needed {
                    job,
                    members: link.needed_by(member.index),
                    awaits_end,
                }));
            } else if awaited != Awaited::Links {
                needs.push(Needed { job, members: 0..total.unwrap_or(0), awaits_end: true });
            }
        }
        Ok(needs)
    }
}

pub(super) fn insert(
    db: &Connection,
    job: JobId,
    after: JobId,
    awaited: Awaited,
    links: &[Link],
    gives_files: bool,
) -> Result<()> {
    let sql = "INSERT INTO dependencies (job, after, awaited, gives_files) VALUES (?, ?, ?, ?)";
    db.run(sql, (job.0, after.0, to_name(&awaited), gives_files))?;
    for (position, Link { members, needs, pairwise }) in links.iter().enumerate() {
        let scale = members.len().max(1).ilog2() + 1;
        let row = (job.0, scale, members.start, after.0, position, members.end, needs.start, needs.end, pairwise);
        db.run("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
    }
    Ok(())
}

pub(super) fn remove(db: &Connection, job: JobId) -> Result<()> {
    db.run("DELETE FROM dependencies WHERE job = ?", [job.0])?;
    db.run("DELETE FROM links WHERE job = ?", [job.0]).map(drop)
}

/// By earlier job.
pub(super) fn links_of_job(db: &Connection, job: JobId) -> Result<BTreeMap<JobId, Vec<Link>>> {
    read_links(db, "SELECT after, start, end, needs_start, needs_end, pairwise FROM links WHERE job = ?", [job.0])
}

fn links_of_member(db: &Connection, member: Member) -> Result<BTreeMap<JobId, Vec<Link>>> {
    let sql = "WITH RECURSIVE scales(used) AS (
                   SELECT min(scale) FROM links WHERE job = ?1
                   UNION ALL SELECT (SELECT min(scale) FROM links WHERE job = ?1 AND scale > used)
                   FROM scales WHERE used IS NOT NULL
               ) SELECT after, start, end, needs_start, needs_end, pairwise FROM scales CROSS JOIN links
               WHERE job = ?1 AND scale = used AND start BETWEEN ?2 - (1 << used) AND ?2 AND end > ?2";
    read_links(db, sql, (member.job.0, member.index))
}

fn read_links(db: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<BTreeMap<JobId, Vec<Link>>> {
    let mut links = BTreeMap::<_, Vec<_>>::new();
    db.all(sql, parameters, |row| {
        let link = Link { members: row.get(1)?..row.get(2)?, needs: row.get(3)?..row.get(4)?, pairwise: row.get(5)? };
        links.entry(JobId(row.get(0)?)).or_default().push(link);
        Ok(())
    })?;
    Ok(links)
}
