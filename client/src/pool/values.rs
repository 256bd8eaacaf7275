//! A pool's large values: takes them to the server, fetches results, and has the server drop those that are not wanted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anagrammer_proto::job::JobId;
use anagrammer_transfer::values;

use crate::{Client, Error};

/// The values that the caller holds.
pub struct Values<'a> {
    client: &'a Client,
    /// By hash.
    held: HashMap<String, Held>,
}

struct Held {
    /// The job for which the server keeps it.
    job: JobId,
    /// How often the caller has been given its hash, and has not released it.
    count: u32,
}

fn route(job: JobId, blob: &str) -> String {
    format!("/jobs/{job}/values/{blob}")
}

impl<'a> Values<'a> {
    /// It holds none yet.
    pub fn new(client: &'a Client) -> Values<'a> {
        Values { client, held: HashMap::new() }
    }

    /// Makes sure that the server has the file, whose hash is `blob`, for the pool of this job.
    pub fn keep(&mut self, job: JobId, file: &Path, blob: &str) -> Result<(), Error> {
        if !self.held.contains_key(blob) {
            self.client.retrying(|| self.send(&route(job, blob), file))?;
        }
        self.hold(job, blob);
        Ok(())
    }

    fn send(&self, route: &str, file: &Path) -> Result<(), Error> {
        let rest = self.client.rest();
        let is_there = values::hand_over(&rest, route, file, self.client.local_state.as_deref())?
            || rest.send("POST", route, &None::<String>)?;
        if !is_there {
            rest.upload(route, file)?;
        }
        Ok(())
    }

    /// Notes that the caller has the hash of a value, such as a result, which this job has.
    pub fn hold(&mut self, job: JobId, blob: &str) {
        self.held.entry(blob.into()).or_insert(Held { job, count: 0 }).count += 1;
    }

    /// Gives the value's file in the server's own folder, or else downloads it to `target`.
    pub fn fetch(&self, blob: &str, target: &Path) -> Result<PathBuf, Error> {
        if let Some(file) = values::in_state(self.client.local_state.as_deref(), blob) {
            return Ok(file);
        }
        let held = self.held.get(blob).ok_or_else(|| Error::Invalid(format!("the pool has no value {blob}")))?;
        self.client.retrying(|| Ok(values::download(&self.client.rest(), &route(held.job, blob), blob, target)?))?;
        Ok(target.into())
    }

    /// Undoes one [`Self::keep`] or [`Self::hold`].
    pub fn release(&mut self, blob: &str) {
        let Some(held) = self.held.get_mut(blob) else { return };
        held.count -= 1;
        if held.count == 0
            && let Some(Held { job, .. }) = self.held.remove(blob)
        {
            self.drop_on_server(job, blob);
        }
    }

    /// For when the caller has gone.
    pub fn release_all(&mut self) {
        for (blob, Held { job, .. }) in std::mem::take(&mut self.held) {
            if !self.drop_on_server(job, &blob) {
                return;
            }
        }
    }

    /// Says whether the server answered. What it is not told of goes when its job is pruned.
    fn drop_on_server(&self, job: JobId, blob: &str) -> bool {
        !self.client.rest().request("DELETE", &route(job, blob), ()).is_err_and(|error| error.is_transient())
    }
}
