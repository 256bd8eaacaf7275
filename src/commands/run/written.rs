//! Writes members' files into one folder, without destroying a file of the user's or of another member's.

mod record;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anagrammer_client::{AttemptView, Client, Definition, Error, JobId, MemberView};
use anagrammer_proto::files::{FileEntry, inside};
use anagrammer_proto::location::is_uri;
use anagrammer_transfer::backup;
use anagrammer_unix::{os_text, say};
use anyhow::anyhow;

use self::record::Record;
use crate::failure::Failure;

/// The files of one job that have been written so far.
#[derive(Default)]
pub struct Written {
    /// Read when the first file comes.
    definition: Option<Definition>,
    /// What each name has been given. A member's file yields only to one that succeeded where it did not.
    names: HashMap<String, FileEntry>,
    /// The names that failed members' files have.
    of_failures: HashSet<String>,
    /// Only a run with a server of its own has one.
    record: Option<Record>,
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
    ended: Option<SystemTime>,
    folder: &'a Path,
}

impl Written {
    /// For a run that can be resumed: what earlier runs with this state folder wrote is not written again.
    pub fn remembering_in(state: &Path) -> std::io::Result<Written> {
        Ok(Written { record: Some(Record::open(state)?), ..Written::default() })
    }

    /// Whether the attempt's files were never delivered, or are all still in `folder` as they were delivered.
    #[allow(dead_code)]
    pub fn is_intact(&self, attempt: &AttemptView, folder: &Path) -> bool {
        let delivered = self.record.as_ref().and_then(|record| record.delivered(attempt)).unwrap_or_default();
        delivered.iter().all(|file| file.place_in(folder).is_ok_and(|place| file.is_at(&place)))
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
        let definition = self.definition(client, id)?;
        let has_folder = definition.cwd.is_some();
        let is_named = definition.out.iter().any(|output| !is_uri(output));
        match &mut self.record {
            Some(record) if record.delivered(attempt).is_some() => return Ok(Vec::new()),
            // The job made them where they are wanted.
            Some(record) if has_folder => {
                return Ok(record.add(attempt, attempt.files.clone()).map(|()| Vec::new())?);
            }
            _ => {}
        }
        let succeeded = attempt.outcome == "succeeded";
        let ended = humantime::parse_rfc3339(&attempt.ended).ok();
        let delivery = Delivery { client, id, index: member.index, succeeded, is_named, ended, folder };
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
    fn definition(&mut self, client: &Client, id: JobId) -> Result<&Definition, Error> {
        if let Some(known) = self.definition.take() {
            return Ok(self.definition.insert(known));
        }
        let mut kept = Vec::new();
        if let Some(record) = self.record.as_ref().filter(|record| !record.is_empty()) {
            client.each_member(id, 0, "state=succeeded", |member| {
                let delivered = member.attempts.last().and_then(|attempt| record.delivered(attempt));
                kept.extend_from_slice(delivered.unwrap_or_default());
                Ok(())
            })?;
        }
        kept.iter().for_each(|file| self.reserve(file, true));
        Ok(self.definition.insert(client.job(&id.to_string())?.job.definition))
    }

    /// Gives the entry as it was written.
    fn write(&mut self, file: &FileEntry, delivery: &Delivery) -> Result<FileEntry, Error> {
        let wanted = inside(&file.path).map_err(std::io::Error::other)?;
        let file = FileEntry { path: self.free_name(&wanted, file, delivery), ..file.clone() };
        if file.path != wanted {
            let (wanted, path) = (os_text::path(&wanted), os_text::path(&file.path));
            match delivery.succeeded {
                true => say!("Several members left different files named {wanted:?}. This one's is {path:?}."),
                false => say!("A member that failed does not replace {wanted:?}. Its file is {path:?}."),
            }
        }
        let place = file.place_in(delivery.folder)?;
        let is_in_the_way = place.symlink_metadata().is_ok_and(|there| !there.is_dir()) && !file.is_at(&place);
        if is_in_the_way && (self.of_failures.contains(&file.path) || !delivery.may_replace(&place)) {
            let unkept = |error: std::io::Error| {
                std::io::Error::new(error.kind(), format!("cannot keep a backup of {}: {error}", place.display()))
            };
            say!("{}", backup::keep(&place).map_err(unkept)?);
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
                let own = format!("{name}.~{}~", delivery.index);
                let others = (1..).map(|number| format!("{own}.~{number}~"));
                let mut names = std::iter::once(own.clone()).chain(others);
                name = names.find(|name| self.is_free(name, entry, delivery, false)).unwrap_or_default();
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
        for (end, _) in file.path.match_indices('/') {
            self.names.entry(file.path[..end].into()).or_default();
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
    /// Only what the job was told to write, and nobody has edited since.
    fn may_replace(&self, place: &Path) -> bool {
        let modified = place.symlink_metadata().and_then(|there| there.modified()).ok();
        self.is_named && modified <= self.ended
    }
}
