//! The real core, session, registry and store, with the driver's part played in virtual time.

use std::time::Duration;

use anagrammer_proto::api::Account;
use anagrammer_proto::host::FromHost;
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::mesos::scheduler::Event;
use anagrammer_proto::time::{Time, earliest};
use anagrammer_scheduler::core::{self, Action, Core, Record, Source};
use anagrammer_scheduler::hosts::{self, WorkerRegistry};
use anagrammer_scheduler::mesos::{Framework, Output, Session};
use anagrammer_scheduler::{Keys, Restored, restore};
use rand::RngExt;

use crate::users::Request;
use crate::world::{Step, World};

pub struct Scheduler {
    pub run: u64,
    pub core: Core,
    registry: WorkerRegistry,
    pub session: Session,
    pub stream: Option<u64>,
    /// Set from the core's request until it hears that the store is done.
    storing: Option<Vec<Record>>,
    /// Calls arrive in the order sent.
    last_call: Time,
    /// The core has been given something since it last decided.
    pub is_dirty: bool,
}

impl Scheduler {
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.core.deadline(), self.session.deadline(), self.registry.deadline()])
    }
}

impl World {
    pub fn start_scheduler(&mut self) {
        let Restored { core, framework_id, survivors, .. } = restore(&mut self.store, self.now).unwrap();
        let programs = [(ExecutorKind::Generic, Default::default())].into();
        let framework =
            Framework { failover_timeout: Duration::MAX, programs, keys: Some(Keys([0; 32])), ..Framework::default() };
        let mut session = Session::new(framework);
        let mut registry = WorkerRegistry::new(Keys([0; 32]), Account::default());
        framework_id.into_iter().for_each(|id| session.resume(id));
        for survivor in survivors {
            self.audit.totals.count("adoptions", 1);
            match survivor.agent.source {
                Source::Mesos => session.adopt(&survivor, self.now),
                Source::Hosts => registry.adopt(&survivor, self.now),
            }
        }
        let run = self.serial();
        self.scheduler = Some(Scheduler {
            run,
            core,
            registry,
            session,
            stream: None,
            storing: None,
            last_call: self.now,
            is_dirty: true,
        });
        self.within(20, Step::Subscribe(run));
    }

    pub fn crash_scheduler(&mut self) {
        if let Some(scheduler) = self.scheduler.take() {
            self.audit.totals.count("crashes", 1);
            self.audit.sharing.served.clear();
            for worker in 0..self.workers.len() {
                if self.workers[worker].is_local() {
                    self.orphan_executors(worker)
                } else {
                    self.break_link(worker, 500)
                }
            }
            scheduler.stream.into_iter().for_each(|stream| self.break_stream(stream));
            let most = [50, 3000, 15_000][self.random.random_range(0..3)];
            self.within(most, Step::StartScheduler);
        }
    }

    pub fn commit(&mut self, run: u64) {
        let Some(records) = self
            .scheduler
            .as_ref()
            .filter(|scheduler| scheduler.run == run)
            .and_then(|scheduler| scheduler.storing.as_ref())
        else {
            return;
        };
        self.store.record(records).unwrap();
        records.iter().for_each(|record| self.audit.stored(record, self.now));
        let gated = Vec::from_iter(records.iter().filter_map(|record| match record {
            Record::Gated { job, members } => {
                Some(Request::OpenGate { run, job: *job, start: members.start, end: members.end })
            }
            _ => None,
        }));
        gated.into_iter().for_each(|request| self.within(300, Step::Request(request)));
        self.within(1, Step::Committed(run));
        self.maybe_crash();
    }

    pub fn committed(&mut self, run: u64) {
        if let Some(scheduler) = self.scheduler.as_mut().filter(|scheduler| scheduler.run == run) {
            scheduler.storing = None;
            scheduler.core.stored();
            scheduler.is_dirty = true;
        }
    }

