//! A model of the Mesos master, as far as a framework can see it.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::mesos::scheduler::{Call, Event, call, event};
use anagrammer_proto::mesos::task_status::{Reason, Source};
use anagrammer_proto::mesos::*;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

use crate::agents::Task;
use crate::world::{Step, World};

#[derive(Default)]
pub struct Master {
    pub is_down: bool,
    /// Counts its restarts. A launch that was on its way is lost with it.
    pub life: u64,
    pub stream: Option<u64>,
    pub suppressed: bool,
    pub offers: BTreeMap<String, Offer>,
    /// Accepted, and on their way to the agent.
    pub staging: BTreeMap<String, TaskInfo>,
    /// What was declined with a filter, on each agent. Filters never expire here, so a missing REVIVE shows.
    filters: Vec<(usize, Resources)>,
    last_event: Time,
    allocation_due: bool,
    pub resend_due: bool,
}

pub fn total(resources: &[Resource]) -> Resources {
    resources.iter().filter_map(|resource| Resources::named(&resource.name, resource.scalar?.value)).sum()
}

pub fn agent_number(id: &AgentId) -> usize {
    id.value.parse().unwrap()
}

pub fn status(task_id: &TaskId, state: TaskState, source: Source, reason: Option<Reason>) -> TaskStatus {
    TaskStatus {
        task_id: task_id.clone(),
        state: state.into(),
        source: Some(source.into()),
        reason: reason.map(Into::into),
        ..TaskStatus::default()
    }
}

impl World {
    pub fn subscribe(&mut self, run: u64) {
        let stream = self.serial();
        let Some(scheduler) = self.scheduler.as_mut().filter(|scheduler| scheduler.run == run) else { return };
        if self.master.is_down {
            return self.within(500, Step::Subscribe(run));
        }
        let is_new = scheduler.session.subscribe().framework_id.is_none();
        assert!(
            !is_new || self.agents.iter().all(|agent| agent.tasks.is_empty()),
            "tasks were launched under an id that was not stored"
        );
        scheduler.stream = Some(stream);
        self.master.stream = Some(stream);
        self.master.suppressed = false;
        self.master.offers.clear();
        self.master.filters.clear();
        let subscribed = event::Subscribed {
            framework_id: FrameworkId { value: "framework".into() },
            heartbeat_interval_seconds: Some(1e6),
        };
        self.emit(Event { subscribed: Some(subscribed), ..Event::default() });
        self.forward_all_updates();
        self.plan_allocation();
    }

    /// Events already on their way may still arrive.
    pub fn break_stream(&mut self, stream: u64) {
        if self.master.stream.take_if(|current| *current == stream).is_some() {
            self.master.offers.clear();
            self.within(50, Step::StreamEnded(stream));
        }
    }

    pub fn emit(&mut self, event: Event) {
        if let Some(stream) = self.master.stream {
            self.master.last_event = self.delay(2).max(self.master.last_event);
            self.at(self.master.last_event, Step::Event(stream, event.into()));
        }
    }

    pub fn emit_update(&mut self, status: TaskStatus) {
        self.emit(Event { update: Some(event::Update { status }), ..Event::default() });
    }

