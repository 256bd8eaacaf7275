//! Prints each member's output whole and in input order, and writes the files that come back.
//!
//! The first member that is not over is printed as it runs, unless a failure would have it retried.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anagrammer_client::run::{Downloader, RunState};
use anagrammer_client::{
    AttemptView, Channel, Error, JobId, JobView, MemberView, QueueChange, ResultLine, ResultsQuery, State,
};
use anagrammer_proto::job::Member;
use anagrammer_unix::stdio::{self, Blocking};
use anyhow::anyhow;

use super::outlet::{Copied, Outlet};
use crate::failure::Failure;
use crate::outcome::{Watcher, report};
use crate::target::Session;
use crate::terminal::check_reader;

/// How often the bar is drawn, and output is printed.
const TICK_SECONDS: f64 = 0.1;
/// So many members are printed without waiting for a tick.
const MAX_PENDING: usize = 1000;

struct Printer<'a> {
    session: &'a Session,
    id: JobId,
    has_own_server: bool,
    out: Outlet<Blocking<io::Stdout>>,
    err: Outlet<Blocking<io::Stderr>>,
    files: Downloader<'a>,
    /// The first member that has not been printed whole.
    next: u32,
    /// Why stdout is not just what the members printed.
    flaw: Option<String>,
}

/// On a server of the run's own, Ctrl-C pauses the queue. On another it cancels the job, and so does a closed stdout.
pub fn print(session: &Session, id: JobId, own_state: Option<&RunState>) -> Result<(), Failure> {
    let began = Instant::now();
    let Session { client, progress, interrupts, .. } = session;
    if own_state.is_none() {
        client.hold(&[id]);
    }
    let job = client.await_job(id, Duration::ZERO)?.job;
    let notify = |line: &str| progress.notice(line);
    let mut printer = Printer {
        session,
        id,
        has_own_server: own_state.is_some(),
        out: Outlet::new(stdio::stdout()),
        err: Outlet::new(stdio::stderr()),
        files: Downloader::new(client, &job, Path::new("."), &notify).for_run(own_state)?,
        next: 0,
        flaw: None,
    };
    let job = printer.print_job(&job).inspect_err(|error| {
        if own_state.is_none() && matches!(error, Error::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe) {
            _ = client.cancel(&id.to_string());
        }
    })?;
    let reported = report(client, &[job], began.elapsed()).and_then(|()| Ok(printer.files.finish()?));
    let reported = printer.flaw.map_or(reported, |flaw| Err(anyhow!(flaw).into()));
    if reported.is_err() && interrupts.count() > 0 { Err(Failure::Interrupted) } else { reported }
}

