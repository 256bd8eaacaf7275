//! Serves HTTP on a bounded number of connections, and lets go of those whose clients have stopped.
//!
//! One port takes both TLS and plain HTTP, which differ in their first byte.

mod socket;

use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anagrammer_http::tls::ServerTls;
use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpListener;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use self::socket::{RequestBody, Socket};

const MAX_CONNECTIONS: u64 = 32_768;
/// What a connection may hold in memory, each way, for a client that is slow.
const BUFFER_BYTES: usize = 64 << 10;
/// For a handshake, for a request's head, and so for an idle connection. Our clients give theirs up after 15 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a new connection has to send its request, even when others wait for its place.
const GRACE: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// The type of a TLS record that holds a handshake. No HTTP method starts with it.
const TLS_HANDSHAKE: u8 = 22;

/// How many connections this process can have, and still open its database, its logs and its pipes.
pub fn connection_limit() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptors.saturating_sub(64) / 3 * 2).clamp(8, MAX_CONNECTIONS) as usize
}

/// How connections are protected. The default suits a server whose routes are all public.
#[derive(Default)]
pub struct Security {
    /// Without this there is only plain HTTP.
    pub tls: Option<ServerTls>,
    /// Whether plain HTTP from beyond loopback counts as private.
    pub trusts_network: bool,
}

/// Marks a request that others on the network could have read.
#[derive(Clone, Copy)]
pub struct InTheClear;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A connection that is ready for HTTP.
struct Opened {
    stream: Box<dyn Stream>,
    is_private: bool,
}

/// Accepts connections and serves HTTP on them. Clones share one limit.
#[derive(Clone)]
pub struct HttpServer {
    routes: Router,
    security: Arc<Security>,
    slots: Arc<Semaphore>,
    /// Asks every connection to close as soon as it is idle.
    crowded: Arc<Notify>,
}

impl HttpServer {
    pub fn new(routes: Router, security: Security) -> HttpServer {
        let slots = Arc::new(Semaphore::new(connection_limit()));
        HttpServer { routes, security: security.into(), slots, crowded: Arc::default() }
    }

    /// Never returns. Past the limit, new clients wait in the listener's backlog.
    pub async fn serve(self, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let socket = Socket::new(stream, self.await_slot().await);
                    tokio::spawn(self.clone().serve_connection(socket, peer.ip()));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Out of descriptors or of memory.
                Err(_) => {
                    self.crowded.notify_waiters();
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn await_slot(&self) -> OwnedSemaphorePermit {
        loop {
            if self.slots.available_permits() == 0 {
                self.crowded.notify_waiters();
            }
            if let Ok(Ok(slot)) = timeout(ACCEPT_PAUSE, self.slots.clone().acquire_owned()).await {
                return slot;
            }
        }
    }

    async fn open(&self, socket: Socket, peer: IpAddr) -> io::Result<Opened> {
        if let Some(tls) = &self.security.tls
            && socket.first_byte().await? == TLS_HANDSHAKE
        {
            // By itself, TLS would read one record at a time.
            let stream = tls.accept(BufReader::with_capacity(BUFFER_BYTES, socket)).await?;
            return Ok(Opened { stream: Box::new(stream), is_private: true });
        }
        let is_private = self.security.trusts_network || peer.to_canonical().is_loopback();
        Ok(Opened { stream: Box::new(socket), is_private })
    }

    async fn serve_connection(self, socket: Socket, peer: IpAddr) {
        let mut crowded = pin!(async {
            sleep(GRACE).await;
            self.crowded.notified().await;
        });
        let opened = tokio::select! {
            biased;
            opened = timeout(IDLE_TIMEOUT, self.open(socket, peer)) => opened,
            () = &mut crowded => return,
        };
        let Ok(Ok(Opened { stream, is_private })) = opened else { return };
        let has_request = AtomicBool::new(false);
        let routes = TowerToHyperService::new(self.routes.clone());
        let service = service_fn(|mut request: Request<Incoming>| {
            has_request.store(true, Ordering::Relaxed);
            if !is_private {
                request.extensions_mut().insert(InTheClear);
            }
            routes.call(request.map(RequestBody::new))
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = crowded => connection.as_mut().graceful_shutdown(),
        }
        if has_request.load(Ordering::Relaxed) {
            _ = connection.await;
        }
    }
}
