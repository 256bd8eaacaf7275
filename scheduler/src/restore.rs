//! Rebuilds the core from the store at a start.

use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;

use crate::Keys;
use crate::core::{Archive, Core, Survivor};
use crate::store::{DRIVER_QUEUE, DRIVER_RULE, Store};

/// The core as the last scheduler left it, and what the offer sources need to carry on.
pub struct Restored {
    /// With every open job admitted.
    pub core: Core,
    /// The secret behind executors' tokens.
    pub keys: Keys,
    /// What Mesos knows the framework as.
    pub framework_id: Option<String>,
    /// The executors, which may still be running.
    pub survivors: Vec<Survivor>,
    /// The open jobs whose members run until they are stopped.
    pub services: Vec<JobId>,
}

/// Begins a new epoch.
pub fn restore(store: &mut Store, now: Time) -> rusqlite::Result<Restored> {
    let recovered = store.recover()?;
    let mut core = Core::new(recovered.counters);
    core.set_rule(DRIVER_QUEUE, DRIVER_RULE);
    recovered.rules.iter().for_each(|(queue, rule)| core.set_rule(queue, *rule));
    let mut services = Vec::new();
    for id in recovered.open_jobs {
        let (job, progress) = store.load(id)?;
        services.extend(job.request.is_service.then_some(id));
        core.admit(id, job, progress);
    }
    core.set_drained(recovered.drained);
    let survivors = recovered.survivors;
    survivors.iter().for_each(|survivor| core.adopt(survivor.clone(), now));
    Ok(Restored { core, keys: recovered.keys, framework_id: recovered.framework_id, survivors, services })
}
