//! Gives a new job's members the results of an earlier job's, for `run --resume`.

use std::{fs, io};

use anagrammer_proto::api::Reuse;
use anagrammer_proto::job::{JobId, Member};
use rusqlite::Connection;

use super::{Error, Sql, StateFolder};

/// The earlier job keeps its own.
pub(super) fn copy_results(db: &Connection, folder: &StateFolder, id: JobId, reuse: &Reuse) -> Result<(), Error> {
    let mut copied = 0;
    for &(earlier, own) in &reuse.members {
        copied += db.run(
            "INSERT INTO attempts (job, member, number, outcome, standing, host, recorded, result)
             SELECT ?1, ?2, 1, outcome, standing, host, recorded, result FROM attempts
             WHERE job = ?3 AND member = ?4 AND outcome = 'succeeded' AND ?2 < (SELECT total FROM jobs WHERE id = ?1)",
            (id.0, own, reuse.job.0, earlier),
        )?;
    }
    db.run("UPDATE jobs SET succeeded = succeeded + ?1, reused = reused + ?1 WHERE id = ?2", (copied as u64, id.0))?;
    link_files(folder, id, reuse)
        .map_err(|error| Error::Conflict(format!("cannot reuse job {}: {error}", reuse.job)))?;
    if reuse.is_superseded {
        super::prune::remove_job(db, reuse.job)?;
    }
    Ok(())
}

fn link_files(folder: &StateFolder, id: JobId, reuse: &Reuse) -> io::Result<()> {
    if !folder.job(reuse.job).exists() {
        return Ok(());
    }
    let logs = reuse
        .members
        .iter()
        .map(|(from, to)| (folder.logs(Member::new(reuse.job, *from)), folder.logs(Member::new(id, *to))));
    for (source, target) in logs.chain([(folder.outputs(reuse.job), folder.outputs(id))]) {
        let Ok(entries) = source.read_dir() else { continue };
        fs::create_dir_all(&target)?;
        for entry in entries {
            let name = entry?.file_name();
            if !target.join(&name).exists() {
                // Not every file system has links.
                fs::hard_link(source.join(&name), target.join(&name))
                    .or_else(|_| fs::copy(source.join(&name), target.join(&name)).map(drop))?;
            }
        }
    }
    Ok(())
}
