//! Where the scheduler listens for HTTP, and under which URL each agent reaches it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anagrammer_http::endpoint::is_encrypted;
use anyhow::Context;
use axum::Router;
use tokio::net::{TcpListener, UdpSocket, lookup_host};
use tokio::sync::{Mutex, OnceCell};
use tokio::task::JoinSet;

use crate::connections::{HttpServer, Security};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The scheduler's listening sockets: those that the user asked for, and those that agents need.
pub struct Listeners {
    http: HttpServer,
    address: Option<String>,
    resolved: OnceCell<Resolved>,
    port: u16,
    bound: Mutex<Bound>,
}

/// The IP addresses that `address` stands for, IPv4 first.
#[derive(Default)]
struct Resolved {
    own: Vec<IpAddr>,
    foreign: Vec<IpAddr>,
}

#[derive(Default)]
struct Bound {
    ports: HashMap<IpAddr, u16>,
    /// Later listeners take the same one if they can, as a name or a gateway has only one.
    first_port: Option<u16>,
    servers: JoinSet<()>,
}

impl Listeners {
    /// `address` is an IP address or a name: where to listen, and what agents are told. If it is not this machine's,
    /// as with a NAT gateway or a tunnel, loopback listens, and so do the addresses that face it and each agent.
    pub fn new(routes: Router, security: Security, address: Option<String>, port: u16) -> Listeners {
        let address =
            address.map(|name| if name.eq_ignore_ascii_case("localhost") { LOOPBACK.to_string() } else { name });
        let http = HttpServer::new(routes, security);
        Listeners { http, address, resolved: OnceCell::new(), port, bound: Mutex::default() }
    }

    /// The URL for programs on this machine.
    pub async fn local_url(&self) -> anyhow::Result<String> {
        let first = self.listen_as_told().await?;
        let ip = if first.ip().is_unspecified() { LOOPBACK } else { first.ip() };
        Ok(url(&ip.to_string(), first.port()))
    }

    /// The URL for people, who may be anywhere. `host` is this machine's name.
    pub async fn public_url(&self, host: &str) -> anyhow::Result<String> {
        let first = self.listen_as_told().await?;
        match &self.address {
            None => self.local_url().await,
            Some(_) if first.ip().is_unspecified() => Ok(url(host, first.port())),
            Some(address) => Ok(url(address, first.port())),
        }
    }

    /// The URL for an agent at this address.
    pub async fn url_for(&self, agent: &str) -> anyhow::Result<String> {
        let facing = async || {
            address_facing(agent).await.with_context(|| format!("no route to the agent at {agent}; pass --address"))
        };
        let Some(address) = &self.address else {
            let ip = facing().await?;
            return Ok(url(&ip.to_string(), self.listen(ip).await?));
        };
        let first = self.listen_as_told().await?;
        if first.ip().is_unspecified() {
            return Ok(url(&facing().await?.to_string(), first.port()));
        }
        // A host's own name often means loopback to itself, and its real address to all others.
        let is_elsewhere = first.ip().is_loopback() && address.parse() != Ok(first.ip());
        if is_elsewhere && let Ok(ip) = facing().await {
            return Ok(url(address, self.listen(ip).await?));
        }
        Ok(url(address, first.port()))
    }

    /// Where to connect so that the request counts as one from this machine.
    pub async fn loopback(&self) -> anyhow::Result<SocketAddr> {
        let first = self.listen_as_told().await?;
        let port = if first.ip().is_unspecified() { first.port() } else { self.listen(LOOPBACK).await? };
        Ok(SocketAddr::new(LOOPBACK, port))
    }

