//! Submitting jobs, and retrying them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anagrammer_proto::api::*;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_spec::access::SECRET_VARIABLES;
use anagrammer_spec::account::{current_account, current_owner};
use anagrammer_spec::inputs::expand_inputs;
use anagrammer_spec::kind::{self, SHIPPED_FOLDER};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::sources;
use anagrammer_unix::os_text;

use crate::client::encoded_job;
use crate::placement::{Placer, walk_all};
use crate::{Client, Error};

/// The submitter's variables that no job gets, as they are set anew for each member.
const WITHHELD: [&str; 3] = ["ANAGRAMMER_ITEM", "ANAGRAMMER_INPUT", "ANAGRAMMER_TASK"];

/// A job that the server has on disk.
#[derive(Clone, Copy, Debug)]
pub struct Accepted {
    /// The job's id.
    pub id: JobId,
    /// Whether each member runs in a new folder, whose files the server keeps.
    pub has_fresh_folder: bool,
    /// Whether it has this process's environment.
    pub is_here: bool,
}

impl Client {
    /// Submits all or none, as the command line does: with this process's folder and environment where a job is
    /// `here`, and otherwise with the files that it names.
    pub fn submit(&self, jobs: Vec<JobRequest>) -> Result<Vec<JobId>, Error> {
        Ok(self.submit_and_describe(jobs)?.iter().map(|job| job.id).collect())
    }

    /// As [`Self::submit`], and says how each job will run.
    pub fn submit_and_describe(&self, jobs: Vec<JobRequest>) -> Result<Vec<Accepted>, Error> {
        jobs.iter().try_for_each(JobRequest::refuse_timing).map_err(Error::Invalid)?;
        let (submission, are_here) = self.prepare(jobs)?;
        let have_folders = Vec::from_iter(submission.jobs.iter().map(|job| job.cwd.is_some()));
        let Submitted { ids, .. } = self.send_submission("/jobs", submission)?;
        let describe = |((id, is_here), has_folder): (_, bool)| Accepted { id, is_here, has_fresh_folder: !has_folder };
        Ok(ids.into_iter().zip(are_here).zip(have_folders).map(describe).collect())
    }

    /// Which of these jobs' members would run if they were submitted now, and why. No job is added.
    pub fn forecast(&self, jobs: Vec<JobRequest>) -> Result<Vec<Forecast>, Error> {
        self.send_submission("/forecast", self.prepare(jobs)?.0)
    }

    /// How the server would place this job, coming from this process.
    pub fn placement(&self, job: &JobRequest) -> Result<Placement, Error> {
        let query = PlacementQuery { account: Some(current_account()), ..job.placement_query(None) };
        Ok(self.rest().send("POST", "/placement", &query)?)
    }

    /// Runs again what has not succeeded: as `replacement` says, or with the job's script, input and files as they
    /// are now.
    pub fn retry(&self, reference: &str, replacement: Option<JobRequest>) -> Result<JobView, Error> {
        let Some(replacement) = replacement else {
            return Ok(self.retry_with_dependants(reference, &RetryRequest::default())?.job);
        };
        let (submission, _) = self.prepare(vec![replacement])?;
        Ok(self.send_submission::<Retried>(&format!("/jobs/{}/retry", encoded_job(reference)), submission)?.job)
    }

    /// As [`Self::retry`] without a replacement, but perhaps for some members or with other limits. Says which jobs
    /// run again.
    pub fn retry_with_dependants(&self, reference: &str, request: &RetryRequest) -> Result<Retried, Error> {
        let path = format!("/jobs/{}/retry", encoded_job(reference));
        // What the server can read, it reads again by itself.
        if !self.shares_files()? {
            self.rest().get::<Vec<JobId>>(&path)?.into_iter().try_for_each(|id| self.send_sources(id))?;
        }
        Ok(self.rest().send("POST", &path, request)?)
    }

