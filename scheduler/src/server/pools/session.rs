//! Answers one caller's requests, in order.

use std::collections::BTreeMap;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::pool::{FromCaller, Members, NewCalls, ToCaller};
use anagrammer_spec::units::MAX_MEMBERS;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::watchers::News;
use crate::core::Core;
use crate::server::pins::JobPin;
use crate::server::{ApiError, App};
use crate::store::{self, Durability};

struct Session<'a> {
    app: &'a App,
    news: UnboundedSender<News>,
    /// The jobs that the caller watches. Any other that it names is over, and its calls are passed over.
    watched: BTreeMap<JobId, JobPin>,
}

/// Returns when the caller has gone.
pub async fn serve(
    app: &App,
    mut requests: UnboundedReceiver<FromCaller>,
    caller: &UnboundedSender<ToCaller>,
    news: UnboundedSender<News>,
) -> Result<(), ApiError> {
    let mut session = Session { app, news, watched: BTreeMap::new() };
    while let Some(request) = requests.recv().await {
        _ = caller.send(ToCaller::Answer(session.answer(request).await?));
    }
    Ok(())
}

impl Session<'_> {
    async fn answer(&mut self, request: FromCaller) -> Result<Vec<Members>, ApiError> {
        let service = &self.app.service;
        match request {
            FromCaller::Watch { job, from, is_owner } => self.watch(Member::new(job, from), is_owner).await?,
            FromCaller::Append(mut calls) => {
                calls.retain(|calls| self.watched.contains_key(&calls.job));
                return service.change(|core| append(core, calls)).await?;
            }
            FromCaller::Withdraw(mut all) => {
                all.retain(|(job, _)| self.watched.contains_key(job));
                return service.change(|core| all.into_iter().flat_map(|some| withdraw(core, some)).collect()).await;
            }
            FromCaller::Running(member) => {
                let is_running = service.ask(move |core| core.is_assigned(member)).await?;
                return Ok(Vec::from_iter(is_running.then(|| (member.job, member.index..member.index + 1))));
            }
            FromCaller::Seal(jobs) => service.change(|core| jobs.into_iter().for_each(|job| core.seal(job))).await?,
            FromCaller::Cancel(jobs) => service.cancel(jobs).await?,
            FromCaller::Forget(Member { job, index }) if self.app.durability == Durability::Throwaway => {
                self.app.writer.write(move |store| store.forget_calls(job, index)).await?;
            }
            FromCaller::Forget(_) => {}
        }
        Ok(Vec::new())
    }

    async fn watch(&mut self, from: Member, is_owner: bool) -> Result<(), ApiError> {
        let pin = self.app.pins.pin(from.job);
        // One that a user has removed counts as over.
        let check = self.app.read(move |reader| match reader.call_spec(from.job) {
            Ok(_) | Err(store::Error::Unknown(_)) => Ok(()),
            Err(error) => Err(error),
        });
        check.await?;
        if self.watched.insert(from.job, pin).is_none() {
            self.app.watchers.add(from, is_owner, self.news.clone());
        }
        Ok(())
    }
}

/// Adds the calls that their jobs lack. Gives those for which their queues have no room.
fn append(core: &mut Core, all: Vec<NewCalls>) -> Result<Vec<Members>, ApiError> {
    let mut refused = Vec::new();
    for NewCalls { job, first, items } in all {
        // The caller hears by itself that a job is over, or that it is being cancelled.
        let Some(count) = core.member_count(job).filter(|_| core.takes_members(job)) else { continue };
        let Some(known) = count.checked_sub(first) else {
            return Err(ApiError::bad(format!("job {job} has {count} calls, so the next cannot be call {first}")));
        };
        let room = core.room_in_queue_of(job);
        let end = first.saturating_add(items.len() as u32);
        if end > MAX_MEMBERS {
            return Err(ApiError::bad(format!("a job can have at most {MAX_MEMBERS} members")));
        }
        core.append(job, items.iter().skip(known as usize).collect())?;
        // A repeat of this request must name again those that were refused the first time.
        refused.extend(core.dropped_in(job, first..count.min(end)).into_iter().map(|members| (job, members)));
        refused.extend(withdraw(core, (job, count.saturating_add(room).min(end)..end)));
    }
    Ok(refused)
}

fn withdraw(core: &mut Core, (job, members): Members) -> Vec<Members> {
    core.withdraw(job, members).into_iter().map(|members| (job, members)).collect()
}
