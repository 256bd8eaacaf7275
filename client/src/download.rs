//! Brings a member's files from the server.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::SystemTime;

use anagrammer_http::rest;
use anagrammer_proto::api::JobDetail;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_spec::kind;
use anagrammer_spec::location::Location;
use anagrammer_transfer::bundle::{self, LARGEST_CONTENT_BYTES};
use anagrammer_transfer::files::{OnDisk, WriteBack, copy_checked, mode_in_place_of};
use anagrammer_transfer::{Artifact, AwsVariables, map_in_parallel, tree};
use anagrammer_unix::os_text;

use crate::{Client, Error, scratch_folder};

impl Client {
    /// Delivers the files of a job with one member, for a target that the server may have no right to write.
    pub fn deliver(&self, JobDetail { job, members, .. }: &JobDetail, target: &Location) -> anyhow::Result<()> {
        let scratch = scratch_folder()?;
        let folder = scratch.path();
        let files = members.iter().flat_map(|member| member.attempts.last()).flat_map(|attempt| &attempt.files);
        // Links come last, so that nothing is written through one.
        let (links, others): (Vec<_>, Vec<_>) = files.partition(|file| file.link.is_some());
        map_in_parallel(&others, |file| self.download(job.id, file, folder))?;
        for link in links {
            let mut above = tree::folders_above(&link.path).map(|name| folder.join(os_text::path(name)));
            anyhow::ensure!(!above.any(|folder| folder.is_symlink()), "{} is below a link", link.path);
            self.download(job.id, link, folder)?;
        }
        let kind = kind::find(self.kinds, job.definition.kind.as_deref().unwrap_or_default());
        let replaces = Vec::from_iter(kind.iter().flat_map(|kind| kind.replaces).map(|pattern| pattern.to_string()));
        Artifact::Folder(tree::contents(folder)?).deliver(
            target,
            &replaces,
            folder,
            &AwsVariables::of(&Default::default()),
        )
    }

    /// Writes a file, folder or link that a member left under `folder`, whole or not at all.
    ///
    /// It starts again if the connection breaks. It replaces a file or link of that name.
    /// A new file has the member's mode, less this process's umask.
    pub fn download(&self, id: JobId, file: &FileEntry, folder: &Path) -> Result<(), Error> {
        let is_there = file.is_at(&file.place_in(folder)?);
        self.download_with(id, file, folder, Shortcuts { is_there, ..Shortcuts::default() })
    }

    /// As [`Self::download`], for a caller that writes many files.
    pub(crate) fn download_with(
        &self,
        id: JobId,
        file: &FileEntry,
        folder: &Path,
        how: Shortcuts,
    ) -> Result<(), Error> {
        self.write(id, file, folder, how).map_err(|error| match error {
            Error::Io(error) => io::Error::new(error.kind(), format!("cannot write {}: {error}", file.path)).into(),
            other => other,
        })
    }

    /// Those of a job's returned contents that are small, by hash, with few requests.
    pub(crate) fn small_contents(&self, id: JobId, blobs: &[&str]) -> Result<HashMap<String, Vec<u8>>, Error> {
        let mut contents = HashMap::new();
        let path = format!("/jobs/{id}/files");
        let request = |asked: &[&str]| self.retrying(|| Ok(self.rest().ask_for_bytes(&path, &asked)?));
        bundle::fetch_each(
            blobs,
            |blob| blob,
            request,
            |blob, content| {
                contents.extend(content.map(|content| (blob.to_string(), content.to_vec())));
                Ok(())
            },
        )?;
        Ok(contents)
    }

    /// Makes one attempt to fill `file`, from its start.
    fn receive(&self, id: JobId, blob: &str, mut file: &File) -> Result<(), Error> {
        file.rewind()?;
        let server = self.rest();
        let mut content = server.request("GET", &format!("/jobs/{id}/files/{blob}"), ())?;
        copy_checked(&mut content, blob, &mut WriteBack::new(file)).map_err(|error| {
            match server.while_receiving(error) {
                rest::Error::Local(error) => Error::Io(error),
                broken => Error::Server(broken),
            }
        })
    }

    fn write(&self, id: JobId, file: &FileEntry, folder: &Path, how: Shortcuts) -> Result<(), Error> {
        let target = file.prepare(folder)?;
        let parent = target.parent().unwrap_or(folder);
        let mut drafts = tempfile::Builder::new();
        let Some(blob) = &file.blob else {
            if let Some(link) = &file.link {
                let draft = drafts.make_in(parent, |draft| symlink(os_text::path(link), draft))?;
                draft.persist(&target).map_err(io::Error::from)?;
            }
            return Ok(());
        };
        let former = target.metadata().ok();
        if former.as_ref().is_some_and(|former| !former.is_file()) && !target.is_symlink() {
            return Err(io::Error::other("there is something of that name that is not a regular file").into());
        }
        let mode = file.permissions().mode();
        let inherited =
            former.map(|former| Permissions::from_mode(mode_in_place_of(former.permissions().mode(), mode)));
        let sync = |file: &File| {
            let is_left_to_caller = how.syncs_later && file.metadata()?.len() <= LARGEST_CONTENT_BYTES;
            if is_left_to_caller { Ok(()) } else { file.sync_data() }
        };
        // A job on this machine may have left it there itself. It is touched all the same, for `make`.
        let touch = |there: File| there.set_modified(SystemTime::now()).and_then(|()| sync(&there));
        if let Some(permissions) = inherited.clone()
            && how.is_there
            && fs::set_permissions(&target, permissions).and_then(|()| touch(File::open(&target)?)).is_ok()
        {
            return Ok(());
        }
        let mut draft = drafts.permissions(inherited.clone().unwrap_or(file.permissions())).tempfile_in(parent)?;
        if let Some(permissions) = inherited {
            draft.as_file().set_permissions(permissions)?;
        }
        match how.content {
            Some(content) => draft.write_all(content)?,
            None => self.retrying(|| self.receive(id, blob, draft.as_file()))?,
        }
        sync(draft.as_file())?;
        Ok(draft.persist(&target).map(drop).map_err(io::Error::from)?)
    }
}

/// What a download can leave out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shortcuts<'a> {
    /// The file's content, if that has come already.
    pub content: Option<&'a [u8]>,
    /// The target has that content.
    pub is_there: bool,
    /// The caller syncs a small file, together with others.
    pub syncs_later: bool,
}
