//! Calls `sbatch`, `squeue` and `scancel`, and reads what they print.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anagrammer_scheduler::pilots::Refusal;
use tokio::io::AsyncWriteExt;

use crate::subprocess::{command, last_words};

/// `sbatch` itself tries a busy controller for up to two minutes.
const TIMEOUT: Duration = Duration::from_secs(150);
/// Variables with these prefixes would filter what `squeue` lists, or describe an allocation that we are inside of.
const DROPPED_PREFIXES: [&str; 7] =
    ["SQUEUE_", "SCANCEL_", "SBATCH_ARRAY", "SBATCH_CLUSTERS", "SBATCH_TIME_MIN", "SBATCH_WAIT", "SLURM_"];
/// Those with these say how to reach the controller.
const KEPT_PREFIXES: [&str; 3] = ["SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS"];
/// Parts of `sbatch`'s messages that mean that the same request may be taken later.
const PASSING_ERRORS: [&str; 10] = [
    "Protocol authentication error",
    "submissions disabled",
    "Unable to contact slurm controller",
    "timed out",
    "temporarily",
    "Zero Bytes",
    "Communication",
    "standby mode",
    "MaxSubmit",
    "GrpSubmit",
];
/// Parts of the reasons for which a job stays pending for ever, whatever its size. These are looked for first.
const LASTING_REASONS: [&str; 9] = [
    "PartitionNodeLimit",
    "QOSMin",
    "not permitted",
    "PartitionTimeLimit",
    "WallDurationPerJob",
    "InvalidAccount",
    "InvalidQOS",
    "NotAllowed",
    "NeverSatisfied",
];
/// The same, where a smaller job might start.
const SIZE_REASONS: [&str; 5] = ["PartitionConfig", "BadConstraints", "PerJob", "PerNode", "MaxMemPerLimit"];
/// Parts of the reasons that name a limit on all of a user's or a group's jobs together.
const QUOTA_REASONS: [&str; 3] = ["PerUser", "PerAccount", "Grp"];

/// Where an allocation stands.
#[derive(Debug, PartialEq)]
pub enum State {
    /// For this reason.
    Pending(String),
    /// The same, for a quota. That passes, unless the job alone is over it.
    OverQuota(String),
    /// Pending, for a reason that does not pass.
    Stuck(Refusal),
    Running,
    /// In this state, such as `TIMEOUT`.
    Over(String),
}

/// Gives the program's output, or else its complaint.
async fn call(program: &str, arguments: &[String], input: &str) -> Result<String, String> {
    let mut command = command(program);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let has_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if has_any(&DROPPED_PREFIXES) && !has_any(&KEPT_PREFIXES) {
            command.env_remove(name);
        }
    }
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let run = async {
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A program that has stopped reading says why itself.
            _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait_with_output().await
    };
    match tokio::time::timeout(TIMEOUT, run).await {
        Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(Ok(output)) if output.stderr.is_empty() => Err(format!("{program} failed ({})", output.status)),
        Ok(Ok(output)) => Err(last_words(&output.stderr)),
        Ok(Err(error)) => Err(format!("cannot run {program}: {error}")),
        Err(_) => Err(format!("{program} timed out")),
    }
}

/// Submits the script, and gives the job's id. Its log goes into `folder`, by which [`squeue`] knows it too.
pub async fn sbatch(mut options: Vec<String>, script: &str, folder: &Path) -> Result<u64, Refusal> {
    options.extend(["--parsable", "--nodes=1", "--no-requeue", "--output=%j.log", "--error=%j.log"].map(String::from));
    options.push(format!("--chdir={}", folder.display()));
    let printed = call("sbatch", &options, script).await.map_err(|complaint| {
        let may_pass = PASSING_ERRORS.iter().any(|part| complaint.contains(part));
        if may_pass { Refusal::ForNow(complaint) } else { Refusal::AtThisSize(complaint) }
    })?;
    // The line is `ID` or `ID;CLUSTER`. A site's wrapper may print others.
    let id = printed.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok());
    id.ok_or_else(|| Refusal::Outright(format!("sbatch gave no job id: {}", last_words(printed.as_bytes()))))
}

