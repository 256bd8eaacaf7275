//! Checks a user's change to a job, and works out what it means for the job's steps.

use anagrammer_proto::api::JobUpdate;
use anagrammer_proto::job::JobId;

use super::backlog::check_room;
use super::{ApiError, App, fields};
use crate::core::JobChange;
use crate::store::{JobSpec, NamedResources};

/// Changes an open job, and its open steps with it.
pub async fn update(app: &App, id: JobId, update: JobUpdate) -> Result<(), ApiError> {
    let read = app.read(move |reader| {
        let steps = reader.steps(id)?.into_iter().map(|step| Ok((step, reader.job_spec(step)?)));
        Ok((reader.job(id)?, reader.job_spec(id)?, steps.collect::<Result<Vec<_>, crate::store::Error>>()?))
    });
    let (job, spec, steps) = read.await?;
    let change = check(update, &spec).map_err(ApiError::bad)?;
    let moved_to = change.queue.clone().filter(|queue| **queue != *spec.queue);
    let mut changes = vec![(id, spec, change.clone())];
    for (step, spec) in steps {
        // Finders and definers have queues and needs of their own.
        let is_heir = spec.command().is_some();
        let own = if is_heir { change.clone() } else { JobChange { priority: change.priority, ..Default::default() } };
        changes.push((step, spec, own));
    }
    let apply = app.service.change(move |core| {
        if let Some(queue) = moved_to {
            check_room(core, &queue, job.counts.queued.into())?;
        }
        for (changed, mut spec, change) in changes {
            spec.apply(&change);
            // A kind's spec says how much memory it has.
            let has_new_spec = change.resources.is_some() && is_kind(&spec);
            match core.update(changed, change) {
                Err(conflict) if changed == id => return Err(conflict.into()),
                Ok(()) if has_new_spec => core.set_spec(changed, spec.effective().work.for_executor()),
                _ => {}
            }
        }
        Ok(())
    });
    apply.await?
}

fn is_kind(spec: &JobSpec) -> bool {
    spec.command().is_some_and(|command| command.kind.is_some())
}

fn check(update: JobUpdate, spec: &JobSpec) -> Result<JobChange, String> {
    if update == JobUpdate::default() {
        return Err("there is nothing to change; give priority, queue, mem or max_running".into());
    }
    let JobUpdate { priority, queue, mem, max_running } = update;
    if max_running.is_some() && is_kind(spec) {
        return Err("max_running is for commands and scripts, not for a kind".into());
    }
    let mebibytes = mem.as_ref().map(fields::mebibytes).transpose()?;
    fields::check_max_mem(spec.command().and_then(|command| command.max_mebibytes), mebibytes)?;
    Ok(JobChange {
        priority,
        queue: queue.map(|queue| fields::label("queue", &queue)).transpose()?.map(Into::into),
        resources: mebibytes.map(|mebibytes| NamedResources { mebibytes, ..spec.resources }.into()),
        max_running,
    })
}