    /// `None` is the end of the stream.
    pub fn scheduler_takes(&mut self, stream: u64, event: Option<Event>) {
        let Some(scheduler) = self.scheduler.as_mut().filter(|scheduler| scheduler.stream == Some(stream)) else {
            return;
        };
        match event {
            Some(event) => {
                for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
                    scheduler.session.set_route(&offer.agent_id, String::new());
                }
                scheduler.session.event(event, self.now);
            }
            None => self.reconnect(),
        }
    }

    /// `None` is the end of the connection.
    pub fn registry_takes(&mut self, link: u64, message: Option<FromHost>) {
        let is_open = self.worker_on(link).is_some();
        match (&mut self.scheduler, message) {
            (Some(scheduler), Some(message)) if is_open => scheduler.registry.hear(link, message, self.now),
            (Some(scheduler), None) => scheduler.registry.disconnected(link, self.now),
            _ => {}
        }
    }

    fn tell_core(&mut self, event: core::Event) {
        if let core::Event::Reports(executor, _) = &event {
            self.audit.note_heard(*executor, self.now);
        }
        let scheduler = self.scheduler.as_mut().unwrap();
        scheduler.core.handle(event, self.now);
        scheduler.is_dirty = true;
    }

    fn reconnect(&mut self) {
        let scheduler = self.scheduler.as_mut().unwrap();
        scheduler.session.disconnected();
        let stream = scheduler.stream.take();
        let run = scheduler.run;
        stream.into_iter().for_each(|stream| self.break_stream(stream));
        self.within(300, Step::Subscribe(run));
    }

    fn maybe_crash(&mut self) {
        if self.unlucky(self.frailty) {
            self.crash_scheduler();
        }
    }

    pub fn run_scheduler(&mut self) {
        let now = self.now;
        if let Some(scheduler) = &mut self.scheduler {
            scheduler.is_dirty |= scheduler.core.deadline().is_some_and(|at| at <= now);
            scheduler.registry.tick(now);
            if scheduler.session.deadline().is_some_and(|at| at <= now) {
                // Heartbeats are not worth a step each. A stream that stalls is ended by the model instead.
                scheduler.session.event(Event::default(), now);
                scheduler.session.tick(now);
            }
        }
        while let Some(scheduler) = &mut self.scheduler {
            if let Some(output) = scheduler.session.poll(now) {
                match output {
                    Output::Event(event) => self.tell_core(event),
                    Output::Call(call) => {
                        let stream = scheduler.stream.unwrap();
                        let earliest = scheduler.last_call;
                        let arrival = self.delay(2);
                        self.scheduler.as_mut().unwrap().last_call = arrival.max(earliest);
                        self.at(arrival.max(earliest), Step::Call(stream, call));
                        self.maybe_crash();
                    }
                    Output::Direct(..) => unreachable!("no executor here connects by itself"),
                    Output::Reconnect(_) => self.reconnect(),
                    Output::Fatal(message) => panic!("{message}"),
                }
            } else if let Some(output) = scheduler.registry.poll() {
                match output {
                    hosts::Output::Event(event) => self.tell_core(event),
                    hosts::Output::Send(link, message) => self.send_to_worker(link, message),
                }
            } else if std::mem::take(&mut scheduler.is_dirty) {
                scheduler.core.decide(now);
                self.audit.check_reservations(&scheduler.core);
            } else {
                match scheduler.core.poll() {
                    Some(Action::Command(command)) => match command.source() {
                        Some(Source::Mesos) => scheduler.session.command(command, now),
                        Some(Source::Hosts) => scheduler.registry.command(command),
                        None => {
                            scheduler.registry.command(command.clone());
                            scheduler.session.command(command, now);
                        }
                    },
                    Some(Action::Store(records)) => {
                        let run = scheduler.run;
                        scheduler.storing = Some(records);
                        let most = if self.unlucky(0.1) { 500 } else { 5 };
                        self.within(most, Step::Commit(run));
                        self.maybe_crash();
                    }
                    None => return,
                }
            }
        }
    }
}