    /// The URLs for machines of which it is not known which network they are on. Without an `address`, that is one for
    /// each address of this machine. All are spoken over TLS, as the same address may be a stranger's over there.
    pub async fn urls_for_any_network(&self) -> anyhow::Result<Vec<String>> {
        let first = self.listen_as_told().await?;
        let is_everywhere = first.ip().is_unspecified();
        let told = self.address.as_ref().filter(|_| !is_everywhere);
        let mut urls = Vec::from_iter(told.map(|address| url(address, first.port())));
        // A name that means loopback here, and another address on the nodes, needs the listeners without the URLs.
        if told.is_none_or(|address| first.ip().is_loopback() && address.parse() != Ok(first.ip())) {
            let interfaces =
                if_addrs::get_if_addrs().context("cannot list this machine's addresses; pass --address")?;
            let usable = interfaces.iter().filter(|interface| !interface.is_loopback() && !interface.is_link_local());
            for ip in usable.map(if_addrs::Interface::ip).chain([LOOPBACK]) {
                // An address that is not up yet cannot be listened on.
                let port = if is_everywhere { Ok(first.port()) } else { self.listen(ip).await };
                urls.extend(port.ok().filter(|_| told.is_none()).map(|port| url(&ip.to_string(), port)));
            }
        }
        let with_tls = |url: String| if is_encrypted(&url) { url } else { url.replacen("http", "https", 1) };
        Ok(urls.into_iter().map(with_tls).collect())
    }

    /// Listens where `address` says, and gives the first of those places.
    async fn listen_as_told(&self) -> anyhow::Result<SocketAddr> {
        let Resolved { own, foreign } = self.resolved.get_or_init(|| resolve(self.address.as_deref())).await;
        let first = own.first().copied().unwrap_or(LOOPBACK);
        let port = self.listen(first).await?;
        for ip in own {
            self.listen(*ip).await?;
        }
        // For curl, a proxy or a tunnel, which need plain HTTP. Another server may have the port there.
        if !first.is_loopback() && !first.is_unspecified() {
            _ = self.listen(LOOPBACK).await;
        }
        if let Some(gateway) = foreign.first().filter(|_| own.is_empty())
            && let Ok(ip) = address_facing(&gateway.to_string()).await
        {
            self.listen(ip).await?;
        }
        Ok(SocketAddr::new(first, port))
    }

    async fn listen(&self, ip: IpAddr) -> anyhow::Result<u16> {
        let Bound { ports, first_port, servers } = &mut *self.bound.lock().await;
        if let Some(port) = ports.get(&ip) {
            return Ok(*port);
        }
        let wanted = SocketAddr::new(ip, first_port.unwrap_or(self.port));
        let listener = match TcpListener::bind(wanted).await {
            Err(_) if wanted.port() != self.port => TcpListener::bind((ip, self.port)).await,
            bound => bound,
        };
        let listener = listener.with_context(|| format!("cannot listen on {wanted}; choose another --port"))?;
        let port = listener.local_addr()?.port();
        ports.insert(ip, port);
        first_port.get_or_insert(port);
        servers.spawn(self.http.clone().serve(listener));
        Ok(port)
    }
}

fn url(host: &str, port: u16) -> String {
    if host.contains(':') { format!("http://[{host}]:{port}") } else { format!("http://{host}:{port}") }
}

/// Looks the address up. A name that only the agents can resolve gives no addresses.
async fn resolve(address: Option<&str>) -> Resolved {
    let mut resolved = Resolved::default();
    let Some(address) = address else { return resolved };
    let mut ips: Vec<_> = lookup_host((address, 0)).await.into_iter().flatten().map(|found| found.ip()).collect();
    ips.sort_by_key(IpAddr::is_ipv6);
    for ip in ips {
        let is_own = UdpSocket::bind((ip, 0)).await.is_ok();
        let list = if is_own { &mut resolved.own } else { &mut resolved.foreign };
        list.push(ip);
    }
    resolved
}

/// Connecting a UDP socket sends nothing, but makes the kernel choose a route.
async fn address_facing(host: &str) -> std::io::Result<IpAddr> {
    let other = lookup_host((host, 9)).await?.next().ok_or(std::io::ErrorKind::NotFound)?;
    let any: IpAddr = if other.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let probe = UdpSocket::bind((any, 0)).await?;
    probe.connect(other).await?;
    Ok(probe.local_addr()?.ip())
}
