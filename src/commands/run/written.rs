//! Writes members' files into one folder, without letting one member's file replace another's.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anagrammer_client::{Client, Error, JobId, MemberView};
use anagrammer_proto::files::FileEntry;

/// The content that each path has been given so far.
#[derive(Default)]
pub struct Written(HashMap<String, Option<String>>);

impl Written {
    /// The files of the member's last attempt. One whose path is taken gets the member's number added.
    pub fn download(
        &mut self,
        client: &Client,
        id: JobId,
        member: &MemberView,
        folder: &Path,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for file in member.attempts.last().iter().flat_map(|attempt| &attempt.files) {
            let mut path = file.path.clone();
            if *self.0.entry(path.clone()).or_insert_with(|| file.blob.clone()) != file.blob {
                path = format!("{path}.~{}~", member.index);
                eprintln!("Several members left different files named {:?}. This one's is {path:?}.", file.path);
            }
            paths.push(folder.join(&path));
            client.download(id, &FileEntry { path, ..file.clone() }, folder)?;
        }
        Ok(paths)
    }
}
