//! Plans a tick's jobs as their submitter would: in a process of this program, in that folder and environment.
//!
//! So a tick gets all that `submit` does for a workflow, from the same code.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use anagrammer_proto::api::{ErrorCode, JobRequest, PlanningOrder, Submitter};
use anagrammer_spec::parse::parse_jobs;
use anagrammer_unix::os_text;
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
        let folder = os_text::path(&submitter.folder);
        if !folder.is_dir() {
            return Err(ApiError::bad(format!("there is no folder {}", folder.display())));
        }
        let put_off = |cause: String| ApiError::new(ErrorCode::Unavailable, format!("cannot plan: {cause}"));
        let output = tokio::time::timeout(TIMEOUT, self.run(submitter, &order))
            .await
            .map_err(|_| ApiError::bad(format!("planning took over {} s", TIMEOUT.as_secs())))?
            .map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => {
                    ApiError::bad(format!("cannot plan in {}: {error}", folder.display()))
                }
                _ => put_off(error.to_string()),
            })?;
        let said = String::from_utf8_lossy(&output.stderr);
        let why = said.split_once("error: ").map_or_else(|| output.status.to_string(), |(_, why)| why.trim().into());
        match output.status.code() {
            Some(0) => parse_jobs(&output.stdout).map_err(ApiError::bad),
            // The jobs are not to blame for these, so the tick stays due.
            None => Err(put_off(why)),
            Some(code) if code == i32::from(PlanningOrder::TRY_AGAIN) => Err(put_off(why)),
            Some(_) => Err(ApiError::bad(why)),
        }
    }

    async fn run(&self, submitter: &Submitter, order: &PlanningOrder) -> io::Result<Output> {
        let variables: BTreeMap<String, String> =
            submitter.environment.as_ref().map(|json| json.parse()).transpose()?.unwrap_or_default();
        let mut command = (self.command)();
        command.current_dir(os_text::path(&submitter.folder)).env_clear();
        command.envs(variables.iter().map(|(name, value)| (os_text::decode(name), os_text::decode(value))));
        // Ctrl-C is for the server.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let order = serde_json::to_vec(order)?;
        // If it ends early, its own error says more than ours would.
        let send = async move { _ = stdin.write_all(&order).await };
        tokio::join!(send, child.wait_with_output()).1
    }
}
