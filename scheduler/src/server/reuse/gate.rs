//! Answers the core for the members of one resumed job that wait at its gate.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Member};
use rangemap::RangeSet;
use tokio::sync::mpsc::UnboundedReceiver;

use super::judge::{Judge, Reusable};
use super::logs;
use crate::core::Core;
use crate::server::{ApiError, App, sources};
use crate::store::{Durability, Error, Reader};

/// The most members that are decided in one go. Those that must run can start while the next are looked at.
const BATCH: u32 = 4096;

/// What becomes of one batch.
struct Decisions {
    members: Vec<Range<u32>>,
    reused: Vec<(u32, Reusable)>,
    /// Whether those are all that the judge has found.
    is_whole: bool,
}

struct Gate {
    app: Arc<App>,
    job: JobId,
    waiting: RangeSet<u32>,
    judge: Option<Judge>,
    /// Whether the job has got every result that its judge has found.
    is_whole: bool,
}

/// Decides on the members as they are announced, until no more can come.
pub async fn keep(app: Arc<App>, job: JobId, mut announced: UnboundedReceiver<Range<u32>>) {
    let mut gate = Gate { app, job, waiting: RangeSet::new(), judge: None, is_whole: true };
    let mut ranges = Vec::new();
    while !announced.is_closed() {
        if gate.waiting.is_empty() || !announced.is_empty() {
            announced.recv_many(&mut ranges, usize::MAX).await;
            gate.waiting.extend(ranges.drain(..).filter(|range| !range.is_empty()));
        }
        if let Err(error) = gate.decide_batch().await {
            tracing::warn!(job = job.0, cause = %error, "members run, as no earlier result can be looked for");
            let members = take(&mut gate.waiting).into_iter().collect();
            let decisions = Decisions { members, reused: Vec::new(), is_whole: false };
            gate.is_whole = false;
            _ = gate.app.service.change(move |core| decisions.apply(core, job)).await;
        }
    }
    if let Some(judge) = gate.judge.filter(|_| gate.is_whole && !gate.app.is_persistent) {
        gate.app.reuse.superseded.lock().extend(judge.history.superseded());
    }
}

impl Gate {
    async fn decide_batch(&mut self) -> Result<(), ApiError> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let app = &self.app;
        let job = self.job;
        sources::refresh_files(app, job).await?;
        let permit = app.reuse.readers.acquire().await;
        // No earlier job is pruned before this one has its files.
        let _pin = app.pins.pin_ranges(vec![(JobId(0), job)]);
        let waiting = self.waiting.clone();
        let judge = self.judge.take();
        let shared = app.clone();
        let read = app.read(move |reader| {
            let mut judge = judge.map_or_else(|| Judge::open(shared.clone(), reader, job), Ok)?;
            let decisions = Decisions::make(&shared, reader, job, &mut judge, &waiting)?;
            Ok((judge, decisions))
        });
        let (judge, decisions) = read.await?;
        drop(permit);
        self.judge = Some(judge);
        let members = decisions.members.clone();
        self.is_whole &= app.service.change(move |core| decisions.apply(core, job)).await?;
        members.into_iter().for_each(|range| self.waiting.remove(range));
        Ok(())
    }
}

impl Decisions {
    fn make(app: &App, reader: &Reader, job: JobId, judge: &mut Judge, waiting: &RangeSet<u32>) -> Result<Self, Error> {
        // No member of a race may start if a later one has won it before.
        let mut room = if judge.spec.race { u32::MAX } else { BATCH };
        let mut members = Vec::new();
        for range in waiting.iter() {
            let count = room.min(range.end - range.start);
            room -= count;
            members.push(range.start..range.start + count);
            if room == 0 {
                break;
            }
        }
        let mut reused = Vec::new();
        judge.judge(reader, &members, |index, verdict| reused.extend(verdict.ok().map(|found| (index, found))))?;
        let count = reused.len();
        reused.retain(|(index, found)| {
            let result = || CommandResult::from_report(&found.report);
            !found.has_logs || logs::share(&app.folder, found.from, Member::new(job, *index), &result()).is_ok()
        });
        let must_sync = app.durability == Durability::Synced && reused.iter().any(|(_, found)| found.has_logs);
        if must_sync && logs::sync(&app.folder).is_err() {
            reused.retain(|(_, found)| !found.has_logs);
        }
        Ok(Decisions { members, is_whole: reused.len() == count, reused })
    }

    /// Says whether the job has got every result that was found.
    fn apply(mut self, core: &mut Core, job: JobId) -> bool {
        for (index, found) in self.reused {
            self.is_whole &= core.reuse(Member::new(job, index), &found.host, found.report);
        }
        for members in self.members {
            core.let_through(job, members);
        }
        self.is_whole
    }
}
