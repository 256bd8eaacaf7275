//! Follows each pilot from its order to its end, and learns from what goes wrong.

use std::time::Duration;

use anagrammer_proto::time::Time;

use super::{FIRST_PAUSE, Output, Request, Scaler, State, too_small};
use crate::core::{Need, PilotHost};
use crate::pilots::Refusal;

/// A pilot that has no work while members wait is of no use to them. It goes after this long, to make room.
const USELESS_LIMIT: Duration = Duration::from_secs(2);
/// How long a pilot has from its start until it must have connected.
const START_LIMIT: Duration = Duration::from_secs(300);
/// After so many failures in a row, a provider counts as broken.
const MAX_FAILURES: u32 = 3;
/// The same for a standing pilot that has worked before. That is long enough for its host to reboot.
const MAX_FAILURES_AFTER_WORK: u32 = 12;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The pause while a provider is broken whose pilots cost something.
const BROKEN_PAUSE: Duration = Duration::from_secs(600);

impl Scaler {
    pub(super) fn see_connected(&mut self, host: &PilotHost, needs: &[Need], now: Time) {
        let Some(pilot) = self.pilots.get_mut(&host.pilot) else { return };
        let is_new = pilot.is_coming();
        let had_worked = matches!(pilot.state, State::Connected { has_worked: true, .. });
        pilot.state = State::Connected { is_busy: host.is_busy, has_worked: had_worked || host.is_busy };
        if is_new || host.is_busy {
            pilot.since = now;
        }
        let idle_time = now - pilot.since;
        let request = pilot.request;
        if is_new && let Some(request) = request {
            self.learn_from(host, request, now);
        }
        if (host.is_busy && !had_worked) || (is_new && self.is_standing()) {
            self.failures = 0;
            self.trouble = None;
            self.paused_until = self.paused_until.min(now);
        }

        let Some(idle_limit) = self.policy.idle_limit.filter(|_| !host.is_busy) else { return };
        let is_refused_by = |need: &Need| {
            host.size.is_some_and(|size| need.each.fits_in(size)) && self.obstacle_for_pilots(need).is_none()
        };
        // A need that has only just come may be about to get this very pilot.
        let is_useless = self.needed_since.is_some_and(|since| idle_time.min(now - since) >= USELESS_LIMIT);
        let has_failed = is_useless && !had_worked && request.is_some() && needs.iter().any(is_refused_by);
        if host.is_leaving {
            self.stop(host.pilot.clone());
            if has_failed {
                self.on_failure("a new worker took no work, as its host is drained or in trouble".into(), now);
            }
        } else if idle_time >= idle_limit || is_useless {
            // It is stopped only once the core has agreed, as that may be handing it a member at this moment.
            self.outputs.push_back(Output::Retire(host.agent.clone()));
        }
    }

    fn learn_from(&mut self, host: &PilotHost, Request { each, members }: Request, now: Time) {
        let Some(size) = host.size else { return };
        self.size = Some(size);
        self.lifetime = self.lifetime.max(host.lifetime);
        if !each.fits_in(size) {
            self.shapes.block(each, too_small(&self.policy.name, size, each), now);
        } else if !self.is_standing() {
            self.shapes.note_granted(each, members, size, now);
        }
    }

    pub(super) fn see_missing(&mut self, name: String, now: Time) {
        let pilot = &self.pilots[&name];
        match pilot.state {
            // The core has given it up.
            State::Connected { .. } => _ = self.stop(name),
            State::Starting if now - pilot.since >= START_LIMIT => {
                let reason = format!("{name} has not connected within {} s", START_LIMIT.as_secs());
                self.stop(name);
                self.on_failure(reason, now);
            }
            State::Starting | State::Pending(_) => {}
        }
    }

    pub(super) fn on_order_refused(&mut self, refusal: Refusal, now: Time) {
        let request = self.ordered.take();
        let is_as_large =
            |taken: Request| request.is_some_and(|own| own.each == taken.each && own.members <= taken.members);
        let has_been_taken = self.pilots.values().filter_map(|pilot| pilot.request).any(is_as_large);
        match refusal {
            // So it is not the size. A site may limit how many jobs a user has.
            Refusal::AtThisSize(reason) if has_been_taken => self.on_refusal(request, Refusal::ForNow(reason), now),
            other => self.on_refusal(request, other, now),
        }
    }

    pub(super) fn on_refusal(&mut self, request: Option<Request>, refusal: Refusal, now: Time) {
        match (refusal, request) {
            (Refusal::ForNow(reason), _) => {
                self.warn(reason);
                self.paused_until = now + LONGEST_PAUSE / 3;
            }
            (Refusal::AtThisSize(reason), Some(Request { each, members })) => {
                self.shapes.shrink(each, members, reason, now);
            }
            (Refusal::Outright(reason), Some(Request { each, .. })) => self.shapes.block(each, reason, now),
            (_, None) => {}
        }
    }

    pub(super) fn on_failure(&mut self, reason: String, now: Time) {
        self.warn(reason);
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_PAUSE);
        self.failures += 1;
        self.paused_until = now + if self.is_broken() && !self.is_standing() { BROKEN_PAUSE } else { pause };
    }

    /// Only the first of a series is told. The last is kept for those who ask.
    pub(super) fn warn(&mut self, reason: String) {
        if self.trouble.replace(reason.clone()).is_none() {
            self.outputs.push_back(Output::Warn(reason));
        }
    }

    pub(super) fn is_broken(&self) -> bool {
        let has_stood = self.is_standing() && self.size.is_some();
        self.failures >= if has_stood { MAX_FAILURES_AFTER_WORK } else { MAX_FAILURES }
    }
}
