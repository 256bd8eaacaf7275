//! The backend of a workload that is a server's job.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anagrammer_http::rest::Rest;
use anagrammer_kinds::Job;
use anagrammer_proto::api::{ErrorCode, State};
use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::lease::Contact;
use anagrammer_proto::workload::{Addition, DriverSetup, Step, StepEvent, StepResult};
use anagrammer_spec::kind::{CONTACT_FILE, Killed};
use anagrammer_unix::os_text;
use anyhow::{Context, bail};
use tokio::sync::mpsc;

use super::Backend;
use super::replay::Replay;
use crate::Workload;

/// These two keep a request well under the server's limit, however long the specs and the items are.
const STEPS_PER_REQUEST: usize = 100;
const ITEMS_PER_REQUEST: usize = 10_000;
/// How far the threads that read events may be ahead of the workload.
const EVENTS_AHEAD: usize = 16;

/// Runs a workload's steps as jobs of the server that started this process.
///
/// The process ends with its server, and the next server starts a new one. So a call that fails is not tried again.
pub struct ServerBackend {
    /// A folder that lasts until the job ends, however often its driver starts.
    pub folder: PathBuf,
    /// Whether the steps read files in place.
    pub is_here: bool,
    rest: Rest,
    /// The path of the job's routes.
    route: String,
    steps: BTreeMap<JobId, Replay>,
    /// The steps that take more members.
    queues: BTreeSet<JobId>,
    /// Results that are ready for the workload.
    results: Vec<StepResult>,
    slots: usize,
    event_sender: mpsc::Sender<anyhow::Result<StepEvent>>,
    events: mpsc::Receiver<anyhow::Result<StepEvent>>,
}

impl ServerBackend {
    /// `job` is the workload's own.
    pub fn connect(job: &Job) -> anyhow::Result<ServerBackend> {
        let contact: Contact = serde_json::from_slice(&std::fs::read(job.work.join(CONTACT_FILE))?)?;
        let rest = Rest::new(&contact.url, &contact.token);
        let route = format!("/executor/jobs/{}/steps", job.member.job);
        let setup: DriverSetup = rest.get(&route).map_err(refusal_or_loss)?;
        let (event_sender, events) = mpsc::channel(EVENTS_AHEAD);
        Ok(ServerBackend {
            folder: os_text::path(&setup.folder),
            is_here: setup.is_here,
            rest,
            route,
            steps: BTreeMap::new(),
            queues: BTreeSet::new(),
            results: Vec::new(),
            slots: 0,
            event_sender,
            events,
        })
    }

    /// Makes a file of these bytes that a step can give to its executors. Gives its name.
    pub fn share(&self, bytes: &[u8]) -> std::io::Result<String> {
        let hash = blake3::hash(bytes).to_string();
        std::fs::write(self.folder.join(&hash), bytes)?;
        Ok(hash)
    }

    /// Runs the workload to its end, and calls `after_round` each time that it has taken results.
    pub fn run<W: Workload>(
        mut self,
        workload: &mut W,
        mut after_round: impl FnMut(&mut W) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        while !workload.is_done() {
            runtime.block_on(crate::advance(workload, &mut self))?;
            after_round(workload)?;
        }
        self.send_members(true)
    }

    /// Sends the members that have been added since the last call. `is_last` lets the queues end.
    fn send_members(&mut self, is_last: bool) -> anyhow::Result<()> {
        let mut additions = Vec::new();
        for &step in &self.queues {
            let (mut first, mut items) = self.steps.get_mut(&step).map(Replay::take_unsent).unwrap_or_default();
            while items.len() > ITEMS_PER_REQUEST {
                let some = items.drain(..ITEMS_PER_REQUEST).collect();
                self.post(&[Addition { step, first, items: some, is_last: false }])?;
                first += ITEMS_PER_REQUEST as u32;
            }
            if is_last || !items.is_empty() {
                additions.push(Addition { step, first, items, is_last });
            }
        }
        if !additions.is_empty() {
            self.slots = self.post(&additions)?;
        }
        Ok(())
    }

