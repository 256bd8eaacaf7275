//! Serves the executor's binary and dictionaries to the Mesos fetcher.
//!
//! These URLs need no login and are visible in Mesos's state, so nothing secret may be put here.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use bytes::Bytes;
use tokio::net::{TcpListener, UdpSocket, lookup_host};
use tokio::task::JoinSet;

use super::{Download, Location};

pub struct File {
    /// Its name in the sandbox.
    pub name: &'static str,
    pub bytes: Bytes,
    pub executable: bool,
}

pub struct FileServer {
    routes: Router,
    /// The name under which agents reach us, where the route to them does not show it.
    address: Option<String>,
    port: u16,
    urls: HashMap<IpAddr, String>,
    listeners: JoinSet<std::io::Result<()>>,
}

impl FileServer {
    /// It listens only once an agent has made an offer, and then only on the address that faces that agent.
    /// With `address` given it listens on all of them, since that may be a name or a NAT gateway's.
    pub fn new(address: Option<String>, port: u16) -> FileServer {
        FileServer { routes: Router::new(), address, port, urls: HashMap::new(), listeners: JoinSet::new() }
    }

    /// The fetcher never checks its cache again, so the path holds the content's hash.
    pub fn add(&mut self, File { name, bytes, executable }: File) -> Download {
        let path = format!("/files/{}/{name}", &blake3::hash(&bytes).to_hex()[..32]);
        self.routes = std::mem::take(&mut self.routes).route(&path, get(async move || bytes));
        Download { location: Location::Served(path), name, executable }
    }

    /// The start of the URLs that an agent at this address should fetch.
    pub(super) async fn url_for(&mut self, agent: &str) -> anyhow::Result<String> {
        let ip = match &self.address {
            Some(address) => address.parse().map_or(Ipv4Addr::UNSPECIFIED.into(), any_address_like),
            None => address_facing(agent)
                .await
                .with_context(|| format!("no route to the agent at {agent}; pass --address"))?,
        };
        if !self.urls.contains_key(&ip) {
            let wanted = SocketAddr::new(ip, self.port);
            let listener =
                TcpListener::bind(wanted).await.with_context(|| format!("cannot listen on {wanted} for agents"))?;
            let bound = listener.local_addr()?;
            let authority = match self.address.as_ref().map(|address| (address, address.parse::<IpAddr>())) {
                Some((name, Err(_))) => format!("{name}:{}", bound.port()),
                Some((_, Ok(ip))) => SocketAddr::new(ip, bound.port()).to_string(),
                None => bound.to_string(),
            };
            self.listeners.spawn(axum::serve(listener, self.routes.clone()).into_future());
            self.urls.insert(ip, format!("http://{authority}"));
        }
        Ok(self.urls[&ip].clone())
    }
}

/// Connecting a UDP socket sends nothing, but makes the kernel choose a route.
async fn address_facing(agent: &str) -> std::io::Result<IpAddr> {
    let agent = lookup_host((agent, 9)).await?.next().ok_or(std::io::ErrorKind::NotFound)?;
    let probe = UdpSocket::bind((any_address_like(agent.ip()), 0)).await?;
    probe.connect(agent).await?;
    Ok(probe.local_addr()?.ip())
}

fn any_address_like(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}
