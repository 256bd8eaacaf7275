//! Reads a submission and makes jobs of it. Files that a job names, and that its client has not uploaded, are taken
//! from this machine.

use std::sync::Arc;

use anagrammer_proto::api::{JobRequest, MAX_SUBMISSION_BYTES, Submission, Submitter};
use anagrammer_proto::files::{FileEntry, is_blob_name};
use anagrammer_spec::account::own_reference;
use anagrammer_spec::inputs::named_files;
use anagrammer_spec::kind::{self, KindInfo, SHIPPED_FOLDER};
use anagrammer_spec::location::{inside, is_uri};
use anagrammer_spec::parse::parse_submission;
use anagrammer_transfer::tree;
use anagrammer_transfer::written::Written;
use anagrammer_unix::os_text;
use anagrammer_workflow::{Context, StoredJob, list_sources_in_place, needs_planning, wait_for_whole_jobs};
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::batch::{in_batch, new_jobs};
use super::spec::{has_shipped_files, validate_step};
use super::{ApiError, App, placement, uploads};
use crate::core::Items;
use crate::store::{NewJob, Reader, Step};

/// Larger requests are read off the thread that serves all others.
const SMALL_REQUEST_BYTES: usize = 64 << 10;

/// A submission that has been read.
pub(super) struct Parsed {
    pub submission: Submission,
    /// Whether it is small enough to be worked on by the thread that serves all requests.
    pub is_small: bool,
}

/// Reads a request's body, or the upload that it names.
pub(super) async fn parse(app: &Arc<App>, body: Bytes) -> Result<Parsed, ApiError> {
    let is_small = body.len() <= SMALL_REQUEST_BYTES;
    let parse = move || parse_submission(&body).map_err(ApiError::bad);
    let mut submission = if is_small { parse()? } else { spawn_blocking(parse).await?? };
    let Some(blob) = submission.blob.take() else { return Ok(Parsed { submission, is_small }) };
    let app = app.clone();
    Ok(Parsed { submission: spawn_blocking(move || read_upload(&app, &blob)).await??, is_small: false })
}

/// Turns a request's body into jobs for the store.
pub(super) async fn prepare(app: &Arc<App>, body: Bytes) -> Result<Vec<NewJob>, ApiError> {
    prepare_parsed(app, parse(app, body).await?).await
}

/// The second half of [`prepare`].
pub(super) async fn prepare_parsed(app: &Arc<App>, parsed: Parsed) -> Result<Vec<NewJob>, ApiError> {
    let Parsed { mut submission, is_small } = parsed;
    if is_small && !is_ours_to_plan(&submission) && !submission.jobs.iter().any(may_name_files) {
        return into_jobs(app, submission);
    }
    let app = app.clone();
    let prepare = move || {
        if is_ours_to_plan(&submission) {
            plan(&app, &mut submission.jobs).map_err(ApiError::bad)?;
        }
        let size = submission.jobs.len();
        for (number, request) in (1..).zip(&mut submission.jobs).filter(|(_, request)| may_name_files(request)) {
            complete(&app, request, submission.submitter.as_ref())
                .map_err(|problem| ApiError::bad(in_batch(number, size, problem)))?;
        }
        into_jobs(&app, submission)
    };
    spawn_blocking(prepare).await?
}

/// Prepares a step of one member, from a request that has only `name`, `kind`, `spec` and `out`. All else is the
/// parent's. The files that the spec names are this machine's.
pub(super) async fn prepare_step(app: &Arc<App>, step: Step, mut request: JobRequest) -> Result<NewJob, ApiError> {
    let id = step.parent;
    let read = app.read(move |reader| Ok((reader.job_spec(id)?, reader.environment(id)?, reader.all_inputs(id)?)));
    let (parent, environment, mut files) = read.await?;
    files.retain(|file| !file.path.starts_with(SHIPPED_FOLDER));
    let app = app.clone();
    let prepare = move || {
        let kind = complete_kind(&app, &mut request)?;
        add_named_files(&app, &mut request, kind, parent.local || parent.here)?;
        let spec = validate_step(&app, parent, &request)?;
        files.append(&mut request.files);
        Ok::<_, String>(NewJob { step: Some(step), environment, files, ..NewJob::new(spec, Items::None) })
    };
    spawn_blocking(prepare).await?.map_err(ApiError::bad)
}

