//! Takes in a member's output, and streams it out, finished or live, without holding it in memory.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::{ErrorCode, Frame, MAX_FRAME_BYTES, gap_line};
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::stream::try_unfold;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::sync::{OwnedSemaphorePermit, broadcast};
use tokio::task::spawn_blocking;

use super::blobs::check_room;
use super::streams::await_match;
use super::{Context, bearer};
use crate::server::pins::JobPin;
use crate::server::service::Change;
use crate::server::{ApiError, App};
use crate::store::{Claim, Durability, Extent, Logs, MemberQuery, StoredMember};

/// However busy its job is, a follower looks no more often than this.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(25);
/// A command's own server syncs the log of a member that ran for longer than this. A shorter one can run again.
const CHEAP_TO_REPEAT: Duration = Duration::from_secs(5);
/// Followers may be many, and each that is slow keeps a few of these in memory.
const FOLLOW_FRAME_BYTES: usize = 32 << 10;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    /// From 1. By default the one that runs, or else the last.
    attempt: Option<usize>,
    /// How many bytes to skip.
    offset: u64,
    /// Stop before this position in all that the member wrote.
    end: Option<u64>,
    /// Keep sending until the attempt is over.
    follow: bool,
    /// Put before each run of bytes its position in all that the member wrote (8 bytes, big-endian) and its length (4).
    /// `offset` is then such a position, and a gap has no line to mark it.
    framed: bool,
}

pub async fn read(
    State(app): Context,
    Path((job, index, channel)): Path<(String, u32, Channel)>,
    Query(query): Query<LogQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let member = Member::new(app.find(job).await?, index);
    let pin = app.pins.pin(member.job);
    let follower = query.follow.then(|| Follower::new(&app)).transpose()?;
    let stored = look_up(&app, member).await?;
    let has_current = !stored.state.is_over() && (query.follow || stored.host.is_some());
    let newest = (stored.attempts.len() + usize::from(has_current)).max(1);
    let attempt = query.attempt.unwrap_or(newest);
    if !(1..=newest).contains(&attempt) {
        return Err(ApiError::missing(format!("there is no attempt {attempt}")));
    }
    let mut log = Log {
        app,
        member,
        channel,
        attempt,
        is_framed: query.framed,
        position: if query.framed { query.offset } else { 0 },
        to_skip: if query.framed { 0 } else { query.offset },
        end: query.end.unwrap_or(u64::MAX),
        extents: VecDeque::new(),
        is_over: false,
        follower,
        _pin: pin,
    };
    log.find_extents(stored).await?;
    // Nothing is read before the client takes it, and all ends when the client leaves. An error breaks the reply
    // off, so that the client does not take it for whole.
    let chunks = try_unfold(log, |mut log| async move {
        let chunk = log.next_chunk().await?;
        Ok::<_, ApiError>(chunk.map(|chunk| (chunk, log)))
    });
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(chunks)))
}

pub async fn look_up(app: &App, member: Member) -> Result<StoredMember, ApiError> {
    let missing = || ApiError::missing(format!("job {} has no member {}", member.job, member.index));
    stored_member(app, member).await?.ok_or_else(missing)
}

async fn stored_member(app: &App, member: Member) -> Result<Option<StoredMember>, ApiError> {
    let query = MemberQuery { from: member.index, ..MemberQuery::default() };
    app.read(move |reader| Ok(reader.members(&reader.job(member.job)?, &query, 1)?.pop())).await
}

/// The first `most` bytes that a member's last finished attempt wrote to each channel.
pub async fn output_head<const N: usize>(
    app: &App,
    member: Member,
    channels: [Channel; N],
    most: u64,
) -> Result<[Vec<u8>; N], ApiError> {
    let mut heads = [const { Vec::new() }; N];
    let Some(attempt) = stored_member(app, member).await?.and_then(|mut stored| stored.attempts.pop()) else {
        return Ok(heads);
    };
    for (head, channel) in heads.iter_mut().zip(channels) {
        *head = attempt.result.output(channel).inline().unwrap_or_default();
        if let Ok(file) = tokio::fs::File::open(app.folder.log(member, attempt.result.started, channel)).await {
            file.take(most).read_to_end(head).await?;
        }
    }
    Ok(heads)
}

/// One client's reading of one log.
struct Log {
    app: Arc<App>,
    member: Member,
    channel: Channel,
    attempt: usize,
    is_framed: bool,
    /// How many of the bytes that the member wrote come before the next one to send.
    position: u64,
    /// How many more bytes of the reply to leave out. The lines that mark gaps count too.
    to_skip: u64,
    /// The position before which to stop.
    end: u64,
    /// The parts of the log that are known to be there, and have yet to be sent.
    extents: VecDeque<Extent>,
    is_over: bool,
    follower: Option<Follower>,
    _pin: JobPin,
}

impl Log {
    async fn find_extents(&mut self, stored: StoredMember) -> Result<(), ApiError> {
        let Log { member, channel, attempt, .. } = *self;
        self.is_over = stored.state.is_over() || stored.attempts.len() >= attempt;
        let folder = self.app.folder.clone();
        let extents =
            move || Logs { folder: &folder, member }.extents(attempt, stored.attempts.get(attempt - 1), channel);
        self.extents =
            spawn_blocking(extents).await?.map_err(|error| ApiError::unreadable(member, channel, error))?.into();
        Ok(())
    }

