//! Plans jobs from this process's folder, and works out what earlier runs of their workflow have left.

mod cleanup;
mod identity;
mod renames;
mod returned;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anagrammer_proto::api::{Definition, JobRequest, JobView, StepRecord};
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::items::{Items, List};
use anagrammer_spec::kind::KindInfo;
use anagrammer_spec::pattern::plain;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::written::{self, Line, Record, Written};
use anagrammer_unix::{folders, os_text};
use anagrammer_workflow::{Context, MAX_LISTED_MEMBERS, Plan, StoredJob, needs_planning};

pub use self::cleanup::Cleanup;
use self::identity::Identity;
pub(crate) use self::returned::ReturningStep;
use crate::{Client, Error, state_home};

/// Turns the jobs' `each` into items, and their files into links. Planning them again changes nothing.
///
/// The `client` is asked about the jobs that they come after. Nothing on disk changes before [`Cleanup::carry_out`].
pub fn plan(jobs: &mut [JobRequest], kinds: &[KindInfo], client: Option<&Client>) -> Result<Cleanup, Error> {
    let job_file = jobs.first().filter(|job| job.sources.is_none()).and_then(|job| job.workflow.clone());
    if job_file.is_none() && !needs_planning(jobs) {
        return Ok(Cleanup::default());
    }
    let folder = folders::current()?;
    let file = record_of(&folder);
    let job_file = job_file.filter(|name| name.is_empty() || os_text::path(name).is_file());
    if job_file.is_some() {
        // Without that, it is a folder that has no past.
        _ = renames::follow(&folder);
    }
    let record = if job_file.is_some() { Record::read(&file, &folder)? } else { Record::default() };
    // The record is as good if this fails.
    _ = record.shorten(&file);
    let may_be_workflow = needs_planning(jobs) || !record.workflows.is_empty();
    let identity = job_file.filter(|_| may_be_workflow).map(|name| Identity::of(&name, jobs, &record.workflows));
    let own_steps = identity.iter().flat_map(|identity| identity.steps.iter().chain(&identity.former_steps));
    let was_workflow = identity.as_ref().is_some_and(|identity| record.workflows.contains_key(&identity.name));
    let written = Written::by(own_steps, record);
    let has_past = was_workflow || written.paths().next().is_some();
    let has_patterns = jobs.iter().any(|job| !job.each.is_empty() || job.inputs.iter().any(|name| is_pattern(name)));

    let mut plan = Plan::default();
    if has_past || needs_planning(jobs) {
        let joins_items = jobs.iter().any(|job| !job.after_each.is_empty());
        let find_job = |reference: &str| {
            let found = client.map(|client| client.stored_job(reference, joins_items)).transpose();
            found.map_err(|error| format!("after: {error}"))
        };
        let context = Context { folder: Some(&folder), written: &written, kinds, find_job: &find_job };
        plan = anagrammer_workflow::plan(jobs, context).map_err(Error::Invalid)?;
    }
    // A file of jobs that have nothing to do with each other is no workflow, and its outputs may pile up.
    if !has_past && !has_patterns && jobs.iter().all(|job| job.links.is_empty()) {
        jobs.iter_mut().for_each(|job| job.workflow = None);
        return Ok(Cleanup::default());
    }
    Ok(identity.map(|identity| keep_record(jobs, identity, plan, &written, folder)).unwrap_or_default())
}

/// Tells each step its part in the record, and gives what is to be done before they start.
fn keep_record(jobs: &mut [JobRequest], identity: Identity, plan: Plan, written: &Written, folder: PathBuf) -> Cleanup {
    let Identity { name, mut steps, former_steps } = identity;
    let Plan { mut stale, mut in_doubt, mut edited, lookalikes, rewritten } = plan;
    // A member that a repeated key does not start again keeps its files, and so does one that is reused.
    let mut left_to_members = Vec::new();
    if jobs.iter().any(|job| job.key.is_some()) {
        left_to_members = std::mem::take(&mut edited);
    } else if jobs.iter().all(|job| !job.resume) {
        stale.extend(in_doubt.drain(..).filter(|path| written.is_unchanged(path)));
        stale.sort();
    }
    let steps_in_doubt = HashSet::<u64>::from_iter(in_doubt.iter().filter_map(|path| written.step_of(path)));
    let mut uses = HashMap::<String, usize>::new();
    for output in jobs.iter().flat_map(|job| &job.outputs) {
        *uses.entry(plain(output)).or_default() += 1;
    }

    let file = record_of(&folder);
    let mut news = Vec::new();
    for ((job, step), rewritten) in jobs.iter_mut().zip(&steps).zip(rewritten) {
        let new_sources = rewritten.iter().filter(|path| !written.is_source(path));
        news.extend(new_sources.map(|path| Line::Source(written::absolute(&folder, path), step.id)));
        let shared_outputs = Vec::from_iter(job.outputs.iter().filter(|output| uses[&plain(output)] > 1).cloned());
        let record = StepRecord {
            file: os_text::encode(&file),
            workflow: name.clone(),
            step: step.id,
            edited: left_to_members.iter().filter(|path| written.step_of(path) == Some(step.id)).cloned().collect(),
            clears_inputs: !in_doubt.is_empty() && job.key.is_none() && job.has_earlier_jobs(),
            clears_outputs: steps_in_doubt.contains(&step.id) && shared_outputs.is_empty(),
            shared_outputs,
        };
        job.origin.get_or_insert_default().record = Some(record);
    }
    steps.extend(former_steps.into_iter().filter(|step| steps_in_doubt.contains(&step.id)));
    news.push(Line::Workflow(name, steps));
    Cleanup { folder, record: Some(file), stale, edited, lookalikes, news }
}

fn record_of(folder: &Path) -> PathBuf {
    records_folder().join(&blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex()[..32])
}

fn records_folder() -> PathBuf {
    state_home().join("workflows")
}

impl Client {
    /// Its items are read only if they are `wanted`, or if its outputs' names depend on them.
    fn stored_job(&self, reference: &str, wanted: bool) -> Result<StoredJob, Error> {
        let view = self.job(reference)?.job;
        let Definition { placeholder, params, out, .. } = &view.definition;
        let placeholders = Placeholders::new(placeholder.as_deref(), params);
        let items = match view.counts.total {
            count if !wanted && !out.iter().any(|output| placeholders.are_in(output)) => {
                Some(Items::Range { first: 0, step: 1, count, width: 0 })
            }
            ..=MAX_LISTED_MEMBERS => Some(self.items_of(&view)?),
            _ => None,
        };
        Ok(StoredJob { view, items })
    }

    fn items_of(&self, job: &JobView) -> Result<Items, Error> {
        let definition = &job.definition;
        if definition.placeholder.is_none() && definition.params.is_empty() && job.counts.total == 1 {
            return Ok(Items::None);
        }
        let mut rows = List::default();
        self.each_member(job.id, 0, "values=false", |member| {
            rows.extend([member.row(&definition.params).unwrap_or_default()]);
            Ok(())
        })?;
        Ok(Items::List(rows))
    }
}
