//! Runs the jobs of a job file together.

use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_client::run::RunState;
use anagrammer_client::{Cleanup, JobId, JobRequest, QueueChange};
use anagrammer_scheduler::core::DEFAULT_QUEUE;
use anagrammer_workflow::graph::in_order;

use super::{Observer, Style, close, end_earlier_jobs, follower};
use crate::failure::Failure;
use crate::target::{Session, Target};

/// What a run knows of its job file, beside the jobs.
pub struct Workflow {
    pub file: PathBuf,
    /// The most members of all steps that run at once.
    pub max_running: Option<u32>,
    pub cleanup: Cleanup,
}

impl Workflow {
    /// Runs the planned jobs. Each is printed after those that it needs.
    pub(super) fn run(
        self,
        mut jobs: Vec<JobRequest>,
        style: Style,
        target: &Target,
        mut observer: impl Observer,
    ) -> Result<(), Failure> {
        let order = in_order(&jobs);
        let sorted = move |ids: Vec<JobId>| Vec::from_iter(order.iter().map(|position| ids[*position]));
        if target.submit {
            jobs.iter_mut().for_each(|job| job.whole_output = true);
            return target.session(PathBuf::new(), move |session| {
                self.clean_up(session)?;
                let ids = sorted(session.client.submit(jobs)?);
                follower::print(session, &ids, None, style, &mut observer)
            });
        }
        let target = match self.max_running {
            Some(_) => target.with_room_for_many(&JobRequest::default(), self.max_running),
            None if jobs.len() == 1 => target.with_room_for(&jobs[0]),
            None => target.clone(),
        };
        for job in &mut jobs {
            target.check_fits(job, 1)?;
            // The run has its server to itself, and one queue lets it cap and pause all steps.
            job.queue = None;
        }
        let resume = jobs.iter().any(|job| job.resume);
        let state = Arc::new(RunState::claim_workflow(&self.file, resume).map_err(Failure::Input)?);
        let shared = state.clone();
        let ran = target.session(state.folder(), move |session| {
            let client = &session.client;
            if shared.is_resumed() {
                end_earlier_jobs(session, &client.jobs(&[("limit", "1000".into())])?.jobs)?;
            }
            if self.max_running.is_some() || shared.is_resumed() {
                let cap = QueueChange { cap: Some(self.max_running.unwrap_or(0)), ..QueueChange::default() };
                client.create_queue(DEFAULT_QUEUE, &cap)?;
            }
            self.clean_up(session)?;
            let ids = sorted(shared.submit(client, jobs)?);
            session.start();
            follower::print(session, &ids, Some(&shared), style, &mut observer)
        });
        close(&state, ran)
    }

    fn clean_up(&self, session: &Session) -> Result<(), Failure> {
        if let Some(notice) = self.cleanup.carry_out()? {
            session.progress.notice(&notice);
        }
        Ok(())
    }
}
