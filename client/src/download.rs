//! Brings a member's files from the server.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use anagrammer_proto::files::{FileEntry, receive};
use anagrammer_proto::job::JobId;

use crate::{Client, Error};

impl Client {
    /// Writes a file that a member left, whole or not at all, under `folder`.
    pub fn download(&self, id: JobId, file: &FileEntry, folder: &Path) -> Result<(), Error> {
        let named =
            |error: std::io::Error| std::io::Error::new(error.kind(), format!("cannot write {}: {error}", file.path));
        let (target, blob) = (file.prepare(folder).map_err(named)?, file.blob.as_deref().unwrap_or_default());
        // A job on this machine may have left it there itself. It is touched all the same, for `make`.
        let keep = |there: File| there.set_modified(SystemTime::now()).and_then(|()| there.sync_data());
        if FileEntry::describe(&target, file.path.clone()).is_ok_and(|there| there == *file)
            && File::open(&target).and_then(keep).is_ok()
        {
            return Ok(());
        }
        let mut content = self.rest().request("GET", &format!("/jobs/{id}/files/{blob}"), ())?;
        Ok(receive(&mut content, blob, &target, file.permissions()).map_err(named)?)
    }
}
