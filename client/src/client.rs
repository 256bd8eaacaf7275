//! The REST API's calls.

use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anagrammer_http::rest::Rest;
use anagrammer_http::retry;
use anagrammer_proto::api::*;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::JobId;
use anagrammer_spec::account::{current_owner, own_reference};
use anagrammer_spec::kind::KindInfo;
use parking_lot::{Mutex, RwLock};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::pins::Pins;
use crate::{Error, Locator};

/// How long a call that waits puts up with a server that has gone away.
pub(crate) const RESTART_TIMEOUT: Duration = Duration::from_secs(120);

/// A connection to one server. Threads can share it.
pub struct Client {
    pub(crate) locator: Locator,
    /// Where the server's state folder would be, if the server is on this machine.
    pub(crate) local_state: Option<PathBuf>,
    rest: RwLock<Rest>,
    pub(crate) pins: Mutex<Pins>,
    pub(crate) kinds: &'static [KindInfo],
}

pub(crate) fn encoded(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

/// A reference to a job as part of a path. `last` is this process's owner's.
pub(crate) fn encoded_job(reference: &str) -> String {
    encoded(&own_reference(reference, current_owner)).to_string()
}

impl Client {
    /// A client for the server that the command line would find.
    pub fn from_env() -> Result<Client, Error> {
        Client::new(Locator::default())
    }

    /// A client for the server that `locator` finds. Nothing is sent yet.
    pub fn new(locator: Locator) -> Result<Client, Error> {
        let local_state = locator.local_state();
        Ok(Client { rest: locator.rest()?.into(), local_state, pins: Mutex::default(), locator, kinds: &[] })
    }

    /// Tells the client about the built-in kinds, so that it can send the files that their specs name.
    ///
    /// Without this, the paths in a spec are the server's.
    pub fn knowing(self, kinds: &'static [KindInfo]) -> Client {
        Client { kinds, ..self }
    }

    pub(crate) fn rest(&self) -> Rest {
        self.rest.read().clone()
    }

    pub(crate) fn token(&self) -> Result<String, Error> {
        self.locator.resolve().map(|(_, token)| token)
    }

    /// Repeats a call while the server restarts, perhaps at a new address.
    pub fn retrying<T>(&self, mut call: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        let mut is_repeat = false;
        let attempt = || {
            if std::mem::replace(&mut is_repeat, true) {
                *self.rest.write() = self.locator.rest()?;
                self.note_lapsed_pin();
            }
            self.renew_lapsed_pin();
            call()
        };
        let mut pauses = retry::reconnect();
        let mut away_since = None;
        let next_pause = |error: &Error| {
            let is_transient = matches!(error, Error::Server(error) if error.is_transient());
            let away_for = away_since.get_or_insert_with(Instant::now).elapsed();
            pauses.next().filter(|_| is_transient && away_for < RESTART_TIMEOUT)
        };
        retry::blocking(attempt, next_pause, || false)
    }

    /// The server's version, its host, and its connection to Mesos.
    pub fn server(&self) -> Result<ServerView, Error> {
        Ok(self.rest().get("/server")?)
    }

    /// Whether the server's `file:` URIs mean the same as ours.
    pub fn shares_machine_with(server: &ServerView) -> bool {
        whoami::hostname().is_ok_and(|host| host == server.host)
    }

    /// A job with its first members. `reference` is an id, a name or `last`.
    ///
    /// For the large values of an array's members, see [`Self::members`].
    pub fn job(&self, reference: &str) -> Result<JobDetail, Error> {
        Ok(self.rest().get(&format!("/jobs/{}?values=false", encoded_job(reference)))?)
    }

    /// The job once it is over, or as it is after `at_most`. For a long wait, see [`Self::wait`].
    pub fn await_job(&self, id: JobId, at_most: Duration) -> Result<JobDetail, Error> {
        self.retrying(|| Ok(self.rest().get(&format!("/jobs/{id}?values=false&wait={}", at_most.as_secs_f64()))?))
    }

    /// One page of jobs, newest first. `filters` are the API's query parameters.
    pub fn jobs(&self, filters: &[(&str, String)]) -> Result<JobPage, Error> {
        let query: Vec<_> = filters.iter().map(|(name, value)| format!("{name}={}", encoded(value))).collect();
        Ok(self.rest().get(&format!("/jobs?{}", query.join("&")))?)
    }

    /// The newest jobs that pass the filters, up to `limit` of them, from as many pages as that takes.
    pub fn newest_jobs(&self, filters: &[(&str, String)], limit: usize) -> Result<JobPage, Error> {
        let mut all = JobPage { jobs: Vec::new(), next: None };
        loop {
            let mut query = filters.to_vec();
            query.push(("limit", (limit - all.jobs.len()).min(1000).to_string()));
            query.extend(all.next.map(|id| ("before", id.to_string())));
            let page = self.jobs(&query)?;
            all.jobs.extend(page.jobs);
            all.next = page.next;
            if all.next.is_none() || all.jobs.len() >= limit {
                return Ok(all);
            }
        }
    }

    /// One page of members, from this index on. `query` is the rest of the API's query, such as `state=failed&limit=3`.
    pub fn members(&self, id: JobId, from: u32, query: &str) -> Result<MemberPage, Error> {
        self.retrying(|| Ok(self.rest().get(&format!("/jobs/{id}/members?from={from}&{query}"))?))
    }

    /// The members that have this array index or line, from this one on. Their large values are left out.
    pub fn members_with_item(&self, id: JobId, from: u32, item: &str) -> Result<MemberPage, Error> {
        self.members(id, from, &format!("limit=1000&values=false&item={}", encoded(item)))
    }

    /// Visits each member that [`Self::members`] gives, page after page.
    pub fn each_member(
        &self,
        id: JobId,
        from: u32,
        query: &str,
        mut visit: impl FnMut(MemberView) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut next = Some(from);
        while let Some(from) = next {
            let page = self.members(id, from, &format!("limit=1000&{query}"))?;
            page.members.into_iter().try_for_each(&mut visit)?;
            next = page.next;
        }
        Ok(())
    }

    /// A member's stdout or stderr, as bytes. `query` may have `attempt`, `offset` and `follow`.
    pub fn log(&self, id: JobId, member: u32, channel: Channel, query: &str) -> Result<impl Read + use<>, Error> {
        Ok(self.rest().request("GET", &format!("/jobs/{id}/members/{member}/{channel}?{query}"), ())?)
    }

    /// Drops a job's waiting members and tells its running ones to stop. It does not wait for them.
    pub fn cancel(&self, reference: &str) -> Result<JobView, Error> {
        Ok(self.rest().send("POST", &format!("/jobs/{}/cancel", encoded_job(reference)), &())?)
    }

    /// Changes how many copies of a pipeline run.
    pub fn scale(&self, reference: &str, copies: u32) -> Result<JobView, Error> {
        Ok(self.rest().send("POST", &format!("/jobs/{}/scale", encoded_job(reference)), &Scale { copies })?)
    }

    /// The named queues that have a rule or work.
    pub fn queues(&self) -> Result<Vec<QueueView>, Error> {
        Ok(self.rest().get("/queues")?)
    }

    /// As [`Self::change_queue`], but a new queue is made even if its name looks like a slip for another's.
    pub fn create_queue(&self, name: &str, change: &QueueChange) -> Result<QueueView, Error> {
        Ok(self.rest().send("PATCH", &format!("/queues/{}?create=true", encoded(name)), change)?)
    }

    /// Caps, pauses or resumes a named queue.
    pub fn change_queue(&self, name: &str, change: &QueueChange) -> Result<QueueView, Error> {
        Ok(self.rest().send("PATCH", &format!("/queues/{}", encoded(name)), change)?)
    }

    /// The hosts on which the server can run jobs: its own machine, workers and Mesos agents.
    pub fn agents(&self) -> Result<Vec<AgentView>, Error> {
        Ok(self.rest().get("/agents")?)
    }

    /// The host names and agents' ids that are drained.
    pub fn drained(&self) -> Result<Vec<String>, Error> {
        Ok(self.rest().get("/drains")?)
    }

    /// Drains the agents that have this host name or id, or undoes that. Gives all that is drained afterwards.
    pub fn set_drained(&self, host: &str, is_drained: bool) -> Result<Vec<String>, Error> {
        let method = if is_drained { "PUT" } else { "DELETE" };
        Ok(self.rest().send(method, &format!("/drains/{}", encoded(host)), &())?)
    }
}
