//! Keeps the record of what a workflow has written into its own folder.

use anagrammer_proto::files::FileEntry;
use anagrammer_transfer::written;
use anagrammer_unix::os_text;

use super::context::MemberContext;
use super::inputs::Folder;

impl Folder {
    /// Adds a member's outputs to the record. If that fails, a later run takes them for the user's files.
    pub fn note_written(&self, member: MemberContext, files: &[FileEntry]) {
        let Some(record) = &member.spec.record else { return };
        if let Err(error) = written::note(&os_text::path(record), &self.path, files) {
            tracing::warn!(job = member.work.member.job.0, record, %error, "cannot note the workflow's files");
        }
    }
}
