//! The executor's HTTP line to the scheduler, for what is too large to go through the Mesos master.

use std::time::Duration;

use anagrammer_proto::lease::Contact;
use anagrammer_proto::rest::{Error, Rest};
use anyhow::Context;
use parking_lot::Mutex;

use crate::Stop;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Server(Mutex<Option<(Contact, Rest)>>);

impl Server {
    pub fn set_contact(&self, contact: Contact) {
        let mut current = self.0.lock();
        if current.as_ref().is_none_or(|(known, _)| *known != contact) {
            let rest = Rest::new(&contact.url, &contact.token);
            *current = Some((contact, rest));
        }
    }

    pub fn rest(&self) -> Option<Rest> {
        self.0.lock().as_ref().map(|(_, rest)| rest.clone())
    }

    /// Tries until the scheduler is back, perhaps at a new address, or the member is told to stop.
    pub fn insist<T>(&self, stop: &Stop, mut request: impl FnMut(&Rest) -> Result<T, Error>) -> anyhow::Result<T> {
        loop {
            match request(&self.rest().context("the scheduler has not said where it is")?) {
                Err(error) if error.is_passing() && !stop.is_asked() => std::thread::sleep(RETRY_PAUSE),
                other => return Ok(other?),
            }
        }
    }
}
