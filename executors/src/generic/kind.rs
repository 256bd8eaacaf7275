//! Starts a job kind's process, and its clean-up step.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anagrammer_proto::command::{CommandSpec, KindSpec};
use anagrammer_spec::access::S3_SECRET_VARIABLES;
use anagrammer_spec::kind::{
    AWS_VARIABLE, CACHE_BYTES_VARIABLE, CACHE_VARIABLE, CPUS_VARIABLE, LAUNCH_FILE, MEBIBYTES_VARIABLE,
    MEMBER_VARIABLE, OUTPUT_FOLDER, WORK_VARIABLE,
};
use anagrammer_transfer::{AwsVariables, Cache};
use anagrammer_unix::{inherited, os_text};
use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::environment::{STOCK_PATH, variables};
use super::workspace::{INPUT_FILE, Workspace};
use crate::lease_loop::Work;

/// A kind uses its host's programs, so it gets the variables that say where those are and how they run.
const HOSTS_OWN: [&str; 8] =
    ["PATH", "HOME", "JAVA_HOME", "ANT_HOME", "ANT_OPTS", "DITA_HOME", "ANAGRAMMER_DITA_TOOLKITS", "SSL_CERT_FILE"];

/// It fetches its own inputs, so it gets these too, in either case.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

pub enum Step {
    Run,
    CleanUp,
}

/// How a kind's process starts. The folder and the variables are as [`os_text`] writes them.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub kind: String,
    folder: String,
    env: BTreeMap<String, String>,
    /// More variables, which are not written down: Mesos can show the files in an executor's folder.
    #[serde(skip)]
    secrets: BTreeMap<String, String>,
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
        workspace.mark_dirty();
        let mut env = BTreeMap::from([("PATH".to_string(), STOCK_PATH.to_string())]);
        env.extend(
            HOSTS_OWN.iter().filter_map(|name| Some((name.to_string(), os_text::encode(std::env::var_os(name)?)))),
        );
        let own = std::env::vars_os().map(|(name, value)| (os_text::encode(name), os_text::encode(value)));
        env.extend(own.filter(|(name, _)| PROXY_VARIABLES.contains(&name.to_lowercase().as_str())));
        env.extend(spec.env.clone());
        let ours = [
            (WORK_VARIABLE, os_text::encode(workspace.path())),
            (CACHE_VARIABLE, os_text::encode(&cache.parent)),
            (CACHE_BYTES_VARIABLE, cache.budget().to_string()),
            (CPUS_VARIABLE, kind.cpus.to_string()),
            (MEBIBYTES_VARIABLE, kind.mebibytes.to_string()),
            (MEMBER_VARIABLE, format!("{} {}", work.member.job, work.member.index)),
        ];
        env.extend(ours.map(|(name, value)| (name.into(), value)));
        let mut secrets = BTreeMap::from_iter(S3_SECRET_VARIABLES.iter().filter_map(|name| env.remove_entry(*name)));
        secrets.insert(AWS_VARIABLE.into(), os_text::encode(serde_json::to_string(&AwsVariables::of(&spec.env))?));
        let launch = Launch { kind: kind.name.clone(), folder: os_text::encode(folder), env, secrets };
        fs::create_dir(workspace.file(OUTPUT_FOLDER))?;
        fs::write(workspace.file(LAUNCH_FILE), serde_json::to_vec(&launch)?)?;
        Ok(launch)
    }

    pub fn command(&self, step: Step) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("anagrammer").args(["run-kind", &self.kind]).env_clear().envs(variables(&self.env));
        command.envs(variables(&self.secrets));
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
    let folder = os_text::path(&launch.folder);
    let mut command = launch.command(Step::CleanUp);
    command.current_dir(if folder.is_dir() { &folder } else { workspace });
    let ran = inherited::spawn(command.stdin(spec).stdout(Stdio::null()).stderr(Stdio::piped()))?.wait_with_output()?;
    _ = fs::remove_file(workspace.join(LAUNCH_FILE));
    ensure!(ran.status.success(), "its clean-up failed: {}", String::from_utf8_lossy(&ran.stderr).trim());
    Ok(())
}
