//! Passes offers to the core, and turns its answers into ACCEPT and DECLINE.

use std::time::Duration;

use anagrammer_proto::lease::Contact;
use anagrammer_proto::mesos::offer::{Operation, operation};
use anagrammer_proto::mesos::scheduler::{Call, call, event};
use anagrammer_proto::mesos::{Attribute, Filters, Offer, OfferId, TaskInfo, Unavailability};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::task;
use anagrammer_proto::time::Time;

use super::{Executor, Session, core_agent};
use crate::core::{self, Ending, Launch};
use crate::mesos::MESOS_ATTRIBUTE;
use crate::mesos::launch::{EXECUTOR_SHARE, executor_info, parse_executor_id};
use crate::mesos::pool::{Pool, total};

/// Mesos refuses a task with no resources, so each keeps at least this.
const TASK_MINIMUM: Resources = Resources::new(0.001, 0.0, 0.0);
/// With this many agents, commands' streams alone could use up the calls that we allow ourselves.
const LARGE_CLUSTER: usize = 8;
/// Nothing starts on an agent this close to its maintenance.
const MAINTENANCE_MARGIN: Duration = Duration::from_secs(300);
/// How long an offer that no waiting job can use stays with other frameworks. When that changes, a REVIVE ends it.
const REFUSE_FOR: Duration = Duration::from_secs(30);

impl Session {
    pub(super) fn on_offer(&mut self, offer: Offer, now: Time) {
        if !self.has_route(&offer.agent_id) || offer.unavailability.is_some_and(|window| is_near(window, now)) {
            return self.decline(offer.id, Filters::default());
        }
        if let Some(agent) = self.agents.get_mut(&offer.agent_id.value).filter(|agent| agent.host.is_none()) {
            tracing::info!(host = offer.hostname, agent = offer.agent_id.value, "host connected");
            agent.host = Some(offer.hostname.clone());
        }
        let mut shares = Resources::NONE;
        for executor_id in &offer.executor_ids {
            match parse_executor_id(executor_id).and_then(|id| self.executors.get(&id)) {
                Some(executor) => shares += executor.share,
                None => self
                    .shut_down(call::Shutdown { executor_id: executor_id.clone(), agent_id: offer.agent_id.clone() }),
            }
        }
        // The core counts in whole slots, so it is shown the offer as if executors took nothing.
        let shortfall = self.agents.get(&offer.agent_id.value).map_or(Resources::NONE, |agent| agent.shortfall);
        self.emit(core::Event::Offer(core::Offer {
            id: offer.id.value.clone(),
            agent: core_agent(&offer.agent_id),
            agent_info: agent_info(&offer).into(),
            resources: total(&offer.resources) + (shares - shortfall),
        }));
        self.offers.insert(offer.id.value.clone(), offer);
    }

    /// The answer is only advice to the operator, and kills nothing. A running member may take any time, so we
    /// promise to be gone only where we have no task. Mesos asks again every few seconds.
    pub(super) fn on_inverse_offers(&mut self, inverse: event::InverseOffers) {
        for offer in inverse.inverse_offers {
            let is_busy = self
                .executors
                .values()
                .any(|executor| executor.tasks > 0 && Some(&executor.agent) == offer.agent_id.as_ref());
            let inverse_offer_ids = vec![offer.id];
            self.call(if is_busy {
                Call {
                    decline_inverse_offers: Some(call::DeclineInverseOffers { inverse_offer_ids }),
                    ..self.new_call(call::Type::DeclineInverseOffers)
                }
            } else {
                Call {
                    accept_inverse_offers: Some(call::AcceptInverseOffers { inverse_offer_ids }),
                    ..self.new_call(call::Type::AcceptInverseOffers)
                }
            });
        }
    }

