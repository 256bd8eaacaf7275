//! Reads a job's script, input and files again, so that it does not run with what they once were.
//!
//! That is due when it is retried, and once the jobs that it comes after are done. What the server cannot read, as on
//! another machine, stays as it was last sent.

mod on_disk;

use std::collections::HashSet;
use std::sync::Arc;

use anagrammer_proto::api::Sources;
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::time::Time;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::location::is_uri;
use anagrammer_transfer::{sources, tree};

use self::on_disk::current_files;
pub use self::on_disk::modified_at;
use super::fields::{check_size, plain_script};
use super::spec::on_one_line;
use super::{ApiError, App};
use crate::store::{self, Reader, Work};

/// Gives the job's members that have yet to start another script, input or files.
pub async fn replace(app: &App, id: JobId, sources: Sources) -> Result<(), ApiError> {
    let mut spec = app.read(move |reader| reader.job_spec(id)).await?;
    if let Work::Command(command) = &mut spec.work {
        if let Some(script) = sources.script.filter(|_| command.script.is_some()) {
            command.script = Some(plain_script(&script).map_err(ApiError::bad)?);
        }
        if let Some(input) = sources.input.filter(|_| command.kind.is_none()) {
            command.input = on_one_line(&input);
        }
        command.submitted = command.submitted.map(|_| Time::now());
        check_size(&Json::of(command)).map_err(ApiError::bad)?;
    }
    let mut files = sources.files.map(super::intake::checked_files).transpose()?;
    if let Some(found) = files.take() {
        files = Some(app.read(move |reader| only_sources(reader, id, found)).await?);
    }
    Ok(app.writer.write(move |store| Ok(store.replace_sources(id, &spec, files.as_deref()))).await??)
}

/// Of the files that a client has found again, those that are still the job's to read from there. The others have been
/// made since, by the job itself or by the steps that it gets them from.
fn only_sources(reader: &Reader, id: JobId, mut found: Vec<FileEntry>) -> Result<Vec<FileEntry>, store::Error> {
    let spec = reader.spec(id)?;
    if spec.inputs.iter().any(|input| is_pattern(input)) || (spec.is_step && reader.has_links(id)?) {
        let sent = HashSet::<String>::from_iter(reader.all_inputs(id)?.into_iter().map(|file| file.path));
        found.retain(|file| {
            let mut names = ["", &file.path].into_iter().chain(tree::folders_above(&file.path));
            names.any(|name| sent.contains(name))
        });
    }
    Ok(found)
}

/// Before a retry. The files follow when a member asks for them.
pub async fn reread_script_and_input(app: &App, jobs: Vec<JobId>) -> Result<(), ApiError> {
    let account = app.setup.account.clone();
    let read = app.read(move |reader| {
        let mut changed = Vec::new();
        for id in jobs {
            let spec = reader.job_spec(id)?;
            // A new time of submission makes hosts look at URIs and set-ups again.
            let is_cached =
                |command: &CommandSpec| command.setup.is_some() || command.inputs.iter().any(|input| is_uri(input));
            let is_cached = spec.command().is_some_and(is_cached);
            let origin = spec.origin.filter(|origin| origin.account.is_on_machine_of(&account));
            let texts = origin.as_ref().map_or(Ok(Sources::default()), sources::read_texts);
            let texts = texts.map_err(|error| store::Error::Conflict(format!("{error:#}")))?;
            changed.extend((is_cached || texts.script.is_some() || texts.input.is_some()).then_some((id, texts)));
        }
        Ok(changed)
    });
    for (id, sources) in read.await? {
        replace(app, id, sources).await?;
    }
    Ok(())
}

/// Call this before telling a member of its files.
pub async fn refresh_files(app: &Arc<App>, id: JobId) -> Result<(), ApiError> {
    let is_stale = async move |app: &App| app.read(move |reader| reader.are_inputs_stale(id)).await;
    if !is_stale(app).await? {
        return Ok(());
    }
    // A task of its own, which goes on if the member gives up waiting and asks again.
    let app = app.clone();
    let refresh = async move {
        let _one_at_a_time = app.refreshing.lock().await;
        if is_stale(&app).await? {
            let reading = app.clone();
            let files = app.read(move |reader| Ok(current_files(&reading, reader, id))).await??;
            app.writer.write(move |store| store.refresh_inputs(id, &files)).await?;
        }
        Ok(())
    };
    tokio::spawn(refresh).await?
}
