//! Sends a caller what its calls print: as their logs grow, and the rest before their results.

use std::collections::BTreeMap;

use anagrammer_proto::api::{MAX_FRAME_BYTES, gap_line};
use anagrammer_proto::call::Value;
use anagrammer_proto::command::{Channel, CommandResult};
use anagrammer_proto::job::{Json, Member};
use anagrammer_proto::pool::ToCaller;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::spawn_blocking;

use crate::server::api::logs::look_up;
use crate::server::{ApiError, App};
use crate::store::{Logs, StoredMember};

const CHANNELS: [Channel; 2] = [Channel::Stdout, Channel::Stderr];

pub struct Prints<'a> {
    app: &'a App,
    caller: &'a UnboundedSender<ToCaller>,
    /// Only for the calls of which something was sent before their results.
    sent: BTreeMap<Member, Position>,
}

/// How far a call's logs have been sent.
#[derive(Clone, Copy, Default)]
struct Position {
    /// How many attempts have been sent whole.
    attempts: usize,
    /// Of the next one's stdout and stderr.
    bytes: [u64; 2],
}

impl<'a> Prints<'a> {
    pub fn new(app: &'a App, caller: &'a UnboundedSender<ToCaller>) -> Prints<'a> {
        Prints { app, caller, sent: BTreeMap::new() }
    }

    /// A log has grown. The call may be over by now, and all of it is then sent with its result, or has been.
    pub async fn on_growth(&mut self, member: Member) -> Result<(), ApiError> {
        let stored = look_up(self.app, member).await?;
        if stored.state.is_over() { Ok(()) } else { self.send_logs(member, stored).await }
    }

    /// An attempt has ended, and the call is to run again.
    pub async fn on_setback(&mut self, member: Member, report: &Json) -> Result<(), ApiError> {
        if has_output(report) { self.send_logs(member, look_up(self.app, member).await?).await } else { Ok(()) }
    }

    pub async fn on_result(&mut self, member: Member, report: &Json) -> Result<(), ApiError> {
        if !self.sent.contains_key(&member) && self.send_inline(member, report) {
            return Ok(());
        }
        self.send_logs(member, look_up(self.app, member).await?).await?;
        self.sent.remove(&member);
        Ok(())
    }

    /// Says whether all that the call printed was in its report.
    fn send_inline(&self, member: Member, report: &Json) -> bool {
        if !has_output(report) {
            return true;
        }
        let result = CommandResult::from_report(report);
        let [Some(stdout), Some(stderr)] = CHANNELS.map(|channel| result.output(channel).inline()) else {
            return false;
        };
        for (channel, bytes) in CHANNELS.into_iter().zip([stdout, stderr]) {
            send(self.caller, member, channel, bytes);
        }
        true
    }

    async fn send_logs(&mut self, member: Member, stored: StoredMember) -> Result<(), ApiError> {
        let mut position = self.sent.get(&member).copied().unwrap_or_default();
        let folder = self.app.folder.clone();
        let caller = self.caller.clone();
        let read = move || {
            let logs = Logs { folder: &folder, member };
            // The last round is for the attempt that runs, if one does.
            for attempt in position.attempts..=stored.attempts.len() {
                for (channel, sent) in CHANNELS.into_iter().zip(&mut position.bytes) {
                    // A log that cannot be read is no reason to withhold a result.
                    for extent in logs.extents(attempt + 1, stored.attempts.get(attempt), channel).unwrap_or_default() {
                        if *sent < extent.start {
                            send(&caller, member, channel, gap_line(extent.start - *sent).into_bytes());
                            *sent = extent.start;
                        }
                        while *sent < extent.end
                            && let Ok(bytes) = extent.read(*sent, MAX_FRAME_BYTES)
                        {
                            *sent += bytes.len() as u64;
                            send(&caller, member, channel, bytes);
                        }
                    }
                }
                if attempt < stored.attempts.len() {
                    position = Position { attempts: attempt + 1, bytes: [0; 2] };
                }
            }
            position
        };
        self.sent.insert(member, spawn_blocking(read).await?);
        Ok(())
    }
}

fn send(caller: &UnboundedSender<ToCaller>, member: Member, channel: Channel, bytes: Vec<u8>) {
    if !bytes.is_empty() {
        _ = caller.send(ToCaller::Printed(member, channel, Value::Bytes(bytes.into())));
    }
}

/// Most calls print nothing, and their reports need not be parsed.
fn has_output(report: &Json) -> bool {
    report.text().contains("\"std")
}
