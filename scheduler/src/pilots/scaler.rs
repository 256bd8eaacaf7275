//! Decides when one provider starts and stops pilots. A pure state machine.
//!
//! ```text
//! ordered ─▶ Pending ─▶ Starting ─▶ Connected ─▶ retired ─▶ stopped
//! ```
//!
//! The members that wait in the core are those that no connected pilot takes. So the scaler weighs them only against
//! the pilots that are still **coming**: it orders another while those are too few, and stops those that are too many.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

use super::shapes::Shapes;
use super::{News, Order, Policy, Refusal};
use crate::core::{AgentId, Need, PilotHost};

/// The most pilots that are coming at once. As many again may be for members that none of those would help.
const MAX_COMING: usize = 3;
/// A request keeps its place in the cluster's queue for this long without a need, as between a workflow's steps.
const UNNEEDED_LIMIT: Duration = Duration::from_secs(5);
/// A pilot that has no work while members wait is of no use to them. It goes after this long, to make room.
const USELESS_LIMIT: Duration = Duration::from_secs(2);
/// How long a pilot has from its start until it must have connected.
const START_LIMIT: Duration = Duration::from_secs(300);
/// After so many failures in a row, a provider counts as broken.
const MAX_FAILURES: u32 = 3;
/// The same for a standing pilot that has worked before. That is long enough for its host to reboot.
const MAX_FAILURES_AFTER_WORK: u32 = 12;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The pause while a provider is broken whose pilots cost something.
const BROKEN_PAUSE: Duration = Duration::from_secs(600);

/// What the scaler asks its driver to do.
#[derive(Debug, PartialEq)]
pub enum Output {
    /// Pass this on to the provider.
    Order(Order),
    /// Have the core give this pilot no more work.
    Retire(AgentId),
    /// Tell the user this.
    Warn(String),
}

enum State {
    /// In its cluster's queue, for this reason if one is known.
    Pending(Option<String>),
    Starting,
    Connected {
        is_busy: bool,
        has_worked: bool,
    },
}

/// What a pilot was ordered for.
#[derive(Clone, Copy)]
struct Request {
    each: Resources,
    members: u64,
}

struct Pilot {
    state: State,
    /// `None` for one that an earlier server has ordered.
    request: Option<Request>,
    /// When it was last needed, if it is pending; when it began, if it is starting; and otherwise when it was last busy.
    since: Time,
}

impl Pilot {
    fn is_coming(&self) -> bool {
        !matches!(self.state, State::Connected { .. })
    }
}

/// Why a need gets no pilot.
pub(super) struct Obstacle {
    pub reason: String,
    /// Whether the job itself is at fault, so that no waiting helps.
    pub is_final: bool,
}

/// One provider's pilots. Give it the provider's [news](Self::hear) as that comes, and let it [observe](Self::observe) the
/// core several times a second. After each, [`Self::poll`] it until it gives `None`.
pub struct Scaler {
    policy: Policy,
    is_ready: bool,
    pilots: BTreeMap<String, Pilot>,
    /// The order that has yet to be answered. There is one at a time.
    ordered: Option<Request>,
    shapes: Shapes,
    /// The longest time limit of the pilots that have come, and the size of the last.
    lifetime: Option<Duration>,
    size: Option<Resources>,
    /// How many pilots in a row have failed.
    failures: u32,
    /// What last went wrong, until something goes right.
    trouble: Option<String>,
    paused_until: Time,
    outputs: VecDeque<Output>,
}

impl Scaler {
    /// One that knows of no pilot.
    pub fn new(policy: Policy) -> Scaler {
        Scaler {
            policy,
            is_ready: false,
            pilots: BTreeMap::new(),
            ordered: None,
            shapes: Shapes::default(),
            lifetime: None,
            size: None,
            failures: 0,
            trouble: None,
            paused_until: Time::default(),
            outputs: VecDeque::new(),
        }
    }

