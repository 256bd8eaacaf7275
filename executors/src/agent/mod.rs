//! Runs an executor under a Mesos agent, over the v1 executor API.

mod environment;
mod gpu_claim;
mod oom_kills;
mod shortcut;
mod tally;
mod tasks;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_http::mesos::{self as http, Client, Events};
use anagrammer_proto::job::Json;
use anagrammer_proto::lease::{FromExecutor, ToExecutor};
use anagrammer_proto::mesos::executor::{Call, Event, call, event};
use anagrammer_proto::mesos::{TaskInfo, TaskState};
use anagrammer_proto::task::{lease_of, unpack};
use anagrammer_proto::time::Clock;
use anyhow::{Context, bail};
use hyper::StatusCode;
use tokio::sync::mpsc;

use self::environment::Environment;
use self::gpu_claim::GpuClaim;
use self::oom_kills::OomKills;
use self::shortcut::Shortcut;
use self::tally::Tallying;
use self::tasks::Tasks;
use crate::{Executor, Runner};

/// A restarted agent waits only two seconds for its executors.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Returns when the agent says to shut down, or has been away for longer than it allows.
pub async fn serve(runner: Arc<dyn Runner>) -> anyhow::Result<()> {
    let environment = Environment::read().context("executors are started by a Mesos agent, not by hand")?;
    let (uplink, outbox) = mpsc::unbounded_channel();
    let tallying = Arc::new(Tallying::new(runner));
    let executor = Arc::new(Executor::start(tallying.clone(), move |message| drop(uplink.send(message)))?);
    let mut session = Session {
        client: Client::for_url(&environment.url),
        environment,
        executor,
        tallying,
        shortcut: None,
        outbox,
        tasks: Tasks::default(),
        oom_kills: OomKills::so_far(),
        clock: Clock::start(),
    };
    loop {
        let events = session.subscribe().await?;
        match session.run_subscribed(events).await {
            Ok(()) => return Ok(()),
            Err(error) if session.environment.recovery_timeout.is_zero() => bail!("lost the agent: {error}"),
            Err(error) => tracing::warn!(cause = %error, "lost the agent; jobs carry on while it comes back"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

/// The executor's side of its conversation with the agent.
struct Session {
    environment: Environment,
    client: Client,
    executor: Arc<Executor>,
    tallying: Arc<Tallying>,
    shortcut: Option<Shortcut>,
    outbox: mpsc::UnboundedReceiver<FromExecutor>,
    tasks: Tasks,
    oom_kills: OomKills,
    clock: Clock,
}

/// The shortcut keeps the executor alive, and its jobs must end with us.
impl Drop for Session {
    fn drop(&mut self) {
        self.executor.abort();
    }
}

impl Session {
    async fn subscribe(&mut self) -> anyhow::Result<Events> {
        let began = Instant::now();
        let call = Call { subscribe: Some(self.tasks.unacknowledged()), ..self.call(call::Type::Subscribe) };
        loop {
            match self.client.subscribe(&self.environment.url, &self.environment.headers, &call).await {
                Ok(events) => return Ok(events),
                Err(error @ http::Error::Refused { status: StatusCode::BAD_REQUEST, .. }) => {
                    bail!("the agent refused us: {error}")
                }
                Err(error) if began.elapsed() > self.environment.recovery_timeout => {
                    bail!("cannot reach the agent: {error}")
                }
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Calls go one at a time, so that they arrive in order.
    async fn run_subscribed(&mut self, mut events: Events) -> Result<(), http::Error> {
        // The agent refuses calls until it has answered SUBSCRIBE.
        let mut subscribed = false;
        loop {
            tokio::select! {
                event = events.next::<Event>() => {
                    let event = event?;
                    subscribed = true;
                    if event.r#type() == event::Type::Shutdown {
                        return self.shut_down().await;
                    }
                    self.handle(event).await?;
                }
                Some(message) = self.outbox.recv(), if subscribed => match message {
                    FromExecutor::Forgotten if self.tasks.open().is_empty() => return Ok(()),
                    message => self.forward(message).await?,
                },
            }
        }
    }

    async fn handle(&mut self, event: Event) -> Result<(), http::Error> {
        if let Some(launch) = event.launch {
            self.launch(launch.task).await?;
        } else if let Some(message) = event.message {
            match serde_json::from_slice(&message.data) {
                Ok(orders) => self.executor.deliver(ToExecutor::Orders(orders)),
                Err(error) => tracing::warn!(cause = %error, "ignored a message that is not from our scheduler"),
            }
        } else if let Some(lease) = event.kill.and_then(|kill| lease_of(&kill.task_id.value)) {
            self.tasks.mark_killed(lease);
            self.executor.deliver(ToExecutor::Revoke(lease));
        } else if let Some(acknowledged) = event.acknowledged {
            self.tasks.acknowledge(&acknowledged);
        } else if let Some(error) = event.error {
            tracing::warn!(cause = error.message, "the agent reports an error");
        }
        Ok(())
    }

    async fn launch(&mut self, task: TaskInfo) -> Result<(), http::Error> {
        let Some(mut grant) = unpack(&task) else { return self.refuse(task, "it is not one of our leases").await };
        let gpus = match GpuClaim::take(&task, self.environment.url.authority().map_or("", |agent| agent.as_str())) {
            Ok(gpus) => gpus,
            Err(error) => return self.refuse(task, &format!("cannot lock a gpu: {error}")).await,
        };
        grant.gpus = gpus.names.clone();
        tracing::info!(task = task.task_id.value, name = task.name, "task started");
        let takes_stream = grant.contact.as_ref().is_some_and(|contact| contact.takes_stream);
        let update = self.tasks.start(grant.lease, task, gpus, self.clock.now());
        self.executor.deliver(ToExecutor::Grant(grant));
        if takes_stream {
            self.shortcut.get_or_insert_with(|| Shortcut::open(self.executor.clone()));
        }
        self.send_update(update).await
    }

    async fn refuse(&mut self, task: TaskInfo, cause: &str) -> Result<(), http::Error> {
        tracing::warn!(task = task.task_id.value, cause, "task refused");
        let mut update = self.tasks.update(task.task_id, TaskState::TaskFailed, self.clock.now());
        update.status.message = Some(cause.into());
        self.send_update(update).await
    }

    async fn forward(&mut self, message: FromExecutor) -> Result<(), http::Error> {
        match message {
            FromExecutor::Reports(reports) => {
                self.oom_kills.wait_if_to_blame(&reports.items).await;
                let unsent = match &self.shortcut {
                    Some(shortcut) => shortcut.send(reports),
                    None => Some(reports),
                };
                let Some(reports) = unsent else { return Ok(()) };
                let data = Json::of(&reports).text().into();
                self.send(Call { message: Some(call::Message { data }), ..self.call(call::Type::Message) }).await
            }
            FromExecutor::Forgotten => Ok(()),
            FromExecutor::Released(lease) => match self.tasks.end(lease, self.clock.now()) {
                Some(update) => {
                    self.tallying.log_end(lease, &update.status);
                    self.send_update(update).await
                }
                None => Ok(()),
            },
        }
    }

    /// Tasks left open would be reported as failed. No acknowledgement is awaited, as none may come.
    async fn shut_down(&mut self) -> Result<(), http::Error> {
        tracing::info!(cause = "the agent asked for it", "shutting down");
        self.tasks.open().into_iter().for_each(|lease| self.tasks.mark_killed(lease));
        self.executor.abort();
        // This process will be gone before its own connection has sent anything.
        self.shortcut = None;
        while let Ok(message) = self.outbox.try_recv() {
            if self.forward(message).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn send_update(&self, update: call::Update) -> Result<(), http::Error> {
        self.send(Call { update: Some(update), ..self.call(call::Type::Update) }).await
    }

    async fn send(&self, call: Call) -> Result<(), http::Error> {
        loop {
            match self.client.call(&self.environment.url, &self.environment.headers, &call).await {
                // It is still recovering. Subscribing again would only open a gap in which launches are lost.
                Err(http::Error::Refused { status: StatusCode::SERVICE_UNAVAILABLE, .. }) => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                other => return other,
            }
        }
    }

    fn call(&self, kind: call::Type) -> Call {
        let Environment { executor_id, framework_id, .. } = &self.environment;
        Call {
            executor_id: executor_id.clone(),
            framework_id: framework_id.clone(),
            r#type: Some(kind.into()),
            ..Call::default()
        }
    }
}
