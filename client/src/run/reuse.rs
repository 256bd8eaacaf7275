//! Finds the results of earlier runs that a resumed run can take over.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::api::{AttemptView, JobRequest, JobView, MemberView, Reuse};
use anagrammer_spec::location::{inside, is_uri};
use anagrammer_spec::placeholders::{Placeholders, has_wildcard};
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::tree;
use anagrammer_unix::os_text;

use super::identity::Identity;
use super::ledger::Ledger;
use super::log_check::are_logs_intact;
use super::paths::local_path;
use super::unmatched::Unmatched;
use crate::{Client, Error};

/// How long a run can be resumed.
pub const KEEP: Duration = Duration::from_secs(14 * 24 * 3600);
/// File times are coarser than the clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// Looks through earlier jobs, newest first, for results that the new one can take over.
pub struct Search<'a> {
    client: &'a Client,
    job: &'a JobRequest,
    identity: &'a mut Identity,
    state: &'a Path,
    ledger: Ledger,
    placeholders: Placeholders<'a>,
    unmatched: Unmatched,
}

impl<'a> Search<'a> {
    /// For the new `job`, whose `identity` comes to cover the shared outputs of the results that it takes over.
    pub fn new(
        client: &'a Client,
        job: &'a JobRequest,
        identity: &'a mut Identity,
        state: &'a Path,
    ) -> Result<Self, Error> {
        Ok(Search {
            client,
            job,
            identity,
            state,
            ledger: Ledger::open(state, None)?,
            placeholders: Placeholders::of_request(job),
            unmatched: Unmatched::all_of(job).map_err(Error::Invalid)?,
        })
    }

    /// `is_same_list` says that the state folder is that of a run with this very list, script and input.
    pub fn look_through(mut self, earlier_jobs: &[JobView], is_same_list: bool) -> Result<Vec<Reuse>, Error> {
        let mut found = Vec::new();
        for earlier in earlier_jobs {
            let known = Identity::load_sealed(self.state, earlier.id, self.job.cwd.as_deref())?;
            if known.is_none() && !is_same_list {
                // From now on its folder's name would say that it had this list, script and input.
                Identity::default().save(self.state, earlier.id)?;
                continue;
            }
            let reuse = self.reusable(earlier, known.as_ref())?;
            if let Some(known) = known.filter(|_| !reuse.members.is_empty()) {
                self.identity.outputs.inherit(&known.outputs);
            }
            found.push(reuse);
        }
        Ok(found)
    }

    /// What can be taken over from one job, whose identity may be `known`.
    fn reusable(&mut self, earlier: &JobView, known: Option<&Identity>) -> Result<Reuse, Error> {
        let mut reuse = Reuse { job: earlier.id, members: Vec::new(), is_superseded: true };
        // Its results stay, for when the user goes back to that script or those options.
        if known.is_some_and(|known| !self.identity.is_of_same_work(known)) {
            return Ok(Reuse { is_superseded: is_expired(earlier), ..reuse });
        }
        let mut is_won = false;
        let is_shared_output_intact = known.is_none_or(|known| known.outputs.are_intact());
        self.client.each_member(earlier.id, 0, "state=succeeded&values=false", |member| {
            let Some(places) = self.unmatched.places_of(&member) else {
                reuse.is_superseded &= is_expired(earlier);
                return Ok(());
            };
            if !is_won
                && (is_shared_output_intact || self.lists_its_outputs(&member))
                && self.still_holds(earlier, known, &member)
            {
                reuse
                    .members
                    .extend(self.unmatched.take(&places, earlier.id, &member).map(|index| (member.index, index)));
                is_won = self.job.race;
            }
            Ok(())
        })?;
        if is_won {
            self.unmatched.clear();
        }
        Ok(reuse)
    }

