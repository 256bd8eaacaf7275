//! Prints each member's output whole and in input order, and writes the files that come back.
//!
//! The first member that is not over is printed as it runs, unless a failure would have it retried.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anagrammer_client::{AttemptView, Channel, Client, Error, JobId, JobView, MemberView, QueueChange, State};
use anagrammer_proto::job::Member;
use anagrammer_unix::stdio::{self, Blocking};
use anyhow::anyhow;

use super::Written;
use super::outlet::{Diverged, Outlet};
use crate::failure::Failure;
use crate::outcome::{Watcher, report};
use crate::target::Session;
use crate::terminal::{Progress, check_reader};

/// Lets results gather between two requests, which leaves the cores to the jobs.
const GATHERING: Duration = Duration::from_millis(50);
const PAGE: usize = 1000;

struct Printer<'a> {
    session: &'a Session,
    id: JobId,
    has_own_server: bool,
    out: Outlet<Blocking<io::Stdout>>,
    err: Outlet<Blocking<io::Stderr>>,
    written: Written,
    /// The first member that has not been printed whole.
    next: u32,
    /// Why stdout is not just what the members printed.
    flaw: Option<String>,
}

/// On a server of the run's own, Ctrl-C pauses the queue. On another it cancels the job, and so does a closed stdout.
pub fn print(session: &Session, id: JobId, own_state: Option<&Path>) -> Result<(), Failure> {
    let began = Instant::now();
    let Session { client, interrupts, .. } = session;
    let mut printer = Printer {
        session,
        id,
        has_own_server: own_state.is_some(),
        out: Outlet::new(stdio::stdout()),
        err: Outlet::new(stdio::stderr()),
        written: own_state.map(Written::remembering_in).transpose()?.unwrap_or_else(Written::for_run),
        next: 0,
        flaw: None,
    };
    if !printer.has_own_server {
        client.hold(&[id]);
    }
    let job = printer.print_job().inspect_err(|error| {
        if own_state.is_none() && matches!(error, Error::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe) {
            _ = client.cancel(&id.to_string());
        }
    })?;
    let reported = report(client, &[job], began.elapsed()).and(printer.written.finish());
    let reported = printer.flaw.map_or(reported, |flaw| Err(anyhow!(flaw).into()));
    if reported.is_err() && interrupts.count() > 0 { Err(Failure::Interrupted) } else { reported }
}