    async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        while self.position < self.end {
            let Some(extent) = self.extents.front().cloned() else {
                let Some(follower) = self.follower.as_mut().filter(|_| !self.is_over) else { return Ok(None) };
                follower.await_change(self.member).await;
                let stored = look_up(&self.app, self.member).await?;
                self.find_extents(stored).await?;
                continue;
            };
            match self.read_from(extent).await? {
                Some(chunk) => return Ok(Some(chunk)),
                None => _ = self.extents.pop_front(),
            }
        }
        Ok(None)
    }

    /// `None` if the extent has nothing more to send.
    async fn read_from(&mut self, extent: Extent) -> Result<Option<Vec<u8>>, ApiError> {
        let gap = extent.start.saturating_sub(self.position);
        let line = if gap > 0 && !self.is_framed { gap_line(gap).into_bytes() } else { Vec::new() };
        let line_skipped = self.to_skip.min(line.len() as u64);
        let position = self.position.max(extent.start).saturating_add(self.to_skip - line_skipped);
        if position >= extent.end.min(self.end) {
            self.to_skip = if self.to_skip > 0 { position.saturating_sub(extent.end) } else { 0 };
            self.position = self.position.max(extent.end);
            return Ok(None);
        }
        let most = if self.follower.is_some() { FOLLOW_FRAME_BYTES } else { MAX_FRAME_BYTES };
        let most = (self.end - position).min(most as u64) as usize;
        let bytes = match spawn_blocking(move || extent.read(position, most)).await? {
            // The tail has moved on, or has joined the finished log.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.is_over => return Ok(None),
            other => other?,
        };
        self.position = position + bytes.len() as u64;
        self.to_skip = 0;
        if self.is_framed {
            return Ok(Some(Frame { position, bytes }.encode()));
        }
        Ok(Some([&line[line_skipped as usize..], &bytes].concat()))
    }
}

/// Hears of all that may make a log longer, or end it.
struct Follower {
    changes: broadcast::Receiver<Change>,
    appends: broadcast::Receiver<Member>,
    _slot: OwnedSemaphorePermit,
}

impl Follower {
    fn new(app: &App) -> Result<Follower, ApiError> {
        Ok(Follower {
            changes: app.changes.subscribe(),
            appends: app.streams.appends.subscribe(),
            _slot: app.streams.slot()?,
        })
    }

    async fn await_change(&mut self, member: Member) {
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        tokio::select! {
            () = await_match(&mut self.changes, |change| change.job == member.job) => {}
            () = await_match(&mut self.appends, |appended| *appended == member) => {}
        }
        self.changes = self.changes.resubscribe();
        self.appends = self.appends.resubscribe();
    }
}

/// Where the bytes that an executor sends belong in their log.
#[derive(Deserialize)]
pub struct Chunk {
    offset: u64,
    /// How much is kept of the start of the log, and of its end.
    half: Option<u64>,
    /// It is past the head of a log that is not yet whole.
    #[serde(default)]
    tail: bool,
    #[serde(default)]
    last: bool,
    /// There was no room for the rest, so it will never come.
    #[serde(default)]
    abandon: bool,
}

/// Stores a part of a log. Safe to repeat. The last chunk is stored before the result that refers to it can be sent.
///
/// The server's own executor writes the file itself, and sends chunks without bytes to say how far it has come.
pub async fn append(
    State(app): Context,
    Path((job, index, started, channel)): Path<(JobId, u32, Time, Channel)>,
    Query(chunk): Query<Chunk>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Result<(), ApiError> {
    let member = Member::new(job, index);
    let claim = Claim { started, half: chunk.half.unwrap_or(u64::MAX) };
    let begins_live_log = chunk.offset == 0 && !chunk.last && !chunk.abandon;
    let attempt = match app.keys.verify(bearer(&headers)).filter(|_| begins_live_log) {
        Some(executor) => app.read(move |reader| reader.running_attempt(member, executor, started)).await?,
        None => None,
    };
    let write = move || {
        let logs = Logs { folder: &app.folder, member };
        if chunk.abandon {
            return Ok(logs.abandon(started, channel)?);
        }
        check_room(&app.folder, bytes.len() as u64)?;
        if let Some(attempt) = attempt {
            logs.claim(attempt, claim)?;
        }
        if chunk.tail {
            logs.write_tail(claim, channel, chunk.offset, &bytes)?;
        } else if !logs.write(started, channel, chunk.offset, &bytes, chunk.last)? {
            let message = format!("the server has lost part of the {channel} that it was sent");
            return Err(ApiError::new(ErrorCode::Conflict, message));
        }
        // A value has no reader that would check it against its checksum.
        let is_precious = channel == Channel::Value || Time::now() - started > CHEAP_TO_REPEAT;
        let must_sync = app.durability == Durability::Synced || (app.durability == Durability::Lazy && is_precious);
        if chunk.last && must_sync {
            logs.sync(started, channel)?;
        }
        _ = app.streams.appends.send(member);
        Ok(())
    };
    spawn_blocking(write).await?
}
