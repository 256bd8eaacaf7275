//! What users ask of the scheduler: new jobs, and cancelling, retrying, growing and sealing them. The server's
//! answers at a gate, and its feeding of steps, are played here too.

use std::collections::BTreeSet;
use std::time::Duration;

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::halt::{Counted, Halt};
use anagrammer_proto::job::{ExecutorKind, JobId, Json, Member};
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::core::{Awaited, Items, Job, LOCAL_ATTRIBUTE, Limits, List};
use anagrammer_scheduler::store::{self, Accepted, After, NewDependency};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::executor::{Program, Spec};
use crate::memory::Appetite;
use crate::needs::Earlier;
use crate::new_job::new_job;
use crate::world::{Step, World};

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Submit,
    Cancel,
    Retry,
    RetrySome(JobId),
    RetryAll(JobId),
    /// Cancels the job, and soon retries it.
    Interrupt(JobId),
    Grow,
    Update,
    Hold,
    Release(JobId),
    Remove,
    Append(JobId),
    Seal(JobId),
    /// Answers for members that this run of the scheduler has stopped at a gate.
    OpenGate {
        run: u64,
        job: JobId,
        start: u32,
        end: u32,
    },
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
            Request::Submit => self.submit(),
            Request::Cancel => {
                scheduler.core.cancel(id);
                self.plan_partial_retries(id);
            }
            Request::Retry => self.retry(id, None),
            Request::RetryAll(id) => self.retry(id, None),
            Request::Interrupt(id) => {
                scheduler.core.cancel(id);
                self.plan_partial_retries(id);
                self.within(12_000, Step::Request(Request::RetryAll(id)));
            }
            Request::RetrySome(id) => {
                let some = (0..40).filter(|_| self.random.random_bool(0.5)).collect();
                self.retry(id, Some(&some));
            }
            Request::Grow => _ = scheduler.core.grow(id, self.random.random_range(1..20)),
            Request::Update => self.update_job(id),
            Request::Hold => self.hold(id),
            Request::Release(id) => self.release(id),
            Request::Remove => self.remove(id),
            Request::Append(id) => {
                let count = self.random.random_range(0..6);
                _ = scheduler.core.append(id, random_list(&mut self.random, count, 80, 0.05));
            }
            Request::Seal(id) => {
                let after = &self.audit.jobs[&id].after;
                let feeder = after.iter().find(|earlier| earlier.awaited == Awaited::Links && earlier.links.is_empty());
                match feeder.map(|feeder| (feeder.job, self.audit.jobs[&feeder.job].ended)) {
                    None | Some((_, Some(State::Succeeded))) => scheduler.core.seal(id),
                    // This does nothing while the feeder is open.
                    Some((feeder, _)) => scheduler.core.cut_short(id, feeder),
                }
                // A crash may come before the seal is stored.
                if self.audit.awaits_seal(id) {
                    self.within(2000, Step::Request(request));
                }
            }
            Request::OpenGate { run, .. } if run != scheduler.run => {}
            Request::OpenGate { job, start, end, .. } => {
                for member in (start..end).map(|index| Member::new(job, index)) {
                    if self.random.random_bool(0.3) {
                        scheduler.core.reuse(member, "earlier", Json::of(&()));
                    }
                    self.audit.let_through(member);
                }
                scheduler.core.let_through(job, start..end);
            }
        }
    }

    /// Submits one job or two. Of two, the first may wait for the second.
    fn submit(&mut self) {
        let known = self.audit.jobs.len() as u64;
        let ids = Vec::from_iter((known + 1..=known + self.random.random_range(1..=2)).map(JobId));
        let mut jobs = Vec::from_iter(ids.iter().map(|id| random_job(&mut self.random, id.0)));
        let mut sizes = Vec::from_iter(self.audit.jobs.values().map(|audited| audited.job.items.count()));
        sizes.extend(jobs.iter().map(|job| job.items.count()));
        let mut batch = Vec::new();
        for (&id, job) in ids.iter().zip(&mut jobs) {
            let mut after = Vec::new();
            for earlier in (1..=known).chain(id.0 + 1..=sizes.len() as u64) {
                if self.random.random_bool(0.3) && !self.audit.sharing.removed.contains(&JobId(earlier)) {
                    after.push(random_dependency(&mut self.random, job, JobId(earlier), sizes[earlier as usize - 1]));
                }
            }
            let mut new = new_job(job.clone());
            for Earlier { job, awaited, links } in after.clone() {
                if !links.is_empty() && self.random.random_bool(0.6) {
                    self.within(1000, Step::Request(Request::Interrupt(job)));
                }
                let sibling = ids.iter().position(|id| *id == job);
                let job = sibling.map_or(After::Stored(job.to_string()), After::Sibling);
                new.after.push(NewDependency { job, awaited, links, is_feeder: false, gives_files: false });
            }
            job.parent =
                (known > 0 && self.random.random_bool(0.2)).then(|| JobId(self.random.random_range(1..=known)));
            new.step = job.parent.map(|parent| store::Step { parent, name: id.to_string() });
            self.audit.acknowledged(id, job.clone(), after);
            batch.push(new);
        }
        for Accepted { id, admission } in self.store.commit(&[], vec![batch]).unwrap().remove(0).unwrap() {
            let (job, progress) = admission.unwrap();
            if job.is_open_ended {
                self.plan_appends(id);
            }
            self.scheduler.as_mut().unwrap().core.admit(id, job, progress);
            self.plan_partial_retries(id);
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

/// What a job waits for of an earlier one that has `size` members.
fn random_dependency(random: &mut StdRng, job: &Job, earlier: JobId, size: u32) -> Earlier {
    let awaited =
        [Awaited::Success, Awaited::Success, Awaited::Links, Awaited::Links, Awaited::End][random.random_range(0..5)];
    let count = job.items.count();
    let mut links = Vec::new();
    // An open-ended job without links to the earlier one is fed by it.
    let has_links = random.random_bool(if awaited == Awaited::Links && !job.is_open_ended { 1.0 } else { 0.5 });
    for _ in 0..if has_links && size > 0 && count > 0 { random.random_range(1..5) } else { 0 } {
        let mut some_of = |len| {
            let start = random.random_range(0..len);
            start..random.random_range(start + 1..=len)
        };
        let members = some_of(count);
        let needs = some_of(size);
        links.push(match random.random_range(0..4) {
            0 if job.is_open_ended => Link::all(members.start..Link::OPEN_END, needs),
            0 | 1 => Link::all(members, needs),
            _ => Link::pairwise(members.start..members.end.min(members.start + size - needs.start), needs.start),
        });
    }
    Earlier { job: earlier, awaited, links }
}

/// Items that take up to `longest` milliseconds, of which the share `failing` fail.
fn random_list(random: &mut StdRng, count: u32, longest: i64, failing: f64) -> List {
    let item = |_| {
        let millis = if random.random_bool(0.05) { 3000 } else { random.random_range(1..=longest) };
        format!("{millis}{}", if random.random_bool(failing) { "!" } else { "" })
    };
    (0..count).map(item).collect()
}

pub fn random_job(random: &mut StdRng, id: u64) -> Job {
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
    let spec = Spec {
        job: if program == Program::Everywhere { id % 2 } else { id },
        program,
        appetite: Appetite::random(random),
    };
    let cpus = [0.5, 1.0, 1.0, 2.0][random.random_range(0..4)];
    let mebibytes = if random.random_bool(0.15) { 600.0 } else { 128.0 };
    let gpus = [0.0, 0.0, 0.0, 1.0, 2.0][random.random_range(0..5)];
    let resources = Resources::new(cpus, mebibytes, gpus);
    let mut job = Job::new(ExecutorKind::Generic, "job", resources, Json::of(&spec), items);
    job.request.queue = ["default", "default", CAPPED_QUEUE][random.random_range(0..3)].into();
    job.request.owner = ["ann", "bob", "cy"][random.random_range(0..3)].into();
    job.environment = random.random_bool(0.5).then(|| Json::of(&[random.random_range(0..2)]));
    job.priority = random.random_range(0..2);
    job.retries = random.random_range(0..2);
    job.backoff = Duration::from_secs(1);
    job.race = race;
    job.is_open_ended = is_open_ended;
    job.is_gated = random.random_bool(0.2);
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
        shared_with: None,
    }
}

/// Two of its members may run at once.
pub const CAPPED_QUEUE: &str = "capped";
