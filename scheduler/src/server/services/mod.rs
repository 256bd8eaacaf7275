//! The open jobs of service kinds, each with its hub. [`anagrammer_spec::service`] says who does what.

mod copies;

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anagrammer_proto::api::JobView;
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_spec::service::{Hub, ServiceInfo, ServiceJob};
use parking_lot::Mutex;
use tracing::debug;

use self::copies::Copies;
use super::{ApiError, App};

/// How often to look for jobs that have ended and copies that are silent.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// The service jobs that have a hub now.
#[derive(Default)]
pub struct Hubs {
    jobs: Mutex<BTreeMap<JobId, Arc<OpenJob>>>,
    /// Held while a job is scaled.
    scaling: tokio::sync::Mutex<()>,
    is_stopping: AtomicBool,
}

pub struct OpenJob {
    hub: Box<dyn Hub>,
    copies: Mutex<Copies>,
}

impl Hubs {
    pub fn job_ids(&self) -> Vec<JobId> {
        self.jobs.lock().keys().copied().collect()
    }

    /// From now on, hubs begin no new work.
    pub fn wind_down(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    fn get(&self, id: JobId) -> Option<Arc<OpenJob>> {
        self.jobs.lock().get(&id).cloned()
    }

    /// Passes a copy's call on to its hub. It blocks.
    pub fn answer(&self, job: &OpenJob, index: u32, call: &[u8]) -> Result<Vec<u8>, ApiError> {
        job.copies.lock().note_call(index);
        job.hub.answer(index, call, self.is_stopping.load(Ordering::Relaxed)).map_err(ApiError::bad)
    }
}

impl OpenJob {
    /// Gives the job so many `members`, of which at most `count` stay at work. Returns those that go.
    fn resize(&self, members: u32, count: u32) -> Result<Vec<u32>, ApiError> {
        let mut copies = self.copies.lock();
        copies.set_members(members);
        let dropped = copies.reduce_to(count, |index| self.hub.is_stuck(index))?;
        self.hub.scale(copies.wanted());
        Ok(dropped)
    }
}

/// `None` unless the job is of a service kind.
fn info(app: &App, job: &JobView) -> Option<&'static ServiceInfo> {
    let name = job.definition.kind.as_ref()?;
    app.kinds.iter().find(|kind| kind.name == name)?.service
}

/// Adds the status of a service job to its view. Other jobs have none.
pub fn add_status(app: &App, job: &mut JobView) {
    let Some(info) = info(app, job) else { return };
    let status = match app.hubs.get(job.id) {
        Some(open) => open.hub.status(),
        None => (info.stored_status)(&app.folder.hub(job.id)),
    };
    job.service.insert(job.definition.kind.clone().unwrap_or_default(), status);
}

/// Opens the job's hub, unless it is open.
pub async fn open(app: &Arc<App>, id: JobId) -> Result<Arc<OpenJob>, ApiError> {
    if let Some(open) = app.hubs.get(id) {
        return Ok(open);
    }
    let job = app.read(move |reader| reader.job(id)).await?;
    let spec = app.read(move |reader| reader.spec(id)).await?.input;
    let (Some(info), Some(spec)) = (info(app, &job), spec) else {
        return Err(ApiError::missing(format!("job {id} has no hub")));
    };
    let app = app.clone();
    let open_once = move || {
        // The lock is held throughout, as two hubs must never work on one folder.
        let mut jobs = app.hubs.jobs.lock();
        if let Some(open) = jobs.get(&id) {
            return Ok(open.clone());
        }
        let folder = app.folder.hub(id);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let copies = Copies::load(&folder, job.counts.total)?;
        let hub = (info.open)(ServiceJob {
            id,
            spec: &spec,
            copies: copies.wanted(),
            folder: &folder,
            state_folder: app.folder.root(),
            is_persistent: app.is_persistent,
        });
        let open = Arc::new(OpenJob { hub: hub.map_err(ApiError::bad)?, copies: copies.into() });
        jobs.insert(id, open.clone());
        Ok(open)
    };
    tokio::task::spawn_blocking(open_once).await?
}

/// Adds members to the job, or drops some, until `count` of them are copies at work.
pub async fn scale(app: &Arc<App>, id: JobId, count: u32) -> Result<(), ApiError> {
    let _one_at_a_time = app.hubs.scaling.lock().await;
    let job = app.read(move |reader| reader.job(id)).await?;
    if info(app, &job).is_none() || job.state.is_over() {
        let kinds = Vec::from_iter(app.kinds.iter().filter(|kind| kind.service.is_some()).map(|kind| kind.name));
        return Err(ApiError::bad(format!("job {id} is not a {} that runs", kinds.join(" or "))));
    }
    let open = open(app, id).await?;
    let at_work = open.copies.lock().wanted().len() as u32;
    let members = job.counts.total + count.saturating_sub(at_work);
    // The hub hears first, as it would tell a member that it did not know of to end.
    let dropped = open.resize(members, count)?;
    if let Err(error) = app.service.change(move |core| Ok(core.grow(id, members)?)).await.flatten() {
        _ = open.resize(job.counts.total, count);
        return Err(error);
    }
    app.service.change(move |core| core.dismiss(id, &dropped, &Json::of(&CommandResult::default()))).await
}

/// Closes the hubs of jobs that have ended, and tells the others of copies that have fallen silent.
pub async fn watch_forever(app: Arc<App>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let jobs = app.hubs.jobs.lock().clone();
        for (id, open) in jobs {
            if app.read(move |reader| Ok(reader.job(id)?.state.is_over())).await.unwrap_or(false) {
                let mut jobs = app.hubs.jobs.lock();
                jobs.remove(&id);
                open.hub.close();
                continue;
            }
            // Under the lock, a copy that calls just now cannot take work that is then released.
            let mut copies = open.copies.lock();
            for index in copies.take_silent(Instant::now()) {
                debug!(job = id.0, member = index, "copy is silent");
                open.hub.release(index);
            }
        }
    }
}
