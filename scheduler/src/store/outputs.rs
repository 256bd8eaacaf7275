//! The table `outputs`: what each member left when it succeeded, by path.

use std::ops::Range;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::{JobId, Json, Member};
use anagrammer_spec::pattern::plain;
use anagrammer_transfer::bundle;
use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::{Connection, Row};

use super::inputs::{Paths, read_entry};
use super::rows::AttemptRow;
use super::sql::Sql;
use super::{Error, Reader, blobs};

/// A file, folder or link that a member left when it succeeded.
pub struct Output {
    /// Its path, and what is there.
    pub entry: FileEntry,
    /// Who left it.
    pub maker: Member,
    /// False if the store lacks its content, as that stayed where it was made.
    pub is_kept: bool,
}

/// Notes the files of an attempt that is about to be stored, and moves the contents that came with it to the store.
///
/// A reused result comes from the server itself, so the contents that it names are the job's without proof.
pub(super) fn record(db: &Connection, job: JobId, attempt: &mut AttemptRow) -> rusqlite::Result<()> {
    // Most results have no files, and need not be parsed.
    if !attempt.result.text().contains("\"files\":") {
        return Ok(());
    }
    let mut result = CommandResult::from_report(&attempt.result);
    if let Some(contents) = result.contents.take() {
        let contents = BASE64_STANDARD.decode(contents).unwrap_or_default();
        for content in bundle::split(&contents).unwrap_or_default().into_iter().flatten() {
            let blob = blake3::hash(content).to_hex();
            blobs::add_small(db, &blob, content)?;
            blobs::add_returned(db, job, &blob)?;
        }
        attempt.result = Json::of(&result);
    }
    for file in result.files.iter().filter(|_| attempt.has_succeeded()) {
        let row = (job.0, plain(&file.path), attempt.member, &file.blob, file.executable, file.mode, &file.link);
        db.run("REPLACE INTO outputs VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
        if attempt.reused {
            let sql = "INSERT OR IGNORE INTO returned SELECT ?, blob FROM returned WHERE blob = ? LIMIT 1";
            db.run(sql, (job.0, &file.blob))?;
        }
    }
    Ok(())
}

const SELECT: &str = "SELECT path, blob, executable, mode, link, job, member,
    blob IS NULL OR EXISTS (SELECT 1 FROM returned WHERE job = outputs.job AND blob = outputs.blob) FROM outputs";

impl Reader {
    /// What these members of the job left, by member, but no more than `limit` entries.
    pub fn outputs_of(&self, job: JobId, members: Range<u32>, limit: u32) -> Result<Vec<Output>, Error> {
        let sql = format!("{SELECT} INDEXED BY outputs_by_member WHERE job = ? AND member >= ? AND member < ? LIMIT ?");
        Ok(self.db.all(&sql, (job.0, members.start, members.end, limit), read_output)?)
    }

    /// Whether two of the job's members have left different things at one path.
    pub fn have_outputs_clashed(&self, job: JobId) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM outputs WHERE job = ? GROUP BY path
                   HAVING count(DISTINCT coalesce(blob, link, '')) > 1 LIMIT 1";
        Ok(self.db.exists(sql, [job.0])?)
    }

    /// Up to `limit` of the job's outputs, in order of path and member, that come after the given ones.
    pub fn outputs_by_path(&self, job: JobId, after: &(String, u32), limit: u32) -> Result<Vec<Output>, Error> {
        let sql = format!("{SELECT} WHERE job = ? AND (path, member) > (?, ?) ORDER BY path, member LIMIT ?");
        Ok(self.db.all(&sql, (job.0, &after.0, after.1, limit), read_output)?)
    }

    /// What the job's members left at these paths, by path and then by member.
    pub fn outputs_at(&self, job: JobId, paths: &Paths) -> Result<Vec<Output>, Error> {
        let sql = format!("{SELECT} WHERE job = ? AND path >= ? AND path < ?");
        Ok(self.db.all(&sql, (job.0, &paths.from, &paths.to), read_output)?)
    }
}

fn read_output(row: &Row) -> rusqlite::Result<Output> {
    Ok(Output { entry: read_entry(row)?, maker: Member::new(JobId(row.get(5)?), row.get(6)?), is_kept: row.get(7)? })
}
