//! Writes members' files into one folder, without destroying a file of the user's or of another member's.

mod record;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_client::{AttemptView, Client, Error, JobId, JobView, MemberView};
use anagrammer_proto::files::FileEntry;
use anagrammer_spec::location::inside;
use anagrammer_spec::location::is_uri;
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::files::has_content;
use anagrammer_transfer::{backup, tree};
use anagrammer_unix::{os_text, say};
use anyhow::anyhow;

use self::record::Record;
use crate::failure::Failure;

/// The files of one job that have been written so far.
#[derive(Default)]
pub struct Written {
    /// Read when the first file comes.
    job: Option<JobView>,
    /// What each name has been given. A member's file yields only to one that succeeded where it did not.
    names: HashMap<String, FileEntry>,
    /// The names that failed members' files have.
    of_failures: HashSet<String>,
    /// The names of the backups made so far.
    backups: HashSet<String>,
    /// Only a run with a server of its own has one.
    record: Option<Record>,
    /// `run` leaves the files of a job that ran here where they are. `fetch` is asked for copies.
    is_for_run: bool,
    failures: usize,
}

/// One member's files on their way.
struct Delivery<'a> {
    client: &'a Client,
    id: JobId,
    index: u32,
    succeeded: bool,
    /// Whether `--out` names the files.
    is_named: bool,
    submitted: Option<SystemTime>,
    folder: &'a Path,
}

impl Written {
    /// For `run --submit`.
    pub fn for_run() -> Written {
        Written { is_for_run: true, ..Written::default() }
    }

    /// For a run that can be resumed: what earlier runs with this state folder wrote is not written again.
    pub fn remembering_in(state: &Path) -> std::io::Result<Written> {
        Ok(Written { record: Some(Record::open(state)?), ..Written::for_run() })
    }

    /// Whether the attempt's files were never delivered, or are all still in `folder` as they were delivered.
    pub fn is_intact(&self, attempt: &AttemptView, folder: &Path) -> bool {
        let delivered = self.record.as_ref().and_then(|record| record.delivered(attempt)).unwrap_or_default();
        delivered.iter().all(|file| file.is_at(&folder.join(os_text::path(&file.path))))
    }

    pub fn was_delivered(&self, attempt: &AttemptView) -> bool {
        self.record.as_ref().is_some_and(|record| record.delivered(attempt).is_some())
    }

    /// Writes the files of the member's last attempt, and gives their paths.
    pub fn download(
        &mut self,
        client: &Client,
        id: JobId,
        member: &MemberView,
        folder: &Path,
    ) -> Result<Vec<PathBuf>, Error> {
        let Some(attempt) = member.attempts.last().filter(|attempt| !attempt.files.is_empty()) else {
            return Ok(Vec::new());
        };
        let JobView { definition, submitted, .. } = self.job(client, id)?;
        let submitted = humantime::parse_rfc3339(submitted).ok();
        let ran_here = definition.here && definition.cwd.is_some();
        let is_named = definition.out.iter().any(|output| !is_uri(output));
        match &mut self.record {
            Some(record) if !ran_here && let Some(delivered) = record.delivered(attempt) => {
                // The user may have edited them since. Only what is gone, or is another run's, comes again.
                let is_due = |file: &&FileEntry| {
                    let Ok(place) = file.place_in(folder) else { return false };
                    let other = record.last_written(&file.path).filter(|last| last.blob != file.blob);
                    place.symlink_metadata().is_err() || other.is_some_and(|other| other.is_at(&place))
                };
                let due = Vec::from_iter(delivered.iter().filter(is_due));
                if !due.is_empty() {
                    due.into_iter().try_for_each(|file| client.download(id, file, folder))?;
                    record.add(attempt, delivered.to_vec())?;
                }
                return Ok(Vec::new());
            }
            Some(record) if record.delivered(attempt).is_some() => return Ok(Vec::new()),
            // The job made them where they are wanted.
            Some(record) if ran_here => {
                return Ok(record.add(attempt, attempt.files.clone()).map(|()| Vec::new())?);
            }
            None if ran_here && self.is_for_run => return Ok(Vec::new()),
            _ => {}
        }
        let succeeded = attempt.outcome == "succeeded";
        let delivery = Delivery { client, id, index: member.index, succeeded, is_named, submitted, folder };
        let mut written = Vec::new();
        for file in &attempt.files {
            match self.write(file, &delivery) {
                Ok(file) => written.push(file),
                Err(Error::Io(error)) => {
                    say!("error: {error}");
                    self.failures += 1;
                }
                Err(error) => return Err(error),
            }
        }
        let paths = written.iter().map(|file| file.place_in(folder)).collect::<Result<_, _>>()?;
        if let Some(record) = self.record.as_mut().filter(|_| written.len() == attempt.files.len()) {
            record.add(attempt, written)?;
        }
        Ok(paths)
    }

    /// Fails if any file could not be written.
    pub fn finish(self) -> Result<(), Failure> {
        if self.failures == 0 {
            Ok(())
        } else {
            Err(anyhow!("{} of the files could not be written; they are kept with the job", self.failures).into())
        }
    }

