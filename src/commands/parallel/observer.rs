//! What `parallel` does beside printing: the job log, the progress, a few warnings, and the exit status.

use std::io;
use std::time::{Duration, Instant};

use anagrammer_client::{JobView, MemberView, State};
use anagrammer_compat::parallel::{Joblog, Line, Tally, has_ended_by_itself};
use anagrammer_unix::say;
use anyhow::anyhow;

use crate::failure::Failure;
use crate::foreground::Observer;
use crate::outcome::Watcher;
use crate::target::Session;
use crate::terminal::printable;

/// Where stderr is no terminal, a line this often stands in for the bar.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Keeps account of the commands that have ended. Like GNU parallel, it says nothing of those that simply fail.
pub struct Accountant {
    tally: Tally,
    joblog: Option<Joblog>,
    is_this_machine: bool,
    shows_progress: bool,
    watcher: Option<Watcher>,
    began: Instant,
    progress_said_at: Instant,
}

impl Accountant {
    pub fn new(tally: Tally, joblog: Option<Joblog>, shows_progress: bool, is_this_machine: bool) -> Accountant {
        let now = Instant::now();
        Accountant { tally, joblog, is_this_machine, shows_progress, watcher: None, began: now, progress_said_at: now }
    }

    fn say_progress(&mut self, job: &JobView) {
        let total = job.counts.total;
        let done = job.counts.succeeded + job.counts.failed;
        let percent = 100 * u64::from(done) / u64::from(total.max(1));
        let seconds_left = self.began.elapsed().as_secs_f64() * f64::from(total - done) / f64::from(done);
        let eta = if done > 0 { format!(", ETA {seconds_left:.0} s") } else { String::new() };
        say!("{percent}% {done}/{total} jobs{eta}");
        self.progress_said_at = Instant::now();
    }
}

/// Whether the member has run to its end, and was neither stopped nor dropped.
fn has_result(member: &MemberView) -> bool {
    matches!(member.state, State::Succeeded | State::Failed)
}

impl Observer for Accountant {
    fn on_progress(&mut self, session: &Session, job: &JobView) {
        let watcher = self.watcher.get_or_insert_with(|| Watcher::new(session.progress.clone()));
        if self.shows_progress && session.progress.is_shown() {
            return watcher.see(job);
        }
        watcher.explain(job);
        if self.shows_progress && !job.state.is_over() && self.progress_said_at.elapsed() >= PROGRESS_INTERVAL {
            self.say_progress(job);
        }
    }

    fn wants_output(&mut self, member: &MemberView) -> bool {
        has_result(member)
    }

    fn on_printed(&mut self, members: &[MemberView]) -> io::Result<()> {
        for member in members.iter().filter(|member| has_result(member)) {
            let Some(attempt) = member.attempts.last() else { continue };
            let line = Line(member);
            self.tally.add(attempt);
            if !has_ended_by_itself(attempt) || (member.state == State::Failed && self.tally.may_halt()) {
                let warning = format!("warning: `{}` failed: {}", line.command(), attempt.ending);
                crate::terminal::above_bar(|| say!("{}", printable(&warning)));
            }
            if let Some(joblog) = &mut self.joblog {
                let host = if self.is_this_machine { ":" } else { &attempt.host };
                joblog.add(line, attempt, host).map_err(|error| io::Error::other(format!("{error:#}")))?;
            }
        }
        Ok(())
    }

    fn on_end(&mut self, _: &Session, jobs: &[JobView], _: Duration) -> Result<(), Failure> {
        let job = &jobs[0];
        if self.shows_progress {
            self.say_progress(job);
        }
        if self.tally.failed() > 0 && job.definition.cwd.is_none() {
            say!("hint: each command ran in a fresh folder. Bring it files with --in or --include, or use --here.");
        }
        let unfinished = job.counts.total - job.counts.succeeded - job.counts.failed;
        let status = match self.tally.status_of_halt() {
            Some(status) => status,
            None if unfinished > 0 || job.state == State::Cancelled => {
                let cause = job.error.as_ref().map_or(String::new(), |error| format!(": {error}"));
                return Err(Failure::Run(anyhow!("job {} was stopped before all its commands had run{cause}", job.id)));
            }
            None => self.tally.status(),
        };
        if status == 0 { Ok(()) } else { Err(Failure::Status(status)) }
    }
}
