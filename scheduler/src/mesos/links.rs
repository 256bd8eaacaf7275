//! Direct connections from executors. On a large cluster their streams go this way, and not through the master.

use anagrammer_http::upgrade::exchange_lines;
use anagrammer_proto::host::STREAM_UPGRADE;
use anagrammer_proto::lease::{ExecutorId, Order, Report};
use anagrammer_proto::stream::Envelope;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::Keys;
use crate::web::{bearer, upgrade};

type Downlink = UnboundedSender<Envelope<Order>>;

enum Arrival {
    Opened(Downlink),
    Said(Envelope<Report>),
    Closed,
}

/// What has happened on an executor's connection.
pub enum LinkEvent {
    /// Whether it has one now.
    Linked(bool),
    /// It has said this.
    Reports(Envelope<Report>),
}

/// The open connections. By default there are none, and no way for one to come.
#[derive(Default)]
pub struct Links {
    arrivals: Option<UnboundedReceiver<(ExecutorId, Arrival)>>,
    open: FxHashMap<ExecutorId, Downlink>,
}

impl Links {
    /// Also gives the route by which executors connect.
    pub fn new(keys: Keys) -> (Links, Router) {
        let (arrive, arrivals) = unbounded_channel();
        let connect = async move |request: Request| {
            let Some(executor) = keys.verify(bearer(request.headers())) else {
                return StatusCode::UNAUTHORIZED.into_response();
            };
            upgrade(request, STREAM_UPGRADE, async move |socket| {
                let (downlink, mut orders) = unbounded_channel();
                _ = arrive.send((executor, Arrival::Opened(downlink)));
                _ = exchange_lines(socket, &mut orders, |reports| _ = arrive.send((executor, Arrival::Said(reports))))
                    .await;
                drop(orders);
                _ = arrive.send((executor, Arrival::Closed));
            })
        };
        let links = Links { arrivals: Some(arrivals), open: FxHashMap::default() };
        (links, Router::new().route("/executor/stream", get(connect)))
    }

    /// Waits for the next event. Safe to cancel.
    pub async fn next(&mut self) -> Option<(ExecutorId, LinkEvent)> {
        let (executor, arrival) = self.arrivals.as_mut()?.recv().await?;
        match arrival {
            Arrival::Said(reports) => return Some((executor, LinkEvent::Reports(reports))),
            Arrival::Opened(downlink) => _ = self.open.insert(executor, downlink),
            // A newer connection may have taken its place.
            Arrival::Closed if self.open.get(&executor).is_some_and(Downlink::is_closed) => {
                _ = self.open.remove(&executor)
            }
            Arrival::Closed => {}
        }
        Some((executor, LinkEvent::Linked(self.open.contains_key(&executor))))
    }

    /// Hangs up on the executor.
    pub fn close(&mut self, executor: ExecutorId) {
        self.open.remove(&executor);
    }

    /// Sends orders, if there is a connection. What is lost is sent again, as through the master.
    pub fn send(&self, executor: ExecutorId, orders: Envelope<Order>) {
        self.open.get(&executor).map(|downlink| downlink.send(orders));
    }
}
