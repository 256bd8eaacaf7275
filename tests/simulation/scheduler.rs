//! The real core, session and store, with the driver's part played in virtual time.

use std::time::Duration;

use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::mesos::scheduler::Event;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::{Time, earliest};
use anagrammer_scheduler::Keys;
use anagrammer_scheduler::core::{Action, Core, Job, Record};
use anagrammer_scheduler::mesos::{Framework, Output, Session};
use anagrammer_scheduler::store::{After, NewJob};
use rand::RngExt;

use crate::world::{Step, World};

pub struct Scheduler {
    pub run: u64,
    core: Core,
    pub session: Session,
    pub stream: Option<u64>,
    /// Set from the core's request until it hears that the store is done.
    storing: Option<Vec<Record>>,
    /// Calls arrive in the order sent.
    last_call: Time,
    /// The core has been given something since it last decided.
    stirred: bool,
}

impl Scheduler {
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.core.deadline(), self.session.deadline()])
    }

    pub fn lease_count(&self) -> usize {
        self.core.lease_count()
    }
}

impl World {
    pub fn start_scheduler(&mut self) {
        let recovered = self.store.recover().unwrap();
        let programs = [(ExecutorKind::Generic, Default::default())].into();
        let framework =
            Framework { failover_timeout: Duration::MAX, programs, keys: Keys([0; 32]), ..Framework::default() };
        let (mut core, mut session) = (Core::new(recovered.counters), Session::new(framework));
        recovered.framework_id.into_iter().for_each(|id| session.resume(id));
        for id in recovered.open_jobs {
            let (job, progress) = self.store.load(id).unwrap();
            core.admit(id, job, progress);
        }
        for survivor in recovered.survivors {
            self.audit.totals.adoptions += 1;
            session.adopt(&survivor, self.now);
            core.adopt(survivor, self.now);
        }
        let run = self.serial();
        self.scheduler =
            Some(Scheduler { run, core, session, stream: None, storing: None, last_call: self.now, stirred: true });
        self.within(20, Step::Subscribe(run));
    }

    pub fn crash_scheduler(&mut self) {
        if let Some(scheduler) = self.scheduler.take() {
            self.audit.totals.crashes += 1;
            scheduler.stream.into_iter().for_each(|stream| self.break_stream(stream));
            let most = [50, 3000, 15_000][self.random.random_range(0..3)];
            self.within(most, Step::StartScheduler);
        }
    }

    /// As in the server, requests are taken between two stores.
    fn is_between_stores(&self) -> bool {
        self.scheduler.as_ref().is_some_and(|scheduler| scheduler.storing.is_none())
    }

    /// An item says how many milliseconds a member takes, and ends in `!` if it then fails.
    pub fn submit(&mut self) {
        if !self.is_between_stores() {
            return self.within(100, Step::Submit);
        }
        let random = &mut self.random;
        let longest = [2, 80, 6000][random.random_range(0..3)];
        let count = random.random_range(1..if longest == 2 { 40 } else { 9 });
        let mut item = |_| {
            format!(
                "{}{}",
                if random.random_bool(0.05) { 3000 } else { random.random_range(1..=longest) },
                if random.random_bool(0.05) { "!" } else { "" }
            )
        };
        let items = (0..count).map(&mut item).collect();
        let resources = Resources::new([0.5, 1.0, 1.0, 2.0][random.random_range(0..4)], 128.0, 0.0);
        let job = Job::new(ExecutorKind::Generic, "job", resources, Json::of(&longest), items);
        let job = Job {
            priority: random.random_range(0..2),
            retries: random.random_range(0..2),
            backoff: Duration::from_secs(1),
            ..job
        };
        let after = Vec::from_iter(
            (!self.audit.jobs.is_empty() && random.random_bool(0.2)).then(|| After::Stored("last".into())),
        );
        let is_free = after.is_empty();
        let new = NewJob {
            job: job.clone(),
            definition: Default::default(),
            key: None,
            fingerprint: String::new(),
            after,
            files: Vec::new(),
            hooks: None,
        };
        let id = self.store.submit(&[vec![new]]).unwrap().remove(0).unwrap()[0].0;
        self.audit.acknowledged(id, job, is_free);
        let ((job, progress), scheduler) = (self.store.load(id).unwrap(), self.scheduler.as_mut().unwrap());
        scheduler.core.admit(id, job, progress);
        scheduler.stirred = true;
    }

    pub fn cancel(&mut self) {
        let id = JobId(self.random.random_range(1..4));
        if let Some(scheduler) = &mut self.scheduler {
            scheduler.core.cancel(id);
            scheduler.stirred = true;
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
        records.iter().for_each(|record| self.audit.stored(record));
        self.within(1, Step::Committed(run));
        self.maybe_crash();
    }

    pub fn committed(&mut self, run: u64) {
        if let Some(scheduler) = self.scheduler.as_mut().filter(|scheduler| scheduler.run == run) {
            scheduler.storing = None;
            scheduler.core.stored();
            scheduler.stirred = true;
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

    fn reconnect(&mut self) {
        let scheduler = self.scheduler.as_mut().unwrap();
        scheduler.session.disconnected();
        let (stream, run) = (scheduler.stream.take(), scheduler.run);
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
            scheduler.stirred |= scheduler.core.deadline().is_some_and(|at| at <= now);
            if scheduler.session.deadline().is_some_and(|at| at <= now) {
                // Heartbeats are not worth a step each. A stream that stalls is ended by the model instead.
                scheduler.session.event(Event::default(), now);
                scheduler.session.tick(now);
            }
        }
        while let Some(scheduler) = &mut self.scheduler {
            if let Some(output) = scheduler.session.poll(now) {
                match output {
                    Output::Event(event) => {
                        scheduler.core.handle(event, now);
                        scheduler.stirred = true;
                    }
                    Output::Call(call) => {
                        let (stream, earliest, arrival) =
                            (scheduler.stream.unwrap(), scheduler.last_call, self.delay(2));
                        self.scheduler.as_mut().unwrap().last_call = arrival.max(earliest);
                        self.at(arrival.max(earliest), Step::Call(stream, call));
                        self.maybe_crash();
                    }
                    Output::Direct(..) => unreachable!("no executor here connects by itself"),
                    Output::Reconnect(_) => self.reconnect(),
                    Output::Fatal(message) => panic!("{message}"),
                }
            } else if std::mem::take(&mut scheduler.stirred) {
                scheduler.core.decide(now);
            } else {
                match scheduler.core.poll() {
                    Some(Action::Command(command)) => scheduler.session.command(command, now),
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
