//! A copy's link to the hub, and the thread that keeps the two informed.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anagrammer_http::rest::Rest;
use anagrammer_http::retry;
use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::job::Member;
use anagrammer_proto::lease::Contact;
use anagrammer_unix::say;
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::calls::{Call, Instructions, Report};

const HEARTBEAT: Duration = Duration::from_millis(250);
/// A broker that takes this long over one call is worth mentioning, though the call goes on.
const SLOW_ANSWER: Duration = Duration::from_secs(5);

pub struct Link {
    /// The executor puts this file here whenever the server has moved.
    contact_file: PathBuf,
    path: String,
    rest: Mutex<Option<Rest>>,
    is_stopped: Arc<AtomicBool>,
    pub report: Mutex<Report>,
    pub instructions: Mutex<Instructions>,
    /// When the call to a broker began that the copy is in now.
    pub broker_asked: Mutex<Option<Instant>>,
}

impl Link {
    pub fn open(contact_file: PathBuf, Member { job, index }: Member) -> anyhow::Result<Arc<Link>> {
        let is_stopped = Arc::<AtomicBool>::default();
        signal_hook::flag::register(signal_hook::consts::SIGTERM, is_stopped.clone())?;
        Ok(Arc::new(Link {
            contact_file,
            path: format!("/executor/jobs/{job}/hub/{index}"),
            rest: Mutex::default(),
            is_stopped,
            report: Report { session: rand::random(), ..Report::default() }.into(),
            instructions: Mutex::default(),
            broker_asked: Mutex::default(),
        }))
    }

    pub fn start_heartbeat(self: Arc<Link>) -> std::io::Result<()> {
        let report_forever = move || {
            loop {
                std::thread::sleep(HEARTBEAT);
                _ = self.exchange();
            }
        };
        std::thread::Builder::new().spawn(report_forever).map(drop)
    }

    /// Sends the report, and takes new instructions.
    pub fn exchange(&self) -> anyhow::Result<Instructions> {
        let mut report = self.report.lock().clone();
        let silence = self.broker_asked.lock().map(|asked| asked.elapsed()).filter(|silence| *silence > SLOW_ANSWER);
        if report.trouble.is_none() && silence.is_some() {
            report.trouble = Some(format!("its broker has not answered for over {} s", SLOW_ANSWER.as_secs()));
        }
        let instructions = self.call(&Call::Report(report))?;
        *self.instructions.lock() = instructions;
        Ok(instructions)
    }

    /// A dead letter is reported at once, so that a crash cannot lose it from the totals.
    pub fn count(&self, documents: u64, dead_letters: u64) {
        let mut report = self.report.lock();
        report.counts.documents += documents;
        report.counts.dead_letters += dead_letters;
        drop(report);
        if dead_letters > 0 {
            _ = self.exchange();
        }
    }

    /// For a copy that is stuck, and so cannot end in order.
    pub fn check_still_wanted(&self) -> anyhow::Result<()> {
        ensure!(!self.instructions.lock().must_end, "it was scaled away");
        self.check_not_stopped()
    }

    pub fn check_not_stopped(&self) -> anyhow::Result<()> {
        ensure!(!self.is_stopped.load(Ordering::Relaxed), "it was told to stop");
        Ok(())
    }

    pub fn call<T: DeserializeOwned>(&self, call: &Call) -> anyhow::Result<T> {
        let mut reply = Vec::new();
        let sent = self.rest()?.request("POST", &self.path, &postcard::to_stdvec(call)?);
        let code = sent.as_ref().err().and_then(|error| error.code());
        if matches!(code, Some(ErrorCode::Unauthorized | ErrorCode::Forbidden)) {
            // The server has given this member up, and runs another in its place.
            self.is_stopped.store(true, Ordering::Relaxed);
        }
        sent?.read_to_end(&mut reply)?;
        Ok(postcard::from_bytes(&reply)?)
    }

    pub fn call_until_answered<T: DeserializeOwned>(&self, call: &Call) -> anyhow::Result<T> {
        self.retry(|| self.call(call))
    }

    fn rest(&self) -> anyhow::Result<Rest> {
        let mut rest = self.rest.lock();
        let taken = self.contact_file.with_extension("taken");
        // Removed once read, so that the programs that annotators start do not find the token.
        if std::fs::rename(&self.contact_file, &taken).is_ok() {
            let Contact { url, token, .. } = serde_json::from_slice(&std::fs::read(&taken)?)?;
            std::fs::remove_file(taken)?;
            *rest = Some(Rest::new(&url, &token));
        }
        rest.clone().context("the executor has not said where the server is")
    }

    /// Tries until it works or the copy is told to stop, and meanwhile has the trouble shown.
    pub fn retry<T>(&self, attempt: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut pauses = retry::reconnect();
        let next_pause = |error: &anyhow::Error| {
            self.report_trouble(format!("{error:#}"));
            pauses.next()
        };
        let done = retry::blocking(attempt, next_pause, || self.check_still_wanted().is_err())?;
        self.report.lock().trouble = None;
        Ok(done)
    }

    /// The copy's log gets only the first of a run of troubles.
    pub fn report_trouble(&self, trouble: String) {
        let mut report = self.report.lock();
        if report.trouble.is_none() {
            say!("{trouble}");
        }
        report.trouble = Some(trouble);
        report.idle_since = None;
    }
}