/// A submission that is too large for a request.
fn read_upload(app: &App, blob: &str) -> Result<Submission, ApiError> {
    let content = Reader::open(&app.folder)?.content(&app.folder, blob);
    let content = content.map_err(|_| ApiError::bad(format!("blob: {blob} has not been uploaded")))?;
    let too_large = || format!("the submission is too large: the limit is {} MiB", MAX_SUBMISSION_BYTES >> 20);
    let json = content.read_up_to(MAX_SUBMISSION_BYTES as u64)?.ok_or_else(|| ApiError::bad(too_large()))?;
    parse_submission(&json).map_err(ApiError::bad)
}

/// A client plans its jobs itself, as only it sees their files.
fn is_ours_to_plan(submission: &Submission) -> bool {
    submission.submitter.is_none() && needs_planning(&submission.jobs)
}

/// Plans jobs whose source files are those that came with them, or those in their `cwd`.
fn plan(app: &App, jobs: &mut [JobRequest]) -> Result<(), String> {
    let owner = jobs.iter().find_map(|job| job.owner.clone()).unwrap_or_else(|| app.owner.clone());
    let find_job = |reference: &str| {
        let reference = own_reference(reference, || owner.clone());
        let read = app.read(move |reader| {
            let id = reader.find(&reference)?;
            Ok(StoredJob { view: reader.job(id)?, items: Some(reader.items(id)?) })
        });
        Handle::current().block_on(read).map(Some).map_err(|error| format!("after: {error}"))
    };
    anagrammer_workflow::plan(
        jobs,
        Context { folder: None, written: &Written::default(), kinds: &[], find_job: &find_job },
    )?;
    for job in jobs {
        match job.cwd.as_deref().map(os_text::path) {
            Some(folder) => list_sources_in_place(job, &folder),
            None if job.inputs.iter().any(|input| input.contains("file:/")) => wait_for_whole_jobs(job),
            None => {}
        }
    }
    Ok(())
}

fn may_name_files(request: &JobRequest) -> bool {
    let mut paths = request.include.iter().chain(&request.inputs);
    let mut items = request.items.iter().flatten().map(|item| &item.0);
    let has_params = !request.params.is_empty() || request.table.is_some() || request.columns.is_some();
    let may_fill_in_uri = !request.inputs.is_empty() && (has_params || items.any(|item| is_uri(item)));
    request.kind.is_some() || request.foreign.is_some() || paths.any(|path| is_uri(path)) || may_fill_in_uri
}

/// Fills in what the request leaves to the server.
fn complete(app: &App, request: &mut JobRequest, submitter: Option<&Submitter>) -> Result<(), String> {
    if request.foreign.is_some() {
        (app.translate)(request)?;
    }
    let kind = complete_kind(app, request)?;
    if has_shipped_files(request) {
        return Ok(());
    }
    let is_here = placement::decide(&request.placement_query(submitter), &app.setup)?.here;
    let runs_on_server = request.local || kind.is_some_and(|kind| kind.is_workload);
    add_named_files(app, request, kind, is_here || runs_on_server)
}

fn complete_kind(app: &App, request: &mut JobRequest) -> Result<Option<&'static KindInfo>, String> {
    let Some(name) = &request.kind else { return Ok(None) };
    let kind = kind::find(app.kinds, name)?;
    kind.complete(request, &app.workspace).map(|()| Some(kind))
}

/// Checks the files that the job names by absolute path, and ships them unless it reads them in place.
fn add_named_files(app: &App, request: &mut JobRequest, kind: Option<&KindInfo>, in_place: bool) -> Result<(), String> {
    let named = named_files(request, kind)?;
    if in_place {
        return Ok(());
    }
    let files = tree::shipped(named).map_err(|error| format!("{error:#}"))?;
    request.files.extend(uploads::ingest(app, None, files).map_err(|error| error.message)?);
    Ok(())
}

fn into_jobs(app: &App, Submission { submitter, mut jobs, .. }: Submission) -> Result<Vec<NewJob>, ApiError> {
    // A job with a folder of its own has only names there, which may lead anywhere.
    for job in jobs.iter_mut().filter(|job| job.cwd.is_none() || job.files.iter().any(|file| !file.is_folder())) {
        job.files = checked_files(std::mem::take(&mut job.files))?;
    }
    new_jobs(app, submitter.as_ref(), jobs).map_err(ApiError::bad)
}

/// The files, with their paths made plain. The store checks that it has their contents.
pub(super) fn checked_files(mut files: Vec<FileEntry>) -> Result<Vec<FileEntry>, ApiError> {
    for file in &mut files {
        file.path = inside(&file.path).map_err(ApiError::bad)?;
        match &file.blob {
            Some(blob) if !is_blob_name(blob) => return Err(ApiError::bad(format!("files: \"{blob}\" is not a hash"))),
            _ => {}
        }
    }
    Ok(files)
}
