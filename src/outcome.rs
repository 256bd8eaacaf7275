//! Waits for jobs, and says how they went: totals, and the first failures' last lines.

use std::time::{Duration, Instant};

use anagrammer_client::{Client, Counts, JobId, JobView, State};
use anagrammer_proto::job::Member;
use anagrammer_spec::units::counted;
use anagrammer_unix::say;

use crate::failure::Failure;
use crate::terminal::{Progress, printable};

const FAILURES_SHOWN: usize = 3;
/// A job that starts nothing for this long says why.
const STALL: Duration = Duration::from_secs(2);

/// Shows a job's progress, and each new reason why nothing of it runs.
pub struct Watcher {
    pub progress: Progress,
    counts: Counts,
    last_change: Instant,
    /// Why the job waits, as it was last printed.
    last_reason: Option<String>,
    set_aside: Vec<String>,
    /// The last job of which it has said that it gets more memory.
    grown: Option<JobId>,
}

impl Watcher {
    pub fn new(progress: Progress) -> Watcher {
        Watcher {
            progress,
            counts: Counts::default(),
            last_change: Instant::now(),
            last_reason: None,
            set_aside: Vec::new(),
            grown: None,
        }
    }

    /// Watches a job until it is over.
    pub fn wait(&mut self, client: &Client, id: JobId) -> Result<JobView, Failure> {
        let interval = Duration::from_millis(if self.progress.is_shown() { 200 } else { 1000 });
        let see = |job: &JobView| {
            self.see(job);
            Ok::<_, Failure>(())
        };
        Ok(client.wait(id, interval, see)?.job)
    }

    /// Moves the bar, and [explains](Self::explain) a stall.
    pub fn see(&mut self, job: &JobView) {
        let Counts { total, succeeded, failed, skipped, .. } = job.counts;
        self.progress.set((succeeded + failed + skipped).into(), total.into());
        self.progress.set_failed(failed);
        self.explain(job);
    }

    /// Prints why a stalled job waits, each host that it has set aside, and that it gets more memory, once.
    pub fn explain(&mut self, job: &JobView) {
        if self.counts != job.counts || job.counts.running > 0 {
            self.counts = job.counts;
            self.last_change = Instant::now();
        }
        let is_news = self.last_change.elapsed() > STALL && self.last_reason != job.waiting;
        if is_news && let Some(why) = &job.waiting {
            self.progress.notice(&format!("Job {} is {why}.", job.id));
            self.last_reason.clone_from(&job.waiting);
        }
        for host in job.set_aside.iter().filter(|host| !self.set_aside.contains(host)) {
            self.progress.notice(&format!("The host {host} cannot start job {}'s program, and is set aside.", job.id));
        }
        self.set_aside.clone_from(&job.set_aside);
        if job.mem_grown.is_some() && self.grown.replace(job.id) != Some(job.id) {
            self.progress.notice(&format!(
                "Job {} needs more than its {} MiB, and memory is short: members are stopped, and run again with more.",
                job.id, job.definition.mem
            ));
        }
    }
}

/// Waits for each job with a progress bar, and then [`report`]s.
pub fn wait_for(client: &Client, ids: &[JobId]) -> Result<(), Failure> {
    let began = Instant::now();
    let mut watcher = Watcher::new(Progress::with_eta());
    client.pin(ids);
    let jobs = ids.iter().map(|id| watcher.wait(client, *id)).collect::<Result<Vec<_>, _>>()?;
    watcher.progress.clear();
    report(client, &jobs, began.elapsed())
}

