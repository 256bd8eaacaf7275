//! What users ask of the scheduler: new jobs, and cancelling, retrying, growing and sealing them.

use std::collections::BTreeSet;
use std::time::Duration;

use anagrammer_proto::halt::{Counted, Halt};
use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::core::{Items, Job, LOCAL_ATTRIBUTE, Limits, List};
use anagrammer_scheduler::store::{self, Accepted, After, NewDependency};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::executor::{Program, Spec};
use crate::new_job::new_job;
use crate::world::{Step, World};

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Submit,
    Cancel,
    Retry,
    RetrySome(JobId),
    Grow,
    Append(JobId),
    Seal(JobId),
}

impl World {
    /// As in the server, requests are taken when the store has all that the core has done.
    pub fn ask(&mut self, request: Request) {
        let Some(scheduler) = self.scheduler.as_mut().filter(|scheduler| scheduler.core.is_stored()) else {
            return self.within(100, Step::Request(request));
        };
        scheduler.is_dirty = true;
        let known = self.audit.jobs.len() as u64;
        let id = JobId(self.random.random_range(1..=known.max(1)));
        match request {
            Request::Submit => {
                let mut job = random_job(&mut self.random, known + 1);
                let mut new = new_job(job.clone());
                let after = Vec::from_iter((1..=known).filter(|_| self.random.random_bool(0.2)).map(JobId));
                new.after =
                    after.iter().map(|id| NewDependency::on_success_of(After::Stored(id.to_string()))).collect();
                job.parent = (known > 0 && self.random.random_bool(0.25)).then_some(id);
                new.step = job.parent.map(|parent| store::Step { parent, name: known.to_string() });
                let mut batches = self.store.commit(&[], vec![vec![new]]).unwrap();
                let Accepted { id, admission } = batches.remove(0).unwrap().remove(0);
                self.audit.acknowledged(id, job, after);
                let (job, progress) = admission.unwrap();
                let is_open_ended = job.is_open_ended;
                scheduler.core.admit(id, job, progress);
                if is_open_ended {
                    self.plan_appends(id);
                }
                self.plan_partial_retries(id);
            }
            Request::Cancel => {
                scheduler.core.cancel(id);
                self.plan_partial_retries(id);
            }
            Request::Retry => self.retry(id, None),
            Request::RetrySome(id) => {
                let some = (0..40).filter(|_| self.random.random_bool(0.5)).collect();
                self.retry(id, Some(&some));
            }
            Request::Grow => _ = scheduler.core.grow(id, self.random.random_range(1..20)),
            Request::Append(id) => {
                let count = self.random.random_range(0..6);
                _ = scheduler.core.append(id, random_list(&mut self.random, count, 80, 0.05));
            }
            Request::Seal(id) => {
                scheduler.core.seal(id);
                // A crash may come before the seal is stored.
                if self.audit.awaits_seal(id) {
                    self.within(2000, Step::Request(request));
                }
            }
        }
    }

    /// This may be refused, which changes nothing.
    fn retry(&mut self, id: JobId, only: Option<&BTreeSet<u32>>) {
        let core = &mut self.scheduler.as_mut().unwrap().core;
        for reopened in core.retry(id, only, &self.store).unwrap().unwrap_or_default() {
            self.plan_appends(reopened);
        }
    }

    fn plan_partial_retries(&mut self, id: JobId) {
        for _ in 0..self.random.random_range(0..3) {
            self.within(10_000, Step::Request(Request::RetrySome(id)));
        }
    }

    fn plan_appends(&mut self, id: JobId) {
        for _ in 0..self.random.random_range(0..4) {
            self.within(4000, Step::Request(Request::Append(id)));
        }
        self.within(8000, Step::Request(Request::Seal(id)));
    }
}

/// Items that take up to `longest` milliseconds, of which the share `failing` fail.
fn random_list(random: &mut StdRng, count: u32, longest: i64, failing: f64) -> List {
    let item = |_| {
        let millis = if random.random_bool(0.05) { 3000 } else { random.random_range(1..=longest) };
        format!("{millis}{}", if random.random_bool(failing) { "!" } else { "" })
    };
    (0..count).map(item).collect()
}

fn random_job(random: &mut StdRng, id: u64) -> Job {
    let longest = [2, 80, 6000][random.random_range(0..3)];
    let count = random.random_range(1..if longest == 2 { 40 } else { 9 });
    let race = random.random_bool(0.15);
    let failing = if race { 0.6 } else { 0.05 };
    let is_open_ended = random.random_bool(0.25);
    let items = if is_open_ended {
        Items::List(random_list(random, count / 4, longest, failing))
    } else if random.random_bool(0.1) {
        Items::Range { first: longest / 2, step: 1, count, width: 0 }
    } else if random.random_bool(0.2) {
        Items::None
    } else {
        Items::List(random_list(random, count, longest, failing))
    };
    let program = match random.random_range(0..20) {
        0 => Program::Nowhere,
        1..4 => Program::Rare,
        _ => Program::Everywhere,
    };
    // Some jobs have the same spec, so that a lease carries its pace from one to the next.
    let spec = Spec { job: if program == Program::Everywhere { id % 2 } else { id }, program };
    let resources = Resources::new([0.5, 1.0, 1.0, 2.0][random.random_range(0..4)], 128.0, 0.0);
    let mut job = Job::new(ExecutorKind::Generic, "job", resources, Json::of(&spec), items);
    job.request.queue = ["default", "default", CAPPED_QUEUE][random.random_range(0..3)].into();
    job.environment = random.random_bool(0.5).then(|| Json::of(&[random.random_range(0..2)]));
    job.priority = random.random_range(0..2);
    job.retries = random.random_range(0..2);
    job.backoff = Duration::from_secs(1);
    job.race = race;
    job.is_open_ended = is_open_ended;
    if !race && random.random_bool(0.3) {
        job.limits = random_limits(random);
    }
    if random.random_bool(0.15) {
        job.request.resources = Resources::NONE;
        job.request.constraints.insert(LOCAL_ATTRIBUTE.0.into(), LOCAL_ATTRIBUTE.1.into());
    }
    job
}

fn random_limits(random: &mut StdRng) -> Limits {
    let on = [Counted::Fail, Counted::Fail, Counted::Success, Counted::Done][random.random_range(0..4)];
    let halt = Halt { on, count: random.random_range(1..4), stops_running: random.random() };
    Limits {
        max_running: random.random_bool(0.6).then(|| random.random_range(1..4)),
        delay: random.random_bool(0.2).then_some(Duration::from_millis(200)),
        halt: random.random_bool(0.5).then_some(halt),
        items_timeout: random.random_bool(0.5).then_some(Duration::from_secs(3)),
    }
}

/// Two of its members may run at once.
pub const CAPPED_QUEUE: &str = "capped";