impl Printer<'_> {
    fn print_job(&mut self) -> Result<JobView, Error> {
        let client = &self.session.client;
        let job = self.watch()?;
        self.session.progress.clear();
        match job.winner {
            Some(winner) => {
                let page = client.members(self.id, winner, "limit=1&values=false")?;
                page.members.iter().try_for_each(|member| self.print(member))?;
            }
            None if job.definition.race => {}
            // The rest may be millions that never ran, with some among them that finished.
            None => client.each_member(self.id, self.next, "attempted=true&values=false", |member| {
                if member.state.is_over() { self.print(&member) } else { Ok(()) }
            })?,
        }
        self.out.flush()?;
        Ok(job)
    }

    /// Prints members as they come, until the job is over or the user has had enough.
    fn watch(&mut self) -> Result<JobView, Error> {
        let Session { client, progress, interrupts, .. } = self.session;
        let mut watcher = Watcher::new(progress.clone());
        let mut is_winding_down = false;
        let is_race = client.await_job(self.id, Duration::ZERO)?.job.definition.race;
        loop {
            let (job, printed) = match is_race {
                true => (client.await_job(self.id, Duration::from_millis(100))?.job, 0),
                false => self.print_page()?,
            };
            watcher.see(&job);
            if job.state.is_over() || interrupts.count() > 1 || (is_winding_down && job.counts.running == 0) {
                return Ok(job);
            }
            check_reader()?;
            if interrupts.count() == 1 && !std::mem::replace(&mut is_winding_down, true) {
                self.wind_down(&job)?;
            } else if (1..PAGE).contains(&printed) {
                client.await_job(self.id, GATHERING)?;
            } else if printed == 0 && !is_race && job.counts.running > 0 && job.definition.retries == 0 {
                self.print_running()?;
            }
        }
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

    /// Waits a moment for the next members to be over, and prints them. Gives the job, and how many they were.
    fn print_page(&mut self) -> Result<(JobView, usize), Error> {
        let Session { client, progress, .. } = self.session;
        let query = format!("limit={PAGE}&values=false&wait=0.1");
        let page = client.members(self.id, self.next, &query)?;
        let has_output =
            |attempt: &AttemptView| attempt.stdout.bytes + attempt.stderr.bytes > 0 || !attempt.files.is_empty();
        let mut print = || {
            page.members.iter().try_for_each(|member| self.print(member))?;
            self.out.flush()?;
            Ok::<_, Error>(!self.out.is_in_mid_line() && !self.err.is_in_mid_line())
        };
        if page.members.iter().flat_map(|member| member.attempts.last()).any(has_output) {
            progress.clear_while(print)?;
        } else {
            print()?;
        }
        self.next = page.next.unwrap_or(page.job.counts.total);
        Ok((page.job, page.members.len()))
    }

    /// Prints what the next member has written so far.
    fn print_running(&mut self) -> Result<(), Error> {
        let client = &self.session.client;
        let page = client.members(self.id, self.next, "limit=1&values=false")?;
        match page.members.first().filter(|member| member.state == State::Running) {
            // The attempt may have gone back to the queue before it began.
            Some(member) => {
                self.copy(member, None).or_else(|error| if error.is_bad_input() { Ok(()) } else { Err(error) })
            }
            None => Ok(()),
        }
    }

    fn print(&mut self, member: &MemberView) -> Result<(), Error> {
        let Some(attempt) = member.attempts.last() else { return Ok(()) };
        if member.index != self.next {
            self.out.forget();
            self.err.forget();
        }
        self.copy(member, Some(attempt))?;
        self.written.download(&self.session.client, self.id, member, Path::new(".")).map(drop)
    }

    /// Copies the member's `last` attempt, or else the one that runs.
    fn copy(&mut self, view: &MemberView, last: Option<&AttemptView>) -> Result<(), Error> {
        let Session { client, progress, .. } = self.session;
        let source = Source { client, progress, id: self.id, view, last };
        let name = || view.item.as_ref().map_or("the job".into(), |item| format!("the member [{item}]"));
        while source.copy(Channel::Stdout, &mut self.out)?.is_err() {
            if !self.out.take_back()? {
                self.flaw = Some(format!(
                    "{} was lost and printed something else when it ran again, so stdout has the start of its lost \
                     attempt before its whole output",
                    name()
                ));
            }
        }
        if last.is_none_or(|attempt| !attempt.stderr.is_empty()) {
            self.out.flush()?;
        }
        while source.copy(Channel::Stderr, &mut self.err)?.is_err() {
            self.err.forget();
        }
        Ok(self.err.flush()?)
    }
}

/// One attempt's output.
struct Source<'a> {
    client: &'a Client,
    progress: &'a Progress,
    id: JobId,
    view: &'a MemberView,
    /// `None` for the attempt that runs.
    last: Option<&'a AttemptView>,
}

impl Source<'_> {
    fn copy(
        &self,
        channel: Channel,
        outlet: &mut Outlet<impl io::Write + AsFd>,
    ) -> Result<Result<(), Diverged>, Error> {
        let member = Member::new(self.id, self.view.index);
        let number = self.last.map_or(self.view.attempts.len() as u32 + 1, |attempt| attempt.number);
        let log = match self.last {
            Some(attempt) => self.client.read_output(member, attempt, channel),
            None => self.client.read_log(member, number, channel),
        };
        for piece in log.starting_at(outlet.begin(number, self.last.is_none())?) {
            let piece = piece?;
            if piece.gap > 0 {
                return Err(
                    io::Error::other(format!("the server has not kept {} bytes of the {channel}", piece.gap)).into()
                );
            }
            let mut copied = Ok(());
            match self.last {
                Some(_) => copied = outlet.copy(&piece.bytes)?,
                None => self.progress.clear_while(|| {
                    copied = outlet.copy(&piece.bytes)?;
                    outlet.flush().map(|()| !outlet.is_in_mid_line())
                })?,
            }
            if copied.is_err() {
                return Ok(copied);
            }
        }
        Ok(if self.last.is_some() { outlet.finish() } else { Ok(()) })
    }
}
