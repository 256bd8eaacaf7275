//! Workers that the server starts by itself, as on Slurm or over ssh. Such a worker is a **pilot**.
//!
//! A [`Provider`] knows how to start and stop pilots, and decides nothing. A [`Scaler`] looks at what waits in the
//! core, and gives one provider its orders. Once a pilot has connected, it is a worker like any other.

mod fleet;
mod scaler;
mod shapes;

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use anagrammer_proto::resources::Resources;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

pub use self::fleet::Fleet;
pub use self::scaler::{Output, Scaler};

/// One way to start pilots.
pub trait Provider: Send {
    /// How many to keep, and when.
    fn policy(&self) -> Policy;

    /// Whether its pilots come in over the network, and so need [`Rendezvous::urls`].
    fn needs_network(&self) -> bool;

    /// Carries out orders until their channel closes. Then it cleans up and returns.
    fn run(self: Box<Self>, channels: ProviderChannels) -> Pin<Box<dyn Future<Output = ()> + Send>>;
}

/// A provider's end of its connection to the server.
pub struct ProviderChannels {
    /// What its scaler tells it.
    pub orders: UnboundedReceiver<Order>,
    /// What it tells its scaler.
    pub news: UnboundedSender<News>,
    /// What its pilots need to know.
    pub rendezvous: Rendezvous,
}

/// How pilots reach the server.
#[derive(Clone)]
pub struct Rendezvous {
    /// Stands for the server, also after a restart. It is no secret.
    pub name: String,
    /// Good only for joining as a worker.
    pub token: String,
    /// Where the server listens on its own machine.
    pub loopback: SocketAddr,
    /// The places where another machine may reach it. Each is spoken over TLS.
    pub urls: Vec<String>,
    /// Whether a later server may take the pilots over, so that they are left running.
    pub is_persistent: bool,
}

/// How a scaler treats one provider's pilots.
#[derive(Clone, Debug)]
pub struct Policy {
    /// What messages call the provider, such as `Slurm` or a host's name.
    pub name: String,
    /// The most pilots at once.
    pub max_workers: usize,
    /// How long a pilot is kept without work. With `None` they are **standing**: they cost nothing, and come in one
    /// size, so they are kept whether or not work waits.
    pub idle_limit: Option<Duration>,
}

/// From a scaler to its provider.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Ask for a pilot of this size. The answer is [`News::Asked`] or [`News::Refused`].
    Start(Resources),
    /// End these pilots, or withdraw the requests for them. No more is heard of them.
    Stop(Vec<String>),
}

/// From a provider to its scaler. Pilots are named as in their `PILOT_ATTRIBUTE`.
#[derive(Clone, Debug, PartialEq)]
pub enum News {
    /// The pilots of an earlier server have all been reported, so orders may begin.
    Ready,
    /// The pilot that was ordered will have this name.
    Asked(String),
    /// It will not come.
    Refused(Refusal),
    /// A pilot waits in its cluster's queue, for this reason if it has one yet.
    Pending(String, Option<String>),
    /// It waits for a quota, which a smaller one might be within.
    OverQuota(String, String),
    /// A pilot would wait there for ever.
    Stuck(String, Refusal),
    /// A pilot has been started, and should connect soon.
    Running(String),
    /// A pilot has ended, with these last words.
    Ended(String, String),
}

/// Why a request is not granted, in the cluster's own words.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// It may be granted later.
    ForNow(String),
    /// A smaller one may be.
    AtThisSize(String),
    /// No size would be.
    Outright(String),
}
