//! Writes members' files into one folder, without destroying a file of the user's or of another member's.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anagrammer_proto::api::{AttemptView, JobView, MemberView, State};
use anagrammer_proto::files::FileEntry;
use anagrammer_spec::location::{inside, is_uri};
use anagrammer_transfer::aside::move_aside;
use anagrammer_transfer::bundle::LARGEST_CONTENT_BYTES;
use anagrammer_transfer::files::{OnDisk, has_content};
use anagrammer_transfer::ledger::Ledger;
use anagrammer_transfer::{backup, sync_all};
use anagrammer_unix::os_text;

use super::names::{Claimant, Names};
use super::state::RunState;
use crate::download::Shortcuts;
use crate::workflow::ReturningStep;
use crate::{Client, Error};

/// How many of a member's small files are in memory at once.
const FILES_AT_ONCE: usize = 128;

/// Downloads the files of one job's members.
///
/// A file of the user's that is in the way is kept as a numbered backup, unless the job was told to write it. Where
/// two members leave different files of one name, the later one's gets its member's number added.
pub struct Downloader<'a> {
    client: &'a Client,
    job: &'a JobView,
    folder: &'a Path,
    notify: &'a dyn Fn(&str),
    names: Names,
    /// Only a run with a server of its own has one.
    ledger: Option<Ledger>,
    /// Set if the files are to be noted in a workflow's record.
    step: Option<ReturningStep<'a>>,
    has_reserved_names: bool,
    /// Whether the members have made their files where they are wanted.
    are_in_place: bool,
    failures: usize,
    /// The files that it has written, which share a sync at the end.
    unsynced: Vec<PathBuf>,
}

impl<'a> Downloader<'a> {
    /// One that writes into `folder`. `notify` gets a line for the user about each backup, new name and failure.
    pub fn new(client: &'a Client, job: &'a JobView, folder: &'a Path, notify: &'a dyn Fn(&str)) -> Self {
        Downloader {
            client,
            job,
            folder,
            notify,
            names: Names::default(),
            ledger: None,
            step: ReturningStep::of(job, folder),
            has_reserved_names: false,
            are_in_place: false,
            failures: 0,
            unsynced: Vec::new(),
        }
    }

    /// Makes it leave the files of a job that ran here where they are. With a `state`, it also does not write again
    /// what earlier runs have written.
    pub fn for_run(mut self, state: Option<&RunState>) -> Result<Self, Error> {
        self.are_in_place = self.job.definition.here && self.job.definition.cwd.is_some();
        let is_step = self.job.definition.origin.as_ref().is_some_and(|origin| origin.record.is_some());
        let Some(state) = state.filter(|_| !(is_step && self.are_in_place)) else { return Ok(self) };
        let ledger = Ledger::open(&state.folder(), is_step.then_some(&self.job.name))?;
        Ok(Downloader { has_reserved_names: ledger.is_empty(), ledger: Some(ledger), ..self })
    }

    /// The files of the results that this job has reused keep their names. Those results are known once a member has run.
    fn reserve_reused_names(&mut self) -> Result<(), Error> {
        let Some(ledger) = self.ledger.as_ref().filter(|_| !self.has_reserved_names) else { return Ok(()) };
        self.has_reserved_names = true;
        self.client.each_member(self.job.id, 0, "state=succeeded&values=false", |member| {
            let delivered = member.attempts.last().and_then(|attempt| ledger.delivered(attempt.into()));
            delivered.into_iter().flatten().for_each(|file| self.names.reserve(file, true));
            Ok(())
        })
    }

