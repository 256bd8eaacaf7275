//! The calls of Kuhnuri's queue that a worker makes.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::{Request, Response};

use super::settings::Settings;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The queue is a Play application, and keeps that framework's limit of 100 kB.
const MAX_BODY_BYTES: usize = 100_000;
const MAX_LINE_CHARS: usize = 4000;
const TOKEN_HEADER: &str = "x-auth-token";

pub struct Queue {
    agent: ureq::Agent,
    url: String,
    login: Value,
    token: Option<String>,
}

/// What the queue has made of a result.
pub enum Receipt {
    Taken,
    /// With this status, which says that asking again would not help.
    Refused(u16),
    /// With this status, which may or may not be transient.
    Failed(u16),
}

impl Queue {
    pub fn new(settings: &Settings, own_url: &str) -> anyhow::Result<Queue> {
        // The password and the token must not follow a redirect.
        let agent = anagrammer_http::web::agent_for(&settings.queue_url.parse()?, Some(TIMEOUT))?;
        let own_url = settings.own_url.as_deref().unwrap_or(own_url);
        let login = json!({"id": settings.user, "password": settings.password, "uri": own_url});
        Ok(Queue { agent, url: format!("{}/api/v1", settings.queue_url), login, token: None })
    }

    pub fn take_work(&mut self, transtypes: &[String]) -> anyhow::Result<Option<Value>> {
        let mut reply = self.call("POST", "work", &json!(transtypes))?;
        match reply.status().as_u16() {
            200 => Ok(Some(reply.body_mut().read_json().context("its task is not JSON")?)),
            204 => Ok(None),
            status => bail!("it answers a request for work with {status}"),
        }
    }

    /// Sends as much of the log's end as the queue takes. An error means that the queue is out of reach.
    pub fn submit(&mut self, result: &Value) -> anyhow::Result<Receipt> {
        let mut limit = MAX_BODY_BYTES;
        loop {
            return match self.call("PUT", "work", &shortened(result, limit))?.status().as_u16() {
                200..300 => Ok(Receipt::Taken),
                // The queue, or a proxy before it, has a lower limit than the usual one.
                413 if limit > 0 => {
                    limit /= 4;
                    continue;
                }
                status @ (400 | 403 | 410 | 413 | 422) => Ok(Receipt::Refused(status)),
                status @ (401 | 408 | 429 | 502..=504) => bail!("it answers a result with {status}"),
                status => Ok(Receipt::Failed(status)),
            };
        }
    }

    pub fn log_out(&mut self) {
        if self.token.is_some() {
            _ = self.send("POST", "logout", &json!({}));
        }
    }

    /// Logs in first if need be: at the start, after a 401, and after an outage.
    fn call(&mut self, method: &str, path: &str, body: &Value) -> anyhow::Result<Response<Body>> {
        if self.token.is_some() {
            let reply = self.send(method, path, body)?;
            if reply.status() != 401 {
                return Ok(reply);
            }
        }
        self.token = None;
        let reply = self.send("POST", "login", &self.login.clone())?;
        ensure!(reply.status() != 401, "it refuses the name or the password");
        let token = reply.headers().get(TOKEN_HEADER).filter(|_| reply.status().is_success());
        let token = token.with_context(|| format!("it answers a login with {} and no token", reply.status()))?;
        self.token = Some(token.to_str()?.into());
        self.send(method, path, body)
    }

    fn send(&mut self, method: &str, path: &str, body: &Value) -> anyhow::Result<Response<Body>> {
        let url = format!("{}/{path}", self.url);
        let mut request = Request::builder().method(method).uri(url).header("content-type", "application/json");
        if let Some(token) = &self.token {
            request = request.header(TOKEN_HEADER, token);
        }
        let reply = self.agent.run(request.body(body.to_string())?);
        if !reply.as_ref().is_ok_and(|reply| !reply.status().is_server_error()) {
            self.token = None;
        }
        Ok(reply?)
    }
}

/// The result with only as many of its log's last lines as fit in `limit` bytes of JSON.
fn shortened(result: &Value, limit: usize) -> Value {
    if result.to_string().len() <= limit {
        return result.clone();
    }
    let log = result["log"].as_array().map_or(&[][..], Vec::as_slice);
    let mut kept = vec![json!("[The start of the log is left out.]")];
    let mut size = json!({"task": result["task"], "log": kept}).to_string().len();
    for line in log.iter().rev().filter_map(Value::as_str) {
        let line = json!(format!("{line:.MAX_LINE_CHARS$}"));
        size += line.to_string().len() + ",".len();
        if size > limit {
            break;
        }
        kept.push(line);
    }
    kept[1..].reverse();
    json!({"task": result["task"], "log": kept})
}