    fn post(&self, additions: &[Addition]) -> anyhow::Result<usize> {
        match self.rest.send("POST", &format!("{}/members", self.route), &additions) {
            // A step has been cancelled, and its last event will say so.
            Err(error) if error.code() == Some(ErrorCode::Conflict) => Ok(self.slots),
            other => other.map_err(refusal_or_loss),
        }
    }

    fn open_some(&mut self, steps: &[Step]) -> anyhow::Result<Vec<JobId>> {
        let reply = self.rest.request("POST", &self.route, Json::of(&steps).text()).map_err(refusal_or_loss)?;
        let mut lines = BufReader::with_capacity(1 << 16, reply).lines();
        let StepEvent::Opened(opened) = read_event(&mut lines)? else { bail!("the server did not open the steps") };
        let ids = Vec::from_iter(opened.iter().map(|step| step.id));
        for (step, opened) in steps.iter().zip(opened) {
            let replay = match step {
                Step::Queue(_) => {
                    self.queues.insert(opened.id);
                    Replay::new(opened.items)
                }
                Step::Job(_) => Replay::of_one_member(),
            };
            self.steps.insert(opened.id, replay);
        }
        let sender = self.event_sender.clone();
        let mut unended = ids.len();
        let forward = move || {
            while unended > 0 {
                let event = read_event(&mut lines);
                unended -= usize::from(matches!(event, Ok(StepEvent::Ended(..))));
                let has_failed = event.is_err();
                if sender.blocking_send(event).is_err() || has_failed {
                    return;
                }
            }
        };
        std::thread::Builder::new().spawn(forward).context("cannot start a thread")?;
        Ok(ids)
    }

    fn take_event(&mut self, event: StepEvent) -> anyhow::Result<()> {
        match event {
            StepEvent::Results(results) => {
                for result in results {
                    let step = self.steps.get_mut(&result.member.job).context("a result is for no step")?;
                    self.results.extend(step.receive(result));
                }
            }
            StepEvent::Ended(step, State::Cancelled) => bail!("job {step}, which is a step of this one, was cancelled"),
            StepEvent::Ended(..) | StepEvent::Opened(_) => {}
        }
        Ok(())
    }
}

impl Backend for ServerBackend {
    fn open(&mut self, steps: Vec<Step>) -> anyhow::Result<Vec<JobId>> {
        let mut ids = Vec::new();
        for some in steps.chunks(STEPS_PER_REQUEST) {
            ids.extend(self.open_some(some)?);
        }
        Ok(ids)
    }

    fn add(&mut self, step: JobId, items: impl Iterator<Item = impl AsRef<str>>) -> anyhow::Result<()> {
        let step = self.steps.get_mut(&step).context("the step is not open")?;
        self.results.extend(items.filter_map(|item| step.add(item.as_ref())));
        Ok(())
    }

    fn slots(&self) -> usize {
        self.slots
    }

    async fn next_results(&mut self) -> anyhow::Result<Vec<StepResult>> {
        self.send_members(false)?;
        // All that have come, so that the next members go in one request.
        while self.results.is_empty() || !self.events.is_empty() {
            let event = self.events.recv().await.context("no step is open")??;
            self.take_event(event)?;
        }
        Ok(std::mem::take(&mut self.results))
    }
}

fn read_event(lines: &mut impl Iterator<Item = std::io::Result<String>>) -> anyhow::Result<StepEvent> {
    let line = lines.next().and_then(Result::ok);
    let line = line.ok_or_else(|| Killed("the connection to the server broke".into()))?;
    Ok(serde_json::from_str(&line)?)
}

/// Trouble that may pass counts as a loss, so that the driver starts again.
fn refusal_or_loss(error: anagrammer_http::rest::Error) -> anyhow::Error {
    if error.is_transient() { Killed(error.to_string()).into() } else { error.into() }
}
