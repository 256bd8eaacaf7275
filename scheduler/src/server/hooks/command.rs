//! Runs a job's on-end command in a process group of its own, which ends at its timeout or with the server.

use std::collections::BTreeSet;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::{Definition, JobView, Origin};
use anagrammer_spec::access::{S3_SECRET_VARIABLES, SECRET_VARIABLES};
use anagrammer_spec::account::current_account;
use anagrammer_unix::{inherited, os_text, stdio};
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

const AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(300);
/// How often to look whether what a command left in the background has ended.
const GROUP_CHECK: Duration = Duration::from_millis(100);
/// Each line on its stdin lists the groups that live. That pipe closes however the server dies.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done"#;

pub struct Commands {
    slots: Semaphore,
    watchdog: Arc<Mutex<Watchdog>>,
}

impl Default for Commands {
    fn default() -> Commands {
        Commands { slots: Semaphore::new(AT_ONCE), watchdog: Arc::default() }
    }
}

impl Commands {
    /// The job is read only when its turn has come.
    pub async fn run(&self, script: &str, job: impl Future<Output = JobView>) -> anyhow::Result<()> {
        let _slot = self.slots.acquire().await?;
        let mut command = command(script, &job.await)?;
        self.watchdog.lock().start()?;
        let mut child = command.spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).context("it has no process")?;
        let group = Group::watch(leader, self.watchdog.clone());
        let deadline = Instant::now() + TIMEOUT;
        let ended = timeout_at(deadline, child.wait()).await;
        let status = ended.ok().with_context(|| format!("it timed out after {TIMEOUT:?}"))??;
        if group.lives() {
            tokio::spawn(timeout_at(deadline, async move {
                while group.lives() {
                    tokio::time::sleep(GROUP_CHECK).await;
                }
            }));
        }
        ensure!(status.success(), "{status}");
        Ok(())
    }
}

fn command(script: &str, job: &JobView) -> anyhow::Result<tokio::process::Command> {
    let mut input = tempfile::tempfile()?;
    input.write_all(&serde_json::to_vec(job)?)?;
    input.rewind()?;
    let mut command = tokio::process::Command::new("/bin/sh");
    command.arg("-c").arg(os_text::decode(script)).process_group(0);
    let output = stdio::stderr_for_child()?;
    command.stdin(input).stdout(output.try_clone()?).stderr(output);
    SECRET_VARIABLES.iter().chain(&S3_SECRET_VARIABLES).for_each(|secret| _ = command.env_remove(secret));
    command.env("ANAGRAMMER_JOB", job.id.to_string()).env("ANAGRAMMER_JOB_STATE", job.state.to_string());
    if let Some(folder) = folder(&job.definition) {
        command.current_dir(folder);
    }
    inherited::hand_down(command.as_std_mut());
    Ok(command)
}

/// The submitter's folder, if the job ran there. One from another machine need not exist on this one.
fn folder(job: &Definition) -> Option<PathBuf> {
    let folder = os_text::path(job.cwd.as_ref().filter(|_| job.local || job.here)?);
    let is_from_elsewhere = |origin: &Origin| !origin.account.is_on_machine_of(&current_account());
    (folder.is_dir() || !job.origin.as_ref().is_some_and(is_from_elsewhere)).then_some(folder)
}

/// Killed when dropped.
struct Group {
    leader: Pid,
    watchdog: Arc<Mutex<Watchdog>>,
}

impl Group {
    fn watch(leader: Pid, watchdog: Arc<Mutex<Watchdog>>) -> Group {
        watchdog.lock().change(|groups| groups.insert(leader.as_raw_pid()));
        Group { leader, watchdog }
    }

    fn lives(&self) -> bool {
        test_kill_process_group(self.leader).is_ok()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        _ = kill_process_group(self.leader, Signal::KILL);
        self.watchdog.lock().change(|groups| groups.remove(&self.leader.as_raw_pid()));
    }
}

/// A shell that kills the groups if the server is killed.
#[derive(Default)]
struct Watchdog {
    shell: Option<Child>,
    groups: BTreeSet<i32>,
}

impl Watchdog {
    /// Unless it runs already.
    fn start(&mut self) -> io::Result<()> {
        if self.shell.as_mut().is_none_or(|shell| !matches!(shell.try_wait(), Ok(None))) {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(0);
            self.shell = Some(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        }
        Ok(())
    }

    fn change(&mut self, change: impl FnOnce(&mut BTreeSet<i32>) -> bool) {
        change(&mut self.groups);
        let line = Vec::from_iter(self.groups.iter().map(i32::to_string)).join(" ") + "\n";
        // If somebody has killed it, the next command starts another.
        if let Some(pipe) = self.shell.as_mut().and_then(|shell| shell.stdin.as_mut()) {
            _ = pipe.write_all(line.as_bytes());
        }
    }
}
