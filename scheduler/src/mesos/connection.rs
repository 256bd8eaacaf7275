//! Finds the leading master and holds one subscription to it.

use std::time::Duration;

use anagrammer_http::mesos::{Client, Error, Events};
use anagrammer_http::retry;
use anagrammer_proto::mesos::scheduler::{Call, Event};
use anyhow::bail;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, StatusCode, Uri};
use tokio::time::{Instant, sleep, timeout};

use super::Masters;

const STREAM_ID: &str = "mesos-stream-id";
const MAX_REDIRECTS: usize = 5;
const FIRST_ATTEMPT: Duration = Duration::from_secs(2);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(20);
/// An election takes less than this, and is not worth a second notice.
const QUIET_TIME: Duration = Duration::from_secs(7);

/// One subscription: its stream of events, and what calls must carry.
pub struct Connection {
    client: Client,
    url: Uri,
    headers: HeaderMap,
    events: Events,
}

impl Connection {
    /// Tries the masters for as long as `patience`. Also gives the first event: SUBSCRIBED or ERROR.
    pub async fn open(masters: &Masters, subscribe: &Call, patience: Duration) -> anyhow::Result<(Connection, Event)> {
        let began = Instant::now();
        let mut pauses = retry::master();
        let mut has_warned = false;
        for attempt in 0.. {
            // A master that is merely slow gets longer each time round.
            let round = (attempt / masters.count()) as u32;
            let time_left = patience.saturating_sub(began.elapsed());
            let limit = (FIRST_ATTEMPT * (round + 1)).min(LONGEST_ATTEMPT).min(time_left.max(FIRST_ATTEMPT));
            let subscribing = async { Self::subscribe(masters, masters.candidate(attempt).await?, subscribe).await };
            let error = match timeout(limit, subscribing).await {
                Ok(Ok(opened)) => return Ok(opened),
                Ok(Err(error)) => error,
                Err(_) => Error::Connection("no answer".into()),
            };
            // Each master is tried once before a pause.
            let is_round_over = (attempt + 1) % masters.count() == 0;
            let pause = if is_round_over { pauses.next().unwrap_or_default() } else { Duration::ZERO };
            match &error {
                Error::Refused { status: StatusCode::UNAUTHORIZED, .. } if masters.login.is_some() => {
                    bail!("the master at {masters} refused the principal or its secret")
                }
                Error::Refused { status: StatusCode::UNAUTHORIZED, .. } => {
                    bail!("the master at {masters} wants a login; pass --principal and --secret-file")
                }
                Error::Refused { status: StatusCode::BAD_REQUEST, body } => {
                    bail!("the master at {masters} refused the framework: {body}")
                }
                _ if began.elapsed() + pause > patience => bail!("cannot reach a Mesos master at {masters}: {error}"),
                _ if began.elapsed() > QUIET_TIME && !has_warned => {
                    tracing::warn!(master = %masters, cause = %error, "cannot reach a master; still trying");
                    has_warned = true;
                }
                _ => {}
            }
            sleep(pause).await;
        }
        unreachable!("the attempts do not run out")
    }

    async fn subscribe(masters: &Masters, mut url: Uri, subscribe: &Call) -> Result<(Connection, Event), Error> {
        let client = Client::for_url(&url);
        let mut headers = HeaderMap::new();
        if let Some((principal, secret)) = &masters.login {
            let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{principal}:{secret}")));
            #[expect(clippy::expect_used, reason = "base64 has no character that a header cannot have")]
            headers.insert(AUTHORIZATION, login.parse().expect("base64 is fit for a header"));
        }
        for _ in 0..MAX_REDIRECTS {
            match client.subscribe(&url, &headers, subscribe).await {
                // The leader's address comes without a scheme, so https is never given up.
                Err(Error::Redirect(leader)) => {
                    let scheme = url.scheme_str().unwrap_or("http");
                    let address = leader.split_once("//").map_or("", |(_, address)| address);
                    url = format!("{scheme}://{address}").parse().map_err(|_| Error::Redirect(leader))?;
                }
                Err(error) => return Err(error),
                Ok(mut events) => {
                    let stream_id =
                        events.headers.remove(STREAM_ID).ok_or(Error::Garbled("it has no stream id".into()))?;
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
