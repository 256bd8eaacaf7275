//! Tells one caller what becomes of its calls: what they print, their results, and why they cannot start.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::pool::{CallResult, ToCaller};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, interval_at};

use super::prints::Prints;
use super::watchers::News;
use crate::core::{Attempt, Waiting};
use crate::server::{ApiError, App};
use crate::store;

/// A reason for waiting is passed on when it is seen at two looks, this far apart.
const STALL: Duration = Duration::from_secs(2);

struct Teller<'a> {
    app: &'a App,
    caller: &'a UnboundedSender<ToCaller>,
    prints: Prints<'a>,
    /// The watched jobs that are not over.
    open: BTreeMap<JobId, Stall>,
}

#[derive(Default)]
struct Stall {
    seen: Option<Waiting>,
    told: Option<Waiting>,
}

/// Returns only on an error.
pub async fn tell(
    app: &App,
    mut news: UnboundedReceiver<News>,
    caller: &UnboundedSender<ToCaller>,
) -> Result<(), ApiError> {
    let mut teller = Teller { app, caller, prints: Prints::new(app, caller), open: BTreeMap::new() };
    let mut appends = app.streams.appends.subscribe();
    let mut looks = interval_at(Instant::now() + STALL, STALL);
    loop {
        tokio::select! {
            Some(news) = news.recv() => match news {
                News::Watched(from) => teller.catch_up(from).await?,
                News::Attempts(attempts) => teller.on_attempts(attempts).await?,
                News::Ended(job, state) => teller.on_ended(job, state).await,
            },
            appended = appends.recv() => {
                // What is missed here comes with the log's next growth, or with the result.
                if let Some(member) = appended.ok().filter(|member| teller.open.contains_key(&member.job)) {
                    teller.prints.on_growth(member).await?;
                }
            }
            _ = looks.tick() => teller.explain_stalls().await?,
        }
    }
}

impl Teller<'_> {
    /// Sends the results that were stored before the caller began to watch.
    async fn catch_up(&mut self, mut from: Member) -> Result<(), ApiError> {
        let job = from.job;
        self.open.insert(job, Stall::default());
        // The state comes first: if the job was over then, all its results are found below.
        let state = self.app.read(move |reader| match reader.state(job) {
            Err(store::Error::Unknown(_)) => Ok(State::Cancelled),
            state => state,
        });
        let state = state.await?;
        while let Some((results, end)) = self.app.read(move |reader| reader.next_call_results(from)).await? {
            self.send_results(results).await?;
            from.index = end;
        }
        if state.is_over() {
            self.on_ended(job, state).await;
        }
        Ok(())
    }

    async fn on_attempts(&mut self, attempts: Vec<Attempt>) -> Result<(), ApiError> {
        let mut results = Vec::with_capacity(attempts.len());
        for Attempt { member, agent_info, verdict, last, .. } in attempts {
            let report = verdict.report();
            if last {
                results.push(CallResult {
                    member,
                    outcome: verdict.outcome(),
                    host: (*agent_info.host).into(),
                    report,
                });
            } else {
                self.prints.on_setback(member, &report).await?;
            }
        }
        self.send_results(results).await
    }

    async fn send_results(&mut self, results: Vec<CallResult>) -> Result<(), ApiError> {
        for result in &results {
            self.prints.on_result(result.member, &result.report).await?;
        }
        _ = self.caller.send(ToCaller::Results(results));
        Ok(())
    }

    async fn on_ended(&mut self, job: JobId, state: State) {
        if self.open.remove(&job).is_some() {
            let error = self.app.read(move |reader| reader.job(job)).await.ok().and_then(|job| job.error);
            let ending = error.map_or(state.to_string(), |error| format!("{state}: {error}"));
            _ = self.caller.send(ToCaller::Ended(job, ending));
        }
    }

    async fn explain_stalls(&mut self) -> Result<(), ApiError> {
        let jobs = Vec::from_iter(self.open.keys().copied());
        let reasons =
            self.app.service.ask(|core| Vec::from_iter(jobs.into_iter().map(|job| core.waiting(job)))).await?;
        for ((job, stall), reason) in self.open.iter_mut().zip(reasons) {
            let reason = reason.filter(needs_somebody);
            if let Some(lasting) = reason.as_ref().filter(|_| reason == stall.seen && reason != stall.told) {
                _ = self.caller.send(ToCaller::Waiting(*job, lasting.to_string()));
                stall.told = reason.clone();
            }
            stall.seen = reason;
        }
        Ok(())
    }
}

/// Whether the wait may last until somebody acts.
fn needs_somebody(reason: &Waiting) -> bool {
    use Waiting::{Constraints, Drained, Held, HostTrouble, NoOffers, Paused, TooLarge};
    matches!(
        reason,
        Held(_) | Paused(_) | NoOffers { .. } | Constraints(_) | HostTrouble(_) | Drained(_) | TooLarge { .. }
    )
}
