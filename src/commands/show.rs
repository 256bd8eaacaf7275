//! `anagrammer show`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};

use anagrammer_client::{Client, Counts, Error, JobDetail, JobView, Json, MemberView, State};
use anagrammer_pipelines::hub::Status;
use anagrammer_unix::{say, stdio};
use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::print_table;

/// Past this many members that have never run, JSON counts them in place of listing them.
const MAX_UNSTARTED_LISTED: u32 = 100_000;
/// How many members are listed by default.
const MEMBERS_SHOWN: usize = 10;
/// A longer table is printed in parts, so that it need not fit in memory.
const ROWS_PER_PART: usize = 10_000;

/// Show a job: its state, why it waits, its attempts and its value
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`
    #[arg(value_name = "ID")]
    job: String,
    /// List every member, not just ten
    #[arg(long)]
    all: bool,
    /// List every member that failed, and no others
    #[arg(long)]
    failed: bool,
    /// Print JSON, with every member
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { job, all, failed, json, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let detail = client.job(&job)?;
    let job = &detail.job;
    let Counts { total, queued, cancelled, skipped, .. } = job.counts;
    let filter = if failed { "state=failed" } else { "" };
    if total > 1 {
        client.pin(&[job.id]);
    }
    if json {
        let omits_unstarted = !all && !failed && queued + cancelled + skipped > MAX_UNSTARTED_LISTED;
        print_whole(&client, &detail, if omits_unstarted { "started=true" } else { filter })?;
        if omits_unstarted {
            say!("The members that have never run are counted, and not listed. To list them too, pass --all.");
        }
        return Ok(());
    }
    let facts = facts(&detail, &steps(&client, job)?).into_iter().filter(|(_, value)| !value.is_empty());
    print_table(facts.map(|(name, value)| [name.into(), value]))?;
    writeln!(stdio::stdout())?;
    let heading =
        ["MEMBER", "ITEM", "STATE", "ATTEMPT", "HOST", "SECONDS", "CPU", "PEAK (MiB)", "ENDING", "VALUE AND FILES"]
            .map(String::from);
    let mut table = vec![heading];
    let mut list = |member: &MemberView| {
        table.extend(rows(member));
        if table.len() >= ROWS_PER_PART { print_table(table.drain(..)) } else { Ok(()) }
    };
    if all || failed {
        let mut listed = BTreeSet::new();
        client.each_member(job.id, 0, "state=failed", |member| {
            listed.insert(member.index);
            Ok(list(&member)?)
        })?;
        if !failed {
            client.each_member(job.id, 0, "", |member| match listed.contains(&member.index) {
                true => Ok(()),
                false => Ok(list(&member)?),
            })?;
        }
        return Ok(print_table(table)?);
    }
    let members = notable_members(&client, job)?;
    members.iter().try_for_each(list)?;
    print_table(table)?;
    if members.len() < total as usize {
        say!("For the other members, pass --all or --failed.");
    }
    Ok(())
}

/// A race's winner. Otherwise a few members: those that failed, that run, that were skipped, and then the first.
fn notable_members(client: &Client, job: &JobView) -> Result<Vec<MemberView>, Error> {
    if let Some(winner) = job.winner {
        return Ok(client.members(job.id, winner, "limit=1")?.members);
    }
    let mut chosen = BTreeMap::new();
    let Counts { failed, skipped, running, total, .. } = job.counts;
    let filters = [(failed, "state=failed"), (running, "state=running"), (skipped, "state=skipped"), (total, "")];
    for (count, filter) in filters {
        if count == 0 || chosen.len() == MEMBERS_SHOWN {
            continue;
        }
        for member in client.members(job.id, 0, &format!("limit={MEMBERS_SHOWN}&{filter}"))?.members {
            if chosen.len() < MEMBERS_SHOWN {
                chosen.insert(member.index, member);
            }
        }
    }
    let mut members = Vec::from_iter(chosen.into_values());
    members.sort_by_key(|member| member.state != State::Failed);
    Ok(members)
}

/// Prints the job with all the members that pass the filter, a page at a time.
fn print_whole(client: &Client, JobDetail { job, value, .. }: &JobDetail, filter: &str) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        job: &'a JobView,
        value: &'a Option<Json>,
        members: &'a Members<'a>,
    }
    let members = Members { client, job, filter, failure: RefCell::default() };
    let mut out = BufWriter::with_capacity(1 << 16, stdio::stdout());
    let written = serde_json::to_writer_pretty(&mut out, &Whole { job, value, members: &members });
    members.failure.take().map_or(Ok(()), Err)?;
    written.map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

/// A list that is fetched while it is serialized.
struct Members<'a> {
    client: &'a Client,
    job: &'a JobView,
    filter: &'a str,
    /// Why a page could not be had, which serde's own error could carry only as text.
    failure: RefCell<Option<Error>>,
}

impl Serialize for Members<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        let mut next = Some(0);
        while let Some(from) = next {
            let page =
                self.client.members(self.job.id, from, &format!("limit=1000&{}", self.filter)).map_err(|error| {
                    self.failure.replace(Some(error));
                    S::Error::custom("the members could not be fetched")
                })?;
            page.members.iter().try_for_each(|member| list.serialize_element(member))?;
            next = page.next;
        }
        list.end()
    }
}

/// The jobs that do a workload's work, oldest first.
fn steps(client: &Client, job: &JobView) -> Result<Vec<JobView>, Error> {
    let mut steps = client.newest_jobs(&[("parent", job.id.to_string())], usize::MAX)?.jobs;
    steps.reverse();
    Ok(steps)
}

fn describe_step(step: &JobView) -> String {
    let Counts { succeeded, total, .. } = step.counts;
    format!("{} ({}: {}, {succeeded}/{total})", step.id, step.name, step.state)
}

/// The names and values at the top of the page. Those with an empty value are not printed.
fn facts(JobDetail { job, value, .. }: &JobDetail, steps: &[JobView]) -> Vec<(&'static str, String)> {
    let Counts { total, queued, running, succeeded, reused, failed, cancelled, skipped } = job.counts;
    let spec = &job.definition;
    let counts = [
        (succeeded.saturating_sub(reused), "succeeded"),
        (reused, "reused"),
        (failed, "failed"),
        (running, "running"),
        (queued, "queued"),
        (cancelled, "cancelled"),
        (skipped, "skipped"),
    ];
    let counts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}")).collect();
    let gpus = if spec.gpus > 0 { format!(", {} gpus", spec.gpus) } else { String::new() };
    let more = match (job.open_ended, job.state.is_over()) {
        (false, _) => "",
        (true, false) => " so far",
        (true, true) => " of a list that was cut short",
    };
    let in_part = if skipped < total { " in part" } else { "" };
    let skipped_for = job.skipped_for.map(|earlier| format!("{in_part}, because job {earlier} did not succeed"));
    let reason = job.waiting.as_ref().map(|why| format!(", {why}")).or(skipped_for);
    vec![
        ("Job", format!("{} ({})", job.id, job.name)),
        ("Step of", job.parent.map(|parent| format!("job {parent}")).unwrap_or_default()),
        ("State", job.state.to_string() + &reason.unwrap_or_default()),
        ("Held", if job.held { "yes" } else { "" }.into()),
        ("Error", job.error.clone().unwrap_or_default()),
        ("Members", format!("{total}{more}: {}", counts.join(", "))),
        ("Steps", Vec::from_iter(steps.iter().map(describe_step)).join(", ")),
        ("Winner", job.winner.map(|member| format!("member {member}")).unwrap_or_default()),
        ("Kind", spec.kind.clone().unwrap_or_default()),
        ("Spec", spec.spec.as_ref().map(|spec| format!("{:.500}", spec.to_string())).unwrap_or_default()),
        ("Pipeline", Status::of(job).map(|status| status.to_string()).unwrap_or_default()),
        ("Out", spec.out.join(" ")),
        ("Function", spec.function.clone().unwrap_or_default()),
        ("Script", spec.script.as_ref().map(|script| format!("{script:.100}")).unwrap_or_default()),
        (
            if spec.function.is_some() { "Interpreter" } else { "Command" },
            shlex::try_join(spec.command.iter().map(String::as_str)).unwrap_or_default(),
        ),
        ("Set-up", spec.setup.clone().unwrap_or_default()),
        ("Shell", spec.shell.clone().unwrap_or_default()),
        ("Parameters", spec.params.join(", ")),
        ("Runs", if spec.here { "here" } else { "fresh" }.into()),
        ("Folder", spec.cwd.clone().unwrap_or("a fresh one".into())),
        ("Needs", format!("{} cpus, {} MiB{gpus}", spec.cpus, spec.mem)),
        ("Grown to", job.mem_grown.map(|mem| format!("{mem} MiB, from what was measured")).unwrap_or_default()),
        ("Max memory", spec.max_mem.map(|mem| format!("{mem} MiB")).unwrap_or_default()),
        ("Timeout", spec.timeout.map(|seconds| format!("{seconds} s")).unwrap_or_default()),
        ("At once", spec.max_running.map(|most| format!("at most {most}")).unwrap_or_default()),
        ("Delay", spec.delay.map(|seconds| format!("{seconds} s")).unwrap_or_default()),
        ("Halt", spec.halt.clone().unwrap_or_default()),
        ("Owner", job.owner.clone()),
        ("Queue", format!("{}, priority {}", job.queue, job.priority)),
        ("After", Vec::from_iter(job.after.iter().map(ToString::to_string)).join(", ")),
        ("After any", Vec::from_iter(job.after_any.iter().map(ToString::to_string)).join(", ")),
        ("Set aside", job.set_aside.join(", ")),
        ("Submitted", job.submitted.clone()),
        ("Started", job.started.clone().unwrap_or_default()),
        ("Ended", job.ended.clone().unwrap_or_default()),
        ("Value", value.as_ref().map(|value| value.text().to_string()).unwrap_or_default()),
    ]
}

fn rows(member: &MemberView) -> Vec<[String; 10]> {
    let row = |state: String, [number, host, seconds, cpu, peak, ending, files]: [String; 7]| {
        let label = member.label().unwrap_or_default();
        [member.index.to_string(), label, state, number, host, seconds, cpu, peak, ending, files]
    };
    let seconds = |seconds: Option<f64>| seconds.map(|seconds| format!("{seconds:.3}")).unwrap_or_default();
    let attempts = member.attempts.iter().map(|attempt| {
        let value = attempt.value.iter().map(|value| format!("{:.60}", value.text()));
        let files = Vec::from_iter(value.chain(attempt.files.iter().map(|file| file.path.clone()))).join(", ");
        row(
            attempt.outcome.to_string(),
            [
                attempt.number.to_string(),
                attempt.host.clone(),
                seconds(attempt.seconds),
                seconds(attempt.cpu_seconds),
                attempt.peak_mib.map(|peak| format!("{peak:.1}")).unwrap_or_default(),
                attempt.ending.clone(),
                files,
            ],
        )
    });
    let current = (!member.state.is_over() || member.attempts.is_empty()).then(|| {
        let host = member.host.as_deref().unwrap_or_default();
        let obstacle = member.obstacle().unwrap_or_default();
        row(member.state.to_string(), ["", host, &seconds(member.seconds), "", "", &obstacle, ""].map(String::from))
    });
    attempts.chain(current).collect()
}
