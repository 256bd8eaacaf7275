//! What Mesos's master would do for hosts that have none: counts their resources and offers what is free.
//! A pure state machine.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::Account;
use anagrammer_proto::host::{Eviction, FromHost, Hello, ToHost};
use anagrammer_proto::lease::{FromExecutor, LeaseId, ToExecutor};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;

use super::LinkId;
use crate::Keys;
use crate::core::{
    AgentId, AgentInfo, Command, Ending, Event, ExecutorId, Launch, Lifetime, Offer, SHARED_FOLDERS_ATTRIBUTE, Source,
    Survivor,
};

/// How long a worker whose connection broke keeps its members.
const RECONNECT_LIMIT: Duration = Duration::from_secs(10);
/// The same after a restart of the scheduler, when every worker comes back at once.
const RETURN_LIMIT: Duration = Duration::from_secs(30);

/// What the registry asks its driver to do.
pub enum Output {
    /// Hand this to the core.
    Event(Event),
    /// Send this over a host's connection.
    Send(LinkId, ToHost),
}

#[derive(Default)]
struct Host {
    link: Option<LinkId>,
    hello: Hello,
    agent_info: Arc<AgentInfo>,
    leases: BTreeMap<LeaseId, (ExecutorId, Resources)>,
    /// The offer that is out, if any.
    offer: Option<u64>,
    offer_due: bool,
    /// Why it is going, once it has said that it must.
    eviction: Option<Eviction>,
}

/// The hosts, their connections and their leases. After each call, [`Self::poll`] it until it gives `None`.
pub struct WorkerRegistry {
    keys: Keys,
    /// The scheduler's own. A host with the same has its folders.
    account: Account,
    hosts: BTreeMap<Arc<str>, Host>,
    names: BTreeMap<LinkId, Arc<str>>,
    /// Each executor's host.
    executor_hosts: BTreeMap<ExecutorId, Arc<str>>,
    /// The hosts that are away, and when each is given up.
    absent: BTreeMap<Arc<str>, Time>,
    offers_made: u64,
    outputs: VecDeque<Output>,
}

impl WorkerRegistry {
    /// `account` is the scheduler's own.
    pub fn new(keys: Keys, account: Account) -> WorkerRegistry {
        WorkerRegistry {
            keys,
            account,
            hosts: BTreeMap::new(),
            names: BTreeMap::new(),
            executor_hosts: BTreeMap::new(),
            absent: BTreeMap::new(),
            offers_made: 0,
            outputs: VecDeque::new(),
        }
    }

    /// Expects the host of an earlier run's executor to come back.
    pub fn adopt(&mut self, survivor: &Survivor, now: Time) {
        let host = self.hosts.entry(survivor.agent.name.clone()).or_default();
        host.agent_info = survivor.agent_info.clone();
        self.executor_hosts.insert(survivor.id, survivor.agent.name.clone());
        host.leases.extend(survivor.leases.iter().map(|lease| (lease.id, (survivor.id, lease.request.resources))));
        self.absent.insert(survivor.agent.name.clone(), now + RETURN_LIMIT);
    }

