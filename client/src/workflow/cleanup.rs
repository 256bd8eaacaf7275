//! Moves aside what earlier runs of a workflow have left, and keeps its record up to date.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anagrammer_spec::units::counted;
use anagrammer_transfer::aside::{ASIDE_FOLDER, move_aside};
use anagrammer_transfer::written::{self, Line};
use anagrammer_unix::os_text;

const NAMES_SHOWN: usize = 3;

/// What must be done in a workflow's folder.
#[derive(Default)]
pub struct Cleanup {
    pub(super) folder: PathBuf,
    /// The file with the folder's record. Without one there is nothing to do.
    pub(super) record: Option<PathBuf>,
    /// What no member makes any more, sorted.
    pub(super) stale: Vec<String>,
    /// Outputs that have been changed, and that their members are about to replace.
    pub(super) edited: Vec<String>,
    /// Sources that are named like outputs. They stay where they are.
    pub(super) lookalikes: Vec<String>,
    /// What the record is to be told once those are out of the way.
    pub(super) news: Vec<Line>,
}

impl Cleanup {
    /// Says what would be moved aside, if anything.
    pub fn preview(&self) -> Option<String> {
        self.with_hint(self.describe().map(|files| format!("Would move aside {files}.")))
    }

    /// Moves the files aside, and says so if there were any.
    pub fn carry_out(&self) -> io::Result<Option<String>> {
        let Some(record) = &self.record else { return Ok(None) };
        let described = self.describe();
        let cannot_keep = |error| io::Error::other(format!("cannot write {}: {error}", record.display()));
        DirBuilder::new().recursive(true).mode(0o700).create(record.parent().unwrap_or(record)).map_err(cannot_keep)?;
        let paths = || self.stale.iter().chain(&self.edited);
        // A folder comes after its files.
        for path in paths().rev() {
            let cannot_move =
                |error| io::Error::other(format!("cannot move {} aside: {error}", os_text::readable(path)));
            self.clear(&os_text::path(path)).map_err(cannot_move)?;
        }
        let moved = paths().map(|path| Line::Moved(written::absolute(&self.folder, path)));
        written::append(record, moved.chain(self.news.iter().cloned())).map_err(cannot_keep)?;
        // Not every file system says when a folder was made.
        _ = super::renames::note_path(&self.folder);
        Ok(self.with_hint(described.map(|files| format!("Moved to {ASIDE_FOLDER}/: {files}."))))
    }

    fn with_hint(&self, notice: Option<String>) -> Option<String> {
        let files = self.list(&self.lookalikes, "file", "named like a step's outputs");
        let hint = files.map(|files| {
            format!(
                "hint: the sources include {files}, which no member makes. \
                 Remove any that are left from a run in another folder."
            )
        });
        notice.into_iter().chain(hint).reduce(|notice, hint| format!("{notice}\n{hint}"))
    }

    /// Folders are not moved, as the user may have put files there. Those that are left empty go.
    fn clear(&self, path: &Path) -> io::Result<()> {
        if self.is_file(path) {
            match move_aside(&self.folder, path) {
                // A member that reads the folder has been quicker.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                moved => _ = moved?,
            }
        }
        _ = fs::remove_dir(self.folder.join(path));
        let mut above =
            path.ancestors().skip(1).filter(|folder| folder.is_relative() && !folder.as_os_str().is_empty());
        _ = above.try_for_each(|folder| fs::remove_dir(self.folder.join(folder)));
        Ok(())
    }

    /// Whether there is a file or a link.
    fn is_file(&self, path: &Path) -> bool {
        self.folder.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
    }

    fn describe(&self) -> Option<String> {
        let stale = self.list(&self.stale, "file", "left from an earlier run");
        let edited = self.list(&self.edited, "output", "changed since the last run");
        stale.into_iter().chain(edited).reduce(|stale, edited| format!("{stale}, and {edited}"))
    }

    fn list(&self, paths: &[String], noun: &str, why: &str) -> Option<String> {
        let files = Vec::from_iter(paths.iter().filter(|path| self.is_file(&os_text::path(path))));
        let names = files.iter().take(NAMES_SHOWN).map(|path| os_text::on_one_line(path));
        let names = Vec::from_iter(names.chain((files.len() > NAMES_SHOWN).then(|| "...".into()))).join(", ");
        (!files.is_empty()).then(|| format!("{} {why} ({names})", counted(files.len(), noun)))
    }
}
