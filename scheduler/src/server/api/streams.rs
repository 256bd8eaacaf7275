//! Replies that stay open for as long as the client likes: events, pins, and what followers of logs share.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::job::{JobId, Member};
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::stream::{once, unfold};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast};

use super::Context;
use crate::connections::connection_limit;
use crate::server::{ApiError, App};

const MAX_STREAMS: usize = 2048;
/// A job that changes all the time is announced no more often than this.
const EVENT_INTERVAL: Duration = Duration::from_millis(50);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const JOBS_PER_BATCH: usize = 64;
/// How far a client may fall behind before it misses events.
const BATCHES_KEPT: usize = 64;
const LAGGED: Bytes = Bytes::from_static(b"event: lagged\ndata: {}\n\n");
const KEEP_ALIVE: Bytes = Bytes::from_static(b":\n\n");

/// What all open replies share.
pub struct Streams {
    /// Names each member whose log has grown.
    pub appends: broadcast::Sender<Member>,
    /// Batches of events, each rendered once for all clients.
    events: broadcast::Sender<Bytes>,
    slots: Arc<Semaphore>,
}

impl Default for Streams {
    fn default() -> Streams {
        // The other half of the connections is left for workers and for requests that end.
        let slots = Semaphore::new((connection_limit() / 2).min(MAX_STREAMS));
        Streams {
            appends: broadcast::Sender::new(1024),
            events: broadcast::Sender::new(BATCHES_KEPT),
            slots: slots.into(),
        }
    }
}

impl Streams {
    /// A permit to keep one reply open.
    pub fn slot(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        let message = "too many clients are following logs, events or jobs; try again later";
        self.slots.clone().try_acquire_owned().map_err(|_| ApiError::new(ErrorCode::TooManyStreams, message))
    }
}

/// Returns at the first message that matches, or when some have been missed.
pub async fn await_match<T: Clone>(messages: &mut broadcast::Receiver<T>, matches: impl Fn(&T) -> bool) {
    while messages.recv().await.is_ok_and(|message| !matches(&message)) {}
}

/// Turns the changes of jobs into events.
pub async fn announce_forever(app: Arc<App>) {
    let mut changes = app.changes.subscribe();
    let events = &app.streams.events;
    loop {
        let mut changed = BTreeSet::new();
        let mut has_missed = false;
        // Waits for one change, and takes all that have come with it.
        loop {
            match changes.recv().await {
                Ok(change) => _ = changed.insert(change.job),
                Err(RecvError::Lagged(_)) => has_missed = true,
                Err(RecvError::Closed) => return,
            }
            if changes.is_empty() {
                break;
            }
        }
        if has_missed {
            _ = events.send(LAGGED);
        }
        for jobs in Vec::from_iter(changed).chunks(JOBS_PER_BATCH) {
            if events.receiver_count() > 0 {
                _ = events.send(render(&app, jobs.to_vec()).await.unwrap_or(LAGGED));
            }
        }
        tokio::time::sleep(EVENT_INTERVAL).await;
    }
}

async fn render(app: &App, jobs: Vec<JobId>) -> Result<Bytes, ApiError> {
    let views = app.read(|reader| Ok(jobs.into_iter().filter_map(|id| reader.job(id).ok()).collect())).await?;
    let views = app.add_live_status(views).await?;
    let texts = views.iter().filter_map(|view| serde_json::to_string(view).ok());
    Ok(texts.map(|json| format!("event: job\ndata: {json}\n\n")).collect::<String>().into())
}

pub async fn events(State(app): Context) -> Result<impl IntoResponse, ApiError> {
    let batches = unfold((app.streams.events.subscribe(), app.streams.slot()?), |(mut events, slot)| async move {
        let batch = match tokio::time::timeout(KEEP_ALIVE_INTERVAL, events.recv()).await {
            Ok(Ok(batch)) => batch,
            Ok(Err(RecvError::Lagged(_))) => LAGGED,
            Ok(Err(RecvError::Closed)) => return None,
            Err(_) => KEEP_ALIVE,
        };
        Some((Ok::<_, Infallible>(batch), (events, slot)))
    });
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, Body::from_stream(batches)))
}

/// The reply's body is empty and never ends. The jobs are pinned until the client hangs up.
pub async fn pin(State(app): Context, body: Bytes) -> Result<Body, ApiError> {
    let ranges = super::parse(&body)?;
    let guards = (app.streams.slot()?, app.pins.pin_ranges(ranges));
    Ok(Body::from_stream(once(async move {
        let _guards = guards;
        std::future::pending::<Result<Bytes, Infallible>>().await
    })))
}
