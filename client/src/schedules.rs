//! Making schedules, and looking after them.

use anagrammer_proto::api::*;
use anagrammer_spec::calendar::own_zone;
use anagrammer_workflow::needs_planning;

use crate::client::encoded;
use crate::{Client, Error};

impl Client {
    /// Makes schedules of jobs that have `at` or `cron`: one for each distinct timing.
    ///
    /// If the server sees this process's files, it plans the jobs at each tick. Otherwise they are planned now.
    pub fn schedule(&self, mut jobs: Vec<JobRequest>) -> Result<Vec<ScheduleView>, Error> {
        for job in jobs.iter_mut().filter(|job| job.has_timing() && job.timezone.is_none()) {
            job.timezone = Some(own_zone().map_err(Error::Invalid)?);
        }
        let submission = if needs_planning(&jobs) && self.shares_files()? {
            let submitter = Submitter { leaves_planning: true, ..self.submitter(true)? };
            Submission { submitter: Some(submitter), jobs, blob: None }
        } else {
            self.prepare(jobs)?.0
        };
        Ok(self.send_submission::<Submitted>("/jobs", submission)?.schedules)
    }

    /// Whether the server can read all that this process can.
    pub fn shares_files(&self) -> Result<bool, Error> {
        Ok(self.placement(&JobRequest::default())?.is_same_account)
    }

    /// Does for a tick all that submitting its jobs from this process would, short of sending them. A trial changes
    /// nothing in the folder.
    pub fn plan_tick(&self, mut jobs: Vec<JobRequest>, is_trial: bool) -> Result<Vec<JobRequest>, Error> {
        // The job file may have changed or gone since, so its steps are known as those that come through a pipe are.
        jobs.iter_mut().filter_map(|job| job.workflow.as_mut()).for_each(String::clear);
        if is_trial {
            crate::plan(&mut jobs, self.kinds, Some(self))?;
        }
        Ok(self.prepare(jobs)?.0.jobs)
    }

    /// Every schedule, each with its newest tick.
    pub fn schedules(&self) -> Result<Vec<ScheduleView>, Error> {
        Ok(self.rest().get("/schedules")?)
    }

    /// A schedule with its latest ticks. `reference` is an id or a name.
    pub fn find_schedule(&self, reference: &str) -> Result<ScheduleView, Error> {
        Ok(self.rest().get(&path(reference))?)
    }

    /// Pauses or resumes a schedule.
    pub fn pause_schedule(&self, reference: &str, paused: bool) -> Result<ScheduleView, Error> {
        Ok(self.rest().send("PATCH", &path(reference), &ScheduleChange { paused })?)
    }

    /// Removes a schedule, and gives it as it was.
    pub fn remove_schedule(&self, reference: &str) -> Result<ScheduleView, Error> {
        Ok(self.rest().send("DELETE", &path(reference), &())?)
    }
}

fn path(reference: &str) -> String {
    format!("/schedules/{}", encoded(reference))
}
