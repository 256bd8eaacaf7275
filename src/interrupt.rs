//! INT, TERM and HUP ask a command to wind down. It then dies by that signal, and at once if it comes often enough.

use std::ffi::c_int;
use std::io;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use anagrammer_executors::pipe;
use anagrammer_unix::signals::{self, SIGHUP, SIGINT, SIGTERM};
use tokio::sync::watch;

/// `timeout` and a closing terminal each send their signal twice within this time, and mean it once.
const REPEAT_WINDOW: Duration = Duration::from_millis(200);
/// After TERM or HUP there may be nobody to send it again, so a command that is stuck dies after this long.
const EXIT_TIMEOUT: Duration = Duration::from_secs(15);

static FIRST_SIGNAL: OnceLock<c_int> = OnceLock::new();

/// Dies by the signal that has interrupted the command, if one has.
pub fn die_if_interrupted() {
    if let Some(signal) = FIRST_SIGNAL.get() {
        signals::die_by(*signal);
    }
}

/// How many times the command has been asked to stop.
#[derive(Clone)]
pub struct Interrupts(watch::Receiver<u8>);

impl Interrupts {
    /// The process dies once the count is `fatal`.
    pub fn listen(fatal: u8) -> io::Result<Interrupts> {
        Self::start(fatal, false)
    }

    /// For a command whose jobs end with it. At 1 it lets them finish, at 2 it ends them, and at 3 it dies.
    /// TERM and HUP do not wait for jobs, so they go straight to 2, and the jobs get TERM.
    pub fn listen_with_own_jobs() -> io::Result<Interrupts> {
        Self::start(3, true)
    }

    fn start(fatal: u8, has_own_jobs: bool) -> io::Result<Interrupts> {
        let mut caught = signals::catch(&[SIGINT, SIGTERM, SIGHUP])?;
        let (sender, receiver) = watch::channel(0);
        // A thread of its own, so that signals are heard however busy the command is.
        thread::Builder::new().spawn(move || {
            let mut count = 0;
            let mut terminated_at: Option<Instant> = None;
            for signal in caught.forever() {
                if signal != SIGINT && terminated_at.is_some_and(|at| at.elapsed() < REPEAT_WINDOW) {
                    continue;
                }
                FIRST_SIGNAL.get_or_init(|| signal);
                count += 1;
                if count >= fatal {
                    signals::die_by(signal);
                }
                if signal != SIGINT {
                    terminated_at = Some(Instant::now());
                    die_later(signal);
                    if has_own_jobs {
                        pipe::terminate_all();
                        count = 2;
                    }
                }
                _ = sender.send(count);
            }
        })?;
        Ok(Interrupts(receiver))
    }

    pub fn count(&self) -> u8 {
        *self.0.borrow()
    }

    /// Waits for the first.
    pub async fn first(&mut self) {
        _ = self.0.wait_for(|count| *count > 0).await;
    }
}

/// For a worker: the first TERM calls `drain`, and the second ends the process. INT and HUP end it at once, as ever.
pub fn drain_on_term(drain: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut caught = signals::catch(&[SIGTERM])?;
    thread::Builder::new().spawn(move || {
        let mut terms = caught.forever();
        terms.next();
        let first = Instant::now();
        drain();
        tracing::info!("draining: the running members finish, unless TERM comes again");
        terms.find(|_| first.elapsed() >= REPEAT_WINDOW);
        signals::die_by(SIGTERM)
    })?;
    Ok(())
}

fn die_later(signal: c_int) {
    _ = thread::Builder::new().spawn(move || {
        thread::sleep(EXIT_TIMEOUT);
        signals::die_by(signal)
    });
}
