//! Feeds the steps whose `each` matches files that are not known beforehand: each match becomes an item as soon as the
//! member that made it has succeeded.
//!
//! Nothing is stored but the items themselves. After a restart, a retry or an error, a [`Feed`] reads its feeders'
//! outputs from the start, and passes over what its job has already.

mod feed;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::job::JobId;
use futures_util::future::join_all;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use self::feed::Feed;
use super::activity::Change;
use super::{ApiError, App};
use crate::store::Reader;

/// How long to wait after the store could not be read or written.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Keeps a [`Feed`] for each job that is to be fed, and advances it whenever one of its feeders changes.
pub async fn feed_forever(app: Arc<App>) {
    let mut changes = app.changes.subscribe();
    let mut feeds = BTreeMap::new();
    let mut news = News { changed: BTreeSet::new(), must_look_again: true };
    loop {
        match take_turn(&app, &mut feeds, &news).await {
            Ok(()) => news = News::await_next(&mut changes).await,
            Err(error) => {
                tracing::debug!(cause = %error, "steps cannot be fed now");
                tokio::time::sleep(RETRY_PAUSE).await;
                // Once this is stored, so are all the items that the core has been given.
                while app.service.change(|_| ()).await.is_err() {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                feeds.clear();
                news.must_look_again = true;
            }
        }
    }
}

/// What has been stored since the last turn.
#[derive(Default)]
struct News {
    changed: BTreeSet<JobId>,
    /// A job may have come to need feeding, or some changes were missed.
    must_look_again: bool,
}

impl News {
    async fn await_next(changes: &mut Receiver<Change>) -> News {
        let mut news = News::default();
        let mut next = match changes.recv().await {
            Err(RecvError::Closed) => std::future::pending().await,
            received => received.ok(),
        };
        loop {
            news.changed.extend(next.map(|change| change.job));
            news.must_look_again |= next.is_none_or(|change| change.opened);
            next = match changes.try_recv() {
                Err(TryRecvError::Empty | TryRecvError::Closed) => return news,
                received => received.ok(),
            };
        }
    }
}

async fn take_turn(app: &App, feeds: &mut BTreeMap<JobId, Feed>, news: &News) -> Result<(), ApiError> {
    if news.must_look_again {
        let mut former = take(feeds);
        for job in app.read(Reader::hungry_jobs).await? {
            let feed = match former.remove(&job) {
                Some(feed) => Ok(feed),
                None => app.read(move |reader| Feed::open(reader, job)).await,
            };
            match feed {
                Ok(feed) => _ = feeds.insert(job, feed),
                // A feeder has been pruned.
                Err(error) if error.code == ErrorCode::NotFound => {
                    app.service.change(move |core| core.give_up(job, format!("each: {error}"))).await?
                }
                Err(error) => return Err(error),
            }
        }
    }
    let is_due = |_: &JobId, feed: &mut Feed| {
        news.must_look_again || feed.feeders().any(|feeder| news.changed.contains(&feeder))
    };
    // Side by side, so that they share a commit.
    for feed in join_all(feeds.extract_if(.., is_due).map(|(_, feed)| feed.advance(app))).await {
        feeds.extend(feed?.map(|feed| (feed.job, feed)));
    }
    Ok(())
}
