//! Stands in for Kuhnuri's workers: takes tasks from its queue, runs them as jobs on our own server, and
//! submits their results.

mod claim;
mod queue;
mod settings;
mod task;

use std::fs;
use std::time::{Duration, Instant};

use anagrammer_client::{Channel, Client, JobDetail, JobRequest, State};
use anagrammer_kinds::Kind;
use anagrammer_kinds::dita::Dita;
use anagrammer_proto::time::Time;
use anagrammer_unix::say;
use anyhow::bail;
use serde_json::json;

use self::claim::Claim;
use self::queue::{Queue, Receipt};
pub use self::settings::{Options, Settings};
use self::task::{QUEUE, Task};
use crate::interrupt::Interrupts;
use crate::terminal::printable;

const TICK: Duration = Duration::from_millis(100);
/// A result keeps the end of a long log.
const LOG_LINES: usize = 5000;
/// How long a result is offered to a queue that is up, and fails on it.
const FAILURES_BORNE: Duration = Duration::from_secs(24 * 3600);
const CHAINS_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Bridge {
    settings: Settings,
    queue: Queue,
    client: Client,
    claims: Vec<Claim>,
    next_poll: Instant,
    /// After trouble, the queue is left alone until then.
    next_call: Instant,
    trouble: Option<String>,
}

impl Bridge {
    pub fn new(settings: Settings, client: Client, own_url: &str) -> anyhow::Result<Bridge> {
        if settings.roots.is_empty() {
            say!("Kuhnuri: with no --kuhnuri-root, every task will be refused.");
        }
        let claims = Claim::load_all(&settings.data)?;
        let queue = Queue::new(&settings, own_url)?;
        let now = Instant::now();
        Ok(Bridge { settings, queue, client, claims, next_poll: now, next_call: now, trouble: None })
    }

    /// Returns when interrupted. What is unfinished then carries on at the next start.
    pub fn run(mut self, interrupts: Interrupts) {
        for job in self.claims.iter().filter(|_| !self.settings.restarts).filter_map(|claim| claim.job) {
            _ = self.client.cancel(&job.to_string());
        }
        while interrupts.count() == 0 {
            let trouble = self.step().err().map(|error| printable(&format!("{error:#}")));
            if let Some(news) = trouble.as_ref().filter(|_| trouble != self.trouble) {
                say!("Kuhnuri: {news}. Trying again.");
            }
            if trouble.is_some() || self.next_call <= Instant::now() {
                self.trouble = trouble;
            }
            std::thread::sleep(TICK);
        }
        self.queue.log_out();
    }

    fn step(&mut self) -> anyhow::Result<()> {
        // One that is stuck must not hold up the others.
        let advanced = Vec::from_iter((0..self.claims.len()).map(|at| self.advance(at)));
        if self.next_call <= Instant::now() {
            let talked = self.hand_in().and(self.poll());
            talked.inspect_err(|_| self.next_call = Instant::now() + self.settings.nap)?;
        }
        advanced.into_iter().collect()
    }

    fn advance(&mut self, at: usize) -> anyhow::Result<()> {
        let claim = &self.claims[at];
        match (claim.job, &claim.result) {
            (_, Some(_)) => Ok(()),
            (None, None) => self.start(at),
            (Some(id), None) => match self.client.job(&id.to_string()) {
                Ok(detail) if detail.job.state.is_over() => {
                    self.conclude(at, detail.job.state == State::Succeeded, self.log(&detail)?)
                }
                Err(error) if error.is_bad_input() => self.conclude(at, false, vec![error.to_string()]),
                other => Ok(other.map(drop)?),
            },
        }
    }

    fn start(&mut self, at: usize) -> anyhow::Result<()> {
        let claim = &mut self.claims[at];
        let job = match Task::read(&claim.task).and_then(|task| task.job(&self.settings)) {
            Ok(job) => JobRequest { key: Some(claim.key.clone()), ..job },
            Err(refusal) => return self.conclude(at, false, vec![format!("{refusal:#}")]),
        };
        match self.client.submit(vec![job]) {
            Err(refusal) if refusal.is_bad_input() => self.conclude(at, false, vec![refusal.to_string()]),
            ids => {
                claim.job = Some(ids?[0]);
                claim.save(&self.settings.data)
            }
        }
    }

    fn log(&self, JobDetail { job, members, .. }: &JobDetail) -> anyhow::Result<Vec<String>> {
        let attempt = members.first().and_then(|member| member.attempts.last());
        let mut bytes = Vec::new();
        for (attempt, channel) in
            attempt.iter().flat_map(|attempt| [(attempt, Channel::Stdout), (attempt, Channel::Stderr)])
        {
            self.client.copy_output(job.id, 0, attempt, channel, &mut bytes)?;
        }
        let ending = match job.state {
            State::Succeeded => None,
            State::Failed => attempt.map(|attempt| attempt.ending()),
            other => Some(format!("the job was {other}")),
        };
        Ok(String::from_utf8_lossy(&bytes).lines().map(String::from).chain(ending).collect())
    }