    /// Takes a message from a host.
    pub fn hear(&mut self, link: LinkId, message: FromHost, now: Time) {
        let name = self.names.get(&link);
        let host = name.and_then(|name| self.hosts.get_mut(name));
        match (message, host) {
            (FromHost::Hello(hello), _) => self.on_hello(link, hello, now),
            (FromHost::Message(executor, FromExecutor::Reports(reports)), Some(_))
                if self.executor_hosts.get(&executor) == name =>
            {
                self.emit(Event::Reports(executor, reports));
            }
            (FromHost::Message(_, FromExecutor::Released(lease)), Some(host)) => {
                let ended = host.leases.remove(&lease).map(|_| Event::LeaseEnded(lease, Ending::Released));
                self.outputs.extend(ended.map(Output::Event));
            }
            (FromHost::Exited(executor, cause), Some(_)) if self.executor_hosts.get(&executor) == name => {
                self.emit(Event::ExecutorLost { executor, cause });
            }
            (FromHost::Leaving, Some(_)) => {
                self.outputs.extend(name.map(|name| Output::Event(Event::AgentLeaving(agent(name)))));
                // Its answer comes after all the work that the core has handed out so far.
                self.emit(Event::Sync { source: Source::Hosts, token: link });
            }
            (FromHost::Evicted(eviction), Some(host)) => {
                // Its members run again only once it has gone, as they may still be writing their files.
                host.eviction = Some(eviction);
                self.outputs.extend(name.map(|name| Output::Event(Event::AgentLeaving(agent(name)))));
            }
            (FromHost::Left, Some(_)) => {
                if let Some(name) = self.names.remove(&link) {
                    self.remove_host(&name, "it has left");
                }
            }
            _ => {}
        }
    }

    /// Makes up for what was lost, in either direction, while the host was not connected.
    fn on_hello(&mut self, link: LinkId, hello: Hello, now: Time) {
        let name = Arc::<str>::from(hello.instance.as_str());
        let host = self.hosts.entry(name.clone()).or_default();
        if let Some(former) = host.link.replace(link) {
            self.names.remove(&former);
        }
        for (lease, _) in host.leases.extract_if(.., |lease, _| !hello.leases.contains(lease)) {
            let has_arrived = Some(lease) <= hello.last_grant;
            let ending = if has_arrived { Ending::Released } else { Ending::Withdrawn };
            self.outputs.push_back(Output::Event(Event::LeaseEnded(lease, ending)));
        }
        for (&executor, _) in
            self.executor_hosts.iter().filter(|(id, home)| **home == name && !hello.executors.contains(id))
        {
            self.outputs
                .push_back(Output::Event(Event::ExecutorLost { executor, cause: "its executor is gone".into() }));
        }
        let strays = hello.executors.iter().filter(|executor| self.executor_hosts.get(executor) != Some(&name));
        self.outputs.extend(strays.map(|executor| Output::Send(link, ToHost::Shutdown(*executor))));
        let mut attributes = hello.attributes.clone();
        if hello.shares_folders || hello.account == self.account {
            attributes.insert(SHARED_FOLDERS_ATTRIBUTE.0.into(), SHARED_FOLDERS_ATTRIBUTE.1.into());
        }
        let began = Time(now.0.saturating_sub(hello.age.as_micros() as u64));
        host.agent_info = Arc::new(AgentInfo {
            host: hello.host.as_str().into(),
            address: String::new(),
            attributes,
            gpus: hello.gpus.clone(),
            size: Some(hello.capacity),
            lifetime: hello.lifetime.map(|length| Lifetime { began, ends: began + length }),
        });
        // Even with nothing waiting, so that the core knows what there is.
        host.offer = None;
        host.offer_due = true;
        if hello.capacity != Resources::NONE {
            tracing::info!(host = hello.host, capacity = %hello.capacity, "host connected");
        }
        host.hello = hello;
        self.absent.remove(&name);
        self.names.insert(link, name.clone());
        self.offer(&name);
    }

    /// A connection has closed. Its host keeps its members for a while, in case it comes back.
    pub fn disconnected(&mut self, link: LinkId, now: Time) {
        let Some(name) = self.names.remove(&link) else { return };
        if let Some(host) = self.hosts.get_mut(&name) {
            host.link = None;
            host.offer = None;
        }
        self.emit(Event::AgentAway(agent(&name)));
        self.absent.insert(name, now + RECONNECT_LIMIT);
    }

