//! Finds the leading master and holds one subscription to it.

use std::time::Duration;

use anagrammer_proto::http::{Client, Error, Events};
use anagrammer_proto::mesos::scheduler::{Call, Event};
use anyhow::bail;
use hyper::{HeaderMap, StatusCode, Uri};
use tokio::time::{Instant, sleep, timeout};

use super::Masters;

const STREAM_ID: &str = "mesos-stream-id";
const MAX_REDIRECTS: usize = 5;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Connection {
    client: Client,
    url: Uri,
    headers: HeaderMap,
    events: Events,
}

impl Connection {
    /// Tries each master in turn for as long as `patience`. Also gives the first event: SUBSCRIBED or ERROR.
    pub async fn open(masters: &Masters, subscribe: &Call, patience: Duration) -> anyhow::Result<(Connection, Event)> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
        for url in masters.endpoints.iter().cycle() {
            let attempt = timeout(ATTEMPT_TIMEOUT, Self::subscribe(url.clone(), subscribe)).await;
            let error = match attempt.unwrap_or_else(|_| Err(Error::Connection("no answer".into()))) {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            let refused = matches!(&error, Error::Refused { status, .. } if status.is_client_error());
            if refused || began.elapsed() + pause > patience {
                bail!("cannot reach a Mesos master at {masters}: {error}");
            }
            // Jitter keeps a cluster's frameworks from all coming back at once.
            sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        bail!("no master is named")
    }

    async fn subscribe(mut url: Uri, subscribe: &Call) -> Result<(Connection, Event), Error> {
        let client = Client::default();
        for _ in 0..MAX_REDIRECTS {
            match client.subscribe(&url, &HeaderMap::new(), subscribe).await {
                // The leader's address comes without a scheme.
                Err(Error::Redirect(leader)) => {
                    let scheme = url.scheme_str().unwrap_or("http");
                    url = format!("{scheme}:{leader}").parse().map_err(|_| Error::Redirect(leader))?;
                }
                Err(error) => return Err(error),
                Ok(mut events) => {
                    let stream_id =
                        events.headers.remove(STREAM_ID).ok_or(Error::Garbled("it has no stream id".into()))?;
                    let mut headers = HeaderMap::new();
                    headers.insert(STREAM_ID, stream_id);
                    let first = events.next().await?;
                    return Ok((Connection { client, url, headers, events }, first));
                }
            }
        }
        Err(Error::Redirect(url.to_string()))
    }

    pub async fn next_event(&mut self) -> Result<Event, Error> {
        self.events.next().await
    }

    /// The inner error calls for a new subscription. The outer one means that the call itself is wrong.
    pub async fn call(&self, call: &Call) -> anyhow::Result<Result<(), Error>> {
        match self.client.call(&self.url, &self.headers, call).await {
            // A stale stream id also gets a 400, and only the text tells them apart.
            Err(Error::Refused { status: StatusCode::BAD_REQUEST, body }) if body.starts_with("Failed to") => {
                bail!("the master refused a {} call: {body}", call.r#type().as_str_name())
            }
            other => Ok(other),
        }
    }
}