    /// Writes the files of the member's last attempt, and gives their paths.
    ///
    /// A file that cannot be written does not stop the others. [`Self::finish`] then fails.
    pub fn download(&mut self, member: &MemberView) -> Result<Vec<PathBuf>, Error> {
        let Some(attempt) = member.attempts.last().filter(|attempt| !attempt.files.is_empty()) else {
            return Ok(Vec::new());
        };
        let delivered = self.ledger.as_ref().and_then(|ledger| ledger.delivered(attempt.into())).map(<[_]>::to_vec);
        match delivered {
            Some(_) if self.are_in_place => {}
            Some(delivered) => {
                delivered.iter().for_each(|file| self.names.reserve(file, true));
                self.restore(attempt, delivered)?;
            }
            None if self.are_in_place => self.record(attempt, attempt.files.clone())?,
            None => return self.reserve_reused_names().and_then(|()| self.write_all(member, attempt)),
        }
        Ok(Vec::new())
    }

    /// Call this after the last member, with the `state` that the job had by then. It waits until the files are on the
    /// disk, and fails if any could not be written.
    pub fn finish(&self, state: State) -> io::Result<()> {
        sync_all(&Vec::from_iter(self.unsynced.iter().filter(|file| file.is_file()).cloned()))?;
        if let count @ 1.. = self.failures {
            return Err(io::Error::other(format!(
                "{count} of the files could not be written; they are kept with the job"
            )));
        }
        if let Some(step) = self.step.as_ref().filter(|_| state == State::Succeeded)
            && let Some(notice) = step.clear_unmade(|path| self.names.taken.contains_key(path))?
        {
            (self.notify)(&notice);
        }
        Ok(())
    }

    /// For files that an earlier run has written. The user may have edited them since, so only what is gone, or has
    /// been replaced by another run, comes again.
    fn restore(&mut self, attempt: &AttemptView, delivered: Vec<FileEntry>) -> Result<(), Error> {
        let mut has_written = false;
        for file in &delivered {
            let Ok(place) = file.place_in(self.folder) else { continue };
            let is_replaced = self.last_written(file).is_some_and(|last| last.blob != file.blob && last.is_at(&place));
            if is_replaced || place.symlink_metadata().is_err() {
                self.client.download(self.job.id, file, self.folder)?;
                has_written = true;
            }
        }
        if has_written { self.record(attempt, delivered) } else { Ok(()) }
    }

