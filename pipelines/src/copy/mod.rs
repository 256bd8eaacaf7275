//! One copy of a pipeline, in a process of its own.
//!
//! It takes a batch, works on it, sends it on, has the hub write its output, and only then acknowledges it.

mod batch;
mod link;
mod queue;
mod window;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anagrammer_proto::job::Member;
use anagrammer_spec::kind::Unavailable;
use anagrammer_unix::stdio;
use anyhow::{Context, bail};

use self::batch::Stages;
use self::link::Link;
use self::queue::Queue;
use self::window::Window;
use crate::calls::{self, Call, Message, Welcome};
use crate::pipeline::Pipeline;
use crate::spec::Spec;
use crate::transports::Role;

/// How long one call waits for a message.
const WAIT: Duration = Duration::from_millis(500);
/// The same with `until_idle`. The end comes a few of these after the last document.
const SHORT_WAIT: Duration = Duration::from_millis(20);
/// After a crash, so many documents are announced to the hub one by one. That covers all that the dead copy held.
const ANNOUNCED_AFTER_CRASH: u32 = 4096;
const DEPTH_INTERVAL: Duration = Duration::from_secs(2);

struct Copy<'a> {
    link: &'a Link,
    stages: Stages<'a>,
    source: Queue<'a>,
    /// One for each sender.
    targets: Vec<Queue<'a>>,
    dead_letters: Option<Queue<'a>>,
    window: Window,
    until_idle: bool,
    depth_measured: Option<Instant>,
}

/// Runs `member` as a copy of the pipeline, until the hub tells it to end. A signal is an error, so that a copy that
/// was not cancelled is started again.
///
/// The executor says in `contact_file` where the server is. `locate` finds one of the submitter's files on this host.
pub fn run(
    spec: &Spec,
    member: Member,
    contact_file: PathBuf,
    locate: &dyn Fn(&Path) -> PathBuf,
) -> anyhow::Result<()> {
    let unavailable = |error: anyhow::Error| Unavailable(format!("{error:#}"));
    let link = Link::open(contact_file, member)?;
    let mut pipeline = Pipeline::build(spec, locate).map_err(unavailable)?;
    let welcome: Welcome = link.call_until_answered(&Call::Hello)?;
    start(&mut pipeline, &welcome).with_context(|| spec.label()).map_err(unavailable)?;

    let Pipeline { reader, annotators, consumers, senders, .. } = &mut pipeline;
    let receiver = reader.endpoint();
    let targets = senders.iter().map(|sender| {
        let is_relay = receiver.is_some_and(|receiver| receiver.has_same_broker(sender));
        Queue::new(&link, Some(sender), if is_relay { Role::Relay } else { Role::Send })
    });
    let mut copy = Copy {
        link: &link,
        stages: Stages {
            link: &link,
            name: &spec.name,
            receiver,
            annotators,
            consumers,
            senders,
            hub_prints: welcome.hub_prints,
            to_announce: if welcome.follows_crash { ANNOUNCED_AFTER_CRASH } else { 0 },
        },
        source: Queue::new(&link, receiver, Role::Receive),
        targets: targets.collect(),
        dead_letters: receiver.map(|receiver| Queue::of_dead_letters(&link, receiver)),
        window: Window::new(),
        until_idle: spec.until_idle,
        depth_measured: None,
    };
    link.clone().start_heartbeat()?;
    let worked = copy.work();
    _ = link.exchange();
    worked
}

/// An error here is this host's.
fn start(pipeline: &mut Pipeline, welcome: &Welcome) -> anyhow::Result<()> {
    if welcome.network_id != calls::network_id()
        && let Some(tie) = pipeline.endpoints().find_map(|endpoint| endpoint.tie_to_this_host())
    {
        bail!(tie);
    }
    // Once the pipeline has run, a broker that is away is waited for.
    if !welcome.has_begun {
        pipeline.check_brokers()?;
    }
    pipeline.annotators.iter_mut().try_for_each(|(_, annotator)| annotator.start())
}

impl Copy<'_> {
    fn work(&mut self) -> anyhow::Result<()> {
        let link = self.link;
        let wait = if self.until_idle { SHORT_WAIT } else { WAIT };
        loop {
            link.check_not_stopped()?;
            let instructions = *link.instructions.lock();
            if instructions.must_end {
                return Ok(());
            }
            if !instructions.may_work {
                if !link.retry(|| link.exchange())?.may_work {
                    std::thread::sleep(SHORT_WAIT / 4);
                }
                continue;
            }
            let messages = self.source.retry(|source| source.receive(self.window.size, wait))?;
            if !messages.is_empty() {
                link.report.lock().idle_since = None;
                self.finish(&messages)?;
            }
            let may_be_idle = self.until_idle && messages.is_empty();
            if may_be_idle || self.depth_measured.is_none_or(|at| at.elapsed() > DEPTH_INTERVAL) {
                let is_drained = self.measure_depth()?;
                link.report.lock().idle_since = (may_be_idle && is_drained).then_some(instructions.activity);
            }
            if may_be_idle {
                _ = link.exchange();
            }
        }
    }

    fn finish(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        let began = Instant::now();
        let batch = self.stages.process(messages)?;
        let bytes = messages.iter().map(|message| message.json.len()).sum();
        let is_resized = self.window.measure(messages.len(), bytes, began.elapsed());
        self.targets.iter_mut().zip(&batch.outgoing).try_for_each(|(queue, messages)| queue.send(messages))?;
        self.dead_letters.iter_mut().try_for_each(|queue| queue.send(&batch.dead_letters))?;
        stdio::stdout().write_all(batch.printed.as_bytes())?;
        if self.source.is_in_hub() || batch.finished.iter().any(|finished| !finished.outputs.is_empty()) {
            self.link.call_until_answered::<()>(&Call::Commit(batch.finished))?;
        }
        self.link.count(messages.len() as u64 - batch.failures, batch.failures);
        // If this fails the batch comes again, here or elsewhere.
        if let Err(error) = self.source.attempt(|source| source.acknowledge()) {
            self.link.report_trouble(format!("{error:#}"));
        }
        if is_resized {
            self.source.adopt_new_window();
        }
        Ok(())
    }

    /// Says whether nothing waits for this copy. Asking the queues that it sends to also finds out a broker's restart.
    fn measure_depth(&mut self) -> anyhow::Result<bool> {
        let sent = self.targets.iter_mut().map(Queue::depth).collect::<anyhow::Result<Vec<_>>>()?;
        let waiting = self.source.depth()?;
        let shows_sent = self.stages.receiver.is_none() && !sent.is_empty();
        self.link.report.lock().depth = if shows_sent { sent.into_iter().sum() } else { waiting };
        self.depth_measured = Some(Instant::now());
        match waiting {
            Some(waiting) => Ok(waiting == 0),
            None => self.source.retry(|source| source.is_quiet(self.window.size)),
        }
    }
}
