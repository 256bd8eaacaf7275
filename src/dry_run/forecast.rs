//! `--dry-run` with `--resume`: prints only the members that would run, each with the reason.

use std::io::{BufWriter, Write};

use anagrammer_client::run::RunState;
use anagrammer_client::{Client, Feed, JobRequest, read_whole_feed};
use anagrammer_proto::api::Forecast;
use anagrammer_spec::items::Items;
use anagrammer_unix::{os_text, say, stdio};

use super::{Checked, Destination, check_all};
use crate::failure::Failure;
use crate::target::Target;

/// Asks the run's own server, which is never started, or the one that `--submit` means.
pub fn print_run(
    mut jobs: Vec<JobRequest>,
    feed: Option<Feed>,
    job_file: Option<&std::path::Path>,
    target: &Target,
) -> Result<(), Failure> {
    read_feed(&mut jobs, feed)?;
    jobs.iter().try_for_each(|job| target.check_fits(job, 1))?;
    if target.submit {
        return print(jobs, None, &target.state.client()?, Destination::Server);
    }
    let state = match job_file {
        Some(file) => RunState::claim_workflow(file, true),
        None => RunState::claim(&jobs[0]),
    };
    let state = state.map_err(Failure::Input)?;
    let destination = Destination::of(target);
    let printed = target.session(state.folder(), move |session| print(jobs, None, &session.client, destination));
    state.close(false);
    printed
}

/// Prints a line for each member that would or might run, and then sums up on stderr.
pub fn print(
    mut jobs: Vec<JobRequest>,
    feed: Option<Feed>,
    client: &Client,
    destination: Destination,
) -> Result<(), Failure> {
    read_feed(&mut jobs, feed)?;
    let mut checked = check_all(jobs.clone(), destination)?;
    let forecasts = client.forecast(jobs)?;
    for (job, forecast) in checked.jobs.iter().zip(&forecasts) {
        checked
            .paths
            .extend(forecast.fed_items.iter().flat_map(|item| job.outputs(item).into_iter().chain([item.clone()])));
    }
    let mut out = BufWriter::new(stdio::stdout());
    for position in checked.order.iter().copied() {
        write_job(&checked.jobs[position], &checked.paths, &forecasts[position], checked.jobs.len() > 1, &mut out)?;
    }
    out.flush()?;
    let count = |is_certain: bool| {
        let prospects = forecasts.iter().flat_map(|job| &job.prospects).filter(|one| one.is_certain == is_certain);
        prospects.map(|prospect| prospect.members.len()).sum::<usize>()
    };
    let reused: u64 = forecasts.iter().map(|job| u64::from(job.reused)).sum();
    let doubtful = if count(false) > 0 { format!("{} may be reused, ", count(false)) } else { String::new() };
    say!("{} would run, {doubtful}{reused} would be reused.", count(true));
    Ok(())
}

fn read_feed(jobs: &mut [JobRequest], feed: Option<Feed>) -> Result<(), Failure> {
    Ok(feed.map_or(Ok(()), |feed| read_whole_feed(feed, &mut jobs[0]))?)
}

fn write_job(
    job: &Checked,
    paths: &super::Paths,
    forecast: &Forecast,
    is_named: bool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let name = if is_named { format!("{}: ", forecast.name) } else { String::new() };
    let fed = Items::from_iter(forecast.fed_items.iter());
    for prospect in &forecast.prospects {
        let doubt = if prospect.is_certain { "" } else { ", so it may be reused" };
        // A line break in a file's name would end the comment.
        let comment = format!("{name}{}{doubt}", prospect.reason).replace('\n', "\\n");
        for index in prospect.members.clone() {
            let item = match index.checked_sub(job.items.count()) {
                Some(later) => fed.get(later),
                None => job.items.get(index),
            };
            let command = job.command_line(&item.unwrap_or_default(), paths).map_err(anyhow::Error::msg)?;
            out.write_all(os_text::decode(&format!("{command}  # {comment}\n")).as_encoded_bytes())?;
        }
    }
    if forecast.may_grow {
        writeln!(out, "# {name}it gets further members from the files of those that run")?;
    }
    Ok(())
}