    fn write_all(&mut self, member: &MemberView, attempt: &AttemptView) -> Result<Vec<PathBuf>, Error> {
        let mut written = Vec::new();
        for files in attempt.files.chunks(FILES_AT_ONCE) {
            let contents = self.fetch_small(files)?;
            for file in files {
                let content = file.blob.as_ref().and_then(|blob| contents.get(blob));
                match self.write(file, content.map(Vec::as_slice), member) {
                    Ok(file) => written.push(file),
                    Err(Error::Io(error)) => {
                        (self.notify)(&format!("error: {error}"));
                        self.failures += 1;
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        let paths = written.iter().map(|file| file.place_in(self.folder)).collect::<Result<_, _>>()?;
        if written.len() == attempt.files.len() {
            self.record(attempt, written)?;
        }
        Ok(paths)
    }

    /// The contents of those of several files that are small, and are not there already.
    fn fetch_small(&self, files: &[FileEntry]) -> Result<HashMap<String, Vec<u8>>, Error> {
        let is_small = |place: &Path| place.metadata().is_ok_and(|there| there.len() <= LARGEST_CONTENT_BYTES);
        let is_there =
            |file: &FileEntry| file.place_in(self.folder).is_ok_and(|place| is_small(&place) && file.is_at(&place));
        let missing = files.iter().filter(|file| files.len() > 1 && !is_there(file));
        self.client.small_contents(self.job.id, &Vec::from_iter(missing.filter_map(|file| file.blob.as_deref())))
    }

    fn record(&mut self, attempt: &AttemptView, files: Vec<FileEntry>) -> Result<(), Error> {
        if let Some(step) = self.step.as_ref().filter(|_| !self.are_in_place) {
            step.note(&files)?;
        }
        Ok(self.ledger.as_mut().map_or(Ok(()), |ledger| ledger.add(attempt.into(), files))?)
    }

    /// What an earlier run last wrote under this file's name.
    fn last_written(&self, file: &FileEntry) -> Option<&FileEntry> {
        self.ledger.as_ref()?.last_written(&file.path)
    }

    /// Writes one file, and gives its entry with the name that it got.
    fn write(&mut self, file: &FileEntry, content: Option<&[u8]>, member: &MemberView) -> Result<FileEntry, Error> {
        let succeeded = member.state == State::Succeeded;
        let wanted = inside(&file.path).map_err(io::Error::other)?;
        let path = self.names.choose(&wanted, file, Claimant { folder: self.folder, index: member.index, succeeded });
        let file = FileEntry { path, ..file.clone() };
        if file.path != wanted {
            let wanted = os_text::path(&wanted);
            let path = os_text::path(&file.path);
            (self.notify)(&if succeeded {
                format!("Several members left different files named {wanted:?}. This one's is {path:?}.")
            } else {
                format!("A member that failed does not replace {wanted:?}. Its file is {path:?}.")
            });
        }
        let place = file.place_in(self.folder)?;
        let is_there = file.is_at(&place);
        let is_in_the_way = place.symlink_metadata().is_ok_and(|there| there.is_file() || there.is_symlink())
            && !file.is_folder()
            && !is_there;
        // What is in the way is the very input that the member has changed.
        let is_its_input = is_in_the_way
            && !self.names.taken.contains_key(&wanted)
            && file.given.as_ref().is_some_and(|given| has_content(&place, given));
        if is_its_input && place.is_symlink() && file.blob.is_some() {
            // The job was given the file behind the user's link, and it is that file which it has changed.
            let path = os_text::encode(place.canonicalize()?).trim_start_matches('/').into();
            self.client.download(self.job.id, &FileEntry { path, ..file.clone() }, Path::new("/"))?;
        } else {
            let is_expendable = || is_its_input || (file.path == wanted && self.may_replace(&file, &place));
            if is_in_the_way && (!is_expendable() || self.names.of_failures.contains(&file.path)) {
                self.back_up(&file, &place)?;
            }
            // An input that is replaced has no backup, so the new file must be on the disk first.
            let how = Shortcuts { content, is_there, syncs_later: !is_its_input };
            self.client.download_with(self.job.id, &file, self.folder, how)?;
            self.unsynced.extend(file.blob.is_some().then_some(place));
        }
        self.names.reserve(&file, succeeded);
        Ok(file)
    }

    /// Whether the job was told to write what is at `place`, and nobody has edited it since.
    fn may_replace(&self, file: &FileEntry, place: &Path) -> bool {
        let is_named = self.job.definition.out.iter().any(|output| !is_uri(output));
        // That time is cut to milliseconds.
        let submitted = humantime::parse_rfc3339(&self.job.submitted).ok().map(|time| time + Duration::from_millis(1));
        let modified = place.symlink_metadata().and_then(|there| there.modified()).ok();
        is_named && modified <= submitted && self.last_written(file).is_none_or(|written| written.is_at(place))
    }

    fn back_up(&mut self, file: &FileEntry, place: &Path) -> io::Result<()> {
        let cannot_keep = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot keep a backup of {}: {error}", place.display()))
        };
        if self.job.definition.is_step {
            // Beside the file, a later step's pattern would take the backup for a source.
            let name = os_text::path(&file.path);
            let kept = move_aside(self.folder, &name).map_err(cannot_keep)?;
            let kept = kept.strip_prefix(self.folder).unwrap_or(&kept);
            (self.notify)(&format!("The former {name:?} is kept as {kept:?}."));
            return Ok(());
        }
        let backup = backup::keep(place).map_err(cannot_keep)?;
        (self.notify)(&backup.to_string());
        self.names.of_backups.insert(file.path.clone() + &backup.suffix);
        Ok(())
    }
}
