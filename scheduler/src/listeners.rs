//! Where the scheduler listens for HTTP, and under which URL each agent reaches it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Context;
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, UdpSocket, lookup_host};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

/// Listens on no more addresses than it has been told to, or than agents need.
pub struct Listeners {
    routes: Router,
    address: Option<String>,
    port: u16,
    bound: Mutex<Bound>,
}

#[derive(Default)]
struct Bound {
    ports: HashMap<IpAddr, u16>,
    servers: JoinSet<std::io::Result<()>>,
}

impl Listeners {
    /// `address` is where to listen and what agents are told. If it is not one of this machine's, as with a
    /// name or a NAT gateway, all of them listen.
    pub fn new(routes: Router, address: Option<String>, port: u16) -> Listeners {
        let address =
            address.map(|name| if name.eq_ignore_ascii_case("localhost") { "127.0.0.1".into() } else { name });
        Listeners { routes, address, port, bound: Mutex::default() }
    }

    /// The URL for programs on this machine.
    pub async fn local_url(&self) -> anyhow::Result<String> {
        let ip = self.chosen_ip().await.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let port = self.listen(ip).await?;
        Ok(format!(
            "http://{}",
            SocketAddr::new(if ip.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { ip }, port)
        ))
    }

    /// The URL for people, who may be anywhere. `host` is this machine's name.
    pub async fn public_url(&self, host: &str) -> anyhow::Result<String> {
        match self.address.as_ref().map(|address| address.parse::<IpAddr>()) {
            None => self.local_url().await,
            Some(Ok(ip)) if ip.is_unspecified() => Ok(format!("http://{host}:{}", self.listen(ip).await?)),
            Some(_) => self.url_for("localhost").await,
        }
    }

    /// The URL for an agent at this address.
    pub async fn url_for(&self, agent: &str) -> anyhow::Result<String> {
        let facing = async || {
            address_facing(agent).await.with_context(|| format!("no route to the agent at {agent}; pass --address"))
        };
        let ip = match self.chosen_ip().await {
            Some(ip) => ip,
            None => facing().await?,
        };
        let port = self.listen(ip).await?;
        Ok(match self.address.as_ref().map(|address| address.parse::<IpAddr>().map_err(|_| address)) {
            Some(Err(name)) => format!("http://{name}:{port}"),
            Some(Ok(told)) if !told.is_unspecified() => format!("http://{}", SocketAddr::new(told, port)),
            _ => format!("http://{}", SocketAddr::new(facing().await?, port)),
        })
    }

    async fn chosen_ip(&self) -> Option<IpAddr> {
        let Ok(ip) = self.address.as_ref()?.parse::<IpAddr>() else { return Some(Ipv4Addr::UNSPECIFIED.into()) };
        Some(if UdpSocket::bind((ip, 0)).await.is_ok() { ip } else { any_address_like(ip) })
    }

    async fn listen(&self, ip: IpAddr) -> anyhow::Result<u16> {
        let Bound { ports, servers } = &mut *self.bound.lock().await;
        if let Some(port) = ports.get(&ip) {
            return Ok(*port);
        }
        let wanted = SocketAddr::new(ip, self.port);
        let listener = TcpListener::bind(wanted)
            .await
            .with_context(|| format!("cannot listen on {wanted}; choose another --port"))?;
        let port = *ports.entry(ip).or_insert(listener.local_addr()?.port());
        servers.spawn(
            axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), self.routes.clone()).into_future(),
        );
        Ok(port)
    }
}

/// Connecting a UDP socket sends nothing, but makes the kernel choose a route.
async fn address_facing(host: &str) -> std::io::Result<IpAddr> {
    let other = lookup_host((host, 9)).await?.next().ok_or(std::io::ErrorKind::NotFound)?;
    let probe = UdpSocket::bind((any_address_like(other.ip()), 0)).await?;
    probe.connect(other).await?;
    Ok(probe.local_addr()?.ip())
}

fn any_address_like(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}