impl Printer<'_> {
    /// Returns the job as it ended, or as it was when the user had had enough.
    fn print_job(&mut self, job: &JobView) -> Result<JobView, Error> {
        let client = &self.session.client;
        let job = self.follow(job)?;
        self.session.progress.clear();
        if let Some(winner) = job.winner {
            self.print_all(client.members(self.id, winner, "limit=1&values=false")?.members)?;
        } else if !job.definition.race && self.next < job.counts.total {
            // The rest may be millions that never ran, with some among them that finished.
            client.each_member(self.id, self.next, "attempted=true&values=false", |member| {
                if member.state.is_over() { self.print(&member) } else { Ok(()) }
            })?;
            self.out.flush()?;
        }
        Ok(job)
    }

    /// Prints members as they come, until the job is over or the user has had enough.
    fn follow(&mut self, job: &JobView) -> Result<JobView, Error> {
        let Session { client, progress, interrupts, .. } = self.session;
        let mut query = ResultsQuery { progress: Some(TICK_SECONDS), ..ResultsQuery::default() };
        // Only a race's winner is printed, and no result comes after the greatest cursor.
        if job.definition.race {
            query.after = Some(u64::MAX)
        } else {
            query.from = Some(0)
        }
        let prints_live = !job.definition.race && job.definition.retries == 0;
        let mut watcher = Watcher::new(progress.clone());
        let mut pending = Vec::new();
        let mut is_winding_down = false;
        for line in client.results(self.id, query) {
            let mut is_tick = false;
            match line? {
                ResultLine::Member(member) => pending.push(member),
                ResultLine::Progress(job) => {
                    is_tick = true;
                    watcher.see(&job);
                    if !job.state.is_over() {
                        check_reader()?;
                    }
                    if prints_live && pending.is_empty() && job.counts.running > 0 {
                        self.print_running()?;
                    }
                }
                ResultLine::End(job) => {
                    watcher.see(&job);
                    return self.print_all(pending).map(|()| *job);
                }
                ResultLine::Result(_) => {}
            }
            if is_tick || pending.len() == MAX_PENDING {
                self.print_all(std::mem::take(&mut pending))?;
            }
            if interrupts.count() == 1 && !is_winding_down {
                is_winding_down = true;
                self.wind_down(job)?;
            }
            // The stream may lag behind, so its counts are not good enough for this.
            let is_idle = || client.await_job(self.id, Duration::ZERO).map(|now| now.job.counts.running == 0);
            if interrupts.count() > 1 || (is_winding_down && is_tick && is_idle()?) {
                break;
            }
        }
        Ok(client.await_job(self.id, Duration::ZERO)?.job)
    }

    fn wind_down(&self, job: &JobView) -> Result<(), Error> {
        let Session { client, progress, .. } = self.session;
        if !self.has_own_server {
            return client.retrying(|| client.cancel(&self.id.to_string())).map(drop);
        }
        let pause = QueueChange { paused: Some(true), ..QueueChange::default() };
        client.retrying(|| client.change_queue(&job.queue, &pause))?;
        progress.notice("Interrupted: starting nothing new, and waiting for what runs. Press Ctrl-C again to kill it.");
        Ok(())
    }

    /// Prints members that are over, with the progress bar out of the way.
    fn print_all(&mut self, members: Vec<MemberView>) -> Result<(), Error> {
        let progress = &self.session.progress;
        let mut print = || {
            members.iter().try_for_each(|member| self.print(member))?;
            self.out.flush()?;
            Ok::<_, Error>(!self.out.is_in_mid_line() && !self.err.is_in_mid_line())
        };
        let mut attempts = members.iter().flat_map(|member| member.attempts.last());
        if attempts.any(|attempt| attempt.stdout.bytes + attempt.stderr.bytes > 0) {
            progress.clear_while(print)
        } else {
            print().map(drop)
        }
    }

    /// Prints what the next member has written so far.
    fn print_running(&mut self) -> Result<(), Error> {
        let page = self.session.client.members(self.id, self.next, "limit=1&values=false")?;
        let Some(member) = page.members.first().filter(|member| member.state == State::Running) else { return Ok(()) };
        match self.copy(member, None) {
            // The attempt may have gone back to the queue before it began.
            Err(error) if error.is_bad_input() => Ok(()),
            copied => copied,
        }
    }

    fn print(&mut self, member: &MemberView) -> Result<(), Error> {
        let Some(attempt) = member.attempts.last() else { return Ok(()) };
        if member.index != self.next {
            self.out.forget();
            self.err.forget();
        }
        self.next = member.index + 1;
        self.copy(member, Some(attempt))?;
        self.files.download(member).map(drop)
    }

    /// Copies the output of the member's `last` attempt, or else of the one that runs.
    fn copy(&mut self, view: &MemberView, last: Option<&AttemptView>) -> Result<(), Error> {
        let Session { client, progress, .. } = self.session;
        let member = Member::new(self.id, view.index);
        let number = last.map_or(view.attempts.len() as u32 + 1, |attempt| attempt.number);
        let log = |channel| match last {
            Some(attempt) => client.read_output(member, attempt, channel),
            None => client.read_log(member, number, channel),
        };
        let live = last.is_none().then_some(progress);
        while self.out.copy(log(Channel::Stdout), number, live)? == Copied::Diverged {
            if !self.out.take_back()? {
                let name = view.item.as_ref().map_or("the job".into(), |item| format!("the member [{item}]"));
                self.flaw = Some(format!(
                    "{name} was lost and printed something else when it ran again, so stdout has the start of its lost \
                     attempt before its whole output"
                ));
            }
        }
        if last.is_none_or(|attempt| !attempt.stderr.is_empty()) {
            self.out.flush()?;
        }
        while self.err.copy(log(Channel::Stderr), number, live)? == Copied::Diverged {
            self.err.forget();
        }
        Ok(self.err.flush()?)
    }
}
