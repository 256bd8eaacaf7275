//! `anagrammer show`.

use std::io::Write;

use anagrammer_client::{Counts, JobDetail, MemberView, PipelineView};
use anagrammer_unix::say;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::{print_json, print_table};

/// Show a job: its state, why it waits, its attempts and its value
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`
    #[arg(value_name = "ID")]
    job: String,
    /// List every member, not just the first ten
    #[arg(long)]
    all: bool,
    /// List every member that failed, and no others
    #[arg(long)]
    failed: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { job, all, failed, json, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let mut detail = client.job(&job)?;
    if all || failed {
        detail.members.clear();
        client.each_member(detail.job.id, 0, if failed { "state=failed" } else { "" }, |member| {
            detail.members.push(member);
            Ok(())
        })?;
    }
    if json {
        return Ok(print_json(&detail)?);
    }
    print_table(
        facts(&detail).into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| [name.into(), value]),
    )?;
    writeln!(std::io::stdout())?;
    let heading =
        ["MEMBER", "ITEM", "STATE", "ATTEMPT", "HOST", "SECONDS", "ENDING", "VALUE AND FILES"].map(String::from);
    print_table([heading].into_iter().chain(detail.members.iter().flat_map(rows)))?;
    if !failed && detail.members.len() < detail.job.counts.total as usize {
        say!("For the other members, pass --all or --failed.");
    }
    Ok(())
}

fn facts(JobDetail { job, value, .. }: &JobDetail) -> Vec<(&'static str, String)> {
    let (Counts { total, queued, running, succeeded, failed, cancelled, skipped, .. }, spec) =
        (job.counts, &job.definition);
    let counts = [
        (succeeded, "succeeded"),
        (failed, "failed"),
        (running, "running"),
        (queued, "queued"),
        (cancelled, "cancelled"),
        (skipped, "skipped"),
    ];
    let counts: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}")).collect();
    let gpus = if spec.gpus > 0 { format!(", {} gpus", spec.gpus) } else { String::new() };
    vec![
        ("Job", format!("{} ({})", job.id, job.name)),
        ("State", job.state.to_string() + &job.waiting.as_ref().map(|why| format!(", {why}")).unwrap_or_default()),
        ("Members", format!("{total}: {}", counts.join(", "))),
        ("Winner", job.winner.map(|member| format!("member {member}")).unwrap_or_default()),
        ("Kind", spec.kind.clone().unwrap_or_default()),
        ("Spec", spec.spec.as_ref().map(|spec| format!("{:.500}", spec.to_string())).unwrap_or_default()),
        ("Pipeline", job.pipeline.as_ref().map(describe_pipeline).unwrap_or_default()),
        ("Out", spec.out.join(" ")),
        ("Script", spec.script.as_ref().map(|script| format!("{script:.100}")).unwrap_or_default()),
        ("Command", shlex::try_join(spec.command.iter().map(String::as_str)).unwrap_or_default()),
        ("Folder", spec.cwd.clone().unwrap_or("a fresh one".into())),
        ("Needs", format!("{} cpus, {} MiB{gpus}", spec.cpus, spec.mem)),
        ("Queue", format!("{}, priority {}", job.queue, job.priority)),
        ("After", Vec::from_iter(job.after.iter().map(ToString::to_string)).join(", ")),
        ("Set aside", job.set_aside.join(", ")),
        ("Submitted", job.submitted.clone()),
        ("Started", job.started.clone().unwrap_or_default()),
        ("Ended", job.ended.clone().unwrap_or_default()),
        ("Value", value.as_ref().map(|value| value.text().to_string()).unwrap_or_default()),
    ]
}

fn describe_pipeline(view: &PipelineView) -> String {
    let PipelineView { copies, documents, documents_per_second, queue_depth, skipped, dead_letters, trouble } = view;
    let depth = queue_depth.map(|depth| format!(", {depth} queued")).unwrap_or_default();
    let trouble = trouble.as_ref().map(|trouble| format!("; {trouble}")).unwrap_or_default();
    format!(
        "multiplicity {copies}, {documents} documents, {documents_per_second} a second{depth}, \
         {skipped} skipped, {dead_letters} dead-lettered{trouble}"
    )
}

fn rows(member: &MemberView) -> Vec<[String; 8]> {
    let row = |state: String, [number, host, seconds, ending, files]: [String; 5]| {
        [member.index.to_string(), member.item.clone().unwrap_or_default(), state, number, host, seconds, ending, files]
    };
    let attempts = member.attempts.iter().map(|attempt| {
        let seconds = attempt.seconds.map(|seconds| format!("{seconds:.3}")).unwrap_or_default();
        let value = attempt.value.iter().map(|value| format!("{:.60}", value.text()));
        let files = Vec::from_iter(value.chain(attempt.files.iter().map(|file| file.path.clone()))).join(", ");
        row(
            attempt.outcome.clone(),
            [attempt.number.to_string(), attempt.host.clone(), seconds, attempt.ending(), files],
        )
    });
    let current = (!member.state.is_over() || member.attempts.is_empty()).then(|| {
        row(member.state.to_string(), ["", member.host.as_deref().unwrap_or_default(), "", "", ""].map(String::from))
    });
    attempts.chain(current).collect()
}
