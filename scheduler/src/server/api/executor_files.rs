//! How executors get their members' inputs, and hand over their outputs.
//!
//! Knowing a content's hash is not enough to read it. It must be among the job's own files, or come with a ticket,
//! which the list of a member's inputs has for each content that an earlier job has made.

use std::sync::Arc;

use anagrammer_proto::files::{BlobRequest, InputList};
use anagrammer_proto::job::JobId;
use anagrammer_spec::location::inside;
use anagrammer_transfer::tree::Tree;
use anagrammer_unix::os_text;
use axum::Json;
use axum::extract::{Path, Query, Request, State};
use axum::response::Response;
use bytes::Bytes;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::{Context, Reply, blobs};
use crate::server::member_inputs::{MemberInput, MemberInputs};
use crate::server::{ApiError, App, sources, uploads};
use crate::store::{self, Content, Reader};

/// Lists what a member is given.
pub async fn list(State(app): Context, Path((job, index)): Path<(JobId, u32)>) -> Reply<InputList> {
    sources::refresh_files(&app, job).await?;
    let reading = app.clone();
    let read = app.read(move |reader| {
        let item = reader.items_from(job, index, 1)?.pop().unwrap_or_default();
        let inputs = MemberInputs::of_job(&reading, reader, job)?;
        Ok((inputs.of(index, &item)?, inputs.spec.cwd))
    });
    let (mut inputs, folder) = read.await?;
    let mut list = InputList::default();
    if folder.is_some() {
        list.names = inputs.iter().map(name_of).collect();
        let is_there = |input: &MemberInput| input.left_in == folder && (input.is_from_step || input.is_only_on_disk);
        inputs.retain(|input| input.maker.is_some() && !is_there(input) && inside(&input.entry.path).is_ok());
        let from_steps = inputs.iter().filter(|input| input.is_from_step);
        list.replacing = from_steps.map(|input| input.entry.path.clone()).collect();
    }
    if inputs.iter().any(|input| input.is_only_on_disk) {
        let app = app.clone();
        inputs = spawn_blocking(move || take_from_disk(&app, inputs)).await??;
    }
    for MemberInput { entry, maker, .. } in inputs {
        if let Some(blob) = entry.blob.as_ref().filter(|_| maker.is_some()) {
            list.tickets.insert(blob.clone(), app.keys.ticket(job, blob).to_string());
        }
        list.entries.push(entry);
    }
    Ok(Json(list))
}

fn name_of(input: &MemberInput) -> String {
    if input.is_name_only { input.entry.path.clone() } else { input.entry.marked_path().into() }
}

/// Puts into the store what members of a command's own server have left in place.
fn take_from_disk(app: &App, mut inputs: Vec<MemberInput>) -> Result<Vec<MemberInput>, ApiError> {
    let mut on_disk = Vec::from_iter(inputs.iter_mut().filter(|input| input.is_only_on_disk));
    let job_of = |input: &MemberInput| input.maker.map(|maker| maker.job);
    on_disk.sort_by_key(|input| job_of(input));
    for of_job in on_disk.chunk_by_mut(|a, b| job_of(a) == job_of(b)) {
        let folder = os_text::path(of_job[0].left_in.as_deref().unwrap_or_default());
        let paths = of_job.iter().map(|input| &input.entry.path);
        let files = Tree::from_iter(paths.map(|path| (path.clone(), folder.join(os_text::path(path)))));
        // Both are sorted by path.
        let entries = uploads::ingest(app, job_of(of_job[0]), files)?;
        of_job.iter_mut().zip(entries).for_each(|(input, entry)| input.entry = entry);
    }
    Ok(inputs)
}

fn open(app: &App, reader: &Reader, job: JobId, wanted: &BlobRequest) -> Result<Content, store::Error> {
    // Hashes compare in constant time.
    let ticket = wanted.ticket.as_ref().and_then(|ticket| ticket.parse::<blake3::Hash>().ok());
    if ticket == Some(app.keys.ticket(job, &wanted.blob)) || reader.has_input(job, &wanted.blob)? {
        reader.content(&app.folder, &wanted.blob)
    } else {
        Err(store::Error::no_file())
    }
}

#[derive(Deserialize)]
pub struct TicketQuery {
    ticket: Option<String>,
}

/// Streams one input.
pub async fn send(
    State(app): Context,
    Path((job, blob)): Path<(JobId, String)>,
    Query(TicketQuery { ticket }): Query<TicketQuery>,
) -> Result<Response, ApiError> {
    let reading = Arc::clone(&app);
    blobs::send(app.read(move |reader| open(&reading, reader, job, &BlobRequest { blob, ticket })).await?)
}

/// Sends the first few of these inputs as a bundle.
pub async fn send_bundle(
    State(app): Context,
    Path(job): Path<JobId>,
    Json(wanted): Json<Vec<BlobRequest>>,
) -> Result<Vec<u8>, ApiError> {
    let reading = Arc::clone(&app);
    app.read(move |reader| blobs::bundle(wanted.iter().map(|wanted| open(&reading, reader, job, wanted)))).await
}

/// Keeps one output, and gives its hash.
pub async fn keep(State(app): Context, Path(job): Path<JobId>, request: Request) -> Reply<String> {
    blobs::keep_stream(app, Some(job), None, request).await.map(Json)
}

/// Keeps a bundle of outputs.
pub async fn keep_bundle(State(app): Context, Path(job): Path<JobId>, body: Bytes) -> Result<(), ApiError> {
    blobs::keep_bundle(app, Some(job), body).await
}
