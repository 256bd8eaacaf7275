//! Follows jobs' results to their ends, and gives each member to the printer when its turn has come.

use std::io;
use std::mem::take;
use std::path::Path;
use std::time::{Duration, Instant};

use anagrammer_client::run::{Downloader, RunState};
use anagrammer_client::{Client, Error, JobId, JobView, MemberView, QueueChange, ResultLine, ResultsQuery, State};

use super::observer::Observer;
use super::printer::Printer;
use super::style::{Grain, Order, Style};
use crate::failure::Failure;
use crate::target::Session;
use crate::terminal::check_reader;

/// How often the observer hears of progress, and Ctrl-C is noticed.
const TICK_SECONDS: f64 = 0.1;
/// No more members than this are printed at once.
const MAX_PENDING: usize = 1000;

struct Follower<'a> {
    session: &'a Session,
    /// All the run's jobs.
    ids: &'a [JobId],
    /// The one that is being printed, as it was at the start.
    job: &'a JobView,
    style: Style,
    printer: Printer<'a>,
    /// Members whose turn has come. They are printed once no more are arriving.
    pending: Vec<MemberView>,
    /// In the list's order: the first member that has not come.
    next: u32,
    /// In the order of finishing: how many members have come.
    finished: u32,
    is_winding_down: bool,
}

/// Prints the jobs' output, one job after another, until all are over.
///
/// On a server of the run's own, Ctrl-C pauses the queue. On another it cancels the jobs, and so does a closed stdout.
pub fn print(
    session: &Session,
    ids: &[JobId],
    state: Option<&RunState>,
    style: Style,
    observer: &mut dyn Observer,
) -> Result<(), Failure> {
    let began = Instant::now();
    let Session { client, progress, interrupts, .. } = session;
    if !session.is_own() {
        client.pin(ids);
    }
    observer.on_start(ids);
    let notify = |line: &str| progress.notice(line);
    let disposable = session.own_folder.as_ref().filter(|_| state.is_none());
    let mut ended = Vec::new();
    let mut flaws = Vec::new();
    let mut is_winding_down = false;
    for &id in ids {
        let job = client.await_job(id, Duration::ZERO)?.job;
        let files = Downloader::new(client, &job, Path::new("."), &notify).for_run(state)?;
        let mut follower = Follower {
            session,
            ids,
            job: &job,
            style,
            printer: Printer::new(session, id, style, observer, files, disposable),
            pending: Vec::new(),
            next: 0,
            finished: 0,
            is_winding_down,
        };
        let last_seen = follower.print_job().inspect_err(|error| {
            if !session.is_own() && matches!(error, Error::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe) {
                _ = cancel_all(client, ids);
            }
        })?;
        is_winding_down = follower.is_winding_down;
        flaws.push(follower.printer.finish(last_seen.state));
        ended.push(last_seen);
    }
    let outcome = observer.on_end(session, &ended, began.elapsed());
    let outcome = flaws.into_iter().fold(outcome, |outcome, flaws| flaws.spoil(outcome));
    if outcome.is_err() && interrupts.count() > 0 { Err(Failure::Interrupted) } else { outcome }
}

