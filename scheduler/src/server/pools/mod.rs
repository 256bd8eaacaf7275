//! Serves the callers of pools: takes their calls, and sends them results as those are stored.
//!
//! A caller has one connection for all its jobs. `session` answers its requests, and `news` tells it what has happened.
//! A private pool connects by channels, and any other by HTTP.

mod abandoned;
mod news;
mod prints;
mod session;
mod watchers;

use std::sync::Arc;

use anagrammer_proto::pool::{FromCaller, ToCaller};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub(super) use self::abandoned::close_forever;
pub(super) use self::watchers::Watchers;
use super::App;

/// A caller's ends of its connection. Dropping the sender closes it.
pub type Connection = (UnboundedSender<FromCaller>, UnboundedReceiver<ToCaller>);

/// Starts to serve a caller.
pub(super) fn connect(app: Arc<App>) -> Connection {
    let (requests, from_caller) = unbounded_channel();
    let (to_caller, replies) = unbounded_channel();
    tokio::spawn(async move {
        let (to_news, news) = unbounded_channel();
        let ended = tokio::select! {
            ended = session::serve(&app, from_caller, &to_caller, to_news) => ended,
            ended = news::tell(&app, news, &to_caller) => ended,
        };
        // After trouble that may pass, the caller connects again.
        if let Some(error) = ended.err().filter(|error| error.code.status() < 502) {
            _ = to_caller.send(ToCaller::Refusal(error.message));
        }
    });
    (requests, replies)
}
