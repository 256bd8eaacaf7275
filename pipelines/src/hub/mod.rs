//! The part of a pipeline that stays on the server's machine: its folders, its output, its memory queues and its totals.

mod crashes;
mod folders;
mod group;
mod ledger;
mod outputs;
mod status;
mod totals;
mod work_queue;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_proto::job::{JobId, Member};
use anagrammer_spec::service::{Hub, ServiceInfo, ServiceJob};
use anyhow::Context;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::warn;

use self::crashes::Crashes;
use self::folders::Folders;
use self::group::Group;
use self::ledger::Ledger;
use self::outputs::Outputs;
pub use self::status::Status;
use self::totals::Totals;
use crate::calls::{self, Call, Counts, Finished, Instructions, Message, Report, Welcome};
use crate::pipeline::{Pipeline, Reader};
use crate::spec::Spec;

/// Copies that take longer than this to start are worth mentioning.
const SLOW_START: Duration = Duration::from_secs(5);
/// How long a call for files waits when there are none.
const FOLDER_WAIT: Duration = Duration::from_millis(100);

/// What pipelines add to a server.
pub const SERVICE: ServiceInfo = ServiceInfo {
    route: "/pipelines",
    status_schema: || schemars::schema_for!(Status),
    metrics: status::METRICS,
    open: |job| Ok(Box::new(PipelineHub::open(job).map_err(|error| format!("{error:#}"))?)),
    stored_status: |folder| json!(Totals::load(folder).status()),
};

/// Checks a pipeline on the submitter's machine, and makes its outputs. Gives the files that its copies need.
pub fn prepare(spec: &Spec) -> anyhow::Result<Vec<PathBuf>> {
    let pipeline = Pipeline::build_here(spec)?;
    if let Reader::Folders(reader) = &pipeline.reader {
        reader.check().with_context(|| spec.label())?;
    }
    Outputs::new(spec, &pipeline).prepare().with_context(|| spec.label())?;
    Ok(pipeline.files)
}

/// Where a pipeline's documents come from.
enum Source {
    Folders(Box<Folders>),
    /// The memory queue with this topic.
    Memory(String),
    /// Its documents pass through the hub only if they have output, so the hub goes by the copies' own counts.
    Broker,
}

struct PipelineHub {
    job: JobId,
    opened: Instant,
    until_idle: bool,
    /// Whether the server outlasts the submitter. If not, the hub prints for its copies, and stores no ledger.
    is_persistent: bool,
    group: Arc<Group>,
    source: Source,
    outputs: Outputs,
    ledger: Mutex<Ledger>,
    totals: Mutex<Totals>,
    crashes: Mutex<Crashes>,
    /// As the latest report has it.
    queue_depth: Mutex<Option<u64>>,
    /// For each copy whose last batch could not be written, the reason.
    write_errors: Mutex<BTreeMap<u32, String>>,
}

impl PipelineHub {
    fn open(job: ServiceJob) -> anyhow::Result<PipelineHub> {
        let spec = job.spec.parse::<Spec>()?;
        let pipeline = Pipeline::build_without_annotators(&spec)?;
        let outputs = Outputs::new(&spec, &pipeline);
        let ledger = if job.is_persistent { Ledger::open(job.folder)? } else { Ledger::default() };
        let mut totals = Totals::load(job.folder);
        totals.catch_up(ledger.entries());

        let (group_name, group_copies) = match spec.group {
            Some(group) => group,
            // Jobs without a group share memory queues with each other, unless they are to end.
            None if spec.until_idle => (job.id.to_string(), 0),
            None => (String::new(), 0),
        };
        let group = Group::join(group_name);
        group.outputs.lock().extend(outputs.paths().into_iter().chain([job.state_folder.into()]));
        let source = match pipeline.reader {
            Reader::Folders(reader) => Source::Folders(Folders::new(reader, group.outputs.clone()).into()),
            Reader::Queue(queue) if queue.is_in_memory() => Source::Memory(queue.topic),
            Reader::Queue(_) => Source::Broker,
        };
        let mut state = group.state.lock();
        state.quorum = job.copies.len().max(group_copies as usize);
        state.has_begun |= totals.has_begun;
        state.set_copies(job.id, job.copies);
        if let Source::Memory(topic) = &source {
            state.receivers.insert(job.id, topic.clone());
        }
        drop(state);
        Ok(PipelineHub {
            job: job.id,
            opened: Instant::now(),
            until_idle: spec.until_idle,
            is_persistent: job.is_persistent,
            group,
            source,
            outputs,
            ledger: ledger.into(),
            totals: totals.into(),
            crashes: Mutex::default(),
            queue_depth: Mutex::default(),
            write_errors: Mutex::default(),
        })
    }

    fn folders(&self) -> Option<&Folders> {
        if let Source::Folders(folders) = &self.source { Some(folders) } else { None }
    }

    fn handle(&self, copy: Member, call: Call, is_stopping: bool) -> anyhow::Result<Vec<u8>> {
        use postcard::to_stdvec as reply;
        Ok(match call {
            Call::Hello => reply(&self.welcome(copy)),
            Call::Begin(document) => reply(&self.crashes.lock().begin(copy.index, document)),
            Call::Report(report) => reply(&self.take_report(copy, report)),
            Call::Take { topic, limit, wait_millis } => {
                let wait = Duration::from_millis(wait_millis);
                match topic {
                    Some(topic) => reply(&self.group.take(copy, &topic, limit, wait)),
                    None => reply(&self.take_files(copy, limit, wait, is_stopping)),
                }
            }
            Call::Depth { topic: None } => reply(&self.folders().map_or(0, Folders::depth)),
            Call::Depth { topic: Some(topic) } => reply(&self.group.state.lock().queue(&topic).unfinished()),
            Call::Offer { topic, messages } => reply(&self.group.offer(copy, &topic, messages)?),
            Call::Commit(finished) => reply(&self.commit(copy, &finished)?),
        }?)
    }

