//! Keeps the server from pruning the jobs that this client still needs, by a request that stays open.

use std::io::Read;

use anagrammer_http::rest;
use anagrammer_proto::job::JobId;

use crate::Client;

#[derive(Default)]
pub(crate) struct Holds {
    /// Each from its first id to its last.
    ranges: Vec<(JobId, JobId)>,
    reply: Option<Box<dyn Read + Send>>,
    /// The server has been away since the request was made.
    is_lapsed: bool,
}

impl Client {
    /// Keeps these jobs from being pruned for as long as this client lives.
    ///
    /// A failure is not reported: it matters only if a job is then pruned, and the call that misses the job says so.
    pub fn hold(&self, ids: &[JobId]) {
        let mut holds = self.holds.lock();
        for id in ids {
            match holds.ranges.last_mut() {
                Some((first, last)) if first.0 <= id.0 && id.0 <= last.0.saturating_add(1) => *last = (*last).max(*id),
                _ => holds.ranges.push((*id, *id)),
            }
        }
        self.send_hold(&mut holds);
    }

    /// The server may have restarted, and so have forgotten the hold.
    pub(crate) fn note_lapsed_hold(&self) {
        self.holds.lock().is_lapsed = true;
    }

    pub(crate) fn renew_lapsed_hold(&self) {
        let mut holds = self.holds.lock();
        if holds.is_lapsed {
            self.send_hold(&mut holds);
        }
    }

    fn send_hold(&self, holds: &mut Holds) {
        if holds.ranges.is_empty() {
            return;
        }
        let body = serde_json::to_vec(&holds.ranges).unwrap_or_default();
        let reply = self.rest().request("POST", "/holds", &body);
        holds.is_lapsed = matches!(reply, Err(rest::Error::Unreachable { .. }));
        if let Ok(reply) = reply {
            holds.reply = Some(reply);
        }
    }
}
