//! Calls a job's command and webhook each time it ends. A hook that a crash cuts off is called again.

mod command;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::JobView;
use tracing::warn;

use self::command::Commands;
use self::webhook::Webhooks;
use super::{ApiError, App};
use crate::store::Notification;

/// However fast jobs end, the store is asked no more often than this.
const PAUSE: Duration = Duration::from_millis(50);
/// Before a store that has failed is tried again.
const STORE_PAUSE: Duration = Duration::from_secs(1);

/// Each ending has a task of its own, so that a slow hook holds up no other.
pub(super) async fn call_forever(app: Arc<App>) {
    let mut changes = app.changes.subscribe();
    let commands = Arc::new(Commands::default());
    let webhooks = Arc::new(Webhooks::default());
    let mut last = 0;
    loop {
        let batch = until_done(|| app.read(move |reader| reader.notifications_after(last))).await;
        let is_idle = batch.is_empty();
        for notification in batch {
            last = notification.id;
            tokio::spawn(call(app.clone(), notification, commands.clone(), webhooks.clone()));
        }
        tokio::time::sleep(PAUSE).await;
        if is_idle {
            while changes.recv().await.is_ok_and(|change| !change.ended) {}
            changes = changes.resubscribe();
        }
    }
}

async fn call(app: Arc<App>, notification: Notification, commands: Arc<Commands>, webhooks: Arc<Webhooks>) {
    let Notification { id, job, hooks, .. } = &notification;
    if let Some(script) = &hooks.command
        && let Err(error) = commands.run(script, view(&app, &notification)).await
    {
        warn!(job = job.0, cause = format!("{error:#}"), "on-end command failed");
    }
    if let Some(url) = &hooks.webhook
        && let Err(error) = webhooks.post(url, view(&app, &notification)).await
    {
        warn!(job = job.0, cause = format!("{error:#}"), "webhook failed");
    }
    let id = *id;
    until_done(|| app.writer.write(move |store| store.mark_notified(id))).await;
}

/// The job, with the state in which it ended. It may have been retried since.
async fn view(app: &App, notification: &Notification) -> JobView {
    let job = until_done(|| app.job(notification.job)).await;
    JobView { state: notification.state, ended: Some(notification.ended.rfc3339()), waiting: None, ..job }
}

async fn until_done<T, F: Future<Output = Result<T, ApiError>>>(ask: impl Fn() -> F) -> T {
    loop {
        match ask().await {
            Ok(answer) => return answer,
            Err(_) => tokio::time::sleep(STORE_PAUSE).await,
        }
    }
}
