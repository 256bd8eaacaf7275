//! Calls a job's command and webhook when it ends. A hook that a crash cuts off is called again.

use std::collections::HashSet;
use std::io::{Seek, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::{JobView, SECRET_VARIABLES};
use anagrammer_proto::job::JobId;
use anyhow::ensure;
use tokio::task::JoinSet;

use super::{App, Refusal};
use crate::store::Hooks;

const AT_ONCE: usize = 16;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses before a webhook's further attempts, in seconds.
const WEBHOOK_PAUSES: [u64; 4] = [1, 4, 16, 64];
/// However fast jobs end, the store is asked no more often than this.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn call_forever(app: Arc<App>) {
    let (mut changes, mut calls, mut calling) = (app.changes.subscribe(), JoinSet::new(), HashSet::new());
    loop {
        for (id, job, hooks) in app.read(|reader| reader.jobs_to_notify()).await.unwrap_or_default() {
            if calling.len() < AT_ONCE && calling.insert(id) {
                let app = app.clone();
                calls.spawn(async move { call(&app, id, job, hooks).await.ok().map(|()| id) });
            }
        }
        tokio::time::sleep(PAUSE).await;
        tokio::select! {
            () = async { while changes.recv().await.is_ok_and(|change| !change.ended) {} } => changes = changes.resubscribe(),
            Some(called) = calls.join_next() => {
                let all = std::iter::once(called).chain(std::iter::from_fn(|| calls.try_join_next()));
                all.flatten().flatten().for_each(|id| _ = calling.remove(&id));
            }
        }
    }
}

async fn call(app: &App, notification: u64, id: JobId, hooks: Hooks) -> Result<(), Refusal> {
    let job = app.job(id).await?;
    let json = serde_json::to_vec(&job).expect("a view is plain data");
    if let Some(command) = hooks.command
        && let Err(error) = run(&command, &job, &json).await
    {
        (app.notify)(&format!("Job {id}'s on-end command failed: {error}"));
    }
    if let Some(url) = hooks.webhook
        && let Err(error) = tokio::task::spawn_blocking(move || post(&url, &json)).await?
    {
        (app.notify)(&format!("Job {id}'s webhook failed: {error}"));
    }
    app.service.call(move |service| Ok(service.store.mark_notified(notification)?)).await
}

async fn run(script: &str, job: &JobView, json: &[u8]) -> anyhow::Result<()> {
    let mut input = tempfile::tempfile()?;
    input.write_all(json)?;
    input.rewind()?;
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", script]).stdin(input).stdout(Stdio::from(std::io::stderr())).kill_on_drop(true);
    SECRET_VARIABLES.iter().for_each(|secret| _ = command.env_remove(secret));
    command.env("ANAGRAMMER_JOB", job.id.to_string()).env("ANAGRAMMER_JOB_STATE", job.state.to_string());
    if let Some(cwd) = job.definition.cwd.as_ref().filter(|_| job.definition.local) {
        command.current_dir(cwd);
    }
    let status = tokio::time::timeout(COMMAND_TIMEOUT, command.status()).await??;
    ensure!(status.success(), "{status}");
    Ok(())
}

fn post(url: &str, json: &[u8]) -> Result<(), ureq::Error> {
    let agent: ureq::Agent = anagrammer_transfer::http_config().timeout_global(Some(WEBHOOK_TIMEOUT)).build().into();
    let attempt = || agent.post(url).content_type("application/json").send(json).map(drop);
    WEBHOOK_PAUSES.into_iter().fold(attempt(), |outcome, pause| {
        outcome.or_else(|_| {
            std::thread::sleep(Duration::from_secs(pause));
            attempt()
        })
    })
}
