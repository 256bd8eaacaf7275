//! Keeps a long reply going across broken connections and restarts of the server.

use std::time::{Duration, Instant};

use anagrammer_http::rest::{self, Rest};

use crate::client::RESTART_TIMEOUT;
use crate::{Client, Error};

/// A connection that lasted this long was sound, so its end is not counted against the server.
const SOUND_AFTER: Duration = Duration::from_secs(1);
/// The pause after a connection that was not.
const PAUSE: Duration = Duration::from_millis(200);

/// A streamed reply of type `R`, which is asked for again whenever it breaks off.
pub(crate) struct Stream<'a, R> {
    client: &'a Client,
    reply: Option<R>,
    opened: Instant,
    /// Since when every connection has broken at once.
    failing_since: Option<Instant>,
}

impl<'a, R> Stream<'a, R> {
    pub fn new(client: &'a Client) -> Self {
        Stream { client, reply: None, opened: Instant::now(), failing_since: None }
    }

    /// Reads the next item. `open` must ask for what comes after the items that were read before.
    pub fn next<T>(
        &mut self,
        open: impl Fn(&Rest) -> Result<R, rest::Error>,
        read: impl Fn(&mut R) -> Result<T, rest::Error>,
    ) -> Result<T, Error> {
        loop {
            let Some(reply) = &mut self.reply else {
                self.reply = Some(self.client.retrying(|| Ok(open(&self.client.rest())?))?);
                self.opened = Instant::now();
                continue;
            };
            match read(reply) {
                Err(error) if error.is_transient() => self.on_break(error)?,
                other => return Ok(other?),
            }
        }
    }

    /// The reply, if one is open.
    pub fn reply(&self) -> Option<&R> {
        self.reply.as_ref()
    }

    /// Gives up the reply, if one is open.
    pub fn take(&mut self) -> Option<R> {
        self.reply.take()
    }

    fn on_break(&mut self, error: rest::Error) -> Result<(), Error> {
        self.reply = None;
        self.client.note_lapsed_pin();
        if self.opened.elapsed() > SOUND_AFTER {
            self.failing_since = None;
        } else if self.failing_since.get_or_insert_with(Instant::now).elapsed() < RESTART_TIMEOUT {
            std::thread::sleep(PAUSE);
        } else {
            return Err(error.into());
        }
        Ok(())
    }
}
