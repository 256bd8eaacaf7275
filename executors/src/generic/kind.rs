//! Starts a job kind's process, and its clean-up step.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anagrammer_proto::command::{CommandSpec, KindSpec};
use anagrammer_proto::kind::{
    CACHE_VARIABLE, CPUS_VARIABLE, MEBIBYTES_VARIABLE, MEMBER_VARIABLE, OUTPUT_FOLDER, WORK_VARIABLE,
};
use anagrammer_transfer::Cache;
use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::command::STOCK_PATH;
use super::workspace::{INPUT_FILE, Workspace};
use crate::lease_loop::Work;

/// While this file is in a work folder, its clean-up step is owed.
const LAUNCH_FILE: &str = "launch.json";
/// A kind uses its host's programs, so it gets the variables that say where those are and how they run.
const HOSTS_OWN: [&str; 8] =
    ["PATH", "HOME", "JAVA_HOME", "ANT_HOME", "ANT_OPTS", "DITA_HOME", "ANAGRAMMER_DITA_TOOLKITS", "SSL_CERT_FILE"];

pub enum Step {
    Run,
    CleanUp,
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    kind: String,
    folder: PathBuf,
    env: BTreeMap<String, String>,
}

impl Launch {
    /// Written down, so that another executor can clean up if this one dies.
    pub fn record(
        work: &Work,
        spec: &CommandSpec,
        kind: &KindSpec,
        folder: &Path,
        workspace: &mut Workspace,
        cache: &Cache,
    ) -> anyhow::Result<Launch> {
        workspace.soil();
        let mut env = BTreeMap::from([("PATH".to_string(), STOCK_PATH.to_string())]);
        env.extend(HOSTS_OWN.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?))));
        env.extend(spec.env.clone());
        let ours = [
            (WORK_VARIABLE, workspace.path().to_string_lossy().into()),
            (CACHE_VARIABLE, cache.parent.to_string_lossy().into()),
            (CPUS_VARIABLE, kind.cpus.to_string()),
            (MEBIBYTES_VARIABLE, kind.mebibytes.to_string()),
            (MEMBER_VARIABLE, format!("{} {}", work.member.0, work.member.1)),
        ];
        env.extend(ours.map(|(name, value)| (name.into(), value)));
        let launch = Launch { kind: kind.name.clone(), folder: folder.into(), env };
        fs::create_dir(workspace.file(OUTPUT_FOLDER))?;
        fs::write(workspace.file(LAUNCH_FILE), serde_json::to_vec(&launch)?)?;
        Ok(launch)
    }

    pub fn command(&self, step: Step) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("anagrammer").args(["run-kind", &self.kind]).env_clear().envs(&self.env);
        command.args(matches!(step, Step::CleanUp).then_some("--clean-up"));
        command
    }
}

/// Does nothing unless the step is owed. The step limits its own time.
pub fn clean_up(workspace: &Path) -> anyhow::Result<()> {
    let (Ok(json), Ok(spec)) = (fs::read(workspace.join(LAUNCH_FILE)), File::open(workspace.join(INPUT_FILE))) else {
        return Ok(());
    };
    let launch: Launch = serde_json::from_slice(&json)?;
    let folder = if launch.folder.is_dir() { &launch.folder } else { workspace };
    let ran = launch
        .command(Step::CleanUp)
        .current_dir(folder)
        .stdin(spec)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .output()?;
    _ = fs::remove_file(workspace.join(LAUNCH_FILE));
    ensure!(ran.status.success(), "its clean-up failed: {}", String::from_utf8_lossy(&ran.stderr).trim());
    Ok(())
}
