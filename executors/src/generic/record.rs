//! Keeps the record of what a workflow has written into its own folder, and acts on it.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use anagrammer_proto::files::FileEntry;
use anagrammer_proto::row;
use anagrammer_proto::time::Time;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::pattern::{Pattern, plain};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::aside::move_aside;
use anagrammer_transfer::stamp::changed_at;
use anagrammer_transfer::tree;
use anagrammer_transfer::written::{self, Line, Written};
use anagrammer_unix::os_text;

use super::capture::Capture;
use super::context::MemberContext;
use super::inputs::Folder;

impl Folder {
    /// Moves aside what an earlier run has left among the member's inputs, and the steps before it have not made again.
    ///
    /// Under a wildcard in `out`, that is known only now.
    pub fn clear_inputs(&self, member: MemberContext, stderr: &mut Capture) -> anyhow::Result<()> {
        let Some(record) = member.spec.record.as_ref().filter(|record| record.clears_inputs) else { return Ok(()) };
        let strays = self.strays(member);
        if strays.is_empty() {
            return Ok(());
        }
        let written = Written::read(record, &self.path)?;
        for name in strays.iter().filter(|name| written.is_unchanged(name)) {
            let place = match move_aside(&self.path, &os_text::path(name)) {
                // Another member has been quicker.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                moved => moved?,
            };
            written::append(&os_text::path(&record.file), [Line::Moved(written::absolute(&self.path, name))])?;
            let place = place.strip_prefix(&self.path).unwrap_or(&place);
            stderr.write(format!("Moved to {place:?}: a file left from an earlier run.\n").as_bytes())?;
        }
        Ok(())
    }

    /// The files on disk that its patterns match or its folders hold, but that are neither its inputs nor its job's outputs.
    fn strays(&self, member: MemberContext) -> Vec<String> {
        let spec = member.spec;
        let placeholders = Placeholders::of(spec);
        let mut roots = Vec::new();
        for template in &spec.inputs {
            if !is_pattern(template) {
                roots.extend(member.expand(template).iter().map(|name| plain(name)).filter(|name| !name.is_empty()));
            } else if !placeholders.are_in(template) {
                // For a pattern of its own, each member would have to read the whole of a shared folder.
                roots.extend(Pattern::new(template).find(&self.path));
            }
        }
        let given = BTreeSet::from_iter(self.given.iter().map(String::as_str));
        let any_item = row::join(vec!["**/*"; spec.columns.len() + 1]);
        let own = Vec::from_iter(
            placeholders.expand_all(&spec.outputs, &any_item).iter().map(|text| Pattern::for_outputs(text)),
        );
        let trees = roots.iter().filter_map(|name| tree::walk(name, &self.path.join(os_text::decode(name))).ok());
        let submitted = SystemTime::UNIX_EPOCH + (spec.submitted.unwrap_or_default() - Time(0));
        let is_old_file =
            |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && changed_at(&file) < submitted);
        let others = trees.flatten().filter(|(name, path)| !given.contains(name.as_str()) && is_old_file(path));
        others.map(|(name, _)| name).filter(|name| own.iter().all(|pattern| pattern.matched(name).is_none())).collect()
    }

    /// Adds a member's outputs to the record. If that fails, a later run takes them for the user's files.
    pub fn note_written(&self, member: MemberContext, files: &[FileEntry]) {
        let Some(record) = &member.spec.record else { return };
        if let Err(error) = written::note(record, &self.path, files) {
            tracing::warn!(job = member.work.member.job.0, record = record.file, %error, "cannot note the workflow's files");
        }
    }
}
