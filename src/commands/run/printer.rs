//! Prints each member's output whole and in input order, and writes the files that come back.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anagrammer_client::{Channel, Client, Error, JobId, MemberPage, MemberView, QueueChange};

use super::Written;
use crate::failure::Failure;

use crate::outcome::{Watcher, report};
use crate::terminal::Lines;
use crate::venue::Visit;

/// Lets results gather between two requests, which leaves the cores to the jobs.
const GATHERING: Duration = Duration::from_millis(50);

struct Printer<'a> {
    client: &'a Client,
    id: JobId,
    out: BufWriter<Lines<io::Stdout>>,
    written: Written,
    err: Lines<io::Stderr>,
}

/// On a server of the run's own, Ctrl-C pauses the queue. On another it cancels the job.
pub fn print(
    Visit { client, progress, interrupts, .. }: &Visit,
    id: JobId,
    own_state: Option<&Path>,
) -> Result<(), Failure> {
    let (began, mut watcher) = (Instant::now(), Watcher::new(progress.clone()));
    let written = own_state.map(Written::remembering_in).transpose()?.unwrap_or_default();
    let mut printer = Printer {
        client,
        id,
        out: BufWriter::with_capacity(1 << 16, Lines::new(io::stdout())),
        written,
        err: Lines::new(io::stderr()),
    };
    let (mut next, mut is_winding_down) = (0, false);
    let is_race = client.job(&id.to_string())?.job.definition.race;
    let job = loop {
        let page = match is_race {
            // Its members are not printed as they come, and may be millions that never ran.
            true => {
                let job = client.await_job(id, Duration::from_millis(100))?.job;
                MemberPage { next: (!job.state.is_over()).then_some(0), job, members: Vec::new() }
            }
            false => client.patiently(|| client.members(id, next, "limit=1000&wait=0.1"))?,
        };
        if page
            .members
            .iter()
            .flat_map(|member| member.attempts.last())
            .any(|a| a.stdout.bytes + a.stderr.bytes > 0 || !a.files.is_empty())
        {
            watcher.progress.clear_while(|| {
                page.members.iter().try_for_each(|member| printer.print(member))?;
                printer.out.flush()?;
                Ok::<_, Error>(!printer.out.get_ref().is_in_mid_line() && !printer.err.is_in_mid_line())
            })?;
        }
        watcher.see(&page.job);
        next = page.next.unwrap_or(page.job.counts.total);
        if page.next.is_none() || interrupts.count() > 1 || (is_winding_down && page.job.counts.running == 0) {
            break page.job;
        }
        if interrupts.count() == 1 && !std::mem::replace(&mut is_winding_down, true) {
            if own_state.is_some() {
                client.change_queue(&page.job.queue, &QueueChange { paused: Some(true), ..QueueChange::default() })?;
                watcher.progress.notice(
                    "Interrupted: starting nothing new, and waiting for what runs. Press Ctrl-C again to kill it.",
                );
            } else {
                client.cancel(&id.to_string())?;
            }
        } else if (1..1000).contains(&page.members.len()) && !page.job.state.is_over() {
            client.await_job(id, GATHERING)?;
        }
    };
    watcher.progress.clear();
    match job.winner {
        Some(winner) => printer.print(&client.members(id, winner, "limit=1")?.members[0])?,
        None if is_race => {}
        // Those that finished behind one that did not.
        None => client.each_member(id, next, "attempted=true", |member| {
            if member.state.is_over() { printer.print(&member) } else { Ok(()) }
        })?,
    }
    printer.out.flush()?;
    let reported = report(client, &[job], began.elapsed()).and(printer.written.finish());
    if reported.is_err() && interrupts.count() > 0 { Err(Failure::Interrupted) } else { reported }
}

impl Printer<'_> {
    fn print(&mut self, member: &MemberView) -> Result<(), Error> {
        let Some(attempt) = member.attempts.last() else { return Ok(()) };
        self.client.copy_output(self.id, member.index, attempt, Channel::Stdout, &mut self.out)?;
        if !attempt.stderr.is_empty() {
            self.out.flush()?;
            self.client.copy_output(self.id, member.index, attempt, Channel::Stderr, &mut self.err)?;
        }
        self.written.download(self.client, self.id, member, Path::new(".")).map(drop)
    }
}
