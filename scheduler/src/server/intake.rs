//! Reads a submission, and does for it what a client has not: the files that it names are then this machine's.

use std::sync::Arc;

use anagrammer_proto::api::{JobRequest, MAX_SUBMISSION_BYTES, Submission, Submitter};
use anagrammer_proto::files::{FileEntry, is_blob_name};
use anagrammer_spec::inputs::named_files;
use anagrammer_spec::kind::{self, SHIPPED_FOLDER};
use anagrammer_spec::location::inside;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::parse::parse_submission;
use anagrammer_transfer::tree;
use bytes::Bytes;

use super::request::{Terms, in_batch, prepare_batch};
use super::{ApiError, App, placement, sources};
use crate::store::NewJob;

/// Larger requests are read off the thread that serves all others.
const SMALL_REQUEST_BYTES: usize = 64 << 10;

pub(super) async fn prepare(app: &Arc<App>, body: Bytes) -> Result<Vec<NewJob>, ApiError> {
    let is_small = body.len() <= SMALL_REQUEST_BYTES;
    let parse = move || parse_submission(&body).map_err(ApiError::bad);
    let submission = if is_small { parse()? } else { tokio::task::spawn_blocking(parse).await?? };
    if is_small && submission.blob.is_none() && !submission.jobs.iter().any(may_name_files) {
        return check(app, submission);
    }
    let app = app.clone();
    let prepare = move || {
        let mut submission = match &submission.blob {
            Some(blob) => read_upload(&app, blob)?,
            None => submission,
        };
        let size = submission.jobs.len();
        for (number, request) in (1..).zip(&mut submission.jobs).filter(|(_, request)| may_name_files(request)) {
            add_named_files(&app, request, submission.submitter.as_ref())
                .map_err(|error| ApiError::bad(in_batch(number, size)(format!("{error:#}"))))?;
        }
        check(&app, submission)
    };
    tokio::task::spawn_blocking(prepare).await?
}

/// A submission that is too large for a request.
fn read_upload(app: &App, blob: &str) -> Result<Submission, ApiError> {
    let path = app.folder.blobs().join(blob);
    let size = path.metadata().ok().filter(|_| is_blob_name(blob)).map(|metadata| metadata.len());
    match size {
        None => Err(ApiError::bad(format!("blob: {blob} has not been uploaded"))),
        Some(size) if size > MAX_SUBMISSION_BYTES as u64 => {
            Err(ApiError::bad(format!("the submission is too large: the limit is {} MiB", MAX_SUBMISSION_BYTES >> 20)))
        }
        Some(_) => parse_submission(&std::fs::read(&path)?).map_err(ApiError::bad),
    }
}

fn may_name_files(request: &JobRequest) -> bool {
    let paths = request.include.iter().chain(&request.inputs);
    let items = request.items.iter().flatten().map(|item| &item.0).filter(|_| !request.inputs.is_empty());
    request.kind.is_some() || request.foreign.is_some() || paths.chain(items).any(|path| is_uri(path))
}

fn add_named_files(app: &App, request: &mut JobRequest, submitter: Option<&Submitter>) -> anyhow::Result<()> {
    if request.foreign.is_some() {
        (app.translate)(request).map_err(anyhow::Error::msg)?;
    }
    let kind = request.kind.as_ref().map(|name| kind::find(app.kinds, name)).transpose().map_err(anyhow::Error::msg)?;
    kind.iter().try_for_each(|kind| kind.complete(request, &app.workspace)).map_err(anyhow::Error::msg)?;
    if request.files.iter().any(|file| file.path.starts_with(SHIPPED_FOLDER)) {
        return Ok(());
    }
    let query = request.placement_query(submitter);
    let is_in_place = request.local || placement::decide(&query, &app.setup).map_err(anyhow::Error::msg)?.here;
    let named = named_files(request, kind).map_err(anyhow::Error::msg)?;
    for (name, source) in tree::shipped(named.into_iter().filter(|_| !is_in_place))? {
        request.files.push(sources::ingest(&app.folder, &source, name)?);
    }
    Ok(())
}

fn check(app: &App, Submission { submitter, mut jobs, .. }: Submission) -> Result<Vec<NewJob>, ApiError> {
    for job in &mut jobs {
        job.files = uploaded(app, std::mem::take(&mut job.files))?;
    }
    let terms = Terms {
        output_limit: app.output_limit,
        kinds: app.kinds,
        is_persistent: app.is_persistent,
        setup: &app.setup,
        submitter: submitter.as_ref(),
    };
    let batch = prepare_batch(jobs, terms).map_err(ApiError::bad)?;
    if app.master.is_none() && batch.iter().any(|new| new.job.request.image.is_some()) {
        return Err(ApiError::bad("image: only Mesos can run a job in an image, and there is no master"));
    }
    Ok(batch)
}

/// The files, with their paths made plain, provided that the server has them all.
pub(super) fn uploaded(app: &App, mut files: Vec<FileEntry>) -> Result<Vec<FileEntry>, ApiError> {
    for file in &mut files {
        file.path = inside(&file.path).map_err(ApiError::bad)?;
        match &file.blob {
            Some(blob) if !is_blob_name(blob) => return Err(ApiError::bad(format!("files: \"{blob}\" is not a hash"))),
            Some(blob) if !app.folder.blobs().join(blob).exists() => {
                return Err(ApiError::bad(format!("files: {} has not been uploaded", file.path)));
            }
            _ => {}
        }
    }
    Ok(files)
}