    pub fn master_takes(&mut self, stream: u64, call: Call) {
        if self.master.stream != Some(stream) {
            return;
        }
        match call.r#type() {
            call::Type::Accept => self.accept(call.accept.unwrap()),
            call::Type::Decline => self.decline(call.decline.unwrap()),
            call::Type::Suppress => self.master.suppressed = true,
            call::Type::Revive => {
                self.master.suppressed = false;
                self.master.filters.clear();
                self.make_offers();
            }
            call::Type::Message => {
                let call::Message { executor_id, data, .. } = call.message.unwrap();
                self.send_badly(|| Step::ToExecutor(executor_id.value.clone(), data.clone()));
            }
            call::Type::Acknowledge | call::Type::Reconcile | call::Type::Kill | call::Type::Shutdown
                if self.unlucky(self.loss) => {}
            call::Type::Acknowledge => self.acknowledge(call.acknowledge.unwrap()),
            call::Type::Reconcile => self.reconcile(call.reconcile.unwrap()),
            call::Type::Kill => self.kill(&call.kill.unwrap().task_id),
            call::Type::Shutdown => self.shut_down(&call.shutdown.unwrap().executor_id.value),
            other => panic!("unexpected {other:?}"),
        }
        self.plan_allocation();
    }

    fn decline(&mut self, decline: call::Decline) {
        let has_filter = decline.filters.is_none_or(|filters| filters.refuse_seconds() > 0.0);
        for id in decline.offer_ids {
            let offer = self.master.offers.remove(&id.value).filter(|_| has_filter);
            self.master.filters.extend(offer.map(|offer| (agent_number(&offer.agent_id), total(&offer.resources))));
        }
    }

    fn accept(&mut self, mut accept: call::Accept) {
        let tasks = accept.operations.remove(0).launch.unwrap().task_infos;
        let Some(offer) = self.master.offers.remove(&accept.offer_ids[0].value) else {
            return tasks.iter().for_each(|task| {
                self.emit_update(status(
                    &task.task_id,
                    TaskState::TaskDropped,
                    Source::Master,
                    Some(Reason::InvalidOffers),
                ))
            });
        };
        let executors: BTreeMap<_, _> = tasks
            .iter()
            .filter_map(|task| task.executor.as_ref())
            .map(|info| (&info.executor_id.value, info))
            .collect();
        let new = executors.values().filter(|info| {
            !offer.executor_ids.contains(&info.executor_id) && self.executor_share(&info.executor_id.value).is_none()
        });
        let spent: Resources = tasks
            .iter()
            .map(|task| &task.resources)
            .chain(new.map(|info| &info.resources))
            .map(|resources| total(resources))
            .sum();
        assert!(
            spent.fits_in(total(&offer.resources)),
            "an offer of {} is overspent by {spent}",
            total(&offer.resources)
        );
        // It got its 202 and was forgotten.
        if self.unlucky(self.loss / 2.0) {
            return;
        }
        for task in tasks {
            assert!(
                total(&task.resources) != Resources::NONE && self.audit.task_ids.insert(task.task_id.value.clone()),
                "an empty or repeated task"
            );
            self.master.staging.insert(task.task_id.value.clone(), task.clone());
            self.within(300, Step::Launch(self.master.life, task.into()));
        }
    }

    fn reconcile(&mut self, reconcile: call::Reconcile) {
        let answer = |id: &TaskId, state| status(id, state, Source::Master, Some(Reason::Reconciliation));
        let describe = |number: usize, task: &Task| TaskStatus {
            agent_id: Some(AgentId { value: number.to_string() }),
            executor_id: Some(ExecutorId { value: task.executor.clone() }),
            ..answer(&task.id, task.state)
        };
        let mut answers = Vec::new();
        for (number, agent) in self.agents.iter().enumerate() {
            if reconcile.tasks.is_empty() && !agent.is_cut_off {
                answers.extend(agent.tasks.values().map(|task| describe(number, task)));
            }
        }
        for call::reconcile::Task { task_id, agent_id } in &reconcile.tasks {
            let agent = &self.agents[agent_number(agent_id.as_ref().unwrap())];
            let state = match agent.tasks.get(&task_id.value) {
                _ if agent.is_cut_off => TaskState::TaskUnreachable,
                Some(task) => task.state,
                None if self.master.staging.contains_key(&task_id.value) => TaskState::TaskStaging,
                None => TaskState::TaskGone,
            };
            answers.push(answer(task_id, state));
        }
        answers.into_iter().for_each(|status| self.emit_update(status));
    }

    pub fn plan_allocation(&mut self) {
        if !self.master.suppressed
            && self.master.stream.is_some()
            && !std::mem::replace(&mut self.master.allocation_due, true)
        {
            self.at(self.now + Duration::from_secs(1), Step::Allocate);
        }
    }

    pub fn allocate(&mut self) {
        self.master.allocation_due = false;
        self.make_offers();
        self.plan_allocation();
    }

    fn make_offers(&mut self) {
        for number in 0..self.agents.len() {
            let agent = &self.agents[number];
            let agent_id = AgentId { value: number.to_string() };
            let offered = self
                .master
                .offers
                .values()
                .filter(|offer| offer.agent_id == agent_id)
                .map(|offer| total(&offer.resources));
            let staging: Vec<_> = self.master.staging.values().filter(|task| task.agent_id == agent_id).collect();
            let mut executors: BTreeMap<_, _> =
                agent.executors.iter().map(|(id, (_, share))| (id.clone(), *share)).collect();
            executors.extend(
                staging
                    .iter()
                    .flat_map(|task| &task.executor)
                    .map(|info| (info.executor_id.value.clone(), total(&info.resources))),
            );
            let free = agent.size
                - agent.in_tasks()
                - offered
                    .chain(staging.iter().map(|task| total(&task.resources)))
                    .chain(executors.values().copied())
                    .sum();
            if self.master.filters.iter().any(|(agent, declined)| *agent == number && free.fits_in(*declined)) {
                continue;
            }
            let [cpus, mem, gpus] = free.amounts();
            if agent.is_cut_off || self.master.suppressed || self.master.stream.is_none() || (cpus < 0.01 && mem < 32.0)
            {
                continue;
            }
            let scalar = |(name, value): (&str, f64)| Resource {
                name: name.into(),
                scalar: Some(value::Scalar { value }),
                ..Resource::default()
            };
            let resources = [("cpus", cpus), ("mem", mem), ("gpus", gpus)].map(scalar).into();
            let executor_ids = executors.into_keys().map(|value| ExecutorId { value }).collect();
            let offer = Offer {
                id: OfferId { value: self.serial().to_string() },
                agent_id,
                resources,
                executor_ids,
                ..Offer::default()
            };
            self.master.offers.insert(offer.id.value.clone(), offer.clone());
            self.emit(Event { offers: Some(event::Offers { offers: vec![offer] }), ..Event::default() });
        }
    }

    pub fn rescind_offers(&mut self, agent: usize) {
        for (_, offer) in
            self.master.offers.extract_if(.., |_, offer| agent_number(&offer.agent_id) == agent).collect::<Vec<_>>()
        {
            self.emit(Event { rescind: Some(event::Rescind { offer_id: offer.id }), ..Event::default() });
        }
    }
}
