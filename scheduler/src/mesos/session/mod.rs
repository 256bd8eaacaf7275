//! A framework's conversation with the master, as a pure state machine.
//!
//! It translates between Mesos and the core, and keeps Mesos's rules: answer every offer, acknowledge
//! an update only once its outcome is stored, reconcile after every gap, and ask for offers only with work.

mod demand;
mod offers;
mod pacing;
mod tasks;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anagrammer_proto::job::{ExecutorKind, Json};
use anagrammer_proto::lease::{LeaseId, Order, Report};
use anagrammer_proto::mesos::framework_info::{Capability, capability};
use anagrammer_proto::mesos::scheduler::{Call, Event, call, event};
use anagrammer_proto::mesos::{self, ExecutorInfo, FrameworkId, FrameworkInfo};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::stream::Envelope;
use anagrammer_proto::time::{Time, earliest};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::offers::agent_info;
use self::pacing::{Pacer, Topic};
use super::launch::{Program, parse_executor_id};
use crate::Keys;
use crate::core::{self, Command, ExecutorId};

const MISSED_HEARTBEATS: f64 = 3.0;
/// One eviction may be by an attempt of our own that a stalled master got round to late. Two within this
/// time mean another scheduler with our id, and subscribing again would go on for ever.
const RIVAL_WINDOW: Duration = Duration::from_secs(60);

/// What we tell Mesos about ourselves.
#[derive(Default)]
pub struct Framework {
    /// Who the executors run as.
    pub user: String,
    /// The scheduler's machine.
    pub host: String,
    /// Its offers have what is reserved for this role, and what is not reserved at all.
    pub role: String,
    /// Who we log in as.
    pub principal: Option<String>,
    /// How long Mesos keeps our tasks while we are away.
    pub failover_timeout: Duration,
    /// How agents start each kind of executor.
    pub programs: BTreeMap<ExecutorKind, Program>,
    /// What executors' tokens are made from. `None` for a scheduler that has no API for them to call.
    pub keys: Option<Keys>,
    /// What Mesos's own pages link to.
    pub web_ui: Option<String>,
}

/// What the session asks its driver to do.
#[derive(Debug)]
pub enum Output {
    /// Send this to the master.
    Call(Box<Call>),
    /// Send this over an executor's own connection.
    Direct(ExecutorId, Envelope<Order>),
    /// Hand this to the core.
    Event(core::Event),
    /// Drop the stream, call [`Session::disconnected`] and subscribe again.
    Reconnect(String),
    /// The master wants no more of us, for this reason.
    Fatal(String),
}

/// One framework's state, across any number of subscriptions.
///
/// Send [`Self::subscribe`] to the master. Then feed in its events ([`Self::event`]), the core's commands
/// ([`Self::command`]) and the time ([`Self::tick`]), and after each call [`Self::poll`] until it gives `None`.
pub struct Session {
    framework: Framework,
    id: Option<FrameworkId>,
    /// Set while subscribed.
    subscription: Option<Subscription>,
    outputs: VecDeque<Output>,
    pacer: Pacer,
    demand: demand::Demand,
    agents: FxHashMap<String, Agent>,
    offers: FxHashMap<String, mesos::Offer>,
    executors: BTreeMap<ExecutorId, Executor>,
    /// Those that have a connection of their own to us.
    linked: FxHashSet<ExecutorId>,
    tasks: BTreeMap<LeaseId, tasks::Task>,
    reconciliation: tasks::Reconciliation,
    /// Acknowledgements that wait for the store, by the token that will release each.
    unsynced: BTreeMap<u64, call::Acknowledge>,
    next_token: u64,
    last_eviction: Option<Time>,
    /// Shutdowns that came while there was no master to tell.
    unsent_shutdowns: Vec<call::Shutdown>,
}

struct Subscription {
    last_heard: Time,
    silence_limit: Duration,
}

#[derive(Default)]
struct Agent {
    /// Where it reaches our file server.
    server: String,
    /// Its name, once it has made an offer.
    host: Option<String>,
    /// How much less than their requests our tasks hold there, to make room for their executors.
    shortfall: Resources,
}

struct Executor {
    agent: mesos::AgentId,
    /// Mesos reuses an executor only for an identical description.
    info: ExecutorInfo,
    /// What it holds of its own.
    share: Resources,
    tasks: usize,
    exited: bool,
}

impl Session {
    /// A framework that has yet to subscribe.
    pub fn new(framework: Framework) -> Session {
        Session {
            framework,
            id: None,
            subscription: None,
            outputs: [Output::Event(core::Event::Connected(core::Source::Mesos, false))].into(),
            pacer: Pacer::default(),
            demand: Default::default(),
            agents: Default::default(),
            offers: Default::default(),
            executors: BTreeMap::new(),
            linked: FxHashSet::default(),
            tasks: BTreeMap::new(),
            reconciliation: Default::default(),
            unsynced: BTreeMap::new(),
            next_token: 0,
            last_eviction: None,
            unsent_shutdowns: Vec::new(),
        }
    }

