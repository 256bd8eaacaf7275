//! The executor's HTTP line to the scheduler, for what is too large to go through the Mesos master.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anagrammer_http::rest::{Error, Rest};
use anagrammer_http::retry;
use anagrammer_proto::lease::Contact;
use anagrammer_transfer::files::write_private;
use anyhow::Context;
use parking_lot::Mutex;

use crate::Stop;

/// How long to wait for a server that cannot write at all. That is no fault of what is sent.
const OUTAGE_LIMIT: Duration = Duration::from_secs(600);
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Server {
    current: Mutex<Option<(Contact, Rest)>>,
    /// The contact files of services' copies.
    followers: Mutex<Vec<PathBuf>>,
    state_folder: Option<PathBuf>,
}

impl Server {
    pub fn new(state_folder: Option<PathBuf>) -> Server {
        Server { state_folder, ..Server::default() }
    }

    /// The server's state folder, if this is its own executor.
    pub fn state_folder(&self) -> Option<&Path> {
        self.state_folder.as_deref()
    }

    pub fn set_contact(&self, contact: Contact) {
        let mut current = self.current.lock();
        if current.as_ref().is_none_or(|(known, _)| *known != contact) {
            self.followers.lock().retain(|file| write_contact(&contact, file).is_ok());
            let rest = Rest::new(&contact.url, &contact.token);
            *current = Some((contact, rest));
        }
    }

    /// Writes the contact to this file now and whenever it changes, for as long as its folder is there.
    pub fn keep_informed(&self, file: PathBuf) -> anyhow::Result<()> {
        let current = self.current.lock();
        let mut followers = self.followers.lock();
        write_contact(&current.as_ref().context("the scheduler has not said where it is")?.0, &file)?;
        followers.retain(|file| file.parent().is_some_and(Path::exists));
        followers.push(file);
        Ok(())
    }

    pub fn rest(&self) -> Option<Rest> {
        self.current.lock().as_ref().map(|(_, rest)| rest.clone())
    }

    /// Tries until the scheduler is back, perhaps at a new address, or the member is told to stop.
    ///
    /// A server without room gets only a few tries, as what is sent may never fit.
    pub fn request<T>(&self, stop: &Stop, mut request: impl FnMut(&Rest) -> Result<T, Error>) -> anyhow::Result<T> {
        let first = self.rest().context("the scheduler has not said where it is")?;
        let current = || self.rest().unwrap_or_else(|| first.clone());
        let is_healthy = || current().get::<serde::de::IgnoredAny>("/health").is_ok();
        let mut pauses = retry::reconnect();
        let mut pauses_for_room = retry::full_disk();
        let mut full_since = None;
        let next_pause = |error: &Error| {
            if !error.is_full() {
                pauses.next().filter(|_| error.is_transient())
            } else if full_since.get_or_insert_with(Instant::now).elapsed() < OUTAGE_LIMIT && !is_healthy() {
                Some(OUTAGE_PAUSE)
            } else {
                pauses_for_room.next()
            }
        };
        retry::blocking(|| request(&current()), next_pause, || stop.is_asked()).map_err(|error| match error {
            // Unwrapped, so that a fault of this host's can be told by its cause.
            Error::Local(error) => error.into(),
            error => error.into(),
        })
    }
}

fn write_contact(contact: &Contact, file: &Path) -> anyhow::Result<()> {
    Ok(write_private(file, &serde_json::to_vec(contact)?)?)
}
