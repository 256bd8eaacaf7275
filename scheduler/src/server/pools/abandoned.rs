//! Closes the jobs of callers that have gone without a word, as with their machines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::JobId;

use crate::server::{ApiError, App};

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A caller has this many checks to connect again. Unlike a time, they do not run on while the server is suspended.
const CHECKS_ALLOWED: u32 = 15;

pub async fn close_forever(app: Arc<App>) -> Result<(), ApiError> {
    let mut checks_missed = BTreeMap::new();
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        app.watchers.sweep();
        let mut jobs = app.service.ask(|core| Vec::from_iter(core.jobs_of_calls())).await?;
        jobs.retain(|job| !app.watchers.has_owner(*job));
        let count = |job| (job, checks_missed.get(&job).map_or(1, |missed| missed + 1));
        checks_missed = BTreeMap::from_iter(jobs.into_iter().map(count));
        for (job, _) in checks_missed.iter().filter(|(_, missed)| *missed % CHECKS_ALLOWED == 0) {
            if let Err(error) = close(&app, *job).await {
                tracing::warn!(job = job.0, cause = %error, "cannot close a job whose caller is gone");
            }
        }
    }
}

/// A detached pool's calls go on.
async fn close(app: &App, job: JobId) -> Result<(), ApiError> {
    if app.read(move |reader| reader.call_spec(job)).await?.detached_as.is_some() {
        return app.service.seal(job).await;
    }
    tracing::info!(job = job.0, "job's caller is gone");
    app.service.change(move |core| core.cancel(job)).await
}
