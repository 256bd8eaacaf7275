//! A client's connection and its request's body, each of which fails once the client has stalled.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle, set_tcp_keepintvl};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Sleep, sleep};

/// For a client that sends no more of its request's body, or takes no more of the reply.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The kernel's probes find a client whose host has vanished under a silent reply.
const PROBE_AFTER: Duration = Duration::from_secs(60);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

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

/// A request's body, which fails if the client stops sending it.
pub struct RequestBody {
    body: Incoming,
    stall: Stall,
}

impl RequestBody {
    pub fn new(body: Incoming) -> RequestBody {
        RequestBody { body, stall: Stall::default() }
    }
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
pub struct Socket {
    stream: TcpStream,
    stall: Stall,
    _slot: OwnedSemaphorePermit,
}

impl Socket {
    pub fn new(stream: TcpStream, slot: OwnedSemaphorePermit) -> Socket {
        _ = stream.set_nodelay(true);
        _ = set_tcp_keepidle(&stream, PROBE_AFTER);
        _ = set_tcp_keepintvl(&stream, PROBE_INTERVAL);
        _ = set_socket_keepalive(&stream, true);
        Socket { stream, stall: Stall::default(), _slot: slot }
    }

    /// Waits for the client's first byte, and leaves it to be read.
    pub async fn first_byte(&self) -> io::Result<u8> {
        let mut byte = [0];
        self.stream.peek(&mut byte).await?;
        Ok(byte[0])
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
