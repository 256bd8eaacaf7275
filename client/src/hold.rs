//! Keeps the server from pruning the jobs that this client still needs, by a request that stays open.

use std::io::Read;

use anagrammer_http::rest;
use anagrammer_proto::job::JobId;

use crate::Client;

#[derive(Default)]
pub(crate) struct Held {
    /// Each from its first id to its last.
    ranges: Vec<(JobId, JobId)>,
    reply: Option<Box<dyn Read + Send>>,
    /// The server has been away since the request was made.
    pub is_lapsed: bool,
}

impl Client {
    /// Keeps these jobs from being pruned for as long as this client lives.
    ///
    /// A failure is not reported: it matters only if a job is then pruned, and the call that misses the job says so.
    pub fn hold(&self, ids: &[JobId]) {
        let mut held = self.held.lock();
        for id in ids {
            match held.ranges.last_mut() {
                Some((first, last)) if (first.0..=last.0.saturating_add(1)).contains(&id.0) => *last = (*last).max(*id),
                _ => held.ranges.push((*id, *id)),
            }
        }
        self.send_hold(&mut held);
    }

    pub(crate) fn renew_lapsed_hold(&self) {
        let mut held = self.held.lock();
        if held.is_lapsed {
            self.send_hold(&mut held);
        }
    }

    fn send_hold(&self, held: &mut Held) {
        if held.ranges.is_empty() {
            return;
        }
        let body = serde_json::to_vec(&held.ranges).unwrap_or_default();
        let reply = self.rest().request("POST", "/holds", &body);
        held.is_lapsed = matches!(reply, Err(rest::Error::Unreachable { .. }));
        if let Ok(reply) = reply {
            held.reply = Some(reply);
        }
    }
}
