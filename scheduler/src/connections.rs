//! Serves HTTP on a bounded number of connections, and lets go of those whose clients have stopped.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use bytes::Bytes;
use hyper::Request;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle, set_tcp_keepintvl};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Sleep, sleep, timeout};

const MAX_CONNECTIONS: u64 = 32_768;
/// What a connection may hold in memory, each way, for a client that is slow.
const BUFFER_BYTES: usize = 64 << 10;
/// For a request's head, and so for an idle connection. Our clients give theirs up after 15 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// For a client that sends no more of its request's body, or takes no more of the reply.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a new connection has to send its request, even when others wait for its place.
const GRACE: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// The kernel's probes find a client whose host has vanished under a silent reply.
const PROBE_AFTER: Duration = Duration::from_secs(60);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

/// How many connections this process can have, and still open its database, its logs and its pipes.
pub fn connection_limit() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptors.saturating_sub(64) / 3 * 2).clamp(8, MAX_CONNECTIONS) as usize
}

/// Accepts connections and serves HTTP on them. Clones share one limit.
#[derive(Clone)]
pub struct HttpServer {
    routes: Router,
    slots: Arc<Semaphore>,
    /// Asks every connection to close as soon as it is idle.
    crowded: Arc<Notify>,
}

impl HttpServer {
    pub fn new(routes: Router) -> HttpServer {
        HttpServer { routes, slots: Arc::new(Semaphore::new(connection_limit())), crowded: Arc::default() }
    }

    /// Never returns. Past the limit, new clients wait in the listener's backlog.
    pub async fn serve(self, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let socket = Socket::new(stream, self.await_slot().await);
                    tokio::spawn(self.clone().serve_connection(socket));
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

    async fn serve_connection(self, socket: Socket) {
        let has_request = AtomicBool::new(false);
        let routes = TowerToHyperService::new(self.routes);
        let service = service_fn(|request: Request<Incoming>| {
            has_request.store(true, Ordering::Relaxed);
            routes.call(request.map(|body| RequestBody { body, stall: Stall::default() }))
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service).with_upgrades());
        let crowded = async {
            sleep(GRACE).await;
            self.crowded.notified().await;
        };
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

/// Fails an operation that stays pending for too long.
#[derive(Default)]
struct Stall {
    timer: Option<Pin<Box<Sleep>>>,
}

impl Stall {
    fn watch<T>(&mut self, context: &mut Context, polled: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if polled.is_ready() {
            self.timer = None;
            return polled;
        }
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(STALL_TIMEOUT))).as_mut().poll(context));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client has stalled")))
    }
}

struct RequestBody {
    body: Incoming,
    stall: Stall,
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        let polled = polled.map(|frame| frame.transpose().map_err(io::Error::other));
        self.stall.watch(context, polled).map(Result::transpose)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A connection that counts against the limit, also after it is upgraded to another protocol.
struct Socket {
    stream: TcpStream,
    stall: Stall,
    _slot: OwnedSemaphorePermit,
}

impl Socket {
    fn new(stream: TcpStream, slot: OwnedSemaphorePermit) -> Socket {
        _ = stream.set_nodelay(true);
        _ = set_tcp_keepidle(&stream, PROBE_AFTER);
        _ = set_tcp_keepintvl(&stream, PROBE_INTERVAL);
        _ = set_socket_keepalive(&stream, true);
        Socket { stream, stall: Stall::default(), _slot: slot }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.stall.watch(context, polled)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
