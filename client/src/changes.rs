//! Changing, holding and removing jobs.

use anagrammer_proto::api::{JobUpdate, JobView};
use anagrammer_proto::job::JobId;

use crate::client::encoded;
use crate::{Client, Error};

impl Client {
    /// Changes a job that is not over, for its members that have yet to start.
    pub fn update(&self, id: JobId, update: &JobUpdate) -> Result<JobView, Error> {
        Ok(self.rest().send("PATCH", &format!("/jobs/{id}"), update)?)
    }

    /// Starts no more of a job's members. Those that run go on.
    pub fn hold(&self, id: JobId) -> Result<JobView, Error> {
        Ok(self.rest().send("POST", &format!("/jobs/{id}/hold"), &())?)
    }

    /// Undoes [`Self::hold`].
    pub fn release(&self, id: JobId) -> Result<JobView, Error> {
        Ok(self.rest().send("POST", &format!("/jobs/{id}/release"), &())?)
    }

    /// Removes jobs that are over, all or none. Gives them, with their steps.
    pub fn remove(&self, ids: &[JobId]) -> Result<Vec<JobId>, Error> {
        Ok(self.rest().send("POST", "/removals", &ids)?)
    }

    /// Cancels the jobs in a queue that are not over, and gives them. With an owner, only theirs.
    pub fn cancel_queue(&self, name: &str, owner: Option<&str>) -> Result<Vec<JobId>, Error> {
        let query = owner.map(|owner| format!("?owner={}", encoded(owner))).unwrap_or_default();
        Ok(self.rest().send("POST", &format!("/queues/{}/cancel{query}", encoded(name)), &())?)
    }
}
