//! Tries a transfer again after a passing failure, and breaks it off when it is told to stop.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};

/// The pauses before further attempts, in milliseconds.
const PAUSES: [u64; 4] = [250, 1000, 2000, 4000];
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const STOP_CHECK: Duration = Duration::from_millis(50);

/// Why one attempt failed.
#[derive(Debug)]
pub struct Setback {
    pub error: anyhow::Error,
    /// Whether another attempt may succeed.
    pub is_transient: bool,
    /// How long the server has asked us to wait.
    pub retry_after: Option<Duration>,
}

impl Setback {
    pub(super) fn permanent(error: impl Into<anyhow::Error>) -> Setback {
        Setback { error: error.into(), is_transient: false, retry_after: None }
    }

    pub(super) fn transient(error: impl Into<anyhow::Error>) -> Setback {
        Setback { is_transient: true, ..Setback::permanent(error) }
    }

    /// How long to wait, if `planned` is our own choice. `None` if there is no use in another attempt.
    pub fn pause(&self, planned: Duration) -> Option<Duration> {
        Some(planned.max(self.retry_after.unwrap_or_default()))
            .filter(|pause| self.is_transient && *pause <= LONGEST_PAUSE)
    }
}

/// A fault of this host's, such as a full disk, is not the server's to mend.
impl From<std::io::Error> for Setback {
    fn from(error: std::io::Error) -> Setback {
        Setback::permanent(error)
    }
}

pub fn with_retries<T: Send + 'static>(
    is_stopped: &dyn Fn() -> bool,
    attempt: impl Fn(&ureq::Agent) -> Result<T, Setback> + Send + Sync + 'static,
) -> anyhow::Result<T> {
    let attempt = Arc::new(attempt);
    let mut pauses = PAUSES.into_iter().map(Duration::from_millis);
    loop {
        let attempt = attempt.clone();
        let setback = match until_stopped(is_stopped, move |agent| attempt(agent))? {
            Ok(done) => return Ok(done),
            Err(setback) => setback,
        };
        let Some(pause) = pauses.next().and_then(|planned| setback.pause(planned)) else { return Err(setback.error) };
        let began = Instant::now();
        while began.elapsed() < pause {
            if is_stopped() {
                return Err(setback.error);
            }
            std::thread::sleep(STOP_CHECK);
        }
    }
}

/// The work has a thread of its own, since it may wait long for a name, a connection or a server.
fn until_stopped<T: Send + 'static>(
    is_stopped: &dyn Fn() -> bool,
    work: impl FnOnce(&ureq::Agent) -> T + Send + 'static,
) -> anyhow::Result<T> {
    let agent = super::agent(None);
    let (done, outcome) = channel();
    let shared = agent.clone();
    std::thread::Builder::new().spawn(move || done.send(work(&shared)))?;
    while !is_stopped() {
        match outcome.recv_timeout(STOP_CHECK) {
            Err(RecvTimeoutError::Timeout) => {}
            outcome => return outcome.map_err(|_| anyhow!("the transfer crashed")),
        }
    }
    agent.shutdown();
    bail!("it was stopped")
}
