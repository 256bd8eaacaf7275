//! Runs a job or a workflow to its end and prints its output, on a server of the command's own or on a running one.
//!
//! Output goes from the `follower`, which decides whose turn it is, to the `printer`. That has a `relay` for each
//! channel of a member, which adds the `tag` and writes to an `outlet`.

mod feeding;
mod follower;
mod observer;
mod outlet;
mod printer;
mod relay;
mod steps;
mod style;
mod tag;
mod workflow;

use std::sync::Arc;
use std::time::Duration;

use anagrammer_client::run::RunState;
use anagrammer_client::{Feed, Feeder, JobRequest, JobView, QueueChange, scratch_folder};
use anagrammer_spec::units::counted;
use anagrammer_unix::say;

use self::feeding::feed_during;
pub use self::follower::cancel_all;
pub use self::observer::{Observer, Reporter};
pub use self::style::{Grain, Order, Style};
pub use self::tag::{Dialect, Tag, Tagger};
pub use self::workflow::Workflow;
use crate::failure::Failure;
use crate::target::{Session, Target};

const INTERRUPT_CHECK: Duration = Duration::from_millis(100);

/// What a command runs in the foreground.
pub struct Run {
    /// One job, unless they are a workflow's.
    pub jobs: Vec<JobRequest>,
    /// Set if the jobs come from a job file.
    pub workflow: Option<Workflow>,
    /// The only job's members, if they are still to be read.
    pub feed: Option<Feed>,
    /// Whether to keep the results for a later run to reuse.
    pub is_resumable: bool,
    pub style: Style,
}

/// Runs the job and prints its output. The `observer` says all else, and gives the outcome.
pub fn run(run: Run, target: &Target, mut observer: impl Observer) -> Result<(), Failure> {
    let Run { mut jobs, workflow, feed, is_resumable, style } = run;
    if let Some(workflow) = workflow {
        return workflow.run(jobs, style, target, observer);
    }
    let mut job = jobs.remove(0);
    let target = &target.with_room_for(&job);
    if target.submit {
        job.whole_output = true;
    } else {
        target.check_fits(&job, 1)?;
    }
    let feeder = Feeder::prepare(feed, &mut job, true).map_err(Failure::Input)?;
    if !job.open_ended && job.items.as_ref().is_some_and(Vec::is_empty) {
        observer.on_nothing_to_run()?;
        return if job.race { Err(Failure::Jobs) } else { Ok(()) };
    }
    if target.submit || !is_resumable {
        let scratch = (!target.submit).then(scratch_folder).transpose().map_err(Failure::Input)?;
        let folder = scratch.as_ref().map(|scratch| scratch.path().into()).unwrap_or_default();
        return target.session(folder, move |session| {
            let id = session.client.submit(vec![job])?[0];
            feed_during(feeder, session, id, || follower::print(session, &[id], None, style, &mut observer))
        });
    }
    let state = Arc::new(RunState::claim(&job).map_err(Failure::Input)?);
    if job.resume && !state.is_resumed() {
        say!("No earlier run of this command from this folder is kept, so all of it runs.");
    }
    let shared = state.clone();
    let ran = target
        .session(state.folder(), move |session| run_resumable(session, &shared, job, feeder, style, &mut observer));
    close(&state, ran)
}

/// Closes the state of a run that has ended like this.
fn close(state: &RunState, ran: Result<(), Failure>) -> Result<(), Failure> {
    state.close(ran.is_ok());
    if state.has_begun() && matches!(ran, Err(Failure::Jobs | Failure::Interrupted)) {
        say!("To run only what has not succeeded, repeat the command with --resume.");
    }
    ran
}

fn run_resumable(
    session: &Session,
    state: &RunState,
    job: JobRequest,
    feeder: Option<Feeder>,
    style: Style,
    observer: &mut dyn Observer,
) -> Result<(), Failure> {
    let earlier = if state.is_resumed() { session.client.jobs(&[("limit", "1000".into())])?.jobs } else { Vec::new() };
    if !earlier.is_empty() {
        end_earlier_jobs(session, &earlier)?;
    }
    let id = state.submit(&session.client, vec![job])?[0];
    feed_during(feeder, session, id, || follower::print(session, &[id], Some(state), style, observer))
}

/// Lets the members that a killed run left on a cluster finish, since their results may be of use.
fn end_earlier_jobs(session: &Session, earlier: &[JobView]) -> Result<(), Failure> {
    let client = &session.client;
    let set_paused =
        |queue: &str, paused| client.change_queue(queue, &QueueChange { paused: Some(paused), ..Default::default() });
    let open = Vec::from_iter(earlier.iter().filter(|job| !job.state.is_over()));
    for job in &open {
        set_paused(&job.queue, true)?;
    }
    session.start();
    for job in open {
        let mut has_said = false;
        while let running @ 1.. = client.await_job(job.id, INTERRUPT_CHECK)?.job.counts.running {
            if session.interrupts.count() > 0 {
                return Err(Failure::Interrupted);
            }
            if !has_said {
                session.progress.notice(&format!("Waiting for {} of the earlier run.", counted(running, "member")));
                has_said = true;
            }
        }
        client.cancel(&job.id.to_string())?;
    }
    // Ctrl-C leaves a queue paused too.
    for queue in client.queues()?.iter().filter(|queue| queue.paused) {
        set_paused(&queue.name, false)?;
    }
    Ok(())
}
