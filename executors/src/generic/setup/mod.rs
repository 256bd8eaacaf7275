//! A job's set-up: a shell command that runs once on each host, before the job's first member there.
//!
//! Whichever member comes first runs it, under a lock in the host's cache for which the others wait. It counts as
//! done only once a note says so, and that is written last.
//!
//! | The job runs in | The set-up runs in | Module |
//! |---|---|---|
//! | Fresh folders | A folder in the cache, of which each member gets a copy | `installation` |
//! | A folder of the user's | That folder | `in_place` |

mod failure;
mod in_place;
mod installation;

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anagrammer_proto::command::{CommandResult, Setup};
use anagrammer_proto::job::Json;
use anagrammer_unix::{inherited, os_text, umask};
use anyhow::{Context, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::failure::{SetupFailed, check_no_failure};
pub use self::in_place::provide_in_place;
pub use self::installation::Installation;
use super::capture::Capture;
use super::context::MemberContext;
use super::environment::{RESULT_VARIABLE, STOCK_PATH, variables};
use super::process::{self, Cutoff};

const NOTE_FILE: &str = "done.json";

/// A set-up's files are not synced, so they may not have survived a restart of the machine.
static BOOT_ID: LazyLock<Option<String>> =
    LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());

/// The set-up that the member needs. A workload's driver leaves it to its steps.
pub fn of<'a>(member: MemberContext<'a>) -> Option<&'a Setup> {
    member.spec.setup.as_ref().filter(|_| !member.spec.kind.as_ref().is_some_and(|kind| kind.is_workload))
}

/// A hash of all that a set-up's result depends on, apart from the includes.
pub fn given(member: MemberContext, setup: &Setup) -> String {
    let names = setup.variables.iter().map(String::as_str).chain(["PATH"]);
    let values = Vec::from_iter(names.map(|name| (name, member.spec.env.get(name))));
    hash(&(&setup.command, &setup.image, values, member.spec.umask, &*BOOT_ID))
}

fn hash(value: &impl Serialize) -> String {
    blake3::hash(Json::of(value).text().as_bytes()).to_string()
}

/// Runs the command in `folder`. All that it prints joins the member's stderr, to keep the job's stdout clean.
fn run(member: MemberContext, setup: &Setup, folder: &Path, output: &mut [Capture; 2]) -> anyhow::Result<()> {
    let spec = member.spec;
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(os_text::decode(&format!("exec >&2; {}", setup.command))).current_dir(folder);
    command.env_clear().env("PATH", STOCK_PATH).envs(variables(&spec.env)).envs(member.gpus_variable());
    // By this variable its processes are found, if the executor dies.
    command.env(RESULT_VARIABLE, output[0].spool_folder().join("setup/result.json"));
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(mask) = spec.umask {
        umask::set_for_command(&mut command, mask);
    }
    tracing::debug!(job = member.work.member.job.0, folder = %folder.display(), "set-up started");
    let child = inherited::spawn(&mut command).context("cannot start the set-up")?;
    let process::Exit { status, cutoff, .. } =
        process::supervise(child, spec.timeout, process::Leftovers::Killed, member.stop, output, None)?;
    let ending = match cutoff {
        None if status.success() => return Ok(()),
        Some(Cutoff::TimedOut) => format!("timed out after {:?}", spec.timeout.unwrap_or_default()),
        Some(_) => bail!("the set-up was stopped"),
        None => {
            let result = CommandResult { exit_code: status.code(), signal: status.signal(), ..Default::default() };
            result.exit_status().unwrap_or_default()
        }
    };
    Err(failure::record(member, ending).into())
}

fn read_note<T: DeserializeOwned>(folder: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(folder.join(NOTE_FILE)).ok()?).ok()
}

/// Readers see the old note or the new one, whole.
fn write_note(folder: &Path, note: &impl Serialize) -> anyhow::Result<()> {
    let draft = folder.join("draft.json");
    std::fs::write(&draft, serde_json::to_vec(note)?)?;
    Ok(std::fs::rename(draft, folder.join(NOTE_FILE))?)
}

fn remove_note(folder: &Path) {
    _ = std::fs::remove_file(folder.join(NOTE_FILE));
}