    /// Whether all the files that the member left are known, so that other members' need not be as they were.
    fn lists_its_outputs(&self, member: &MemberView) -> bool {
        let mut files = member.attempts.last().into_iter().flat_map(|attempt| &attempt.files);
        files.any(|file| !file.is_folder()) && !self.job.outputs.iter().any(|output| is_uri(output))
    }

    /// Whether the new job would give this member the same, and its outputs are as it left them.
    fn still_holds(&self, earlier: &JobView, known: Option<&Identity>, member: &MemberView) -> bool {
        let Some(attempt) = member.attempts.last() else { return false };
        let item = member.row(self.placeholders.params()).unwrap_or_default();
        let mut inputs = self.placeholders.expand_all(&self.job.inputs, &item);
        inputs.extend_from_slice(&self.job.include);
        let is_given_the_same = match known {
            Some(known) => {
                let is_left =
                    |name: &str| attempt.files.iter().any(|file| inside(name).is_ok_and(|name| name == file.path));
                let is_own_output = |name: &str| {
                    !self.job.outputs.is_empty() && is_left(name) && self.ledger.delivered(attempt).is_some()
                };
                self.identity.matches(known, self.job, &inputs, is_own_output)
            }
            // A state folder of format 2 has no identities, so this goes by what it does have.
            None => {
                let mut paths = inputs.iter().filter_map(|name| self.path_of(name));
                let has_variables = self.job.env.keys().all(|name| earlier.definition.env.contains(name));
                has_variables
                    && self.job.shell.is_none()
                    && self.job.placeholder.is_none()
                    && !self.job.pipe
                    && paths.all(|path| is_unchanged_since(&path, &earlier.submitted))
            }
        };
        is_given_the_same && self.are_outputs_intact(earlier, attempt, &item) && are_logs_intact(self.state, attempt)
    }

    fn are_outputs_intact(&self, earlier: &JobView, attempt: &AttemptView, item: &str) -> bool {
        let outputs = self.placeholders.expand_all(&self.job.outputs, item);
        let (targets, names): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|output| is_uri(output));
        if !targets.iter().all(|target| self.is_target_intact(target, attempt)) {
            return false;
        }
        if names.is_empty() {
            return true;
        }
        if earlier.definition.here && earlier.definition.cwd.is_some() {
            let exists = |name: &String| has_wildcard(name) || self.path_of(name).is_none_or(|path| path.exists());
            let mut files = attempt.files.iter();
            return names.iter().all(exists)
                && files.all(|file| self.path_of(&file.path).is_some_and(|at| file.is_at(&at)));
        }
        // Files that were never downloaded are still on the server.
        let delivered = self.ledger.delivered(attempt).unwrap_or_default();
        delivered.iter().all(|file| file.is_at(&os_text::path(&file.path)))
    }

    /// Whether what the attempt delivered to this URI is still there. One on the web is taken to be.
    fn is_target_intact(&self, target: &str, attempt: &AttemptView) -> bool {
        let Some(path) = self.path_of(target) else { return true };
        // Other members may deliver into the same folder or archive later.
        let is_own_file = !target.ends_with('/') && !target.starts_with("jar:") && path.is_file();
        if is_own_file { is_unchanged_since(&path, &attempt.ended) } else { path.exists() }
    }

    fn path_of(&self, name: &str) -> Option<PathBuf> {
        local_path(self.job.cwd.as_deref(), name)
    }
}

fn is_expired(job: &JobView) -> bool {
    humantime::parse_rfc3339(&job.submitted).is_ok_and(|at| at.elapsed().unwrap_or_default() > KEEP)
}

/// For a file, or all in a folder. `time` is in RFC 3339.
fn is_unchanged_since(root: &Path, time: &str) -> bool {
    let limit = humantime::parse_rfc3339(time).unwrap_or(SystemTime::UNIX_EPOCH) + CLOCK_SLACK;
    let is_older = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).is_ok_and(|at| at <= limit);
    tree::walk("", root).is_ok_and(|tree| tree.values().filter(|path| path.is_file()).all(|path| is_older(path)))
}