/// All of this user's jobs that were submitted with `folder`, in one call.
pub async fn squeue(folder: &Path) -> Result<Vec<(u64, State)>, String> {
    let mut options = Vec::from(["--noheader", "--all", "--states=all", "--format=%i|%T|%r|%Z"].map(String::from));
    options.push(format!("--user={}", rustix::process::getuid().as_raw()));
    let printed = call("squeue", &options, "").await?;
    Ok(printed.lines().filter_map(|line| parse_row(line, folder)).collect())
}

fn parse_row(line: &str, folder: &Path) -> Option<(u64, State)> {
    let [id, state, reason, work_dir] = line.trim().splitn(4, '|').collect::<Vec<_>>()[..] else { return None };
    let id = id.parse().ok().filter(|_| Path::new(work_dir) == folder)?;
    let has_any = |parts: &[&str]| parts.iter().any(|part| reason.contains(part));
    let never = || {
        format!("Slurm would never start the allocation ({reason}); compare its time, cpus and memory with `sinfo -l`")
    };
    let state = match state {
        "PENDING" if has_any(&LASTING_REASONS) => State::Stuck(Refusal::Outright(never())),
        "PENDING" if has_any(&SIZE_REASONS) => State::Stuck(Refusal::AtThisSize(never())),
        "PENDING" if has_any(&QUOTA_REASONS) && !reason.contains("Jobs") => State::OverQuota(reason.into()),
        "PENDING" => State::Pending(reason.into()),
        "CONFIGURING" | "RESV_DEL_HOLD" | "REQUEUED" | "REQUEUE_HOLD" | "REQUEUE_FED" => State::Pending(state.into()),
        "RUNNING" | "SUSPENDED" | "STOPPED" | "SIGNALING" | "RESIZING" => State::Running,
        other => State::Over(other.into()),
    };
    Some((id, state))
}

/// Cancels the jobs. It is no error that one has ended.
pub async fn scancel(ids: impl Iterator<Item = u64>) -> Result<(), String> {
    let arguments = Vec::from_iter(std::iter::once("--quiet".into()).chain(ids.map(|id| id.to_string())));
    call("scancel", &arguments, "").await.map(drop)
}

/// What is left of a running job's time limit, or `None` if it has none.
pub async fn time_left(id: &str) -> Result<Option<Duration>, String> {
    let printed = call("squeue", &["--noheader".into(), format!("--jobs={id}"), "--format=%L".into()], "").await?;
    Ok(parse_time(printed.trim()))
}

/// `[[DAYS-]HOURS:]MINUTES:SECONDS`. Anything else, such as `UNLIMITED`, is no time.
fn parse_time(text: &str) -> Option<Duration> {
    let parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    let seconds = parts.map(|(number, unit)| Some(number.parse::<u64>().ok()? * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}

#[test]
fn squeues_output_is_read() {
    let seconds = ["0:59", "1:00:01", "2-03:00:00", "UNLIMITED", ""].map(|text| Some(parse_time(text)?.as_secs()));
    assert_eq!(seconds, [Some(59), Some(3601), Some(183_600), None, None]);

    let state = |line| parse_row(line, Path::new("/a|b")).map(|(_, state)| state);
    assert_eq!(state("7|PENDING|QOSMaxCpuPerUserLimit|/a|b"), Some(State::OverQuota("QOSMaxCpuPerUserLimit".into())));
    assert!(matches!(state("7|PENDING|QOSMaxCpuPerJobLimit|/a|b"), Some(State::Stuck(Refusal::AtThisSize(_)))));
    assert!(matches!(state("7|PENDING|QOSMaxWallDurationPerJobLimit|/a|b"), Some(State::Stuck(Refusal::Outright(_)))));
    assert_eq!(state("7|COMPLETING|None|/a|b"), Some(State::Over("COMPLETING".into())));
    assert_eq!([state("7|RUNNING|None|/other"), state("7_[1-3]|PENDING|None|/a|b")], [None, None]);
}
