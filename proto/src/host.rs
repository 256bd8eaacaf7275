//! What the scheduler and a host without Mesos say to each other. This machine is such a host, and so is a worker.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::api::Account;
use crate::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use crate::resources::Resources;

/// A worker's HTTP connection is upgraded to this protocol: lines of JSON, with blank ones as heartbeats.
pub const UPGRADE: &str = "anagrammer-worker/2";
/// The same for an executor on Mesos that connects by itself. Its lines are its stream's envelopes.
pub const STREAM_UPGRADE: &str = "anagrammer-stream/1";
const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE_LIMIT: Duration = Duration::from_secs(15);
const MAX_LINE_BYTES: u64 = 256 << 20;

/// The first message on every connection. It makes up for whatever the last one lost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hello {
    /// The same for as long as the host's process lives.
    pub instance: String,
    pub host: String,
    pub capacity: Resources,
    pub attributes: BTreeMap<String, String>,
    pub account: Account,
    /// Whether it has the same folders as the server, though it may be another machine or user.
    pub shares_folders: bool,
    /// Where this host reaches the scheduler.
    pub url: String,
    pub executors: Vec<ExecutorId>,
    pub leases: Vec<LeaseId>,
    /// Grants come in order, so no later one has arrived.
    pub last_grant: Option<LeaseId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToHost {
    /// A grant starts the executor if need be.
    Deliver(ExecutorId, ToExecutor),
    Shutdown(ExecutorId),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromHost {
    Hello(Hello),
    Message(ExecutorId, FromExecutor),
    Exited(ExecutorId, String),
}

/// Sends `outgoing` and hands over what comes in, until either ends or the other side falls silent.
pub async fn converse<In: DeserializeOwned, Out: Serialize>(
    socket: impl AsyncRead + AsyncWrite,
    outgoing: &mut UnboundedReceiver<Out>,
    mut incoming: impl FnMut(In),
) -> std::io::Result<()> {
    let (reader, mut writer) = tokio::io::split(socket);
    let read = async {
        let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
        loop {
            line.clear();
            tokio::time::timeout(SILENCE_LIMIT, (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line))
                .await??;
            match line.as_slice() {
                b"" => return Err(std::io::Error::other("the connection was closed")),
                b"\n" => {}
                line => incoming(serde_json::from_slice(line)?),
            }
        }
    };
    let write = async {
        loop {
            let mut line = match tokio::time::timeout(HEARTBEAT, outgoing.recv()).await {
                Ok(Some(message)) => serde_json::to_vec(&message)?,
                Ok(None) => return Ok(()),
                Err(_) => Vec::new(),
            };
            line.push(b'\n');
            writer.write_all(&line).await?;
        }
    };
    tokio::select! { ended = read => ended, ended = write => ended }
}
