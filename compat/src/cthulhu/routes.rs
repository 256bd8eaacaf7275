//! cthulhu's job and data routes, under `/cthulhu`, and its static files, under `/static`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anagrammer_proto::api::Submitted;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_scheduler::server::extension::{ApiError, App, Context, Reply, cancel, output_head, send_file, submit};
use anagrammer_scheduler::store::JobQuery;
use anagrammer_spec::location::inside;
use anagrammer_transfer::{Artifact, Scratch, WriteOptions};
use axum::body::Bytes;
use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{DefaultBodyLimit, Multipart, Path as UrlPath, State};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Map, Value};
use tokio::io::AsyncWriteExt;

use super::jobs::job_json;

/// cthulhu's listing has no pages, so it needs a limit.
const JOBS_LISTED: u32 = 1000;
/// How much of each stream goes into a job's JSON.
const OUTPUT_BYTES: u64 = 64 << 10;

/// The routes to add to a server. Without `static_files`, all under `/static` is missing.
pub fn routes(static_files: Option<PathBuf>) -> Router<Arc<App>> {
    let static_file = async move |UrlPath(path): UrlPath<String>| {
        let folder = static_files.ok_or_else(|| ApiError::missing("the server has no static files"))?;
        send_file(below(&folder, &path)?).await
    };
    Router::new()
        .route("/cthulhu/jobs", get(list).post(submit))
        .route("/cthulhu/jobs/cineast", post(submit_for_cineast))
        .route("/cthulhu/jobs/{name}", get(show).delete(cancel))
        .route("/cthulhu/data/{*path}", get(download).post(upload).layer(DefaultBodyLimit::disable()))
        .route("/static/{*path}", get(static_file))
}

async fn list(State(app): Context) -> Reply<Vec<Value>> {
    let newest_first = app.read(|reader| reader.job_ids(&JobQuery::default(), JOBS_LISTED)).await?;
    let mut jobs = Vec::new();
    for id in newest_first.into_iter().rev() {
        jobs.push(describe(&app, id).await?);
    }
    Ok(Json(jobs))
}

async fn show(State(app): Context, UrlPath(name): UrlPath<String>) -> Reply<Value> {
    let id = app.find(name).await?;
    describe(&app, id).await.map(Json)
}

/// The job with the output of its first member.
async fn describe(app: &App, id: JobId) -> Result<Value, ApiError> {
    let job = app.job(id).await?;
    let channels = [Channel::Stdout, Channel::Stderr];
    let [stdout, stderr] = output_head(app, Member::new(id, 0), channels, OUTPUT_BYTES).await?;
    Ok(job_json(&job, &String::from_utf8_lossy(&stdout), &String::from_utf8_lossy(&stderr)))
}

/// On this route a job need not say its type.
async fn submit_for_cineast(app: Context, body: Bytes) -> Reply<Submitted> {
    let mut job: Map<String, Value> =
        serde_json::from_slice(&body).map_err(|error| ApiError::bad(error.to_string()))?;
    job.insert("type".into(), "CineastJob".into());
    submit(app, Value::from(job).to_string().into()).await
}

async fn download(State(app): Context, UrlPath(path): UrlPath<String>) -> Result<Response, ApiError> {
    send_file(below(&app.workspace, &path)?).await
}

async fn upload(State(app): Context, UrlPath(path): UrlPath<String>, mut form: Multipart) -> Result<(), ApiError> {
    let target = below(&app.workspace, &path)?;
    if target.exists() {
        return Err(ApiError::bad(format!("the workspace has {path} already")));
    }
    while let Some(part) = form.next_field().await.map_err(malformed)? {
        if part.name() == Some("file") {
            tokio::fs::create_dir_all(&app.workspace).await?;
            let scratch = Scratch::new(&app.workspace)?;
            let draft = scratch.path().join("upload");
            receive(part, &draft).await?;
            let install = move || Artifact::File(draft).write(&target, WriteOptions::default()).map(drop);
            let installed = tokio::task::spawn_blocking(install).await?;
            return installed.map_err(|error| ApiError::bad(format!("cannot write {path}: {error:#}")));
        }
    }
    Err(ApiError::bad("the form has no part named file"))
}

async fn receive(mut part: Field<'_>, path: &Path) -> Result<(), ApiError> {
    let mut file = tokio::fs::File::create(path).await?;
    while let Some(chunk) = part.chunk().await.map_err(malformed)? {
        file.write_all(&chunk).await?;
    }
    Ok(file.flush().await?)
}

fn malformed(error: MultipartError) -> ApiError {
    ApiError::bad(error.body_text())
}

/// Refuses a path that leads out of the folder.
fn below(folder: &Path, path: &str) -> Result<PathBuf, ApiError> {
    Ok(folder.join(inside(path).map_err(ApiError::bad)?))
}
