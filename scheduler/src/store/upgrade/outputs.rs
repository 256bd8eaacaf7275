//! Moves the output files of an earlier state, which lay in each job's folder, into the content store.
//!
//! The database says that this is due until all is done, and each part can be repeated. So it is safe to interrupt.

use std::fs::{self, File};

use anagrammer_proto::files::is_blob_name;
use anagrammer_proto::job::JobId;
use anagrammer_transfer::files::copy_private;
use anagrammer_unix::folders::entries;
use rusqlite::Connection;

use crate::store::attempts::AttemptLog;
use crate::store::sql::Sql;
use crate::store::{StateFolder, blobs, outputs};

/// In the table `meta` while files may still lie in jobs' folders.
const DUE: &str = "outputs_to_move";
/// Where they lay in a job's folder.
const FORMER_FOLDER: &str = "files";

/// Fills the table `outputs`, and notes that the files are to be moved.
pub fn list_outputs(db: &Connection) -> rusqlite::Result<()> {
    for job in db.job_ids("SELECT id FROM jobs", [])? {
        AttemptLog::of(db, job).for_each(|mut attempt| outputs::record(db, job, &mut attempt.row))?;
        db.set_meta(DUE, true)?;
    }
    Ok(())
}

/// Does nothing unless it is due.
pub fn move_outputs(db: &Connection, folder: &StateFolder) -> anyhow::Result<()> {
    if db.meta::<bool>(DUE)?.is_none() {
        return Ok(());
    }
    let mut jobs = db.job_ids("SELECT id FROM jobs", [])?;
    let former = |job: JobId| folder.job(job).join(FORMER_FOLDER);
    jobs.retain(|job| former(*job).is_dir());
    let blobs_of = |job| {
        let names = entries(&former(job)).filter_map(|entry| entry.file_name().into_string().ok());
        Vec::from_iter(names.filter(|name| is_blob_name(name)))
    };

    // The rows come first, as only a file's place tells whose it is.
    let transaction = db.unchecked_transaction()?;
    for &job in &jobs {
        blobs_of(job).iter().try_for_each(|blob| blobs::add_returned(db, job, blob))?;
    }
    transaction.commit()?;

    for &job in &jobs {
        for blob in blobs_of(job) {
            let source = former(job).join(&blob);
            let target = folder.blobs().join(&blob);
            // The two folders may be on different file systems.
            fs::rename(&source, &target).or_else(|_| copy_private(&mut File::open(&source)?, &target))?;
        }
    }
    File::open(folder.blobs())?.sync_all()?;
    jobs.into_iter().try_for_each(|job| fs::remove_dir_all(former(job)))?;
    db.run("DELETE FROM meta WHERE key = ?", [DUE])?;
    Ok(())
}
