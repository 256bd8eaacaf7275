//! Streams a member's output, finished or live, without holding it in memory.

use std::io::{self, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncSeekExt;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::ReaderStream;

use super::Context;
use crate::server::{App, Refusal};
use crate::store::{MemberQuery, StoredMember};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    /// From 1. By default the one that runs, or else the last.
    attempt: Option<usize>,
    /// How many bytes to skip.
    offset: u64,
    /// Keep sending until the attempt is over.
    follow: bool,
}

pub async fn read(
    State(app): Context,
    Path((job, index, channel)): Path<(String, u32, Channel)>,
    Query(query): Query<LogQuery>,
) -> Result<impl IntoResponse, Refusal> {
    let member = Member(app.find(job).await?, index);
    let stored = look_up(&app, member).await?;
    let has_current = !stored.state.is_over() && (query.follow || stored.host.is_some());
    let newest = stored.attempts.len() + usize::from(has_current);
    let attempt = query.attempt.unwrap_or(newest.max(1));
    if !(1..=newest.max(1)).contains(&attempt) {
        return Err(Refusal::missing(format!("there is no attempt {attempt}")));
    }
    let (out, stream) = mpsc::channel(4);
    let log = Log { app, member, channel, attempt, sent: query.offset, out: out.clone() };
    tokio::spawn(async move {
        // Breaks the reply off, so that the client does not take it for whole.
        if let Err(refusal) = log.send(stored, query.follow).await {
            _ = out.send(Err(io::Error::other(refusal.1))).await;
        }
    });
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(ReceiverStream::new(stream))))
}

pub async fn look_up(app: &App, Member(job, index): Member) -> Result<StoredMember, Refusal> {
    let found = app.read(move |reader| {
        reader.members(&reader.job(job)?, &MemberQuery { from: index, ..MemberQuery::default() }, 1)
    });
    found.await?.pop().ok_or_else(|| Refusal::missing(format!("job {job} has no member {index}")))
}

struct Log {
    app: Arc<App>,
    member: Member,
    channel: Channel,
    attempt: usize,
    sent: u64,
    out: mpsc::Sender<io::Result<Bytes>>,
}

impl Log {
    async fn send(mut self, mut stored: StoredMember, follow: bool) -> Result<(), Refusal> {
        loop {
            if let Some(attempt) = stored.attempts.get(self.attempt - 1) {
                match attempt.result.output(self.channel).inline() {
                    Some(bytes) => _ = self.out.send(Ok(bytes.into_iter().skip(self.sent as usize).collect())).await,
                    None => {
                        self.send_file(self.app.folder.log(self.member, attempt.result.started, self.channel)).await?
                    }
                }
                return Ok(());
            }
            if let Some(live) = self.live_file(&stored) {
                self.send_file(live).await?;
            }
            if !follow || stored.state.is_over() || self.out.is_closed() {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            stored = look_up(&self.app, self.member).await?;
        }
    }

    /// The file that has grown since the last attempt was recorded.
    fn live_file(&self, stored: &StoredMember) -> Option<PathBuf> {
        let since =
            SystemTime::UNIX_EPOCH + (stored.attempts.last().map_or(Time(0), |attempt| attempt.recorded) - Time(0));
        let files = self.app.folder.logs(self.member).read_dir().ok()?.flatten().map(|entry| entry.path());
        let files = files.filter(|path| path.extension().is_some_and(|ending| *ending == *self.channel.to_string()));
        files
            .filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)))
            .filter(|(at, _)| *at > since)
            .max()
            .map(|(_, path)| path)
    }

    async fn send_file(&mut self, path: PathBuf) -> io::Result<()> {
        let mut file = tokio::fs::File::open(path).await?;
        file.seek(SeekFrom::Start(self.sent)).await?;
        let mut chunks = ReaderStream::with_capacity(file, super::blobs::CHUNK_BYTES);
        while let Some(chunk) = chunks.next().await.transpose()? {
            self.sent += chunk.len() as u64;
            self.out.send(Ok(chunk)).await.map_err(io::Error::other)?;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
pub struct Chunk {
    offset: u64,
    last: bool,
}

/// Safe to repeat. The last chunk is on disk before the result that refers to it can be sent.
pub async fn append(
    State(app): Context,
    Path((job, index, started, channel)): Path<(JobId, u32, Time, Channel)>,
    Query(chunk): Query<Chunk>,
    bytes: Bytes,
) -> Result<(), Refusal> {
    let append = move || {
        let (member, folder) = (Member(job, index), &app.folder);
        std::fs::create_dir_all(folder.logs(member))?;
        let path = folder.log(member, started, channel);
        let file = std::fs::File::options().create(true).truncate(false).write(true).open(&path)?;
        if file.metadata()?.len() < chunk.offset {
            return Err(Refusal(
                StatusCode::CONFLICT,
                format!("the server has lost part of the {channel} that it was sent"),
            ));
        }
        file.write_all_at(&bytes, chunk.offset)?;
        if chunk.last {
            file.sync_data()?;
            folder.sync_name(&path)?;
        }
        Ok(())
    };
    tokio::task::spawn_blocking(append).await?
}
