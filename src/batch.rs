//! Runs jobs of the built-in kinds to their end, for the commands that do so, such as `video` and `dita`.

use std::time::{Duration, Instant};

use anagrammer_client::{Client, JobDetail, JobId, JobRequest, Placement, State, scratch_folder};
use anagrammer_spec::kind;
use anagrammer_spec::location::Location;
use anagrammer_transfer::check_writable;

use crate::failure::Failure;
use crate::job_options::Needs;
use crate::outcome::{Watcher, report};
use crate::target::{Session, Target};

const INTERRUPT_CHECK: Duration = Duration::from_millis(100);
/// Keeps a request well under its limit, however long the specs are.
const JOBS_PER_REQUEST: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    needs: Needs,
    #[command(flatten)]
    pub target: Target,
}

/// A session in which a command submits its jobs and waits for them.
pub struct Batch<'a> {
    pub session: &'a Session,
    /// Whether jobs stay on this machine, and so read its files in place.
    pub is_local: bool,
    /// Whether the server is on this machine.
    pub shares_machine: bool,
    /// Whether the server can write wherever this process can.
    is_same_account: bool,
    needs: JobRequest,
    began: Instant,
}

/// Makes an `--output` absolute, and checks that it can be written.
pub fn target(mut output: Location) -> Result<Location, Failure> {
    output.anchor(&anagrammer_unix::folders::current()?);
    check_writable(&output).map_err(Failure::Input).map(|()| output)
}

impl Options {
    /// As [`Target::check_fits`], with the resources that the kind takes by default.
    pub fn check_fits(&self, kind: &str, at_once: u32) -> Result<(), Failure> {
        let needs = self.needs.clone().into_request();
        let kind = kind::find(crate::kinds::infos(), kind).map_err(anyhow::Error::msg)?;
        let cpus = needs.cpus.or(Some(kind.cpus));
        let mem = needs.mem.clone().or(Some(kind.mebibytes.to_string().into()));
        self.target.check_fits(&JobRequest { cpus, mem, ..needs }, at_once)
    }

    /// Opens a session and does `work` in it. `kind` is that of the largest job.
    pub fn run(
        self,
        kind: &str,
        work: impl FnOnce(&Batch) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        self.check_fits(kind, 1)?;
        let needs = self.needs.into_request();
        let state = scratch_folder()?;
        self.target.session(state.path().into(), move |session| {
            session.start();
            let server = session.client.server()?;
            let shares_machine = Client::shares_machine_with(&server);
            let Placement { here: is_local, is_same_account, .. } = session.client.placement(&needs)?;
            work(&Batch { session, is_local, shares_machine, is_same_account, needs, began: Instant::now() })
        })
    }
}

impl Batch<'_> {
    /// Runs each job, and delivers its result to its target. `ended` hears of each in order, and says whether to
    /// go on with the rest.
    pub fn run(
        &self,
        jobs: Vec<(JobRequest, Location)>,
        mut ended: impl FnMut(usize, &JobDetail) -> Result<bool, Failure>,
    ) -> Result<Vec<JobDetail>, Failure> {
        let Session { client, progress, interrupts, .. } = self.session;
        let check_interrupts = || if interrupts.count() > 0 { Err(Failure::Interrupted) } else { Ok(()) };
        let mut ids = Vec::new();
        let mut details = Vec::new();
        let mut watcher = Watcher::new(progress.clone());
        let mut submit_and_wait = || {
            for some in jobs.chunks(JOBS_PER_REQUEST) {
                check_interrupts()?;
                let submitted = client.submit(some.iter().map(|(job, target)| self.request(job, target)).collect())?;
                client.pin(&submitted);
                ids.extend(submitted);
            }
            for (at, (id, (_, target))) in ids.iter().zip(&jobs).enumerate() {
                progress.set(at as u64, jobs.len() as u64);
                check_interrupts()?;
                let detail = client.wait(*id, INTERRUPT_CHECK, |job| {
                    progress.set(at as u64, jobs.len() as u64);
                    watcher.explain(job);
                    check_interrupts()
                })?;
                if detail.job.state == State::Succeeded && !self.server_can_write(target) {
                    client.deliver(&detail, target)?;
                }
                let goes_on = ended(at, &detail)?;
                details.push(detail);
                if !goes_on {
                    break;
                }
            }
            Ok(())
        };
        let ran = submit_and_wait();
        self.cancel(&ids[details.len()..])?;
        ran.map(|()| details)
    }

    /// Cancels the jobs and waits for them to stop. The last goes first, so that none starts in the place of one that was stopped.
    pub fn cancel(&self, ids: &[JobId]) -> Result<(), Failure> {
        ids.iter().rev().try_for_each(|id| self.session.client.cancel(&id.to_string()).map(drop))?;
        Ok(ids.iter().try_for_each(|id| self.session.client.await_job(*id, Duration::from_secs(10)).map(drop))?)
    }

    /// Prints the totals and the failures, and fails if there are any.
    pub fn report(&self, details: &[JobDetail]) -> Result<(), Failure> {
        self.session.progress.clear();
        report(
            &self.session.client,
            &Vec::from_iter(details.iter().map(|detail| detail.job.clone())),
            self.began.elapsed(),
        )
    }

    pub fn server_can_write(&self, target: &Location) -> bool {
        self.is_same_account || target.path().is_none()
    }

    fn request(&self, job: &JobRequest, target: &Location) -> JobRequest {
        JobRequest {
            outputs: Vec::from_iter(self.server_can_write(target).then(|| target.uri())),
            ..self.with_needs(job)
        }
    }

    /// The job, with what the command's options ask for.
    pub fn with_needs(&self, job: &JobRequest) -> JobRequest {
        JobRequest {
            kind: job.kind.clone(),
            spec: job.spec.clone(),
            name: self.needs.name.clone().or(job.name.clone()),
            ..self.needs.clone()
        }
    }
}

/// What a job that has succeeded returned.
pub fn value(detail: &JobDetail) -> Option<serde_json::Value> {
    detail.value.as_ref().filter(|_| detail.job.state == State::Succeeded)?.parse().ok()
}