/// Prints the first failures and the totals. Fails unless every job succeeded.
pub fn report(client: &Client, jobs: &[JobView], took: Duration) -> Result<(), Failure> {
    let mut room = FAILURES_SHOWN;
    for job in jobs.iter().filter(|job| job.counts.failed > 0 && job.winner.is_none()).take(FAILURES_SHOWN) {
        room -= print_failures(client, job, room)?;
    }
    let failed: u64 = jobs.iter().filter(|job| job.winner.is_none()).map(|job| u64::from(job.counts.failed)).sum();
    if let more @ 1.. = failed.saturating_sub(FAILURES_SHOWN as u64) {
        say!("... and {}.", counted(more, "more failure"));
    }
    for job in jobs {
        if let Some(error) = &job.error {
            say!("{}", printable(&format!("Job {} ({}) failed: {error}", job.id, job.name)));
        }
    }
    print_skips(client, jobs, room < FAILURES_SHOWN)?;
    for job in jobs.iter().filter(|job| job.definition.race) {
        let winner = job.winner.map(|winner| client.members(job.id, winner, "values=false&limit=1")).transpose()?;
        match winner.and_then(|page| page.members.into_iter().next()) {
            Some(member) => say!("The race was won by [{}].", printable(&member.label().unwrap_or_default())),
            None => say!("The race has no winner."),
        }
    }
    say!("{} in {:.2} s.", totals(jobs), took.as_secs_f64());
    if jobs.iter().all(|job| job.state == State::Succeeded) { Ok(()) } else { Err(Failure::Jobs) }
}

/// Prints at most `limit` of a job's failed members with their last lines, and gives how many it has printed.
fn print_failures(client: &Client, job: &JobView, limit: usize) -> Result<usize, Failure> {
    let failed = client.members(job.id, 0, &format!("state=failed&values=false&limit={FAILURES_SHOWN}"))?.members;
    let mut printed = 0;
    for member in failed.iter().take(limit) {
        let Some(attempt) = member.attempts.last() else { continue };
        let item = member.label().map(|item| format!(" [{item}]")).unwrap_or_default();
        let headline = format!("Job {} ({}){item} failed on {}: {}", job.id, job.name, attempt.host, attempt.ending);
        say!("{}", printable(&headline));
        printed += 1;
        // A kind's error says it all, and its stdout is a log.
        if job.definition.kind.is_some() && attempt.error.is_some() && attempt.stderr.is_empty() {
            continue;
        }
        for line in client.last_lines(Member::new(job.id, member.index), attempt)? {
            say!("    {}", printable(&line));
        }
    }
    Ok(printed)
}

/// Says why the first jobs that have skipped members have them. After failures, a job that was skipped as a whole needs
/// no word.
pub fn print_skips(client: &Client, jobs: &[JobView], has_shown_failures: bool) -> Result<(), Failure> {
    let mut is_explained = has_shown_failures;
    let has_skips = |job: &&JobView| job.state == State::Skipped || (job.counts.skipped > 0 && job.winner.is_none());
    for job in jobs.iter().filter(has_skips).take(FAILURES_SHOWN) {
        let Counts { total, skipped, .. } = job.counts;
        let first = client.members(job.id, 0, "state=skipped&limit=1")?.members.pop();
        let cause = first.as_ref().and_then(|member| member.skipped_for.as_ref());
        if let Some(cause) = cause.filter(|cause| cause.member.is_some() || skipped < total) {
            let item = first.as_ref().and_then(|member| member.label()).map(|item| format!(" [{item}]"));
            let others = if skipped > 1 { format!(" In all, {skipped} of its members were.") } else { String::new() };
            let member = format!("Job {} ({}){}", job.id, job.name, item.unwrap_or_default());
            say!("{}", printable(&format!("{member} was skipped, because {}.{others}", cause.failure())));
        } else if let Some(earlier) = job.skipped_for.filter(|_| !is_explained) {
            let what = if skipped < total { "cut short" } else { "skipped" };
            say!("Job {} was {what}, because job {earlier} did not succeed.", job.id);
        }
        is_explained = true;
    }
    Ok(())
}

/// Results that were reused are counted apart from those of this run.
pub fn totals(jobs: &[JobView]) -> String {
    let sum = |count: fn(&Counts) -> u32| jobs.iter().map(|job| u64::from(count(&job.counts))).sum::<u64>();
    let reused = sum(|counts| counts.reused);
    let succeeded = sum(|counts| counts.succeeded).saturating_sub(reused);
    let mut text = format!("{succeeded} succeeded, {} failed", sum(|counts| counts.failed));
    let others = [
        (reused, "reused"),
        (sum(|counts| counts.cancelled), "cancelled"),
        (sum(|counts| counts.skipped), "skipped"),
        (sum(|counts| counts.queued + counts.running), "not finished"),
    ];
    for (count, state) in others.into_iter().filter(|(count, _)| *count > 0) {
        text += &format!(", {count} {state}");
    }
    text
}
