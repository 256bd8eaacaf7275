//! Drives the [`Fleet`]: shows it the core, and connects its scalers to their providers.

use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::time::Clock;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::{ApiError, App};
use crate::core::{AgentId, Core};
use crate::pilots::{Fleet, News, Order, Output, Provider, ProviderChannels, Rendezvous, Scaler};

/// How often the fleet looks at the core.
const INTERVAL: Duration = Duration::from_millis(100);
/// How long the providers get to clean up. Pilots that they leave behind go by themselves.
const CLOSING_TIME: Duration = Duration::from_secs(8);

/// A fleet for these providers, which the API's routes can read too.
pub fn new_fleet(providers: &[Box<dyn Provider>], is_persistent: bool) -> Mutex<Fleet> {
    let scalers = providers.iter().map(|provider| Scaler::new(provider.policy())).collect();
    Mutex::new(Fleet { scalers, is_persistent })
}

/// The task that drives a server's fleet.
pub struct Pilots {
    closing: CancellationToken,
    task: JoinHandle<()>,
}

impl Pilots {
    /// `providers` are those that the app's fleet was made for.
    pub fn start(app: Arc<App>, providers: Vec<Box<dyn Provider>>, rendezvous: Rendezvous, clock: Clock) -> Pilots {
        let mut tasks = JoinSet::new();
        let mut links = Vec::new();
        for provider in providers {
            let (to_provider, orders) = unbounded_channel();
            let (news, from_provider) = unbounded_channel();
            tasks.spawn(provider.run(ProviderChannels { orders, news, rendezvous: rendezvous.clone() }));
            links.push(Link { orders: to_provider, news: from_provider });
        }
        let closing = CancellationToken::new();
        let driver = Driver { app, links, clock };
        Pilots { closing: closing.clone(), task: tokio::spawn(driver.run(closing, tasks)) }
    }

    /// Orders no more pilots, and waits for the providers to clean up.
    pub async fn close(self) {
        self.closing.cancel();
        _ = tokio::time::timeout(CLOSING_TIME, self.task).await;
    }
}

struct Link {
    orders: UnboundedSender<Order>,
    news: UnboundedReceiver<News>,
}

struct Driver {
    app: Arc<App>,
    links: Vec<Link>,
    clock: Clock,
}

impl Driver {
    async fn run(mut self, closing: CancellationToken, providers: JoinSet<()>) {
        let rounds = async {
            loop {
                // A store that cannot be written is reported elsewhere, and the next round tries again.
                if !self.round().await.unwrap_or(false) {
                    self.await_news().await;
                }
            }
        };
        closing.run_until_cancelled(rounds).await;
        self.hear_news();
        let is_persistent = self.app.is_persistent;
        self.app.fleet.lock().scalers.iter_mut().for_each(|scaler| scaler.close(is_persistent));
        self.send_orders();
        drop(self.links);
        providers.join_all().await;
    }

    /// Says whether it has changed the core, so that another round is due at once.
    async fn round(&mut self) -> Result<bool, ApiError> {
        self.hear_news();
        let (needs, hosts) = self.app.service.ask(|core| (core.needs(), core.pilot_hosts())).await?;
        let hopeless = {
            let mut fleet = self.app.fleet.lock();
            fleet.scalers.iter_mut().for_each(|scaler| scaler.observe(&needs, &hosts, self.clock.now()));
            fleet.hopeless_jobs(&needs)
        };
        let to_retire = self.send_orders();
        if hopeless.is_empty() && to_retire.is_empty() {
            return Ok(false);
        }
        let change = |core: &mut Core| {
            to_retire.into_iter().for_each(|agent| core.retire(agent));
            hopeless.into_iter().for_each(|(job, reason)| core.give_up_for_hosts(job, reason));
        };
        self.app.service.change(change).await.map(|()| true)
    }

    /// Waits for the next round, which comes early if a provider has news.
    async fn await_news(&mut self) {
        let first = std::future::poll_fn(|context| {
            let mut all = self.links.iter_mut().enumerate();
            let ready = all.find_map(|(at, link)| match link.news.poll_recv(context) {
                std::task::Poll::Ready(Some(news)) => Some((at, news)),
                _ => None,
            });
            ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        });
        if let Ok((at, news)) = tokio::time::timeout(INTERVAL, first).await {
            self.app.fleet.lock().scalers[at].hear(news, self.clock.now());
        }
    }

    fn hear_news(&mut self) {
        for (scaler, link) in self.app.fleet.lock().scalers.iter_mut().zip(&mut self.links) {
            while let Ok(news) = link.news.try_recv() {
                scaler.hear(news, self.clock.now());
            }
        }
    }

    /// Gives the pilots that are to be retired.
    fn send_orders(&self) -> Vec<AgentId> {
        let mut to_retire = Vec::new();
        for (scaler, link) in self.app.fleet.lock().scalers.iter_mut().zip(&self.links) {
            while let Some(output) = scaler.poll() {
                match output {
                    Output::Order(order) => _ = link.orders.send(order),
                    Output::Retire(agent) => to_retire.push(agent),
                    Output::Warn(text) => tracing::warn!("{text}"),
                }
            }
        }
        to_retire
    }
}
