//! Decides when one provider starts and stops pilots. A pure state machine.
//!
//! ```text
//! ordered ─▶ Pending ─▶ Starting ─▶ Connected ─▶ retired ─▶ stopped
//! ```
//!
//! The members that wait in the core are those that no connected pilot takes. So the scaler weighs them only against
//! the pilots that are still **coming**: it orders another while those are too few, and stops those that are too many.

mod following;
mod weighing;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anagrammer_proto::api::{PilotView, ProviderView};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

use super::shapes::Shapes;
use super::{News, Order, Policy, Refusal};
use crate::core::{AgentId, Need, PilotHost};

/// The pause after a failure begins at this, and doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// How many stopped pilots are remembered, beyond twice as many as there may be at once.
const STOPPED_KEPT: usize = 32;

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
    /// The last to be stopped. News of them may have been on its way, and must not bring them back.
    stopped: VecDeque<String>,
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
    /// Since when there have been members that a pilot would help.
    needed_since: Option<Time>,
    /// Since when a need that no host can meet has been kept waiting by the limit on pilots.
    crowded_since: Option<Time>,
    outputs: VecDeque<Output>,
}

impl Scaler {
    /// One that knows of no pilot.
    pub fn new(policy: Policy) -> Scaler {
        Scaler {
            policy,
            is_ready: false,
            pilots: BTreeMap::new(),
            stopped: VecDeque::new(),
            ordered: None,
            shapes: Shapes::default(),
            lifetime: None,
            size: None,
            failures: 0,
            trouble: None,
            paused_until: Time::default(),
            needed_since: None,
            crowded_since: None,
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
            News::Asked(name) => {
                self.stopped.retain(|stopped| *stopped != name);
                self.pilots.insert(name, new_pilot(self.ordered.take()));
            }
            News::Refused(refusal) => self.on_order_refused(refusal, now),
            News::Pending(name, _) | News::OverQuota(name, _) | News::Stuck(name, _) | News::Running(name)
                if self.stopped.contains(&name) => {}
            News::OverQuota(name, reason) => {
                let is_alone = self.pilots.values().all(|pilot| matches!(pilot.state, State::Pending(_)));
                let can_shrink =
                    self.pilots.get(&name).and_then(|pilot| pilot.request).is_some_and(|own| own.members > 1);
                let news = match is_alone && can_shrink {
                    true => News::Stuck(name, Refusal::AtThisSize(reason)),
                    false => News::Pending(name, Some(reason)),
                };
                self.hear(news, now);
            }
            News::Pending(name, reason) => {
                let pilot = self.pilots.entry(name).or_insert(new_pilot(None));
                if pilot.is_coming() {
                    pilot.state = State::Pending(reason);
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
        let is_needed = needs.iter().any(|need| self.obstacle_for_pilots(need).is_none());
        self.needed_since = is_needed.then(|| self.needed_since.unwrap_or(now));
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
            let request = self.weigh(needs, now);
            self.make_room_for(request, needs, hosts, now);
            request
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

    /// As the API shows it.
    pub fn view(&self) -> ProviderView {
        let view = |(name, pilot): (&String, &Pilot)| {
            let (state, reason) = match &pilot.state {
                State::Pending(reason) => ("pending", reason.clone()),
                State::Starting => ("starting", None),
                State::Connected { is_busy: true, .. } => ("busy", None),
                State::Connected { .. } => ("idle", None),
            };
            PilotView { name: name.clone(), state, reason }
        };
        let Policy { name, max_workers, .. } = self.policy.clone();
        ProviderView {
            name,
            max_workers,
            trouble: self.trouble.clone(),
            pilots: self.pilots.iter().map(view).collect(),
        }
    }

    fn is_standing(&self) -> bool {
        self.policy.idle_limit.is_none()
    }

    fn stop(&mut self, name: String) -> Option<Pilot> {
        let pilot = self.pilots.remove(&name);
        self.stopped.push_front(name.clone());
        self.stopped.truncate(2 * self.policy.max_workers + STOPPED_KEPT);
        match self.outputs.back_mut() {
            Some(Output::Order(Order::Stop(names))) => names.push(name),
            _ => self.outputs.push_back(Output::Order(Order::Stop(vec![name]))),
        }
        pilot
    }
}

fn too_small(provider: &str, size: Resources, each: Resources) -> String {
    format!("each member needs {each}, and {provider} gives {size}")
}