    /// Carries on as the framework that an earlier run stored.
    pub fn resume(&mut self, framework_id: String) {
        self.id = Some(FrameworkId { value: framework_id });
    }

    /// The call that opens a subscription.
    pub fn subscribe(&self) -> Call {
        use capability::Type::{GpuResources, MultiRole, PartitionAware, ReservationRefinement};
        let capabilities = [GpuResources, MultiRole, PartitionAware, ReservationRefinement];
        let framework_info = FrameworkInfo {
            id: self.id.clone(),
            name: "anagrammer".into(),
            user: self.framework.user.clone(),
            hostname: Some(self.framework.host.clone()),
            failover_timeout: Some(self.framework.failover_timeout.as_secs_f64()),
            checkpoint: Some(true),
            roles: vec![self.framework.role.clone()],
            principal: self.framework.principal.clone(),
            webui_url: self.framework.web_ui.clone(),
            capabilities: capabilities.map(|kind| Capability { r#type: Some(kind.into()) }).into(),
        };
        Call {
            subscribe: Some(call::Subscribe { framework_info, suppressed_roles: Vec::new() }),
            ..self.new_call(call::Type::Subscribe)
        }
    }

    /// Removes the framework for good, and kills whatever it still runs.
    pub fn teardown(&self) -> Call {
        self.new_call(call::Type::Teardown)
    }

    /// Takes an event from the master.
    pub fn event(&mut self, event: Event, now: Time) {
        if let Some(subscription) = &mut self.subscription {
            subscription.last_heard = now;
        }
        match event {
            Event { subscribed: Some(subscribed), .. } => self.on_subscribed(subscribed, now),
            Event { offers: Some(offers), .. } => offers.offers.into_iter().for_each(|offer| self.on_offer(offer, now)),
            Event { inverse_offers: Some(inverse), .. } => self.on_inverse_offers(inverse),
            Event { rescind: Some(rescind), .. } => _ = self.offers.remove(&rescind.offer_id.value),
            Event { update: Some(update), .. } => self.on_update(update.status),
            Event { message: Some(message), .. } => self.on_message(message),
            Event { failure: Some(failure), .. } => self.on_failure(failure),
            Event { error: Some(error), .. } => self.on_error(error.message, now),
            _ => {}
        }
    }

    /// Takes a command from the core.
    pub fn command(&mut self, command: Command, now: Time) {
        match command {
            Command::Answer { offer, launches, .. } => self.answer(&offer, launches, now),
            Command::Send { executor, mut orders, .. } => {
                let Some(Executor { agent, info, .. }) = self.executors.get(&executor) else { return };
                if let Some(keys) = self.framework.keys {
                    keys.sign_orders(&mut orders, executor, self.server_for(agent));
                }
                if self.linked.contains(&executor) {
                    return self.outputs.push_back(Output::Direct(executor, orders));
                }
                let data = Json::of(&orders).text().into();
                let message = call::Message { agent_id: agent.clone(), executor_id: info.executor_id.clone(), data };
                self.call_about(
                    Some(Topic::Orders(executor, orders.first)),
                    Call { message: Some(message), ..self.new_call(call::Type::Message) },
                );
            }
            Command::Shutdown { executor, .. } => {
                self.reconcile_tasks_of(executor, now);
                if let Some(Executor { agent, info, exited: false, .. }) = self.executors.remove(&executor) {
                    self.shut_down(call::Shutdown { executor_id: info.executor_id, agent_id: agent });
                }
            }
            Command::Synced { token, .. } => {
                if let Some(acknowledge) = self.unsynced.remove(&token) {
                    let topic = Some(Topic::Task(acknowledge.task_id.value.clone()));
                    self.call_about(
                        topic,
                        Call { acknowledge: Some(acknowledge), ..self.new_call(call::Type::Acknowledge) },
                    );
                }
            }
            Command::Revive => self.demand.want(now),
            Command::Suppress => self.demand.stop_wanting(now),
        }
    }

    /// Call this at [`Self::deadline`].
    pub fn tick(&mut self, now: Time) {
        let Some(subscription) = &self.subscription else { return };
        if subscription.last_heard + subscription.silence_limit <= now {
            return self.outputs.push_back(Output::Reconnect("its heartbeats stopped".into()));
        }
        if let Some(kind) = self.demand.due(now) {
            self.call(self.new_call(kind));
        }
        self.reconcile(now);
    }

    /// When there is next something to do without an event.
    pub fn deadline(&self) -> Option<Time> {
        let subscription = self.subscription.as_ref()?;
        earliest([
            Some(subscription.last_heard + subscription.silence_limit),
            self.demand.deadline(),
            self.reconciliation.deadline(),
            self.pacer.deadline(),
        ])
    }

    /// The next thing to do, if any.
    pub fn poll(&mut self, now: Time) -> Option<Output> {
        self.outputs.pop_front().or_else(|| self.pacer.pop(now).map(|call| Output::Call(call.into())))
    }

    /// As [`Self::poll`], but leaves all that needs the master.
    pub fn poll_without_master(&mut self) -> Option<Output> {
        self.outputs.pop_front_if(|output| matches!(output, Output::Event(_) | Output::Direct(..)))
    }

    /// Whether the executor is one that we have launched and not given up.
    pub fn knows(&self, executor: ExecutorId) -> bool {
        self.executors.contains_key(&executor)
    }

    /// Says whether the executor has a connection of its own.
    pub fn set_linked(&mut self, executor: ExecutorId, is_linked: bool) {
        if is_linked {
            self.linked.insert(executor)
        } else {
            self.linked.remove(&executor)
        };
    }

    /// What has come over an executor's own connection.
    pub fn on_direct_reports(&mut self, executor: ExecutorId, reports: Envelope<Report>) {
        self.emit(core::Event::Reports(executor, reports));
    }

    /// Call this when the subscription has broken.
    ///
    /// No RESCIND will come for the offers that were out. Updates that we did not acknowledge come again.
    pub fn disconnected(&mut self) {
        self.subscription = None;
        self.unsynced.clear();
        self.emit(core::Event::Connected(core::Source::Mesos, false));
        self.offers.clear();
        self.outputs.retain(|output| matches!(output, Output::Event(_)));
        self.pacer.clear();
    }

    /// Whether [`Self::set_route`] has been called for the agent.
    pub fn has_route(&self, agent: &mesos::AgentId) -> bool {
        self.agents.contains_key(&agent.value)
    }

    /// Says where an agent reaches us. Until then its offers are declined.
    pub fn set_route(&mut self, agent: &mesos::AgentId, server: String) {
        self.agents.entry(agent.value.clone()).or_default().server = server;
    }

    fn on_subscribed(&mut self, subscribed: event::Subscribed, now: Time) {
        let silence = subscribed.heartbeat_interval_seconds.unwrap_or(15.0) * MISSED_HEARTBEATS;
        self.subscription = Some(Subscription {
            last_heard: now,
            silence_limit: Duration::try_from_secs_f64(silence).unwrap_or(Duration::MAX),
        });
        match self.id.replace(subscribed.framework_id.clone()) {
            Some(_) => self.reconcile_all_tasks(now),
            None => self.emit(core::Event::Framework(Some(subscribed.framework_id.value))),
        }
        self.demand.subscribed(now);
        self.emit(core::Event::Connected(core::Source::Mesos, true));
        for shutdown in std::mem::take(&mut self.unsent_shutdowns) {
            self.shut_down(shutdown);
        }
    }

    /// An error has no code, only text.
    fn on_error(&mut self, message: String, now: Time) {
        let output = if message.contains("Framework has been removed") {
            self.removed();
            Output::Reconnect("the framework was torn down; starting a new one".into())
        } else if message.contains("Framework failed over")
            && self.last_eviction.replace(now).is_none_or(|last| last + RIVAL_WINDOW < now)
        {
            Output::Reconnect("a later subscription took this one's place".into())
        } else {
            Output::Fatal(message)
        };
        self.outputs.push_back(output);
    }

    /// The framework is gone, and its tasks with it.
    pub fn removed(&mut self) {
        self.id = None;
        self.emit(core::Event::Framework(None));
        self.forget_tasks();
    }

    fn server_for(&self, agent: &mesos::AgentId) -> &str {
        self.agents.get(&agent.value).map_or("", |agent| &agent.server)
    }

    fn on_message(&mut self, event::Message { agent_id, executor_id, data }: event::Message) {
        match parse_executor_id(&executor_id).filter(|id| self.executors.contains_key(id)) {
            None => self.shut_down(call::Shutdown { executor_id, agent_id }),
            Some(executor) => self.emit(match serde_json::from_slice(&data) {
                Ok(reports) => core::Event::Reports(executor, reports),
                Err(error) => core::Event::ExecutorLost {
                    executor,
                    cause: format!("its executor is of another version: {error}"),
                },
            }),
        }
    }

    fn shut_down(&mut self, shutdown: call::Shutdown) {
        match self.subscription {
            Some(_) => self.call(Call { shutdown: Some(shutdown), ..self.new_call(call::Type::Shutdown) }),
            None => self.unsent_shutdowns.push(shutdown),
        }
    }

    fn new_call(&self, kind: call::Type) -> Call {
        Call { framework_id: self.id.clone(), r#type: Some(kind.into()), ..Call::default() }
    }

    /// Without a master the call is dropped. Everything that matters is sent again or reconciled.
    fn call_about(&mut self, topic: Option<Topic>, call: Call) {
        if self.subscription.is_some() {
            self.pacer.push(topic, call);
        }
    }

    fn call(&mut self, call: Call) {
        self.call_about(None, call);
    }

    fn emit(&mut self, event: core::Event) {
        self.outputs.push_back(Output::Event(event));
    }
}

fn core_agent(agent: &mesos::AgentId) -> core::AgentId {
    core::AgentId { source: core::Source::Mesos, name: agent.value.as_str().into() }
}
