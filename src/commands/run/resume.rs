//! Starts a run's job. After earlier runs it is a new job all the same, which takes over the results that still hold.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anagrammer_client::{AttemptView, Client, JobId, JobRequest, JobView, MemberView, QueueChange, Reuse};
use anagrammer_proto::files::FileEntry;
use anagrammer_spec::location::inside;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::placeholders::{expand, has_wildcard};
use anagrammer_spec::units::{IndexRange, counted, parse_range};
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::tree;

use super::Written;
use super::identity::{Identity, declared_inputs, path_of};
use super::state::KEEP;
use crate::failure::Failure;
use crate::target::Session;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// File times are coarser than the clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// `is_same_list` says that the state folder is that of a run with this very list, script and input.
pub fn start(session: &Session, mut job: JobRequest, state: &Path, is_same_list: bool) -> Result<JobId, Failure> {
    let client = &session.client;
    let mut identity = Identity::of(&job).map_err(Failure::Input)?;
    let earlier = client.jobs(&[("limit", "1000".into())])?.jobs;
    if !earlier.is_empty() {
        end_earlier_jobs(session, &earlier)?;
        let written = Written::remembering_in(state)?;
        let mut search = Search { job: &job, identity: &identity, written, unmatched: members_by_item(&job)? };
        let mut reuse = Vec::new();
        let mut inherited = Vec::new();
        for view in &earlier {
            let known = seal(state, view.id, job.cwd.as_deref())?;
            if known.is_none() && !is_same_list {
                // From now on its folder's name would say that it had this list, script and input.
                Identity::default().save(state, view.id)?;
                continue;
            }
            let found = search.reusable(client, view, known.as_ref())?;
            inherited.extend(known.filter(|_| !found.members.is_empty()));
            reuse.push(found);
        }
        inherited.iter().for_each(|earlier| identity.outputs.inherit(&earlier.outputs));
        job.reuse = reuse;
    }
    let superseded = Vec::from_iter(job.reuse.iter().filter(|reuse| reuse.is_superseded).map(|reuse| reuse.job));
    // First, so that no job is ever without one. Ids rise by one, and the newest job is never removed.
    identity.save(state, JobId(earlier.first().map_or(1, |newest| newest.id.0 + 1)))?;
    let id = client.submit(vec![job])?[0];
    superseded.into_iter().for_each(|job| Identity::remove(state, job));
    Ok(id)
}

/// Call this once no member of the job runs. Gives its identity, if it has one.
pub fn seal(state: &Path, id: JobId, cwd: Option<&str>) -> std::io::Result<Option<Identity>> {
    let Some(mut identity) = Identity::load(state, id) else { return Ok(None) };
    if !identity.is_sealed() {
        identity.seal(cwd);
        identity.save(state, id)?;
    }
    Ok(Some(identity))
}

/// Lets the members that a killed run left on a cluster finish, since their results may be of use.
fn end_earlier_jobs(session: &Session, earlier: &[JobView]) -> Result<(), Failure> {
    let client = &session.client;
    let pause =
        |queue: &str, paused| client.change_queue(queue, &QueueChange { paused: Some(paused), ..Default::default() });
    let open = Vec::from_iter(earlier.iter().filter(|job| !job.state.is_over()));
    for job in &open {
        pause(&job.queue, true)?;
    }
    session.start();
    for job in open {
        let mut has_said = false;
        while let running @ 1.. = client.await_job(job.id, LOOK_INTERVAL)?.job.counts.running {
            if session.interrupts.count() > 0 {
                return Err(Failure::Interrupted);
            }
            if !std::mem::replace(&mut has_said, true) {
                session.progress.notice(&format!("Waiting for {} of the earlier run.", counted(running, "member")));
            }
        }
        client.cancel(&job.id.to_string())?;
    }
    // Ctrl-C leaves a queue paused too.
    for queue in client.queues()?.iter().filter(|queue| queue.paused) {
        pause(&queue.name, false)?;
    }
    Ok(())
}

/// The new job's members that have no result yet, by item.
enum Unmatched {
    /// An array can be too large to list, and its index gives a member's place.
    Indexes { range: IndexRange, matched: HashSet<u32> },
    /// A repeated item counts each time.
    Items(HashMap<Option<String>, VecDeque<u32>>),
}

fn members_by_item(job: &JobRequest) -> Result<Unmatched, Failure> {
    if let Some(range) = &job.array {
        let range = parse_range(&range.0).map_err(|problem| Failure::Input(anyhow::anyhow!(problem)))?;
        return Ok(Unmatched::Indexes { range, matched: Default::default() });
    }
    let Some(items) = &job.items else { return Ok(Unmatched::Items([(None, [0].into())].into())) };
    let mut members = HashMap::<_, VecDeque<u32>>::new();
    for (index, item) in (0..).zip(items) {
        members.entry(Some(item.0.clone())).or_default().push_back(index);
    }
    Ok(Unmatched::Items(members))
}

