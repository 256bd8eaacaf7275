//! Plans a tick's jobs as their submitter would: in a process of this program, in that folder and environment.
//!
//! So a tick gets all that `submit` does for a workflow, from the same code.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use anagrammer_proto::api::{JobRequest, PlanningOrder, Submitter};
use anagrammer_spec::parse::parse_jobs;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::server::ApiError;

const TIMEOUT: Duration = Duration::from_secs(600);
const AT_ONCE: usize = 4;

/// Starts the processes that plan.
pub struct Planner {
    /// Gives a command that reads a [`PlanningOrder`] and prints the planned jobs.
    command: fn() -> Command,
    token: String,
    /// Set once the server listens.
    pub url: OnceLock<String>,
    places: Semaphore,
}

impl Planner {
    pub fn new(command: fn() -> Command, token: String) -> Planner {
        Planner { command, token, url: OnceLock::new(), places: Semaphore::new(AT_ONCE) }
    }

    pub async fn plan(
        &self,
        submitter: &Submitter,
        jobs: Vec<JobRequest>,
        is_trial: bool,
    ) -> Result<Vec<JobRequest>, ApiError> {
        let _place = self.places.acquire().await;
        let url = self.url.get().ok_or_else(ApiError::stopping)?.clone();
        let order = PlanningOrder { url, token: self.token.clone(), jobs, is_trial };
        self.run(submitter, &order).await.map_err(|error| ApiError::bad(format!("{error:#}")))
    }

    async fn run(&self, submitter: &Submitter, order: &PlanningOrder) -> anyhow::Result<Vec<JobRequest>> {
        let folder = os_text::path(&submitter.folder);
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let variables: BTreeMap<String, String> =
            submitter.environment.as_ref().map(|json| json.parse()).transpose()?.unwrap_or_default();
        let mut command = (self.command)();
        command.current_dir(folder).env_clear();
        command.envs(variables.iter().map(|(name, value)| (os_text::decode(name), os_text::decode(value))));
        // Ctrl-C is for the server. It must not look like a refusal of the jobs.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn().context("cannot plan")?;
        let mut stdin = child.stdin.take().context("cannot plan")?;
        let order = serde_json::to_vec(order)?;
        // If it ends early, its own error says more than ours would.
        let send = async move { _ = stdin.write_all(&order).await };
        let ((), output) = tokio::time::timeout(TIMEOUT, async { tokio::join!(send, child.wait_with_output()) })
            .await
            .with_context(|| format!("planning took over {} s", TIMEOUT.as_secs()))?;
        let output = output?;
        let said = String::from_utf8_lossy(&output.stderr);
        let ending = || format!("planning ended with {}", output.status);
        ensure!(output.status.success(), said.split_once("error: ").map_or_else(ending, |(_, why)| why.trim().into()));
        parse_jobs(&output.stdout).map_err(anyhow::Error::msg)
    }
}
