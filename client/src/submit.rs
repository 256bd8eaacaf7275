//! Submitting jobs, and retrying them.

use anagrammer_proto::api::{JobRequest, JobView, Submitted};
use anagrammer_proto::job::JobId;

use crate::client::encoded;
use crate::{Client, Error};

impl Client {
    /// Submits all or none, as the command line does: with this process's folder and environment where the
    /// server has only this machine, and otherwise with the files that each job names.
    pub fn submit(&self, mut jobs: Vec<JobRequest>) -> Result<Vec<JobId>, Error> {
        self.place(&mut jobs)?;
        Ok(self.rest().send::<Submitted>("POST", "/jobs", &jobs)?.ids)
    }

    /// Runs again what has not succeeded: as before, or as `replacement` says.
    pub fn retry(&self, reference: &str, mut replacement: Option<JobRequest>) -> Result<JobView, Error> {
        self.place(replacement.as_mut_slice())?;
        Ok(self.rest().send("POST", &format!("/jobs/{}/retry", encoded(reference)), &replacement)?)
    }
}
