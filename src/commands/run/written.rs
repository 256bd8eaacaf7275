//! Writes members' files into one folder, without letting one member's file replace another's.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anagrammer_client::{Client, Error, JobId, MemberView};
use anagrammer_proto::files::FileEntry;
use anagrammer_unix::say;
use anyhow::anyhow;

use crate::failure::Failure;

#[derive(Default)]
pub struct Written {
    /// The content that each path has been given so far.
    contents: HashMap<String, Option<String>>,
    /// The attempts whose files an earlier run delivered. The user may have changed those files since.
    delivered: HashSet<String>,
    record: Option<File>,
    failures: usize,
}

impl Written {
    pub fn remembering_in(state: &Path) -> std::io::Result<Written> {
        let record = File::options().create(true).read(true).append(true).open(state.join("delivered"))?;
        let delivered = std::io::read_to_string(&record)?.lines().map(String::from).collect();
        Ok(Written { delivered, record: Some(record), ..Written::default() })
    }

    /// The files of the member's last attempt. One whose path is taken gets the member's number added.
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
        let (name, mut paths) = (format!("{} {}", member.index, attempt.number), Vec::new());
        for file in &attempt.files {
            let is_taken = *self.contents.entry(file.path.clone()).or_insert_with(|| file.blob.clone()) != file.blob;
            if self.delivered.contains(&name) {
                continue;
            }
            let mut path = file.path.clone();
            if is_taken {
                path = format!("{path}.~{}~", member.index);
                say!("Several members left different files named {:?}. This one's is {path:?}.", file.path);
            }
            match client.download(id, &FileEntry { path: path.clone(), ..file.clone() }, folder) {
                Ok(()) => paths.push(folder.join(path)),
                Err(Error::Io(error)) => {
                    say!("error: {error}");
                    self.failures += 1;
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(record) = self.record.as_mut().filter(|_| paths.len() == attempt.files.len()) {
            record.write_all(format!("{name}\n").as_bytes())?;
        }
        Ok(paths)
    }

    pub fn finish(self) -> Result<(), Failure> {
        if self.failures == 0 {
            Ok(())
        } else {
            Err(anyhow!("{} of the files could not be written; they are kept with the job", self.failures).into())
        }
    }
}