    /// The first call also reserves the names of the results that this job has taken over from earlier runs.
    fn job(&mut self, client: &Client, id: JobId) -> Result<&JobView, Error> {
        if let Some(known) = self.job.take() {
            return Ok(self.job.insert(known));
        }
        let mut kept = Vec::new();
        if let Some(record) = self.record.as_ref().filter(|record| !record.is_empty()) {
            client.each_member(id, 0, "state=succeeded&values=false", |member| {
                let delivered = member.attempts.last().and_then(|attempt| record.delivered(attempt));
                kept.extend_from_slice(delivered.unwrap_or_default());
                Ok(())
            })?;
        }
        kept.iter().for_each(|file| self.reserve(file, true));
        Ok(self.job.insert(client.job(&id.to_string())?.job))
    }

    /// Gives the entry as it was written.
    fn write(&mut self, file: &FileEntry, delivery: &Delivery) -> Result<FileEntry, Error> {
        let wanted = inside(&file.path).map_err(std::io::Error::other)?;
        let file = FileEntry { path: self.free_name(&wanted, file, delivery), ..file.clone() };
        if file.path != wanted {
            let wanted = os_text::path(&wanted);
            let path = os_text::path(&file.path);
            match delivery.succeeded {
                true => say!("Several members left different files named {wanted:?}. This one's is {path:?}."),
                false => say!("A member that failed does not replace {wanted:?}. Its file is {path:?}."),
            }
        }
        let place = file.place_in(delivery.folder)?;
        let is_in_the_way = place.symlink_metadata().is_ok_and(|there| there.is_file() || there.is_symlink())
            && !file.is_folder()
            && !file.is_at(&place);
        let is_as_given = is_in_the_way
            && !self.names.contains_key(&wanted)
            && file.given.as_ref().is_some_and(|given| has_content(&place, given));
        if is_as_given && place.is_symlink() && file.blob.is_some() {
            // The job was given the file behind the user's link, and it is that file which it has changed.
            let path = os_text::encode(place.canonicalize()?).trim_start_matches('/').into();
            delivery.client.download(delivery.id, &FileEntry { path, ..file.clone() }, Path::new("/"))?;
            self.reserve(&file, delivery.succeeded);
            return Ok(file);
        }
        let last_written = self.record.as_ref().and_then(|record| record.last_written(&file.path));
        let is_edited = is_in_the_way && last_written.is_some_and(|written| !written.is_at(&place));
        let is_expendable = is_as_given || file.path == wanted && !is_edited && delivery.may_replace(&place);
        if is_in_the_way && (!is_expendable || self.of_failures.contains(&file.path)) {
            let unkept = |error: std::io::Error| {
                std::io::Error::new(error.kind(), format!("cannot keep a backup of {}: {error}", place.display()))
            };
            let backup = backup::keep(&place).map_err(unkept)?;
            say!("{backup}");
            self.backups.insert(file.path.clone() + &backup.suffix);
        }
        delivery.client.download(delivery.id, &file, delivery.folder)?;
        self.reserve(&file, delivery.succeeded);
        Ok(file)
    }

    /// The name itself, unless it or a folder above it is taken. Then that part gets the member's number added.
    fn free_name(&self, wanted: &str, file: &FileEntry, delivery: &Delivery) -> String {
        let folder = FileEntry::default();
        let mut name = String::new();
        let mut parts = wanted.split('/').peekable();
        while let Some(part) = parts.next() {
            let entry = if parts.peek().is_some() { &folder } else { file };
            name += part;
            if !self.is_free(&name, entry, delivery, delivery.succeeded) {
                let own = name + &backup::suffix(delivery.index);
                let may_displace = delivery.succeeded && !entry.is_folder() && !self.backups.contains(&own);
                name = match self.is_free(&own, entry, delivery, may_displace) {
                    true => own,
                    false => {
                        let mut others = (1..).map(|number| own.clone() + &backup::suffix(number));
                        others.find(|name| self.is_free(name, entry, delivery, false)).unwrap_or_default()
                    }
                };
            }
            name.extend(parts.peek().map(|_| '/'));
        }
        name
    }

    fn is_free(&self, name: &str, entry: &FileEntry, delivery: &Delivery, may_displace: bool) -> bool {
        match self.names.get(name) {
            Some(known) if known.blob == entry.blob && known.link == entry.link => true,
            // So nothing is ever written through a link that a member left.
            Some(known) => may_displace && self.of_failures.contains(name) && !known.is_folder() && !entry.is_folder(),
            None if may_displace => true,
            None => {
                let place = delivery.folder.join(os_text::path(name));
                place.symlink_metadata().is_err() || entry.is_at(&place)
            }
        }
    }

    fn reserve(&mut self, file: &FileEntry, succeeded: bool) {
        for folder in tree::folders_above(&file.path) {
            self.names.entry(folder.into()).or_default();
        }
        let is_first = self.names.insert(file.path.clone(), file.clone()).is_none();
        if succeeded {
            self.of_failures.remove(&file.path);
        } else if is_first {
            self.of_failures.insert(file.path.clone());
        }
    }
}

impl Delivery<'_> {
    /// Only what the job was told to write, and nobody has edited since it was told. That time is cut to milliseconds.
    fn may_replace(&self, place: &Path) -> bool {
        let modified = place.symlink_metadata().and_then(|there| there.modified()).ok();
        self.is_named && modified <= self.submitted.map(|time| time + Duration::from_millis(1))
    }
}