    pub(super) fn answer(&mut self, offer_id: &str, mut launches: Vec<Launch>, now: Time) {
        let offer = self.offers.remove(offer_id);
        let floor = |tasks: usize| std::iter::repeat_n(TASK_MINIMUM, tasks).sum::<Resources>();
        let usable = offer.as_ref().is_some_and(|offer| floor(launches.len()).fits_in(total(&offer.resources)));
        for launch in launches.extract_if(.., |_| !usable) {
            self.emit(core::Event::LeaseEnded(launch.grant.lease, Ending::Withdrawn));
        }
        let Some(mut offer) = offer else { return };
        if launches.is_empty() {
            return self.decline(offer.id, Filters { refuse_seconds: Some(REFUSE_FOR.as_secs_f64()) });
        }
        // What the launches leave may be offered again at once, and is refused then if it is of no use.
        let filters = Filters { refuse_seconds: self.demand.is_wanted().then_some(0.0) };
        let mut pool = Pool::new(std::mem::take(&mut offer.resources));
        for launch in &launches {
            let room = pool.left() - floor(launches.len());
            self.provide_executor(launch, &mut offer, &mut pool, room);
        }
        let mut task_infos = Vec::new();
        for (later, mut launch) in (0..launches.len()).rev().zip(launches) {
            let resources = pool.take(launch.resources.min(pool.left() - floor(later)));
            let lease = launch.grant.lease;
            let shortfall = launch.resources - total(&resources);
            let executor = Some(self.executors[&launch.executor].info.clone());
            launch.grant.contact = self.framework.keys.map(|keys| Contact {
                takes_stream: self.agents.len() >= LARGE_CLUSTER,
                ..keys.contact(launch.executor, self.server_for(&offer.agent_id))
            });
            let task = TaskInfo {
                name: launch.name,
                agent_id: offer.agent_id.clone(),
                resources,
                executor,
                ..task::pack(launch.grant)
            };
            self.track(lease, &task, launch.executor, shortfall, now);
            task_infos.push(task);
        }
        let launch =
            Operation { r#type: Some(operation::Type::Launch.into()), launch: Some(operation::Launch { task_infos }) };
        let accept = call::Accept { offer_ids: vec![offer.id], operations: vec![launch], filters: Some(filters) };
        self.call(Call { accept: Some(accept), ..self.new_call(call::Type::Accept) });
    }

    /// Mesos charges for an executor with its first task, which is when the offer does not list it.
    fn provide_executor(&mut self, launch: &Launch, offer: &mut Offer, pool: &mut Pool, room: Resources) {
        if offer.executor_ids.iter().any(|id| parse_executor_id(id) == Some(launch.executor))
            && self.executors.contains_key(&launch.executor)
        {
            return;
        }
        let known = self.executors.get(&launch.executor).map(|executor| executor.share);
        let resources = pool.take(known.unwrap_or(EXECUTOR_SHARE).min(room));
        let executor = self.executors.entry(launch.executor).or_insert_with(|| {
            let server = self.agents.get(&offer.agent_id.value).map_or("", |agent| &agent.server);
            let kind = launch.grant.kind;
            let info = executor_info(
                launch.executor,
                kind,
                &self.framework.programs[&kind],
                launch.image.as_deref(),
                server,
                resources,
            );
            Executor { agent: offer.agent_id.clone(), share: total(&info.resources), info, tasks: 0, exited: false }
        });
        offer.executor_ids.push(executor.info.executor_id.clone());
    }

    fn decline(&mut self, offer: OfferId, filters: Filters) {
        let decline = call::Decline { offer_ids: vec![offer], filters: Some(filters) };
        self.call(Call { decline: Some(decline), ..self.new_call(call::Type::Decline) });
    }
}

fn is_near(window: Unavailability, now: Time) -> bool {
    let span = |nanoseconds: i64| Duration::from_nanos(nanoseconds.try_into().unwrap_or(0));
    let start = Time(0) + span(window.start.nanoseconds);
    start <= now + MAINTENANCE_MARGIN && window.duration.is_none_or(|length| now < start + span(length.nanoseconds))
}

pub fn agent_info(offer: &Offer) -> core::AgentInfo {
    let value = |a: &Attribute| {
        a.text.as_ref().map(|text| text.value.clone()).or(a.scalar.map(|scalar| scalar.value.to_string()))
    };
    core::AgentInfo {
        host: offer.hostname.as_str().into(),
        address: offer.url.as_ref().and_then(|url| url.address.ip.clone()).unwrap_or_else(|| offer.hostname.clone()),
        attributes: offer
            .attributes
            .iter()
            .filter_map(|attribute| Some((attribute.name.clone(), value(attribute)?)))
            .chain([(MESOS_ATTRIBUTE.0.into(), MESOS_ATTRIBUTE.1.into())])
            .collect(),
        gpus: Vec::new(),
        size: None,
        lifetime: None,
    }
}