    /// The next thing to do, if any.
    pub fn poll(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// Takes what the provider says. A pilot that is not known is taken over.
    pub fn hear(&mut self, news: News, now: Time) {
        let new_pilot = |request| Pilot { state: State::Pending(None), request, since: now };
        match news {
            News::Ready => self.is_ready = true,
            News::Asked(name) => _ = self.pilots.insert(name, new_pilot(self.ordered.take())),
            News::Refused(refusal) => {
                let request = self.ordered.take();
                self.on_refusal(request, refusal, now);
            }
            News::Pending(name, reason) => {
                let pilot = self.pilots.entry(name).or_insert(new_pilot(None));
                if pilot.is_coming() {
                    pilot.state = State::Pending(Some(reason));
                }
            }
            News::Stuck(name, refusal) => {
                let request = self.stop(name).and_then(|pilot| pilot.request);
                self.on_refusal(request, refusal, now);
            }
            News::Running(name) => {
                let pilot = self.pilots.entry(name).or_insert(new_pilot(None));
                if let State::Pending(_) = pilot.state {
                    pilot.state = State::Starting;
                    pilot.since = now;
                }
            }
            News::Ended(name, last_words) => match self.pilots.remove(&name) {
                Some(pilot) if pilot.is_coming() => self.on_failure(last_words, now),
                Some(_) if self.is_standing() => {
                    self.warn(last_words);
                    self.paused_until = now + FIRST_PAUSE;
                }
                _ => {}
            },
        }
    }

    /// Takes the core's present state, and decides.
    pub fn observe(&mut self, needs: &[Need], hosts: &[PilotHost], now: Time) {
        self.shapes.forget_old(now);
        let by_name = BTreeMap::from_iter(hosts.iter().map(|host| (&host.pilot, host)));
        for name in Vec::from_iter(self.pilots.keys().cloned()) {
            match by_name.get(&name) {
                Some(host) => self.see_connected(host, needs, now),
                None => self.see_missing(name, now),
            }
        }
        let request = if self.is_standing() {
            Some(Request { each: Resources::NONE, members: 1 })
        } else {
            self.weigh(needs, now)
        };
        let may_order = self.is_ready && self.ordered.is_none() && now >= self.paused_until;
        if let Some(request) = request.filter(|_| may_order && self.pilots.len() < self.policy.max_workers) {
            self.ordered = Some(request);
            self.outputs.push_back(Output::Order(Order::Start(request.each.times(request.members))));
        }
    }

    /// The server is stopping. Standing pilots go with it, but for those whose members a later server can take over.
    pub fn close(&mut self, is_persistent: bool) {
        let is_busy = |pilot: &Pilot| matches!(pilot.state, State::Connected { is_busy: true, .. });
        let to_stop = self.pilots.iter().filter(|(_, pilot)| self.is_standing() && !(is_persistent && is_busy(pilot)));
        for name in Vec::from_iter(to_stop.map(|(name, _)| name.clone())) {
            self.stop(name);
        }
    }

    fn is_standing(&self) -> bool {
        self.policy.idle_limit.is_none()
    }

    fn stop(&mut self, name: String) -> Option<Pilot> {
        let pilot = self.pilots.remove(&name);
        match self.outputs.back_mut() {
            Some(Output::Order(Order::Stop(names))) => names.push(name),
            _ => self.outputs.push_back(Output::Order(Order::Stop(vec![name]))),
        }
        pilot
    }
}

/// Following each pilot.
impl Scaler {
    fn see_connected(&mut self, host: &PilotHost, needs: &[Need], now: Time) {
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
        let has_failed =
            !had_worked && request.is_some() && idle_time >= USELESS_LIMIT && needs.iter().any(is_refused_by);
        let is_in_the_way = needs.iter().any(|need| self.obstacle_for_pilots(need).is_none());
        if host.is_leaving {
            self.stop(host.pilot.clone());
            if has_failed {
                self.on_failure("a new worker took no work, as its host is drained or in trouble".into(), now);
            }
        } else if idle_time >= idle_limit || (is_in_the_way && idle_time >= USELESS_LIMIT) {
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

    fn see_missing(&mut self, name: String, now: Time) {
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

    fn on_refusal(&mut self, request: Option<Request>, refusal: Refusal, now: Time) {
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

    fn on_failure(&mut self, reason: String, now: Time) {
        self.warn(reason);
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_PAUSE);
        self.failures += 1;
        self.paused_until = now + if self.is_broken() && !self.is_standing() { BROKEN_PAUSE } else { pause };
    }

    /// Only the first of a series is told. The last is kept for those who ask.
    fn warn(&mut self, reason: String) {
        if self.trouble.replace(reason.clone()).is_none() {
            self.outputs.push_back(Output::Warn(reason));
        }
    }

    fn is_broken(&self) -> bool {
        let has_stood = self.is_standing() && self.size.is_some();
        self.failures >= if has_stood { MAX_FAILURES_AFTER_WORK } else { MAX_FAILURES }
    }
}

/// Weighing the needs against what is coming.
impl Scaler {
    /// Stops the pending pilots that nothing needs. Gives the next to order, if any.
    fn weigh(&mut self, needs: &[Need], now: Time) -> Option<Request> {
        // The members of each size for which no pilot is coming, and how many pilots are coming for that size.
        let mut wanted = Vec::<(Request, usize)>::new();
        for need in needs.iter().filter(|need| self.obstacle_for_pilots(need).is_none()) {
            match wanted.iter_mut().find(|(request, _)| request.each == need.each) {
                Some((request, _)) => request.members += need.members,
                None => wanted.push((Request { each: need.each, members: need.members }, 0)),
            }
        }
        let mut unneeded = Vec::new();
        let mut coming = 0;
        for (name, pilot) in self.pilots.iter_mut().filter(|(_, pilot)| pilot.is_coming()) {
            coming += 1;
            let size = pilot.request.map(|request| self.shapes.expected_size(request.each, request.members));
            // The size of one that was taken over is not known. It counts as room for the first member.
            let first = wanted.iter().find(|(request, _)| request.members > 0).map(|(request, _)| request.each);
            let is_needed = size.or(first).is_some_and(|room| fill(room, &mut wanted));
            match pilot.state {
                State::Pending(_) if is_needed => pilot.since = now,
                State::Pending(_) if now - pilot.since >= UNNEEDED_LIMIT => unneeded.push(name.clone()),
                _ => {}
            }
        }
        unneeded.into_iter().for_each(|name| _ = self.stop(name));

        let unmet = wanted.into_iter().filter(|(request, _)| request.members > 0);
        let (Request { each, members }, own) = unmet.min_by_key(|(_, own)| *own)?;
        let most_coming = match (self.failures, own) {
            (1.., _) => 1,
            (0, 0) => 2 * MAX_COMING,
            (0, _) => MAX_COMING,
        };
        (coming < most_coming).then(|| Request { each, members: self.shapes.members_per_pilot(each, members) })
    }

    /// Why no pilot from this provider would do for the need, even if it worked.
    fn obstacle_for_pilots(&self, need: &Need) -> Option<Obstacle> {
        if let Some(lifetime) = self.lifetime.filter(|lifetime| *lifetime < need.lifetime) {
            let reason = format!(
                "its members cannot fit in the time limit, which gives a worker {} s; \
                 ask for a longer --time, or a shorter --timeout",
                lifetime.as_secs()
            );
            return Some(Obstacle { reason, is_final: true });
        }
        let reason = match self.size.filter(|size| self.is_standing() && !need.each.fits_in(*size)) {
            Some(size) => too_small(&self.policy.name, size, need.each),
            None => self.shapes.obstacle(need.each)?.into(),
        };
        Some(Obstacle { reason, is_final: false })
    }

    /// Why the need gets no pilot from this provider, if that is so.
    pub(super) fn obstacle(&self, need: &Need) -> Option<Obstacle> {
        // A standing pilot is tried again so often that one is nearly always coming.
        let has_hope = !self.is_standing() && self.pilots.values().any(Pilot::is_coming);
        let broken = self.trouble.as_ref().filter(|_| self.is_broken() && !has_hope);
        self.obstacle_for_pilots(need).or(broken.map(|trouble| Obstacle {
            reason: format!("{} workers in a row did not start: {trouble}", self.failures),
            is_final: false,
        }))
    }

    /// What is being done for the need, in words for the user.
    pub(super) fn status(&self, need: &Need) -> Option<String> {
        let Policy { name, max_workers, .. } = &self.policy;
        let coming = self.pilots.iter().find_map(|(pilot, Pilot { state, .. })| match state {
            State::Pending(Some(reason)) => Some(format!("{pilot} is pending ({reason})")),
            State::Pending(None) => Some(format!("{pilot} has been asked for")),
            State::Starting => Some(format!("{pilot} is starting")),
            State::Connected { .. } => None,
        });
        let is_full = !self.is_standing() && self.pilots.len() >= *max_workers;
        let full = is_full.then(|| format!("{name} has given the {max_workers} that --max-workers allows"));
        self.obstacle(need).map(|obstacle| obstacle.reason).or(self.trouble.clone()).or(coming).or(full)
    }
}

/// Gives waiting members the room of one coming pilot. Says whether any has taken some.
fn fill(mut room: Resources, wanted: &mut [(Request, usize)]) -> bool {
    let mut is_needed = false;
    for (request, pilots) in wanted {
        let count = request.each.count_in(room).min(request.members);
        request.members -= count;
        room -= request.each.times(count);
        *pilots += usize::from(count > 0);
        is_needed |= count > 0;
    }
    is_needed
}

fn too_small(provider: &str, size: Resources, each: Resources) -> String {
    format!("each member needs {each}, and {provider} gives {size}")
}