    fn conclude(&mut self, at: usize, succeeded: bool, log: Vec<String>) -> anyhow::Result<()> {
        let (claim, settings) = (&mut self.claims[at], &self.settings);
        let (read, mut task) = (Task::read(&claim.task).ok(), claim.task.as_object().cloned().unwrap_or_default());
        task.insert("status".into(), json!(if succeeded { "done" } else { "error" }));
        task.insert("finished".into(), json!(Time::now().rfc3339()));
        task.extend(
            read.as_ref()
                .filter(|_| succeeded)
                .and_then(|task| task.next_input(settings))
                .map(|uri| ("output".into(), json!(uri))),
        );
        let (name, ending) = (read.as_ref().map_or(&*claim.key, Task::id), log.last().filter(|_| !succeeded));
        say!("{}", printable(&format!("Kuhnuri: task {name}: {}", ending.map_or("done", String::as_str))));
        if let Some(folder) = &settings.logs
            && let Err(error) = fs::create_dir_all(folder)
                .and_then(|()| fs::write(folder.join(format!("{name}.log")), log.join("\n") + "\n"))
        {
            say!("Kuhnuri: cannot write to {}: {error}", folder.display());
        }
        claim.result = Some(json!({"task": task, "log": log[log.len().saturating_sub(LOG_LINES)..]}));
        claim.save(&settings.data)
    }

    fn hand_in(&mut self) -> anyhow::Result<()> {
        while let Some((at, result)) =
            self.claims.iter().enumerate().find_map(|(at, claim)| Some((at, claim.result.as_ref()?)))
        {
            let receipt = self.queue.submit(result).and_then(|receipt| match receipt {
                Receipt::Failed(status)
                    if self.claims[at].first_failure.get_or_insert_with(Instant::now).elapsed() < FAILURES_BORNE =>
                {
                    bail!("it answers a result with {status}")
                }
                other => Ok(other),
            });
            // One that is to be offered again goes to the back.
            let receipt = receipt.inspect_err(|_| self.claims[at..].rotate_left(1))?;
            let file = self.claims.remove(at).file(&self.settings.data);
            if let Receipt::Refused(status) | Receipt::Failed(status) = receipt {
                let kept = file.with_extension("refused");
                fs::rename(&file, &kept)?;
                say!("Kuhnuri: the queue refuses a result with {status}. It is kept in {}", kept.display());
            } else {
                fs::remove_file(file)?;
            }
            // A chain's next step is there now.
            self.next_poll = Instant::now();
            self.prune_chains();
        }
        Ok(())
    }

    fn poll(&mut self) -> anyhow::Result<()> {
        while self.next_poll <= Instant::now() && self.has_room()? {
            let Some(task) = self.queue.take_work(&self.settings.transtypes)? else {
                self.next_poll = Instant::now() + self.settings.nap;
                break;
            };
            self.claims.push(Claim::new(task));
            self.claims[self.claims.len() - 1].save(&self.settings.data)?;
            self.start(self.claims.len() - 1)?;
        }
        Ok(())
    }

    fn has_room(&self) -> anyhow::Result<bool> {
        let (agents, queues) = (self.client.agents()?, self.client.queues()?);
        let slots: u64 =
            agents.iter().map(|agent| (agent.cpus / Dita::CPUS).min(agent.mem / Dita::MEBIBYTES) as u64).sum();
        // Mesos shows its agents only to a framework that has work.
        let slots = slots.max((agents.is_empty() && self.client.server()?.master.is_some()).into());
        let others: u64 = queues
            .iter()
            .filter(|queue| queue.name != QUEUE)
            .map(|queue| queue.running + if queue.paused { 0 } else { queue.queued })
            .sum();
        let ours = self.claims.iter().filter(|claim| claim.result.is_none()).count() as u64;
        let cap = queues
            .iter()
            .find(|queue| queue.name == QUEUE)
            .and_then(|queue| if queue.paused { Some(0) } else { queue.cap });
        Ok(ours + others < slots && cap.is_none_or(|cap| ours < cap.into()))
    }

    fn prune_chains(&self) {
        for zip in self.settings.chain_folder().read_dir().into_iter().flatten().flatten() {
            if zip
                .metadata()
                .and_then(|zip| zip.modified())
                .is_ok_and(|at| at.elapsed().unwrap_or_default() > CHAINS_KEPT)
            {
                _ = fs::remove_file(zip.path());
            }
        }
    }
}
