//! A part of a member's log for people to read: its end, an earlier page, or the lines that have some text.

use std::io;

use anagrammer_proto::api::gap_line;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::Member;
use axum::Json;
use axum::extract::{Path, Query, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::logs::look_up;
use super::{Context, Reply};
use crate::server::ApiError;
use crate::server::terminal::{self, Run};
use crate::store::{Extent, Logs};

const PAGE_BYTES: u64 = 64 << 10;
const PAGE_LINES: usize = 1000;
/// One search reads no more than this. The next can go on from there.
const SEARCH_BYTES: u64 = 256 << 20;
const SEARCH_STEP_BYTES: u64 = 1 << 20;
/// Of a longer line that matches, only the part around the match is given.
const MATCH_BYTES: usize = 1000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScreenQuery {
    /// From 1. By default the one that runs, or else the last.
    attempt: Option<usize>,
    /// End the page at this position in all that the member wrote, and not at the log's end.
    before: Option<u64>,
    /// Only the lines that contain this, in upper or lower case.
    search: Option<String>,
    /// Leave `runs` out if the log still has this many bytes.
    known: Option<u64>,
}

/// One page of a log.
#[derive(Serialize, JsonSchema)]
pub struct Screen {
    /// How many bytes the member has written, as far as the server knows.
    bytes: u64,
    /// How many of them were not kept.
    dropped: u64,
    /// The `before` that gives the page before this one, or 0 if there is none.
    start: u64,
    /// The page as a terminal shows it.
    runs: Option<Vec<Run>>,
}

pub async fn show(
    State(app): Context,
    Path((job, index, channel)): Path<(String, u32, Channel)>,
    Query(query): Query<ScreenQuery>,
) -> Reply<Screen> {
    let member = Member::new(app.find(job).await?, index);
    let stored = look_up(&app, member).await?;
    let attempt = query.attempt.unwrap_or(stored.attempts.len() + usize::from(stored.host.is_some())).max(1);
    let read = move || {
        let extents =
            Logs { folder: &app.folder, member }.extents(attempt, stored.attempts.get(attempt - 1), channel)?;
        let bytes = extents.last().map_or(0, |extent| extent.end);
        let dropped = bytes.saturating_sub(extents.iter().map(|extent| extent.end - extent.start).sum());
        if query.known == Some(bytes) {
            return Ok(Screen { bytes, dropped, start: 0, runs: None });
        }
        let end = query.before.unwrap_or(bytes).min(bytes);
        let (start, text) = match query.search.filter(|text| !text.is_empty()) {
            Some(text) => search(&extents, end, &text)?,
            None => page(&extents, end, Limits { bytes: PAGE_BYTES, lines: PAGE_LINES, counts_returns: false })?,
        };
        Ok(Screen { bytes, dropped, start, runs: Some(terminal::render(&text)) })
    };
    let screen = tokio::task::spawn_blocking(read).await?;
    screen.map(Json).map_err(|error| ApiError::unreadable(member, channel, error))
}

/// The most that a page may have.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    pub lines: usize,
    /// Whether each state of a progress bar is a line, as it is for a search.
    pub counts_returns: bool,
}

/// The last lines before `end`, and where they start. A page never reaches across a gap, but names one that it follows.
pub fn page(extents: &[Extent], end: u64, limits: Limits) -> io::Result<(u64, String)> {
    let mut start = end;
    let mut bytes = Vec::new();
    let mut gap = 0;
    for extent in extents.iter().rev().filter(|extent| extent.start < end.min(extent.end)) {
        if extent.end < start && !bytes.is_empty() {
            gap = start - extent.end;
            break;
        }
        let to = extent.end.min(start);
        start = extent.start.max(to.saturating_sub(limits.bytes - bytes.len() as u64));
        bytes.splice(..0, extent.read(start, (to - start) as usize)?);
        if start > extent.start {
            break;
        }
    }

    // It starts with a whole line, if it has one. A line that `\r` ends is whole too.
    let inner = &bytes[..bytes.len().saturating_sub(1)];
    let after_most_lines = line_ends(inner, limits.counts_returns).nth(limits.lines - 1);
    let after_cut_line = || memchr::memchr2(b'\n', b'\r', inner).filter(|_| start > 0 && gap == 0);
    let skipped = match after_most_lines.or_else(after_cut_line) {
        Some(at) => at + 1,
        None => bytes.iter().take(3).take_while(|byte| start > 0 && is_continuation(**byte)).count(),
    };
    // The rest of a letter may be on its way.
    let unfinished = bytes[skipped..].utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let text = String::from_utf8_lossy(&bytes[skipped..bytes.len() - unfinished]);
    if gap > 0 && after_most_lines.is_none() {
        return Ok((start, format!("{}{text}", gap_line(gap).trim_start())));
    }
    Ok((start + skipped as u64, text.into()))
}

/// From the last to the first.
fn line_ends(bytes: &[u8], counts_returns: bool) -> impl Iterator<Item = usize> {
    memchr::memrchr2_iter(b'\n', if counts_returns { b'\r' } else { b'\n' }, bytes)
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// The last lines before `end` that have the text, and where the search has got to.
fn search(extents: &[Extent], end: u64, text: &str) -> io::Result<(u64, String)> {
    let wanted = text.to_lowercase();
    let limits = Limits { bytes: SEARCH_STEP_BYTES, lines: usize::MAX, counts_returns: true };
    let mut found = Vec::new();
    let mut start = end;
    let mut searched = 0;
    while start > 0 && found.len() < PAGE_LINES && searched < SEARCH_BYTES {
        let without_escapes = |(from, lines): (u64, String)| (from, anstream::adapter::strip_str(&lines).to_string());
        let (mut from, mut lines) = page(extents, start, limits).map(without_escapes)?;
        searched += start - from;
        if lines.to_lowercase().contains(&wanted) {
            let room = PAGE_LINES - found.len();
            // A page must not end among lines that it leaves out, so with too many it takes a smaller step.
            if matches(&lines, &wanted).count() > room {
                (from, lines) = page(extents, start, Limits { lines: room + 1, ..limits }).map(without_escapes)?;
            }
            found.extend(matches(&lines, &wanted));
        }
        start = if from < start { from } else { 0 };
    }
    found.reverse();
    Ok((start, found.join("\n")))
}

/// From the last to the first.
fn matches<'a>(lines: &'a str, wanted: &'a str) -> impl Iterator<Item = String> + 'a {
    lines.rsplit(['\n', '\r']).filter_map(move |line| {
        let at = line.to_lowercase().find(wanted)?;
        let from = line.floor_char_boundary(at.saturating_sub(MATCH_BYTES / 2));
        let to = line.ceil_char_boundary(from + MATCH_BYTES);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        Some(format!("{}{}{}", mark(from > 0), &line[from..to], mark(to < line.len())))
    })
}