    /// Places the jobs and uploads their files. Also says of each whether it is `here`.
    pub(crate) fn prepare(&self, mut jobs: Vec<JobRequest>) -> Result<(Submission, Vec<bool>), Error> {
        let folder = anagrammer_unix::folders::current()?;
        crate::plan(&mut jobs, self.kinds, Some(self))?.carry_out()?;
        let mut placer = Placer::new(self.kinds, &folder);
        // Only the three flags of the key change the server's answer.
        let mut placements = BTreeMap::new();
        let mut are_here = Vec::new();
        for job in &mut jobs {
            let is_ours_to_place = placer.complete(job)?;
            let placement = match placements.entry((job.here, job.fresh, job.local)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(self.placement(job)?),
            };
            if is_ours_to_place {
                placer.place(job, placement)?;
            }
            are_here.push(placement.here);
        }
        placer.uploads.send(self)?;
        let submitter = self.submitter(are_here.contains(&true))?;
        Ok((Submission { submitter: Some(submitter), jobs, blob: None }, are_here))
    }

    /// Describes this process.
    pub(crate) fn submitter(&self, with_environment: bool) -> Result<Submitter, Error> {
        Ok(Submitter {
            account: current_account(),
            owner: Some(current_owner()),
            folder: os_text::encode(anagrammer_unix::folders::current()?),
            umask: anagrammer_unix::umask::current(),
            environment: with_environment.then(|| self.own_environment()).transpose()?,
            leaves_planning: false,
        })
    }

    pub(crate) fn send_submission<T: serde::de::DeserializeOwned>(
        &self,
        path: &str,
        submission: Submission,
    ) -> Result<T, Error> {
        let json = Json::of(&submission);
        drop(submission);
        match json.text().len() {
            ..=MAX_REQUEST_BYTES => Ok(self.rest().send("POST", path, &json)?),
            size if size > MAX_SUBMISSION_BYTES => Err(Error::Invalid(format!(
                "the jobs with their lines and their lists of files are over {} MiB; submit them in parts",
                MAX_SUBMISSION_BYTES >> 20
            ))),
            _ => {
                let blob = blake3::hash(json.text().as_bytes()).to_string();
                self.rest().request("PUT", &format!("/blobs/{blob}"), json.text())?;
                drop(json);
                Ok(self.rest().send("POST", path, &Submission { blob: Some(blob), ..Submission::default() })?)
            }
        }
    }

    fn own_environment(&self) -> Result<Json, Error> {
        let token = self.token()?;
        let all = std::env::vars_os().map(|(name, value)| (os_text::encode(name), os_text::encode(value)));
        let is_withheld =
            |name: &String| name.contains('=') || WITHHELD.iter().chain(&SECRET_VARIABLES).any(|known| known == name);
        Ok(Json::of(&BTreeMap::from_iter(all.filter(|(name, value)| *value != token && !is_withheld(name)))))
    }

    /// Sends a job's script, input and files again, if it came from this user on this machine.
    fn send_sources(&self, id: JobId) -> Result<(), Error> {
        let definition = self.job(&id.to_string())?.job.definition;
        let Some(origin) = definition.origin.as_ref().filter(|origin| origin.account == current_account()) else {
            return Ok(());
        };
        let mut sources = sources::read_texts(origin).map_err(Error::invalid)?;
        if !definition.here || definition.cwd.is_none() {
            sources.files = self.upload_files_again(id, &definition, origin)?;
        }
        Ok(self.rest().send("PUT", &format!("/jobs/{id}/sources"), &sources)?)
    }

    fn upload_files_again(
        &self,
        id: JobId,
        definition: &Definition,
        origin: &Origin,
    ) -> Result<Option<Vec<anagrammer_proto::files::FileEntry>>, Error> {
        let mut items = Vec::new();
        if !definition.inputs.is_empty() {
            self.each_member(id, 0, "", |member| {
                items.extend(member.row(&definition.params));
                Ok(())
            })?;
        }
        let placeholders = Placeholders::new(definition.placeholder.as_deref(), &definition.params);
        let matches = sources::matches(&os_text::path(&origin.folder), &definition.inputs, &placeholders, items.iter());
        let inputs = expand_inputs(&definition.inputs, placeholders, items.iter()).chain(matches);
        let mut roots = sources::roots(origin, inputs).map_err(Error::Invalid)?;
        if let (Some(name), Some(spec)) = (&definition.kind, &definition.spec) {
            let files = kind::find(self.kinds, name).and_then(|kind| (kind.files)(&Json::of(spec)));
            let Ok(files) = files else { return Ok(None) };
            roots.extend(files.into_iter().map(|path| (kind::shipped_name(&path), path)));
        }
        roots.retain(|name, _| !(definition.here && name.starts_with(SHIPPED_FOLDER)));
        self.upload(walk_all(&roots, true)?).map(Some)
    }
}
