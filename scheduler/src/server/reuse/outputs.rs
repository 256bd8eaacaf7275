//! Checks that the declared outputs of an earlier result are still as it left them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anagrammer_proto::command::{CommandResult, CommandSpec};
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::time::Time;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::pattern::has_wildcard;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::ledger::{AttemptKey, Ledger};
use anagrammer_unix::os_text;

use super::history::Candidate;
use super::judge::Reason;
use super::shared_outputs::SharedState;
use crate::server::App;
use crate::store::{Error, JobSpec, Reader};

/// File times are coarser than the clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// The check for one resumed job.
pub struct OutputCheck {
    app: Arc<App>,
    spec: CommandSpec,
    /// The submitter's folder.
    folder: PathBuf,
    /// What the earlier runs have written there, for a fresh job on a run's own server.
    ledger: Option<Ledger>,
}

impl OutputCheck {
    pub fn new(app: Arc<App>, spec: CommandSpec, job: &JobSpec) -> OutputCheck {
        let is_step = job.origin.as_ref().is_some_and(|origin| origin.record.is_some());
        let step = is_step.then_some(job.name.as_str());
        let has_downloads = !app.is_persistent && !spec.leaves_outputs && !spec.outputs.is_empty();
        let ledger = has_downloads.then(|| Ledger::open(app.folder.root(), step).ok()).flatten();
        OutputCheck { app, spec, folder: os_text::path(job.folder().unwrap_or_default()), ledger }
    }

    /// What speaks against reusing the result for the member with this item, if anything does.
    pub fn objection(
        &self,
        reader: &Reader,
        candidate: &Candidate,
        result: &CommandResult,
        item: &str,
    ) -> Result<Option<Reason>, Error> {
        let outputs = Placeholders::of(&self.spec).expand_all(&self.spec.outputs, item);
        let (targets, names): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|output| is_uri(output));
        let lists_its_files = targets.is_empty() && result.files.iter().any(|file| !file.is_folder());
        if matches!(candidate.job.shared, SharedState::Changed) && !lists_its_files {
            return Ok(Some(Reason::SharedOutputChanged));
        }
        if let Some(reason) = targets.iter().find_map(|target| check_target(target, result.ended)) {
            return Ok(Some(reason));
        }
        let stayed_in_place = candidate.job.spec.command().is_some_and(|earlier| earlier.leaves_outputs);
        if self.spec.cwd.is_some() && self.spec.kind.is_none() {
            return Ok(self.check_in_place(candidate, result, &names));
        }
        for file in &result.files {
            let Some(blob) = &file.blob else { continue };
            let is_stored = !stayed_in_place && reader.has_returned(candidate.member.job, blob)?;
            // A run needs no copy of a file that is in its folder, unless a step elsewhere is to read it.
            let may_be_in_place = !self.app.is_persistent && !self.spec.is_step;
            if !(is_stored || (may_be_in_place && self.check_file(file).is_none())) {
                return Ok(Some(Reason::OutputMissing(file.path.clone())));
            }
        }
        Ok(if names.is_empty() { None } else { self.check_downloaded(candidate, result) })
    }

    fn check_in_place(&self, candidate: &Candidate, result: &CommandResult, names: &[String]) -> Option<Reason> {
        let exists = |name: &str| self.path(name).symlink_metadata().is_ok();
        let is_listed = |name: &str| result.files.iter().any(|file| file.path == name);
        if let Some(name) = names.iter().find(|name| !has_wildcard(name) && !is_listed(name) && !exists(name)) {
            return Some(Reason::OutputMissing(name.clone()));
        }
        if names.is_empty() {
            // These came back from a fresh folder, and are the user's to edit.
            return result.files.iter().find(|file| !exists(&file.path)).and_then(|file| self.check_file(file));
        }
        // A member also lists what others in a shared place were still writing.
        let is_as_job_left_it =
            |file: &FileEntry| self.spec.has_items && candidate.job.shared.has(&self.path(&file.path));
        result.files.iter().filter(|file| !is_as_job_left_it(file)).find_map(|file| self.check_file(file))
    }

    /// Files that were never downloaded are still in the store, and so are those that another result has replaced.
    fn check_downloaded(&self, candidate: &Candidate, result: &CommandResult) -> Option<Reason> {
        let ledger = self.ledger.as_ref()?;
        let started = result.started.rfc3339();
        let attempt = AttemptKey { started: Some(&started), host: &candidate.result.host, files: &result.files };
        ledger.delivered(attempt)?.iter().find_map(|file| {
            let reason = self.check_file(file)?;
            let is_replaced = ledger.last_written(&file.path).is_some_and(|last| self.check_file(last).is_none());
            (!is_replaced).then_some(reason)
        })
    }

    fn check_file(&self, file: &FileEntry) -> Option<Reason> {
        let path = self.path(&file.path);
        if self.app.reuse.fingerprinter.hashes.is_at(file, &path) {
            None
        } else if path.symlink_metadata().is_ok() {
            Some(Reason::OutputEdited(file.path.clone()))
        } else {
            Some(Reason::OutputMissing(file.path.clone()))
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(os_text::decode(name))
    }
}

/// Checks what was delivered to a URI at the time `ended`. One on the web is not looked at here.
fn check_target(target: &str, ended: Time) -> Option<Reason> {
    let location = target.parse::<Location>().ok()?;
    let Ok(found) = location.path()?.metadata() else { return Some(Reason::OutputMissing(target.into())) };
    // Other members may deliver into the same folder or archive later.
    let is_own_file = !target.ends_with('/') && !target.starts_with("jar:") && found.is_file();
    let limit = SystemTime::UNIX_EPOCH + (ended - Time(0)) + CLOCK_SLACK;
    (is_own_file && found.modified().is_ok_and(|at| at > limit)).then(|| Reason::OutputEdited(target.into()))
}
