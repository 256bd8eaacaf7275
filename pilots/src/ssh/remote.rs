//! The two processes on the host.
//!
//! The **relay** is what ssh runs, and ends with the connection. It joins its stdin and stdout to a Unix socket, at which
//! the **worker** listens. The worker outlives a connection, so that its members run on until the next relay comes.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::bootstrap::READY_LINE;
use super::{Briefing, tunnel};

type Session = BufReader<tokio::net::UnixStream>;

/// The socket has no file, and so no permissions. Each end checks the other's user instead.
fn is_ours(socket: impl AsFd) -> bool {
    rustix::net::sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// Runs the relay until either side closes. If no worker listens yet, `worker` is started, with the socket as its stdin.
pub fn relay(socket_name: &str, mut worker: Command) -> anyhow::Result<()> {
    let address = SocketAddr::from_abstract_name(format!("anagrammer-{socket_name}"))?;
    match UnixListener::bind_addr(&address) {
        Ok(listener) => _ = worker.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).spawn()?,
        Err(error) if error.kind() == ErrorKind::AddrInUse => {}
        Err(error) => return Err(error).context("cannot make a socket"),
    }
    // With it goes this process's hold on the listener.
    drop(worker);
    let socket = UnixStream::connect_addr(&address).context("cannot reach the worker")?;
    ensure!(is_ours(&socket), "another user has the worker's socket");

    let mut stdout = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    writeln!(stdout, "{READY_LINE}")?;
    let to_worker = socket.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        _ = pass_on(io::stdin(), &to_worker);
        to_worker.shutdown(std::net::Shutdown::Both)
    })?;
    _ = pass_on(&socket, stdout);
    Ok(())
}

/// `io::copy` would splice, and hold a pipe's lock while it waits.
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}

/// The worker's way to the server.
pub struct Gateway {
    relays: tokio::net::UnixListener,
    session: Session,
    /// What connects here reaches the server.
    listener: TcpListener,
    dismissal: CancellationToken,
}

impl Gateway {
    /// Leaves ssh's session, and waits for the first relay at the socket that is stdin.
    pub async fn open() -> anyhow::Result<(Gateway, Briefing)> {
        rustix::process::setsid()?;
        let relays = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        relays.set_nonblocking(true)?;
        let relays = tokio::net::UnixListener::from_std(relays)?;
        let first = tokio::time::timeout(crate::PATIENCE, accept(&relays)).await;
        let (session, briefing) = first.context("the connection was lost")??;
        let listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen on loopback")?;
        Ok((Gateway { relays, session, listener, dismissal: CancellationToken::new() }, briefing))
    }

    /// The server's URL on this host.
    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}", self.listener.local_addr()?))
    }

    /// Comes when the server says that the worker is to go.
    pub fn dismissal(&self) -> impl Future<Output = ()> + use<> {
        self.dismissal.clone().cancelled_owned()
    }

    /// Serves one relay after another, for ever.
    pub async fn run(self) {
        let Gateway { relays, mut session, listener, dismissal } = self;
        loop {
            let current = async {
                tunnel::forward(session, &listener, dismissal.clone()).await;
                // Until the next relay, whoever connects must learn at once that the server is away.
                while listener.accept().await.is_ok() {}
                std::future::pending().await
            };
            let next = async {
                loop {
                    if let Ok((session, _)) = accept(&relays).await {
                        break session;
                    }
                }
            };
            // A new relay replaces one whose connection has died in silence.
            session = tokio::select! { next = next => next, never = current => never };
        }
    }
}

async fn accept(relays: &tokio::net::UnixListener) -> anyhow::Result<(Session, Briefing)> {
    let (socket, _) = relays.accept().await?;
    ensure!(is_ours(&socket), "another user has connected");
    let mut session = BufReader::new(socket);
    let mut line = String::new();
    session.read_line(&mut line).await?;
    Ok((session, serde_json::from_str(&line).context("the connection was lost")?))
}
