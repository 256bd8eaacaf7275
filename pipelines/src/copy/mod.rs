//! One copy of a pipeline, in a process of its own.
//!
//! It takes a batch, works on it, sends it on, has the hub write its output, and only then acknowledges it.

mod batch;
mod link;
mod outlet;
mod window;

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_spec::kind::Unavailable;
use anagrammer_unix::stdio;
use anyhow::ensure;

use self::batch::Stages;
pub use self::link::Link;

use self::outlet::Outlet;
use self::window::Window;
use crate::calls::{self, Call, Message, Welcome};
use crate::transports::Connection;
use crate::transports::memory::ThroughHub;
use crate::{Pipeline, Spec};

const WAIT: Duration = Duration::from_millis(500);
/// With `until_idle`, the end comes a few of these after the last document.
const SHORT_WAIT: Duration = Duration::from_millis(20);
/// Enough to meet all that the dead copy held.
const WARY_DOCUMENTS: u32 = 4096;
const DEPTH_INTERVAL: Duration = Duration::from_secs(2);

struct Copy<'a> {
    hub: &'a Arc<Link>,
    stages: Stages<'a>,
    outlets: Vec<Outlet<'a>>,
    dead_letters: Option<Outlet<'a>>,
    source: Option<Box<dyn Connection>>,
    window: Window,
    until_idle: bool,
    measured_depth: Option<Instant>,
}

/// Returns when the hub says so. A signal is an error, so that a copy that was not cancelled is started again.
pub fn run(spec: &Spec, mut pipeline: Pipeline, hub: &Arc<Link>) -> anyhow::Result<()> {
    let welcome: Welcome = hub.insist(|| hub.call(&Call::Hello))?;
    let unfit = |why: String| Unavailable(format!("{}: {why}", spec.label()));
    let tie = pipeline.tie_to_this_host().filter(|_| welcome.place != calls::place());
    ensure!(tie.is_none(), unfit(tie.unwrap_or_default()));
    // Once the pipeline has run, a broker that is away is waited for.
    if !welcome.has_begun {
        pipeline.check_brokers().map_err(|error| unfit(format!("{error:#}")))?;
    }
    let mut annotators = std::mem::take(&mut pipeline.annotators);
    annotators
        .iter_mut()
        .try_for_each(|(_, annotator)| annotator.start())
        .map_err(|error| unfit(format!("{error:#}")))?;
    let receiver = pipeline.receiver();
    let Pipeline { consumers, senders, .. } = &pipeline;
    let mut copy = Copy {
        hub,
        stages: Stages {
            name: &spec.name,
            receiver,
            annotators,
            consumers,
            senders,
            hub_prints: welcome.prints,
            wariness: if welcome.follows_crash { WARY_DOCUMENTS } else { 0 },
        },
        outlets: senders.iter().map(|sender| Outlet::new(sender, receiver, hub)).collect(),
        dead_letters: receiver.map(|receiver| Outlet::for_dead_letters(receiver, hub)),
        source: None,
        window: Window::new(),
        until_idle: spec.until_idle,
        measured_depth: None,
    };
    hub.clone().keep_in_touch()?;
    let worked = copy.work();
    _ = hub.exchange();
    worked
}

impl Copy<'_> {
    fn work(&mut self) -> anyhow::Result<()> {
        let hub = self.hub;
        loop {
            hub.check_not_stopped()?;
            let orders = *hub.orders.lock();
            if orders.must_end {
                return Ok(());
            }
            if !orders.may_work {
                if !hub.insist(|| hub.exchange())?.may_work {
                    std::thread::sleep(SHORT_WAIT / 4);
                }
                continue;
            }
            let wait = if self.until_idle { SHORT_WAIT } else { WAIT };
            let messages = hub.insist(|| self.with_source(|source| source.receive(wait)))?;
            if !messages.is_empty() {
                hub.report.lock().idle_since = None;
                self.finish(&messages)?;
            }
            let may_be_idle = self.until_idle && messages.is_empty();
            if may_be_idle || self.measured_depth.is_none_or(|at| at.elapsed() > DEPTH_INTERVAL) {
                let is_drained = self.measure_depth()?;
                hub.report.lock().idle_since = (may_be_idle && is_drained).then_some(orders.activity);
            }
            if may_be_idle {
                _ = hub.exchange();
            }
        }
    }

    fn with_source<T>(&mut self, call: impl FnOnce(&mut dyn Connection) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let hub = self.hub.clone();
        let window = self.window.size;
        let mut source = match (self.source.take(), self.stages.receiver) {
            (Some(source), _) => source,
            (None, Some(receiver)) => receiver.connect(Some(hub), window)?,
            (None, None) => Box::new(ThroughHub { hub, topic: None, window }),
        };
        call(&mut *source).inspect(|_| self.source = Some(source))
    }

    fn finish(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        let hub = self.hub;
        let began = Instant::now();
        let batch = self.stages.process(messages, hub)?;
        let is_resized = self.window.measure(
            messages.len(),
            messages.iter().map(|message| message.json.len()).sum(),
            began.elapsed(),
        );
        self.outlets.iter_mut().zip(&batch.outgoing).try_for_each(|(outlet, messages)| outlet.send(messages))?;
        self.dead_letters.iter_mut().try_for_each(|outlet| outlet.send(&batch.dead_letters))?;
        stdio::stdout().write_all(batch.printed.as_bytes())?;
        let is_from_hub = self.stages.receiver.is_none_or(|receiver| receiver.broker.address().is_none());
        if is_from_hub || batch.finished.iter().any(|finished| !finished.outputs.is_empty()) {
            let commit = Call::Commit(batch.finished);
            hub.insist(|| hub.call::<()>(&commit))?;
        }
        hub.count(messages.len() as u64 - batch.failures, batch.failures);
        // If this fails the batch comes again, here or elsewhere.
        if let Err(error) = self.with_source(|source| source.acknowledge()) {
            hub.complain(format!("{error:#}"));
        }
        self.source.take_if(|source| is_resized && !source.resize(self.window.size));
        Ok(())
    }

    /// Says whether nothing waits for this copy. Asking the queues that it sends to also finds out a broker's restart.
    fn measure_depth(&mut self) -> anyhow::Result<bool> {
        let sent = self.outlets.iter_mut().map(Outlet::depth).collect::<anyhow::Result<Vec<_>>>()?;
        let hub = self.hub;
        let waiting = hub.insist(|| self.with_source(|source| source.depth()))?;
        let shows_sent = self.stages.receiver.is_none() && !sent.is_empty();
        hub.report.lock().depth = if shows_sent { sent.into_iter().sum() } else { waiting };
        self.measured_depth = Some(Instant::now());
        match waiting {
            Some(waiting) => Ok(waiting == 0),
            None => hub.insist(|| self.with_source(|source| source.is_quiet())),
        }
    }
}
