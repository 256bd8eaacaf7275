//! Runs claimed tasks as jobs on our own server, and makes their results.

use std::fs;

use anagrammer_client::{Channel, Client, JobDetail, JobRequest, State};
use anagrammer_kinds::Kind;
use anagrammer_kinds::dita::Dita;
use anagrammer_proto::time::Time;
use serde_json::json;
use tracing::{info, warn};

use super::claim::Claim;
use super::settings::Settings;
use super::task::{QUEUE, Task};

/// A result keeps the end of a long log.
const LOG_LINES: usize = 5000;

pub struct Runner {
    pub settings: Settings,
    pub client: Client,
}

impl Runner {
    /// Whether one more task could start at once.
    pub fn has_room(&self, claims: &[Claim]) -> anyhow::Result<bool> {
        let agents = self.client.agents()?;
        let mut slots =
            agents.iter().map(|agent| (agent.cpus / Dita::CPUS).min(agent.mem / Dita::MEBIBYTES) as u64).sum();
        // Mesos shows its agents only to a framework that has work.
        if agents.is_empty() && self.client.server()?.master.is_some() {
            slots = 1;
        }
        let ours = claims.iter().filter(|claim| claim.result.is_none()).count() as u64;
        let mut busy = ours;
        for queue in self.client.queues()? {
            if queue.name != QUEUE {
                busy += queue.running + if queue.paused { 0 } else { queue.queued };
            } else if queue.paused || queue.cap.is_some_and(|cap| ours >= cap.into()) {
                return Ok(false);
            }
        }
        Ok(busy < slots)
    }

    /// Submits the claim's job if it has none, and makes its result once that job is over.
    pub fn advance(&self, claim: &mut Claim) -> anyhow::Result<()> {
        if claim.result.is_some() {
            return Ok(());
        }
        let Some(id) = claim.job else { return self.start(claim) };
        match self.client.job(&id.to_string()) {
            Ok(detail) if detail.job.state.is_over() => {
                self.finish(claim, detail.job.state == State::Succeeded, &self.log(&detail)?)
            }
            Ok(_) => Ok(()),
            Err(error) if error.is_bad_input() => self.finish(claim, false, &[error.to_string()]),
            Err(error) => Err(error.into()),
        }
    }

    fn start(&self, claim: &mut Claim) -> anyhow::Result<()> {
        let job = match Task::read(&claim.task).and_then(|task| task.job(&self.settings)) {
            Ok(job) => JobRequest { key: Some(claim.key.clone()), ..job },
            Err(error) => return self.finish(claim, false, &[format!("{error:#}")]),
        };
        match self.client.submit(vec![job]) {
            Err(error) if error.is_bad_input() => self.finish(claim, false, &[error.to_string()]),
            ids => {
                claim.job = Some(ids?[0]);
                claim.save(&self.settings.data)
            }
        }
    }

    /// The output of the job's last attempt, and then how the job ended if it did not succeed.
    fn log(&self, JobDetail { job, members, .. }: &JobDetail) -> anyhow::Result<Vec<String>> {
        let attempt = members.first().and_then(|member| member.attempts.last());
        let mut bytes = Vec::new();
        if let Some(attempt) = attempt {
            self.client.copy_output(job.id, 0, attempt, Channel::Stdout, &mut bytes)?;
            self.client.copy_output(job.id, 0, attempt, Channel::Stderr, &mut bytes)?;
        }
        let ending = match job.state {
            State::Succeeded => None,
            State::Failed => attempt.map(|attempt| attempt.ending.clone()),
            other => Some(format!("the job was {other}")),
        };
        Ok(String::from_utf8_lossy(&bytes).lines().map(String::from).chain(ending).collect())
    }

    fn finish(&self, claim: &mut Claim, has_succeeded: bool, log: &[String]) -> anyhow::Result<()> {
        let task = Task::read(&claim.task).ok();
        let name = task.as_ref().map_or(&claim.key, |task| &task.id);
        let mut fields = claim.task.as_object().cloned().unwrap_or_default();
        fields.insert("status".into(), json!(if has_succeeded { "done" } else { "error" }));
        fields.insert("finished".into(), json!(Time::now().rfc3339()));
        if has_succeeded {
            let output = task.as_ref().and_then(|task| task.next_input(&self.settings));
            fields.extend(output.map(|uri| ("output".into(), json!(uri))));
            info!(task = name, "kuhnuri task done");
        } else {
            info!(task = name, cause = log.last(), "kuhnuri task failed");
        }
        if let Some(folder) = &self.settings.logs {
            let file = folder.join(format!("{name}.log"));
            if let Err(error) = fs::create_dir_all(folder).and_then(|()| fs::write(&file, log.join("\n") + "\n")) {
                warn!(file = %file.display(), cause = %error, "cannot write a kuhnuri task's log");
            }
        }
        claim.result = Some(json!({"task": fields, "log": log[log.len().saturating_sub(LOG_LINES)..]}));
        claim.save(&self.settings.data)
    }
}
