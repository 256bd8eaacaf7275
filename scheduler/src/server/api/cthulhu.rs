//! cthulhu's job and data routes, under `/cthulhu`, and its static files. `anagrammer_spec::cthulhu` translates.

use std::sync::Arc;

use anagrammer_proto::api::Submitted;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_spec::cthulhu::job_json;
use anagrammer_spec::location::inside;
use anagrammer_transfer::{Artifact, Scratch, Terms};
use axum::extract::{DefaultBodyLimit, Multipart, Path, State};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Context, Reply, blobs, jobs, submissions};
use crate::server::{ApiError, App};
use crate::store::{JobQuery, MemberQuery};

/// Its routes have no paging, and carry output inside the job.
const JOBS_LISTED: u32 = 1000;
const OUTPUT_SHOWN: u64 = 64 << 10;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/cthulhu/jobs", get(list).post(submissions::submit))
        .route("/cthulhu/jobs/cineast", post(submit_for_cineast))
        .route("/cthulhu/data/{*path}", get(download).post(upload).layer(DefaultBodyLimit::disable()))
        .route("/cthulhu/jobs/{name}", get(show).delete(jobs::cancel))
        .route("/static/{*path}", get(static_file))
}

async fn list(State(app): Context) -> Reply<Vec<Value>> {
    let mut all = Vec::new();
    for id in app.read(|reader| reader.job_ids(&JobQuery::default(), JOBS_LISTED)).await?.into_iter().rev() {
        all.push(translated(&app, id).await?);
    }
    Ok(Json(all))
}

async fn show(State(app): Context, Path(name): Path<String>) -> Reply<Value> {
    translated(&app, app.find(name).await?).await.map(Json)
}

async fn translated(app: &App, id: JobId) -> Result<Value, ApiError> {
    let job = app.job(id).await?;
    let view = job.clone();
    let mut members = app.read(move |reader| reader.members(&view, &MemberQuery::default(), 1)).await?;
    let result =
        members.pop().and_then(|mut member| member.attempts.pop()).map(|attempt| attempt.result).unwrap_or_default();
    let text = async |channel| {
        let mut bytes = result.output(channel).inline().unwrap_or_default();
        if let Ok(file) = tokio::fs::File::open(app.folder.log(Member::new(id, 0), result.started, channel)).await {
            file.take(OUTPUT_SHOWN).read_to_end(&mut bytes).await?;
        }
        Ok::<_, ApiError>(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(job_json(&job, &text(Channel::Stdout).await?, &text(Channel::Stderr).await?))
}

/// On this route a job need not say its type.
async fn submit_for_cineast(app: Context, body: Bytes) -> Reply<Submitted> {
    let mut job: serde_json::Map<_, _> =
        serde_json::from_slice(&body).map_err(|error| ApiError::bad(error.to_string()))?;
    job.insert("type".into(), "CineastJob".into());
    submissions::submit(app, Value::from(job).to_string().into()).await
}

async fn download(State(app): Context, Path(path): Path<String>) -> Result<Response, ApiError> {
    blobs::send(app.cthulhu.workspace.join(inside(&path).map_err(ApiError::bad)?)).await
}

async fn upload(State(app): Context, Path(path): Path<String>, mut form: Multipart) -> Result<(), ApiError> {
    let target = app.cthulhu.workspace.join(inside(&path).map_err(ApiError::bad)?);
    if target.exists() {
        return Err(ApiError::bad(format!("the workspace has {path} already")));
    }
    let malformed = |error: axum::extract::multipart::MultipartError| ApiError::bad(error.body_text());
    while let Some(mut part) = form.next_field().await.map_err(malformed)? {
        if part.name() == Some("file") {
            tokio::fs::create_dir_all(&app.cthulhu.workspace).await?;
            let scratch = Scratch::new(&app.cthulhu.workspace)?;
            let draft = scratch.path().join("upload");
            let mut file = tokio::fs::File::create(&draft).await?;
            while let Some(chunk) = part.chunk().await.map_err(malformed)? {
                file.write_all(&chunk).await?;
            }
            file.flush().await?;
            let written =
                tokio::task::spawn_blocking(move || Artifact::File(draft).write(&target, Terms::default()).map(drop))
                    .await?;
            return written.map_err(|error| ApiError::bad(format!("cannot write {path}: {error:#}")));
        }
    }
    Err(ApiError::bad("the form has no part named file"))
}

async fn static_file(State(app): Context, Path(path): Path<String>) -> Result<Response, ApiError> {
    let folder = app.static_files.as_ref().ok_or_else(|| ApiError::missing("the server has no static files"))?;
    blobs::send(folder.join(inside(&path).map_err(ApiError::bad)?)).await
}