/// The last goes first, so that none is skipped for another's sake. One that is over stays as it is.
pub fn cancel_all(client: &Client, ids: &[JobId]) -> Result<(), Error> {
    for id in ids.iter().rev() {
        match client.retrying(|| client.cancel(&id.to_string())) {
            Err(error) if !error.is_bad_input() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

impl Follower<'_> {
    /// Returns the job as it ended, or as it was when the user had had enough.
    fn print_job(&mut self) -> Result<JobView, Error> {
        let job = self.follow()?;
        self.print_pending()?;
        self.printer.observer.on_progress(self.session, &job);
        if self.ids.last() == Some(&job.id) {
            self.session.progress.clear();
        }
        self.queue_leftovers(&job)?;
        self.print_pending()?;
        Ok(job)
    }

    fn query(&self) -> ResultsQuery {
        let progress = ResultsQuery { progress: Some(TICK_SECONDS), ..ResultsQuery::default() };
        let output = self.style.grain != Grain::Member;
        match self.style.order {
            // Only a race's winner is printed, and no result comes after the greatest cursor.
            _ if self.job.definition.race => ResultsQuery { after: Some(u64::MAX), ..progress },
            Order::List => ResultsQuery { from: Some(0), output, ..progress },
            Order::Finish => ResultsQuery { members: true, output, ..progress },
        }
    }

    /// Prints members as they come, until the job is over or the user has had enough.
    fn follow(&mut self) -> Result<JobView, Error> {
        let mut lines = self.session.client.results(self.job.id, self.query());
        let mut given_up = None;
        while let Some(line) = lines.next() {
            let line = line?;
            let is_tick = matches!(line, ResultLine::Progress(_));
            match line {
                ResultLine::Member(member) => {
                    self.next = member.index + 1;
                    self.queue(member)?;
                }
                ResultLine::Finished(finished) => {
                    self.finished += 1;
                    self.queue(finished.member)?;
                }
                ResultLine::Running(running) => {
                    self.print_pending()?;
                    self.printer.print_running(&running)?;
                }
                ResultLine::Progress(job) => {
                    self.printer.observer.on_progress(self.session, &job);
                    if !job.state.is_over() {
                        check_reader()?;
                    }
                }
                ResultLine::End(job) => return Ok(*job),
                ResultLine::Result(_) => {}
            }
            if !lines.has_more() {
                self.print_pending()?;
            }
            if given_up.is_none() && self.has_had_enough(is_tick)? {
                given_up = Some(self.job_now()?);
            }
            if let Some(job) = given_up.take_if(|job| !self.awaits_results_of(job)) {
                return Ok(job);
            }
        }
        self.job_now()
    }

    /// Only the stream knows in which order members finished, and it may lag behind.
    fn awaits_results_of(&self, job: &JobView) -> bool {
        self.query().members && self.finished < job.counts.succeeded + job.counts.failed
    }

    /// Queues the members that have run, and that the stream has not brought.
    fn queue_leftovers(&mut self, job: &JobView) -> Result<(), Error> {
        let client = &self.session.client;
        if job.definition.race {
            let winner = job.winner.map(|winner| client.members(job.id, winner, "limit=1&values=false")).transpose()?;
            self.pending.extend(winner.into_iter().flat_map(|page| page.members));
            return Ok(());
        }
        // After Ctrl-C, the rest of the list may be millions that never ran, with some among them that finished. In
        // the order of finishing, the stream brings only results, and a member that was stopped has none.
        let order = self.style.order;
        let may_have_any = if order == Order::List { self.next < job.counts.total } else { job.counts.cancelled > 0 };
        if !may_have_any {
            return Ok(());
        }
        client.each_member(job.id, self.next, "attempted=true&values=false", |member| {
            let is_left = if order == Order::List { member.state.is_over() } else { member.state == State::Cancelled };
            if is_left { self.queue(member) } else { Ok(()) }
        })
    }

    fn queue(&mut self, member: MemberView) -> Result<(), Error> {
        self.pending.push(member);
        if self.pending.len() == MAX_PENDING { self.print_pending() } else { Ok(()) }
    }

    fn print_pending(&mut self) -> Result<(), Error> {
        self.printer.print_finished(&take(&mut self.pending))
    }

    /// Winds down at the first Ctrl-C. True at the second, or once nothing runs any more.
    fn has_had_enough(&mut self, is_tick: bool) -> Result<bool, Error> {
        let interrupts = self.session.interrupts.count();
        if interrupts == 1 && !self.is_winding_down {
            self.is_winding_down = true;
            self.wind_down()?;
        }
        // The stream may lag behind, so its counts are not good enough for this.
        Ok(interrupts > 1 || (self.is_winding_down && is_tick && self.job_now()?.counts.running == 0))
    }

    fn wind_down(&self) -> Result<(), Error> {
        let Session { client, progress, .. } = self.session;
        if !self.session.is_own() {
            return cancel_all(client, self.ids);
        }
        let pause = QueueChange { paused: Some(true), ..QueueChange::default() };
        client.retrying(|| client.change_queue(&self.job.queue, &pause))?;
        progress.notice("Interrupted: starting nothing new, and waiting for what runs. Press Ctrl-C again to kill it.");
        Ok(())
    }

    fn job_now(&self) -> Result<JobView, Error> {
        Ok(self.session.client.await_job(self.job.id, Duration::ZERO)?.job)
    }
}
