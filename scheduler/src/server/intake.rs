//! Reads a submission, and does for it what a client has not: the files that it names are then this machine's.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anagrammer_proto::api::{JobRequest, parse_jobs};
use anagrammer_proto::files::{FileEntry, receive};
use anagrammer_proto::kind::{self, SHIPPED_FOLDER};
use anagrammer_proto::location::is_uri;
use anagrammer_transfer::tree;
use bytes::Bytes;

use super::request::{Terms, in_batch, prepare_batch};
use super::{App, Refusal};
use crate::store::NewJob;

/// Larger requests are read off the thread that serves all others.
const SMALL_REQUEST_BYTES: usize = 64 << 10;

pub(super) async fn prepare(app: &Arc<App>, body: Bytes) -> Result<Vec<NewJob>, Refusal> {
    let is_small = body.len() <= SMALL_REQUEST_BYTES;
    let parse = move || parse_jobs(&body).map_err(Refusal::bad);
    let mut requests = if is_small { parse()? } else { tokio::task::spawn_blocking(parse).await?? };
    if is_small && !requests.iter().any(may_name_files) {
        return check(app, requests);
    }
    let (app, is_alone) = (app.clone(), app.is_alone().await?);
    let prepare = move || {
        let size = requests.len();
        for (number, request) in (1..).zip(&mut requests).filter(|(_, request)| may_name_files(request)) {
            settle(&app, request, is_alone)
                .map_err(|error| Refusal::bad(in_batch(number, size)(format!("{error:#}"))))?;
        }
        check(&app, requests)
    };
    tokio::task::spawn_blocking(prepare).await?
}

fn may_name_files(request: &JobRequest) -> bool {
    let paths = request.include.iter().chain(&request.inputs);
    let items = request.items.iter().flatten().map(|item| &item.0).filter(|_| !request.inputs.is_empty());
    request.kind.is_some() || request.cthulhu.is_some() || paths.chain(items).any(|path| is_uri(path))
}

fn settle(app: &App, request: &mut JobRequest, is_alone: bool) -> anyhow::Result<()> {
    app.cthulhu.translate(request).map_err(anyhow::Error::msg)?;
    let kind = request.kind.as_ref().map(|name| kind::find(app.kinds, name)).transpose().map_err(anyhow::Error::msg)?;
    kind.iter().try_for_each(|kind| kind.complete(request, &app.cthulhu.workspace)).map_err(anyhow::Error::msg)?;
    if request.files.iter().any(|file| file.path.starts_with(SHIPPED_FOLDER)) {
        return Ok(());
    }
    let named = request.named_files(kind).map_err(anyhow::Error::msg)?;
    request.local |= is_alone && request.constraints.is_empty();
    for (name, source) in tree::shipped(named.into_iter().filter(|_| !request.local))? {
        let entry = FileEntry::describe(&source, name)?;
        if let Some(blob) = &entry.blob {
            let target = app.folder.blobs().join(blob);
            receive(&mut File::open(source)?, blob, &target, Permissions::from_mode(0o600))?;
            app.folder.sync_name(&target)?;
        }
        request.files.push(entry);
    }
    Ok(())
}

fn check(app: &App, requests: Vec<JobRequest>) -> Result<Vec<NewJob>, Refusal> {
    let terms = Terms { output_limit: app.output_limit, kinds: app.kinds, keeps_previews: app.is_lasting };
    let batch = prepare_batch(requests, terms).map_err(Refusal::bad)?;
    if app.master.is_none() && batch.iter().any(|new| new.job.shape.image.is_some()) {
        return Err(Refusal::bad("image: only Mesos can run a job in an image, and there is no master"));
    }
    let mut files = batch.iter().flat_map(|new| &new.files);
    match files.find(|file| file.blob.as_ref().is_some_and(|blob| !app.folder.blobs().join(blob).exists())) {
        Some(file) => Err(Refusal::bad(format!("files: {} has not been uploaded", file.path))),
        None => Ok(batch),
    }
}
