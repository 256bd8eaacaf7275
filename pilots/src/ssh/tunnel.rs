//! Carries a host's connections to the server over one stream of bytes, by yamux.
//!
//! The host opens every stream. Its first carries nothing but the word to go, and each other one is a TCP connection.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::task::Poll;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::sync::CancellationToken;
use yamux::{Config, Connection, Mode, Stream};

const CONTROL_STREAM: u32 = 1;
/// Each slot may have a few connections open.
const MAX_STREAMS: usize = 4000;
const BUFFER_BYTES: usize = 64 << 10;

fn open<T: AsyncRead + AsyncWrite + Unpin>(bytes: T, mode: Mode) -> Connection<Compat<T>> {
    let mut config = Config::default();
    config.set_max_num_streams(MAX_STREAMS).set_split_send_size(BUFFER_BYTES);
    Connection::new(bytes.compat(), config, mode)
}

async fn join(stream: Stream, mut socket: TcpStream) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let mut stream = stream.compat();
    tokio::io::copy_bidirectional_with_sizes(&mut stream, &mut socket, BUFFER_BYTES, BUFFER_BYTES).await.map(drop)
}

/// The server's end. It lasts until the bytes do, and tells the host to go once `dismissal` is cancelled.
pub async fn serve(bytes: impl AsyncRead + AsyncWrite + Unpin, server: SocketAddr, dismissal: &CancellationToken) {
    let mut connection = open(bytes, Mode::Server);
    let mut streams = JoinSet::new();
    while let Some(Ok(stream)) = poll_fn(|context| connection.poll_next_inbound(context)).await {
        while streams.try_join_next().is_some() {}
        let dismissal = dismissal.clone();
        streams.spawn(async move {
            if stream.id().val() != CONTROL_STREAM {
                return join(stream, TcpStream::connect(server).await?).await;
            }
            dismissal.cancelled().await;
            let mut control = stream.compat();
            control.write_u8(0).await?;
            control.shutdown().await
        });
    }
}

/// The host's end, which passes on all that connect to `listener`. It lasts until the bytes do.
pub async fn forward(bytes: impl AsyncRead + AsyncWrite + Unpin, listener: &TcpListener, dismissal: CancellationToken) {
    let mut connection = open(bytes, Mode::Client);
    let Ok(control) = poll_fn(|context| connection.poll_new_outbound(context)).await else { return };
    let mut streams = JoinSet::new();
    streams.spawn(async move {
        let mut control = control.compat();
        // The other end learns of a stream by its first byte.
        control.write_u8(0).await?;
        control.read_u8().await.map(|_| dismissal.cancel())
    });
    let mut accepted = None;
    poll_fn(|context| {
        loop {
            if accepted.is_none()
                && let Poll::Ready(Ok((socket, _))) = listener.poll_accept(context)
            {
                accepted = Some(socket);
            }
            if accepted.is_some()
                && let Poll::Ready(opened) = connection.poll_new_outbound(context)
            {
                let (Ok(stream), Some(socket)) = (opened, accepted.take()) else { return Poll::Ready(()) };
                while streams.try_join_next().is_some() {}
                streams.spawn(join(stream, socket));
                continue;
            }
            // This is what moves the bytes of every stream. As the server opens none, it is ready only at the end.
            return connection.poll_next_inbound(context).map(drop);
        }
    })
    .await;
}
