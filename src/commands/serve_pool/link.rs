//! A pool's server, and its connection to that.

use std::sync::Arc;

use anagrammer_client::Client;
use anagrammer_client::pool::Connection;
use anagrammer_proto::pool::ToCaller;
use anagrammer_scheduler::server::Server;
use tokio::task::JoinHandle;

/// The pool's server.
pub enum Upstream {
    /// It is in this process, until the pool has closed.
    Private(Option<Server>),
    Shared(Arc<Client>),
}

pub enum Link {
    Connecting(JoinHandle<Result<Connection, anagrammer_client::Error>>),
    Open(Connection),
    Closed,
}

pub enum LinkEvent {
    Opened,
    Message(ToCaller),
    Broken,
}

impl Link {
    /// Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<LinkEvent> {
        match self {
            Link::Open((_, replies)) => Ok(replies.recv().await.map_or(LinkEvent::Broken, LinkEvent::Message)),
            Link::Connecting(task) => {
                *self = Link::Open(task.await??);
                Ok(LinkEvent::Opened)
            }
            Link::Closed => std::future::pending().await,
        }
    }
}

impl Upstream {
    pub fn connect(&self) -> Link {
        match self {
            Upstream::Private(server) => {
                server.as_ref().map_or(Link::Closed, |server| Link::Open(server.connect_pool()))
            }
            Upstream::Shared(client) => {
                let client = client.clone();
                Link::Connecting(tokio::spawn(async move { client.connect_pool().await }))
            }
        }
    }

    /// Returns only if a private server fails. Safe to cancel.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self {
            Upstream::Private(Some(server)) => server.failure().await,
            _ => std::future::pending().await,
        }
    }
}
