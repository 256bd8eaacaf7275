//! Turns the requests of one submission into jobs for the store.

use anagrammer_proto::api::{JobRequest, Submitter};
use anagrammer_proto::job::Json;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::kind::SHIPPED_FOLDER;

use super::{App, dependencies, fields, spec};
use crate::core::Awaited;
use crate::store::{After, NewDependency, NewJob, Work};

const MAX_BATCH: usize = 100_000;

/// Says which job of a batch a problem is with, if there are several.
pub fn in_batch(number: usize, size: usize, problem: String) -> String {
    if size > 1 { format!("job {number}: {problem}") } else { problem }
}

pub fn new_jobs(app: &App, submitter: Option<&Submitter>, requests: Vec<JobRequest>) -> Result<Vec<NewJob>, String> {
    let size = requests.len();
    if !(1..=MAX_BATCH).contains(&size) {
        return Err(format!("a batch must have from 1 to {MAX_BATCH} jobs, not {size}"));
    }
    let dependencies = dependencies::of_batch(&requests)?;
    let variables = submitter.and_then(|submitter| submitter.environment.as_ref());
    let environment = variables.map(fields::environment).transpose()?;
    let mut batch = Vec::with_capacity(size);
    for (request, after) in requests.into_iter().zip(dependencies) {
        let new = new_job(app, submitter, request).map_err(|problem| in_batch(batch.len() + 1, size, problem))?;
        let environment = environment.as_ref().filter(|_| new.spec.here).cloned();
        batch.push(NewJob { after, environment, ..new });
    }
    spare_requests(&mut batch);
    Ok(batch)
}

/// A step that runs in place, after steps that all run in the same folder, finds its files there without asking.
fn spare_requests(batch: &mut [NewJob]) {
    let folder_of = |new: &NewJob| new.spec.command().and_then(|command| command.cwd.clone());
    let folders = Vec::from_iter(batch.iter().map(folder_of));
    for (new, folder) in batch.iter_mut().zip(&folders).filter(|(_, folder)| folder.is_some()) {
        let is_beside = |earlier: &NewDependency| {
            earlier.awaited == Awaited::Links && matches!(earlier.job, After::Sibling(at) if folders[at] == *folder)
        };
        if let Work::Command(command) = &mut new.spec.work
            && new.after.iter().all(is_beside)
            && !command.inputs.iter().any(|input| is_pattern(input))
        {
            command.inputs.retain(|input| input == SHIPPED_FOLDER);
        }
    }
}

fn new_job(app: &App, submitter: Option<&Submitter>, request: JobRequest) -> Result<NewJob, String> {
    let items = fields::items(&request)?;
    dependencies::check_links(&request, items.count())?;
    let spec = spec::validate(app, submitter, &request, &items)?;
    Ok(NewJob {
        key: request.key.as_ref().map(|key| fields::label("key", key)).transpose()?,
        fingerprint: if request.key.is_some() { fingerprint(request.clone()) } else { String::new() },
        hooks: fields::hooks(&request)?,
        is_open_ended: request.open_ended,
        files: request.files,
        ..NewJob::new(spec, items)
    })
}

/// Tells a repeated submission from another job under the same key.
fn fingerprint(mut request: JobRequest) -> String {
    // These are read once the earlier jobs are done, and those may have made them since.
    if !request.after.is_empty() || !request.after_any.is_empty() {
        request.files.clear();
    }
    request.origin = None;
    blake3::hash(Json::of(&request).text().as_bytes()).to_string()
}
