//! Keeps track, for one stream of results, of the members whose logs have grown since its client last heard of them.

use std::collections::BTreeSet;
use std::io;

use anagrammer_proto::api::{ResultLine, RunningMember, State};
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Member};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;
use tokio::task::spawn_blocking;

use crate::server::{ApiError, App};
use crate::store::{Logs, StateFolder, StoredMember};

/// The logs of one job that have grown. A member is remembered until it has been announced, or is over.
pub struct GrowingLogs {
    job: JobId,
    appends: Receiver<Member>,
    grown: BTreeSet<u32>,
    /// At the start, and after falling behind, any member that runs may have written more.
    has_missed_some: bool,
}

impl GrowingLogs {
    pub fn watch(app: &App, job: JobId) -> GrowingLogs {
        GrowingLogs { job, appends: app.streams.appends.subscribe(), grown: BTreeSet::new(), has_missed_some: true }
    }

    /// Returns once another of the job's logs may have grown. Safe to cancel.
    pub async fn await_growth(&mut self) {
        loop {
            match self.appends.recv().await {
                Ok(member) if member.job != self.job => continue,
                Ok(member) => _ = self.grown.insert(member.index),
                Err(_) => self.has_missed_some = true,
            }
            return;
        }
    }

    /// The members that have yet to be announced, in order.
    pub async fn grown(&mut self, app: &App) -> Result<Vec<u32>, ApiError> {
        let job = self.job;
        loop {
            match self.appends.try_recv() {
                Ok(member) => self.grown.extend((member.job == job).then_some(member.index)),
                Err(TryRecvError::Lagged(_)) => self.has_missed_some = true,
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        if std::mem::take(&mut self.has_missed_some) {
            self.grown.extend(app.read(move |reader| reader.running_indexes(job)).await?);
        }
        Ok(self.grown.iter().copied().collect())
    }

    /// For when all the members before this one have been sent whole.
    pub fn forget_before(&mut self, index: u32) {
        self.grown = self.grown.split_off(&index);
    }

    /// A line for each of these members that runs and has written anything.
    pub async fn announce(&mut self, app: &App, mut members: Vec<StoredMember>) -> Result<Vec<ResultLine>, ApiError> {
        // One that was sent ahead counts as queued until the result before it is stored, though it has begun.
        for member in members.iter().filter(|member| member.state != State::Queued) {
            self.grown.remove(&member.index);
        }
        members.retain(|member| member.state == State::Running);
        if members.is_empty() {
            return Ok(Vec::new());
        }
        let job = self.job;
        let folder = app.folder.clone();
        let measure_all = move || members.into_iter().map(|member| measure(&folder, job, member)).collect();
        let measured: io::Result<Vec<_>> = spawn_blocking(measure_all).await?;
        let has_output = |running: &RunningMember| !running.stdout.is_empty() || !running.stderr.is_empty();
        Ok(measured?.into_iter().filter(has_output).map(ResultLine::Running).collect())
    }
}

fn measure(folder: &StateFolder, job: JobId, stored: StoredMember) -> io::Result<RunningMember> {
    let logs = Logs { folder, member: Member::new(job, stored.index) };
    let attempt = stored.attempts.len() + 1;
    Ok(RunningMember {
        stdout: logs.streamed_output(attempt, Channel::Stdout)?,
        stderr: logs.streamed_output(attempt, Channel::Stderr)?,
        member: stored.into(),
    })
}
