//! What executors may do over HTTP. An executor's token is good for a job only while it holds members of it.

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::{Artifact, Scratch, WriteOptions, archive};
use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post, put};
use serde::Deserialize;

use super::logs::look_up;
use super::{Context, bearer, blobs, executor_files, pools, steps};
use crate::server::member_inputs::MemberInputs;
use crate::server::{ApiError, App};

pub fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/executor/jobs/{job}/inputs/{index}", get(executor_files::list))
        .route("/executor/jobs/{job}/blobs", put(executor_files::keep))
        .route("/executor/jobs/{job}/blobs/{blob}", get(executor_files::send))
        .route("/executor/jobs/{job}/bundle", post(executor_files::send_bundle).put(executor_files::keep_bundle))
        .route("/executor/jobs/{job}/stdin/{index}", get(super::items::send_stdin))
        .route("/executor/jobs/{job}/logs/{index}/{started}/{channel}", put(super::logs::append))
        .route("/executor/jobs/{job}/targets/{index}/{target}/{blob}", put(deliver))
        .route("/executor/jobs/{job}/needs", post(pools::needed_results))
        .route(
            "/executor/jobs/{job}/values/{blob}",
            get(pools::download_value).put(pools::upload_value).post(pools::adopt_value),
        )
        .route("/executor/jobs/{job}/hub/{index}", post(super::services::call))
        .route("/executor/jobs/{job}/steps", get(steps::set_up).post(steps::open))
        .route("/executor/jobs/{job}/steps/members", post(steps::add_members))
        .route_layer(middleware::from_fn_with_state(app, require_holder))
}

async fn require_holder(
    State(app): Context,
    Path(path): Path<HashMap<String, String>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let executor = app
        .keys
        .verify(bearer(request.headers()))
        .ok_or_else(|| ApiError::new(ErrorCode::Unauthorized, "this is no executor's token"))?;
    let job = JobId(path["job"].parse().unwrap_or(0));
    if !app.service.ask(move |core| core.holds(executor, job)).await? {
        return Err(ApiError::new(ErrorCode::Forbidden, format!("this executor does not run job {job}")));
    }
    Ok(next.run(request).await)
}

#[derive(Deserialize)]
struct DeliveryQuery {
    form: Form,
    /// The permission bits of the file that is sent.
    mode: u32,
}

/// Which [`Artifact`] the body is. A folder comes as a zip.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    File,
    Folder,
    Entries,
}

/// Writes to one of the job's `file:` targets, which are on this machine. The executor has no say in where that is.
async fn deliver(
    State(app): Context,
    Path((job, index, target, blob)): Path<(JobId, u32, usize, String)>,
    Query(DeliveryQuery { form, mode }): Query<DeliveryQuery>,
    request: Request,
) -> Result<(), ApiError> {
    let item = look_up(&app, Member::new(job, index)).await?.item.unwrap_or_default();
    let spec = app.read(move |reader| reader.spec(job)).await?;
    let uri =
        Placeholders::of(&spec).expand_all(&spec.outputs, &item).into_iter().nth(target).filter(|text| is_uri(text));
    let target = uri.as_ref().and_then(|uri| Some(uri.parse::<Location>().ok()?.path()?.to_owned()));
    let (uri, target) = uri.zip(target).ok_or_else(|| ApiError::missing("the job has no such target"))?;
    let scratch = Scratch::new(&app.folder.root().join("jobs"))?;
    let received = scratch.path().join(blobs::checked(&blob)?);
    blobs::keep_at(&app, received.clone(), Some(blob), request).await?;
    let write = move || {
        std::fs::set_permissions(&received, Permissions::from_mode(mode & 0o777 | 0o400))?;
        let artifact = match form {
            Form::Folder => Artifact::Folder(archive::unpack_exactly(&received, &scratch.path().join("files"))?),
            Form::File => Artifact::File(received),
            Form::Entries => Artifact::Entries(received),
        };
        let was_given = |blob: &str| {
            let blob = blob.to_string();
            let item = item.clone();
            let reading = app.clone();
            let asked = app.read(move |reader| {
                let mut given = MemberInputs::of_job(&reading, reader, job)?.of(index, &item)?.into_iter();
                Ok(reader.has_input(job, &blob)? || given.any(|input| input.entry.blob.as_ref() == Some(&blob)))
            });
            tokio::runtime::Handle::current().block_on(asked).unwrap_or(false)
        };
        let backups = artifact.write(&target, WriteOptions::of(&spec, &uri, &was_given))?;
        backups.iter().for_each(|backup| tracing::warn!(job = job.0, member = index, "{backup}"));
        anyhow::Ok(())
    };
    tokio::task::spawn_blocking(write).await?.map_err(|error| ApiError::bad(format!("{error:#}")))
}
