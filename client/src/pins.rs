//! Keeps the server from pruning the jobs that this client still needs, by a request that stays open.

use std::io::Read;

use anagrammer_http::rest;
use anagrammer_proto::job::JobId;

use crate::Client;

#[derive(Default)]
pub(crate) struct Pins {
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
    pub fn pin(&self, ids: &[JobId]) {
        let mut pins = self.pins.lock();
        for id in ids {
            match pins.ranges.last_mut() {
                Some((first, last)) if first.0 <= id.0 && id.0 <= last.0.saturating_add(1) => *last = (*last).max(*id),
                _ => pins.ranges.push((*id, *id)),
            }
        }
        self.send_pin(&mut pins);
    }

    /// The server may have restarted, and so have forgotten the pin.
    pub(crate) fn note_lapsed_pin(&self) {
        self.pins.lock().is_lapsed = true;
    }

    pub(crate) fn renew_lapsed_pin(&self) {
        let mut pins = self.pins.lock();
        if pins.is_lapsed {
            self.send_pin(&mut pins);
        }
    }

    fn send_pin(&self, pins: &mut Pins) {
        if pins.ranges.is_empty() {
            return;
        }
        let body = serde_json::to_vec(&pins.ranges).unwrap_or_default();
        let reply = self.rest().request("POST", "/pins", &body);
        pins.is_lapsed = matches!(reply, Err(rest::Error::Unreachable { .. }));
        if let Ok(reply) = reply {
            pins.reply = Some(reply);
        }
    }
}
