//! Pilots over ssh. Each host is a provider of its own, with one standing pilot.
//!
//! One connection does everything. It starts the program (`bootstrap`), gives it a [`Briefing`], and then carries all of the
//! worker's traffic (`tunnel`). `remote` is the host's side.

mod bootstrap;
mod destination;
mod remote;
mod tunnel;

use std::pin::Pin;
use std::process::Stdio;
use std::time::Duration;

use anagrammer_scheduler::pilots::{News, Order, Policy, Provider, ProviderChannels, Rendezvous};
use anyhow::Context;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio_util::sync::CancellationToken;

pub use self::destination::Destination;
pub use self::remote::{Gateway, relay};
use crate::subprocess::{command, last_words};

/// Nobody could answer the questions of many hosts at once, and a host that has gone must be noticed.
const OPTIONS: &str = "-T -x -o BatchMode=yes -o ConnectTimeout=10 -o ServerAliveInterval=3 -o ClearAllForwardings=yes";
/// ssh's own failures have this status. Any other is the remote command's.
const SSH_FAILURE: i32 = 255;
/// How long a pilot that has been told to go gets to stop its members.
const LEAVING_TIME: Duration = Duration::from_secs(7);
/// How long ssh gets to exit, and to say why, once its output has ended.
const EXIT_TIME: Duration = Duration::from_secs(1);
const STDERR_BYTES_KEPT: usize = 4096;

/// What a pilot is told first. It comes over the connection, so the token is in no command line.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    /// Its name as a pilot.
    pub pilot: String,
    /// The host name to offer under.
    pub host: String,
    /// How many cpus to offer, if not all.
    pub cpus: Option<u32>,
    /// What to join with.
    pub token: String,
    /// How long to wait for a server that is away.
    pub patience: Duration,
}

/// The provider for one host.
pub struct Ssh(Destination);

impl Ssh {
    /// Fails if this machine has no `ssh`.
    pub fn new(destination: Destination) -> anyhow::Result<Ssh> {
        which::which("ssh").ok().context("--ssh needs ssh, which is not on PATH")?;
        Ok(Ssh(destination))
    }

    fn pilot(&self) -> String {
        format!("ssh:{}", self.0.name())
    }

    async fn serve(self, ProviderChannels { mut orders, news, rendezvous }: ProviderChannels) {
        _ = news.send(News::Ready);
        while let Some(order) = orders.recv().await {
            let Order::Start(_) = order else { continue };
            _ = news.send(News::Asked(self.pilot()));
            _ = news.send(News::Running(self.pilot()));
            let dismissal = CancellationToken::new();
            let mut connection = std::pin::pin!(self.connect(&rendezvous, &dismissal));
            tokio::select! {
                reason = &mut connection => drop(news.send(News::Ended(self.pilot(), reason))),
                // With one pilot, the next order can only be to stop it. Without an order it is left to the next server.
                order = orders.recv() => { if order.is_some() {
                    dismissal.cancel();
                    _ = tokio::time::timeout(LEAVING_TIME, connection).await;
                } }
            }
        }
    }

    /// Runs one connection to its end, and says why that came.
    async fn connect(&self, rendezvous: &Rendezvous, dismissal: &CancellationToken) -> String {
        let name = self.0.name();
        let mut ssh = command("ssh");
        ssh.args(OPTIONS.split(' ')).args(self.0.arguments()).arg("sh");
        let mut child = match ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => return format!("cannot run ssh for {name}: {error}"),
        };
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return format!("cannot talk to ssh for {name}");
        };
        let mut printed = Vec::new();
        let (talked, status) = {
            let mut listening = std::pin::pin!(keep_end(stderr, &mut printed));
            let mut talking = std::pin::pin!(self.talk(stdout, stdin, rendezvous, dismissal));
            let (talked, is_heard) = tokio::select! {
                talked = &mut talking => (talked, false),
                () = &mut listening => (talking.await, true),
            };
            if dismissal.is_cancelled() && talked.is_err() {
                return String::new();
            }
            // A master connection that ssh has put in the background keeps stderr open.
            let status = tokio::time::timeout(EXIT_TIME, child.wait()).await;
            if !is_heard && !dismissal.is_cancelled() {
                _ = tokio::time::timeout(EXIT_TIME, listening).await;
            }
            (talked, status.ok().and_then(Result::ok).and_then(|status| status.code()))
        };
        let words = Some(last_words(&printed)).filter(|words| !words.is_empty());
        match (talked, status) {
            (Ok(()), _) => {
                format!("lost {name}, and will try it again: {}", words.unwrap_or("the connection ended".into()))
            }
            (Err(error), Some(SSH_FAILURE) | None) => {
                format!("cannot reach {name}: {}", words.unwrap_or(format!("{error:#}")))
            }
            (Err(_), Some(code)) => format!("cannot run on {name}: {}", words.unwrap_or(format!("exit status {code}"))),
        }
    }

    /// It is an error if the program never ran there.
    async fn talk(
        &self,
        stdout: ChildStdout,
        mut stdin: ChildStdin,
        rendezvous: &Rendezvous,
        dismissal: &CancellationToken,
    ) -> anyhow::Result<()> {
        // Two names may lead to one machine. A worker that has another token is of no use any more.
        let identity = blake3::hash(format!("{} {}", self.pilot(), rendezvous.token).as_bytes());
        let socket_name = format!("{}-{}", rendezvous.name, &identity.to_hex()[..16]);
        let mut stdout = BufReader::new(stdout);
        let start = bootstrap::start_program(&mut stdout, &mut stdin, &socket_name);
        dismissal.run_until_cancelled(start).await.context("it is not needed any more")??;
        let briefing = Briefing {
            pilot: self.pilot(),
            host: self.0.host.clone(),
            cpus: self.0.cpus,
            token: rendezvous.token.clone(),
            patience: crate::patience(rendezvous),
        };
        stdin.write_all((serde_json::to_string(&briefing)? + "\n").as_bytes()).await?;
        tunnel::serve(tokio::io::join(stdout, stdin), rendezvous.loopback, dismissal).await;
        Ok(())
    }
}

impl Provider for Ssh {
    fn policy(&self) -> Policy {
        Policy { name: self.0.name(), max_workers: 1, idle_limit: None }
    }

    fn needs_network(&self) -> bool {
        false
    }

    fn run(self: Box<Self>, channels: ProviderChannels) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(self.serve(channels))
    }
}

/// Reads the stream to its end, and keeps the last of it.
async fn keep_end(mut stream: impl AsyncRead + Unpin, kept: &mut Vec<u8>) {
    while let Ok(1..) = stream.read_buf(kept).await {
        kept.drain(..kept.len().saturating_sub(STDERR_BYTES_KEPT));
    }
}
