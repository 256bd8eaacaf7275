//! `--at` and `--cron`, for `submit`.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use anagrammer_client::{Client, JobId, JobRequest, Missed, Overlap, TickOutcome, Timing};
use anagrammer_proto::time::Time;
use anagrammer_spec::calendar::{Calendar, own_zone};
use anagrammer_unix::{say, stdio};
use anyhow::ensure;

use crate::failure::Failure;
use crate::outcome;

/// How often `--wait` asks whether the tick has come.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How many ticks a dry run shows.
const TICKS_SHOWN: usize = 3;

#[derive(clap::Args)]
#[group(id = "timing")]
#[command(next_help_heading = "Schedule")]
pub struct TimingOptions {
    /// Submit it later, once: 14:30, "2027-03-01 09:00", a time in RFC 3339, or +2h
    #[arg(long, value_name = "TIME", conflicts_with_all = ["cron", "pipe"])]
    at: Option<String>,
    /// Submit it whenever this matches, as in a crontab: "30 2 * * mon-fri" or @hourly
    #[arg(long, value_name = "EXPRESSION", conflicts_with = "pipe")]
    cron: Option<String>,
    /// The zone of --at or --cron, such as Europe/Paris [default: yours]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// What a tick does while the last one's jobs are not over [default: skip]
    #[arg(long, value_name = "skip|allow", value_parser = by_name::<Overlap>)]
    overlap: Option<Overlap>,
    /// Whether ticks that the server has missed fire once, or not at all [default: once]
    #[arg(long, value_name = "once|skip", value_parser = by_name::<Missed>)]
    missed: Option<Missed>,
}

fn by_name<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(name.into())
}

impl TimingOptions {
    /// Gives the job what the options say. They win over a job file.
    pub fn apply(&self, job: &mut JobRequest) {
        if self.at.is_some() || self.cron.is_some() {
            job.at = self.at.clone();
            job.cron = self.cron.clone();
        }
        job.timezone = self.timezone.clone().or(job.timezone.take());
        job.overlap = self.overlap.or(job.overlap);
        job.missed = self.missed.or(job.missed);
    }
}

/// For a dry run: says when the jobs would be submitted, and makes them jobs that run now.
pub fn rehearse(jobs: &mut [JobRequest]) -> anyhow::Result<()> {
    let timed = jobs.iter_mut().filter(|job| job.has_timing());
    let mut timings = Vec::from_iter(timed.map(|job| job.replace_timing(Timing::default())));
    timings.dedup();
    for timing in timings {
        let (calendar, first) = first_tick(timing.clone()).map_err(anyhow::Error::msg)?;
        let ticks = std::iter::successors(Some(first), |tick| calendar.next_after(*tick)).take(TICKS_SHOWN);
        let ticks = Vec::from_iter(ticks.map(|tick| calendar.format(tick))).join(", ");
        say!("Would fire at {ticks}{}", if timing.cron.is_some() { ", ..." } else { "." });
    }
    Ok(())
}

fn first_tick(mut timing: Timing) -> Result<(Calendar, Time), String> {
    timing.timezone = Some(timing.timezone.map_or_else(own_zone, Ok)?);
    let calendar = Calendar::of(&timing)?;
    let first = calendar.first(&timing, Time::now())?;
    Ok((calendar, first))
}

/// Refuses a mistyped time before anything in the folder is moved.
pub fn check(jobs: &[JobRequest], wait: bool) -> anyhow::Result<()> {
    ensure!(!wait || jobs.iter().all(|job| job.cron.is_none()), "--wait would never end, as a cron schedule does not");
    let timed = jobs.iter().filter(|job| job.has_timing());
    let timings = HashSet::<Timing>::from_iter(timed.map(|job| job.clone().replace_timing(Timing::default())));
    timings.into_iter().try_for_each(|timing| first_tick(timing).map(drop)).map_err(anyhow::Error::msg)
}

/// Makes the schedules and prints their ids. With `wait`, it then waits for their jobs.
pub fn schedule(client: &Client, jobs: Vec<JobRequest>, has_patterns: bool, wait: bool) -> Result<(), Failure> {
    let notice = if has_patterns { notice_on_patterns(client, &jobs)? } else { None };
    let schedules = client.schedule(jobs)?;
    for schedule in &schedules {
        writeln!(stdio::stdout(), "{}", schedule.id)?;
        if let Some(next) = &schedule.next {
            say!("The schedule {0} fires next at {next}. `anagrammer schedules {0}` shows its jobs.", schedule.id);
        }
    }
    if let Some(notice) = notice {
        say!("{notice}");
    }
    if !wait {
        return Ok(());
    }
    let jobs = schedules.iter().map(|schedule| await_tick(client, &schedule.id)).collect::<Result<Vec<_>, _>>()?;
    outcome::wait_for(client, &jobs.concat())
}

fn notice_on_patterns(client: &Client, jobs: &[JobRequest]) -> Result<Option<String>, Failure> {
    if !client.shares_files()? {
        return Ok(Some(
            "The server cannot see this folder, so every tick gets the files that `each` matches now.".into(),
        ));
    }
    let problem = anagrammer_client::plan(&mut jobs.to_vec(), crate::kinds::infos(), Some(client)).err();
    Ok(problem.map(|problem| format!("A tick would be refused now: {problem}")))
}

fn await_tick(client: &Client, id: &str) -> anyhow::Result<Vec<JobId>> {
    loop {
        if let Some(tick) = client.retrying(|| client.find_schedule(id))?.ticks.pop() {
            let reason = tick.reason.unwrap_or_default();
            ensure!(tick.outcome == TickOutcome::Fired, "the tick of {id} was {}: {reason}", tick.outcome);
            return Ok(tick.jobs);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
