//! Waits for jobs, and says how they went: totals, and the first failures' last lines.

use std::time::{Duration, Instant};

use anagrammer_client::{AttemptView, Channel, Client, Counts, Error, JobId, JobView, State};
use anagrammer_proto::job::Member;
use anagrammer_unix::say;

use crate::failure::Failure;
use crate::terminal::{Progress, printable};

const FAILURES_SHOWN: usize = 3;
const LINES_SHOWN: usize = 5;
const TAIL_BYTES: u64 = 2000;
/// A job that starts nothing for this long says why.
const STALL: Duration = Duration::from_secs(2);

/// Shows a job's progress, and each new reason why nothing of it runs.
pub struct Watcher {
    pub progress: Progress,
    counts: Counts,
    moved: Instant,
    said: Option<String>,
    set_aside: Vec<String>,
}

impl Watcher {
    pub fn new(progress: Progress) -> Watcher {
        Watcher { progress, counts: Counts::default(), moved: Instant::now(), said: None, set_aside: Vec::new() }
    }

    pub fn see(&mut self, job: &JobView) {
        let Counts { total, succeeded, failed, .. } = job.counts;
        self.progress.set((succeeded + failed).into(), total.into());
        self.progress.set_failed(failed);
        self.explain(job);
    }

    pub fn explain(&mut self, job: &JobView) {
        if std::mem::replace(&mut self.counts, job.counts) != job.counts || job.counts.running > 0 {
            self.moved = Instant::now();
        }
        if let Some(why) = job.waiting.as_ref().filter(|_| self.moved.elapsed() > STALL && self.said != job.waiting) {
            self.progress.notice(&format!("Job {} is {why}.", job.id));
            self.said.clone_from(&job.waiting);
        }
        for host in job.set_aside.iter().filter(|host| !self.set_aside.contains(host)) {
            self.progress.notice(&format!("The host {host} cannot start job {}'s program, and is set aside.", job.id));
        }
        self.set_aside.clone_from(&job.set_aside);
    }
}

pub fn wait_for(client: &Client, ids: &[JobId]) -> Result<(), Failure> {
    let began = Instant::now();
    let mut watcher = Watcher::new(Progress::with_eta());
    let mut jobs = Vec::new();
    client.hold(ids);
    let interval = Duration::from_millis(if watcher.progress.is_shown() { 200 } else { 1000 });
    for id in ids {
        jobs.push(loop {
            let job = client.await_job(*id, interval)?.job;
            if job.state.is_over() {
                break job;
            }
            watcher.see(&job);
        });
    }
    watcher.progress.clear();
    report(client, &jobs, began.elapsed())
}

/// Fails unless every member succeeded. Results that were reused are counted apart from those of this run.
pub fn report(client: &Client, jobs: &[JobView], took: Duration) -> Result<(), Failure> {
    let mut room = FAILURES_SHOWN;
    for job in jobs.iter().filter(|job| job.counts.failed > 0 && job.winner.is_none()).take(FAILURES_SHOWN) {
        for member in client
            .members(job.id, 0, &format!("state=failed&values=false&limit={FAILURES_SHOWN}"))?
            .members
            .iter()
            .take(room)
        {
            let Some(attempt) = member.attempts.last() else { continue };
            let item = member.item.as_deref().map(|item| format!(" [{item}]")).unwrap_or_default();
            say!(
                "{}",
                printable(&format!(
                    "Job {} ({}){item} failed on {}: {}",
                    job.id,
                    job.name,
                    attempt.host,
                    attempt.ending()
                ))
            );
            // A kind's error says it all, and its stdout is a log.
            let is_explained = job.definition.kind.is_some() && attempt.error.is_some() && attempt.stderr.is_empty();
            let lines = if is_explained { Vec::new() } else { last_lines(client, job.id, member.index, attempt)? };
            lines.iter().for_each(|line| say!("    {}", printable(line)));
            room -= 1;
        }
    }
    if let Some(job) = jobs.iter().find(|job| job.state == State::Skipped).filter(|_| room == FAILURES_SHOWN) {
        let earlier = Vec::from_iter(job.after.iter().map(JobId::to_string)).join(" or ");
        say!("Job {} was skipped, because job {earlier} did not succeed.", job.id);
    }
    for job in jobs.iter().filter(|job| job.definition.race) {
        let winner = job.winner.map(|winner| client.members(job.id, winner, "values=false&limit=1")).transpose()?;
        match winner.and_then(|page| page.members.into_iter().next()) {
            Some(member) => say!("The race was won by [{}].", printable(&member.item.unwrap_or_default())),
            None => say!("The race has no winner."),
        }
    }
    let sum = |count: fn(&Counts) -> u32| jobs.iter().map(|job| u64::from(count(&job.counts))).sum::<u64>();
    let others = [
        (sum(|c| c.cancelled), "cancelled"),
        (sum(|c| c.skipped), "skipped"),
        (sum(|c| c.queued + c.running), "not finished"),
    ];
    let others: String =
        others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    let reused = sum(|c| c.reused);
    let ran = sum(|c| c.succeeded).saturating_sub(reused);
    let reused = if reused > 0 { format!(", {reused} reused") } else { String::new() };
    say!("{ran} succeeded, {} failed{reused}{others} in {:.2} s.", sum(|c| c.failed), took.as_secs_f64());
    if jobs.iter().all(|job| job.state == State::Succeeded) { Ok(()) } else { Err(Failure::Jobs) }
}

/// Of stderr, or of stdout if that is all there is.
pub fn last_lines(client: &Client, job: JobId, member: u32, attempt: &AttemptView) -> Result<Vec<String>, Error> {
    let (channel, output) =
        if attempt.stderr.is_empty() { (Channel::Stdout, &attempt.stdout) } else { (Channel::Stderr, &attempt.stderr) };
    let mut tail = Vec::new();
    let log = client.read_output(Member::new(job, member), attempt, channel);
    for piece in log.starting_at(output.bytes.saturating_sub(TAIL_BYTES)) {
        piece?.write_to(&mut tail)?;
    }
    let lines: Vec<_> = String::from_utf8_lossy(&tail).trim_end().lines().map(String::from).collect();
    Ok(lines[lines.len().saturating_sub(LINES_SHOWN)..].to_vec())
}