    fn welcome(&self, copy: Member) -> Welcome {
        let has_begun = self.totals.lock().has_begun;
        let follows_crash = self.crashes.lock().note_start(copy.index);
        self.write_errors.lock().remove(&copy.index);
        Welcome { network_id: calls::network_id(), hub_prints: !self.is_persistent, has_begun, follows_crash }
    }

    fn take_report(&self, copy: Member, report: Report) -> Instructions {
        let Report { session, counts, depth, .. } = report;
        let instructions = self.group.state.lock().take_report(copy, report, self.until_idle);
        *self.queue_depth.lock() = depth;
        let mut totals = self.totals.lock();
        let increase = match self.source {
            Source::Broker => totals.increase(copy.index, session, counts),
            _ => Counts::default(),
        };
        totals.add(increase);
        if instructions.may_work {
            totals.mark_begun();
        }
        totals.save_if_due(increase.documents == 0);
        instructions
    }

    fn take_files(&self, copy: Member, limit: usize, wait: Duration, is_stopping: bool) -> Vec<Message> {
        let copy_count = self.group.state.lock().copies_of(self.job).count();
        while let Some(folders) = self.folders().filter(|_| !is_stopping) {
            let (messages, skipped) = folders.take(copy, limit, copy_count, &self.ledger);
            for file in skipped {
                self.ledger.lock().add(&[file.version]);
                warn!(job = self.job.0, file = %file.path.display(), cause = file.cause, "file skipped");
                self.totals.lock().add_skipped();
                folders.queue.lock().remove(file.key);
            }
            if !messages.is_empty() {
                return messages;
            }
            if !folders.queue.lock().has_waiting() {
                break;
            }
        }
        std::thread::sleep(wait.min(FOLDER_WAIT));
        Vec::new()
    }

    /// Writes a batch's output, counts its documents, and only then takes them out of their queue.
    fn commit(&self, copy: Member, finished: &[Finished]) -> anyhow::Result<()> {
        let written = self.outputs.write(finished, &self.ledger).inspect_err(|error| {
            self.write_errors.lock().insert(copy.index, format!("{error:#}"));
        })?;
        self.write_errors.lock().remove(&copy.index);
        if !matches!(self.source, Source::Broker) {
            self.totals.lock().add_written(&written);
        }
        // Under `serve`, the copies' own logs are kept, and say this already.
        if !self.is_persistent {
            for letter in written.iter().filter_map(|document| document.dead_letter()) {
                let file = self.outputs.dead_letters.display();
                warn!(job = self.job.0, cause = letter.name, %file, "document dead-lettered");
            }
        }
        let keys = finished.iter().map(|document| document.ticket.key);
        match &self.source {
            Source::Folders(folders) => {
                let mut queue = folders.queue.lock();
                keys.for_each(|key| queue.remove(key));
            }
            Source::Memory(topic) => self.group.finish(topic, keys),
            Source::Broker => {}
        }
        Ok(())
    }
}

impl Hub for PipelineHub {
    fn answer(&self, copy: u32, call: &[u8], is_stopping: bool) -> Result<Vec<u8>, String> {
        let call = postcard::from_bytes(call).map_err(|error| error.to_string())?;
        self.handle(Member::new(self.job, copy), call, is_stopping).map_err(|error| format!("{error:#}"))
    }

    /// The group no longer has the copies that it was to wait for, so it begins now if it has not.
    fn scale(&self, copies: BTreeSet<u32>) {
        self.totals.lock().mark_begun();
        self.write_errors.lock().retain(|copy, _| copies.contains(copy));
        let mut state = self.group.state.lock();
        state.set_copies(self.job, copies);
        state.has_begun = true;
    }

    fn release(&self, index: u32) {
        let copy = Member::new(self.job, index);
        *self.queue_depth.lock() = None;
        self.write_errors.lock().remove(&index);
        if let Some(folders) = self.folders() {
            folders.queue.lock().put_back(|holder| holder == copy);
        }
        let mut state = self.group.state.lock();
        state.copies.entry(copy).and_modify(|report| *report = None);
        state.queues.values_mut().for_each(|queue| queue.put_back(|holder| holder == copy));
    }

    fn is_stuck(&self, index: u32) -> bool {
        let state = self.group.state.lock();
        matches!(state.copies.get(&Member::new(self.job, index)), Some(Some(Report { trouble: Some(_), .. })))
    }

    fn status(&self) -> Value {
        let totals = self.totals.lock().status();
        let queue_depth = *self.queue_depth.lock();
        let write_error = self.write_errors.lock().values().next().cloned();
        let file_trouble = write_error.or_else(|| self.folders()?.read_error());
        let held_open = self.folders().and_then(Folders::held_open);
        let state = self.group.state.lock();
        let reported = state.copies_of(self.job).flatten().find_map(|report| report.trouble.clone());
        let is_slow = !state.has_begun && self.opened.elapsed() > SLOW_START;
        let waiting = is_slow.then(|| format!("it waits for all {} copies to start", state.quorum));
        json!(Status {
            copies: state.copies_of(self.job).count() as u32,
            queue_depth,
            is_file_trouble: file_trouble.is_some(),
            trouble: file_trouble.or(reported).or(waiting).or(held_open),
            ..totals
        })
    }

    fn close(&self) {
        self.totals.lock().save();
        let mut state = self.group.state.lock();
        state.set_copies(self.job, BTreeSet::new());
        state.receivers.remove(&self.job);
        state.queues.values_mut().for_each(|queue| queue.put_back(|holder| holder.job == self.job));
    }
}