    /// Takes a command from the core.
    pub fn command(&mut self, command: Command) {
        match command {
            Command::Answer { agent, offer, launches } => self.answer(&agent.name, &offer, launches),
            Command::Send { executor, mut orders, .. } => {
                let home = self.executor_hosts.get(&executor).and_then(|name| self.hosts.get(name));
                if let Some(Host { link: Some(link), hello, .. }) = home {
                    self.keys.sign_orders(&mut orders, executor, &hello.url);
                    self.outputs.push_back(Output::Send(*link, ToHost::Deliver(executor, ToExecutor::Orders(orders))));
                }
            }
            Command::Shutdown { agent, executor } => {
                let Some(host) = self.hosts.get_mut(&agent.name) else { return };
                self.executor_hosts.remove(&executor);
                host.leases.retain(|_, (owner, _)| *owner != executor);
                self.outputs.extend(host.link.map(|link| Output::Send(link, ToHost::Shutdown(executor))));
            }
            Command::Revive => {
                self.hosts.values_mut().for_each(|host| host.offer_due = true);
                self.hosts.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.offer(name));
            }
            Command::Synced { token: link, .. } => self.outputs.push_back(Output::Send(link, ToHost::MayLeave)),
            Command::Suppress => {}
        }
    }

    fn answer(&mut self, name: &Arc<str>, offer: &str, launches: Vec<Launch>) {
        let Some(host @ &mut Host { link: Some(link), .. }) =
            self.hosts.get_mut(name).filter(|host| host.offer == offer.parse().ok())
        else {
            return launches
                .iter()
                .for_each(|launch| self.emit(Event::LeaseEnded(launch.grant.lease, Ending::Withdrawn)));
        };
        host.offer = None;
        for Launch { executor, resources, mut grant, .. } in launches {
            self.executor_hosts.insert(executor, name.clone());
            host.leases.insert(grant.lease, (executor, resources));
            grant.contact = Some(self.keys.contact(executor, &host.hello.url));
            self.outputs.push_back(Output::Send(link, ToHost::Deliver(executor, ToExecutor::Grant(grant))));
        }
        self.offer(name);
    }

    fn offer(&mut self, name: &Arc<str>) {
        let Some(host) =
            self.hosts.get_mut(name).filter(|host| host.link.is_some() && host.offer_due && host.offer.is_none())
        else {
            return;
        };
        self.offers_made += 1;
        host.offer = Some(self.offers_made);
        host.offer_due = false;
        let resources = host.hello.capacity - host.leases.values().map(|(_, resources)| *resources).sum();
        let offer = Offer {
            id: self.offers_made.to_string(),
            agent: agent(name),
            agent_info: host.agent_info.clone(),
            resources,
        };
        self.emit(Event::Offer(offer));
    }

    /// Gives up the hosts that have been away for too long. Call this at [`Self::deadline`].
    pub fn tick(&mut self, now: Time) {
        for (name, _) in self.absent.extract_if(.., |_, limit| *limit <= now).collect::<Vec<_>>() {
            self.remove_host(&name, "it did not connect again in time");
        }
    }

    fn remove_host(&mut self, name: &Arc<str>, cause: &str) {
        let host = self.hosts.remove(name).unwrap_or_default();
        tracing::info!(host = &*host.agent_info.host, cause, "host lost");
        let executors = Vec::from_iter(self.executor_hosts.extract_if(.., |_, home| home == name).map(|(id, _)| id));
        if let Some(eviction) = host.eviction {
            // These come first, while the core still knows the host's lifetime.
            executors.iter().for_each(|executor| self.emit(Event::ExecutorEvicted(*executor, eviction)));
            return self.emit(Event::AgentLost(agent(name)));
        }
        self.emit(Event::AgentLost(agent(name)));
        for executor in executors {
            self.emit(Event::ExecutorLost { executor, cause: "its worker was lost".into() });
        }
    }

    /// When the next absent host is given up.
    pub fn deadline(&self) -> Option<Time> {
        self.absent.values().min().copied()
    }

    /// The next thing to do, if any.
    pub fn poll(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    fn emit(&mut self, event: Event) {
        self.outputs.push_back(Output::Event(event));
    }
}

fn agent(name: &Arc<str>) -> AgentId {
    AgentId { source: Source::Hosts, name: name.clone() }
}