impl Unmatched {
    fn is_listed(&self, item: &Option<String>) -> bool {
        match self {
            Unmatched::Indexes { range, .. } => item.as_ref().is_some_and(|item| range.position(item).is_some()),
            Unmatched::Items(members) => members.contains_key(item),
        }
    }

    fn take(&mut self, item: &Option<String>) -> Option<u32> {
        match self {
            Unmatched::Indexes { range, matched } => {
                range.position(item.as_ref()?).filter(|index| matched.insert(*index))
            }
            Unmatched::Items(members) => members.get_mut(item)?.pop_front(),
        }
    }
}

/// Looks through earlier jobs, newest first, for results that the new one can take over.
struct Search<'a> {
    job: &'a JobRequest,
    identity: &'a Identity,
    written: Written,
    unmatched: Unmatched,
}

impl Search<'_> {
    fn reusable(&mut self, client: &Client, earlier: &JobView, known: Option<&Identity>) -> Result<Reuse, Failure> {
        let mut reuse = Reuse { job: earlier.id, members: Vec::new(), is_superseded: true };
        // Its results stay, for when the user goes back to that script or those options.
        if known.is_some_and(|known| !self.identity.is_of_same_work(known)) {
            return Ok(Reuse { is_superseded: is_expired(earlier), ..reuse });
        }
        let mut is_won = false;
        let is_shared_output_intact = known.is_none_or(|known| known.outputs.are_intact());
        client.each_member(earlier.id, 0, "state=succeeded", |member| {
            if !self.unmatched.is_listed(&member.item) {
                reuse.is_superseded &= is_expired(earlier);
            } else if !is_won
                && (is_shared_output_intact || self.lists_its_outputs(&member))
                && self.still_holds(earlier, known, &member)
            {
                reuse.members.extend(self.unmatched.take(&member.item).map(|index| (member.index, index)));
                is_won = self.job.race;
            }
            Ok(())
        })?;
        if is_won {
            self.unmatched = Unmatched::Items(HashMap::new());
        }
        Ok(reuse)
    }

    /// Whether all the files that the member left are known, so that other members' need not be as they were.
    fn lists_its_outputs(&self, member: &MemberView) -> bool {
        let mut files = member.attempts.last().into_iter().flat_map(|attempt| &attempt.files);
        files.any(|file| !file.is_folder()) && !self.job.outputs.iter().any(|output| is_uri(output))
    }

    fn still_holds(&self, earlier: &JobView, known: Option<&Identity>, member: &MemberView) -> bool {
        let Some(attempt) = member.attempts.last() else { return false };
        let item = member.item.as_deref();
        let is_given_the_same = match known {
            Some(known) => {
                let is_left =
                    |name: &str| attempt.files.iter().any(|file| inside(name).is_ok_and(|name| name == file.path));
                let is_own_output =
                    |name: &str| !self.job.outputs.is_empty() && is_left(name) && self.written.was_delivered(attempt);
                self.identity.matches(known, self.job, item, is_own_output)
            }
            // A state folder of format 2 has no identities, so this goes by what it does have.
            None => {
                let paths = declared_inputs(self.job, item).filter_map(|name| path_of(self.job, &name));
                let has_variables = self.job.env.keys().all(|name| earlier.definition.env.contains(name));
                has_variables && paths.into_iter().all(|path| is_unchanged_since(&path, &earlier.submitted))
            }
        };
        is_given_the_same && self.are_outputs_intact(earlier, attempt, item)
    }

    fn are_outputs_intact(&self, earlier: &JobView, attempt: &AttemptView, item: Option<&str>) -> bool {
        let outputs = self.job.outputs.iter().map(|out| item.map_or_else(|| out.clone(), |item| expand(out, item)));
        let (targets, names): (Vec<_>, Vec<_>) = outputs.partition(|output| is_uri(output));
        // Other members may deliver into the same folder or archive later.
        let is_there = |target: &String| path_of(self.job, target).is_none_or(|path| path.exists());
        let is_file_untouched = |target: &String| {
            let is_own = !target.ends_with('/') && !target.starts_with("jar:");
            let file = path_of(self.job, target).filter(|path| is_own && path.is_file());
            file.is_none_or(|file| is_unchanged_since(&file, &attempt.ended))
        };
        let are_files_intact = match earlier.definition.cwd.as_ref().filter(|_| earlier.definition.here) {
            _ if names.is_empty() => true,
            Some(_) => {
                let mut named = names.iter().filter(|name| !has_wildcard(name));
                let is_as_left = |file: &FileEntry| path_of(self.job, &file.path).is_some_and(|path| file.is_at(&path));
                named.all(is_there) && attempt.files.iter().all(is_as_left)
            }
            None => self.written.is_intact(attempt, Path::new(".")),
        };
        are_files_intact && targets.iter().all(|target| is_there(target) && is_file_untouched(target))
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
