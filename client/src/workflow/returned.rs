//! Keeps a workflow's record as the files of its fresh steps come back.

use std::io;
use std::path::Path;

use anagrammer_proto::api::{JobView, StepRecord};
use anagrammer_proto::files::FileEntry;
use anagrammer_transfer::aside::ASIDE_FOLDER;
use anagrammer_transfer::written::{self, Written};
use anagrammer_unix::os_text;

use super::{Cleanup, records_folder};

/// A step whose files are coming into its workflow's folder.
pub(crate) struct ReturningStep<'a> {
    job: &'a JobView,
    record: &'a StepRecord,
    folder: &'a str,
}

impl<'a> ReturningStep<'a> {
    /// `None` unless the job has a record on this machine, and that is the one of `target`.
    pub fn of(job: &'a JobView, target: &Path) -> Option<ReturningStep<'a>> {
        let origin = job.definition.origin.as_ref()?;
        let record = origin.record.as_ref()?;
        let file = os_text::path(&record.file);
        let is_kept_here = file.parent() == Some(&records_folder()) && file.exists();
        let is_own_folder = target.canonicalize().ok() == os_text::path(&origin.folder).canonicalize().ok();
        (is_kept_here && is_own_folder).then_some(ReturningStep { job, record, folder: &origin.folder })
    }

    /// Adds files that have come back to the record.
    pub fn note(&self, files: &[FileEntry]) -> io::Result<()> {
        // A failed member's files have come back aside already.
        let placed = files.iter().filter(|file| !Path::new(&file.path).starts_with(ASIDE_FOLDER));
        written::note(self.record, &os_text::path(self.folder), placed)
    }

    /// Moves aside the files of its earlier runs that it has not made again, and says so.
    pub fn clear_unmade(&self, is_made: impl Fn(&str) -> bool) -> io::Result<Option<String>> {
        if !self.record.clears_outputs || self.job.definition.cwd.is_some() {
            return Ok(None);
        }
        let folder = os_text::path(self.folder);
        let written = Written::read(self.record, &folder)?;
        let own = written.paths().filter(|path| written.step_of(path) == Some(self.record.step));
        let stale = own.filter(|path| !is_made(path) && written.is_unchanged(path)).map(String::from).collect();
        Cleanup { folder, record: Some(os_text::path(&self.record.file)), stale, ..Cleanup::default() }.carry_out()
    }
}
