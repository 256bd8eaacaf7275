//! The executor's HTTP line to the scheduler, for what is too large to go through the Mesos master.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anagrammer_proto::lease::Contact;
use anagrammer_proto::rest::{Error, Rest};
use anyhow::Context;
use parking_lot::Mutex;

use crate::Stop;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Server {
    current: Mutex<Option<(Contact, Rest)>>,
    /// The contact files of lasting members.
    followers: Mutex<Vec<PathBuf>>,
}

impl Server {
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
        let (current, mut followers) = (self.current.lock(), self.followers.lock());
        write_contact(&current.as_ref().context("the scheduler has not said where it is")?.0, &file)?;
        followers.retain(|file| file.parent().is_some_and(Path::exists));
        followers.push(file);
        Ok(())
    }

    pub fn rest(&self) -> Option<Rest> {
        self.current.lock().as_ref().map(|(_, rest)| rest.clone())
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

fn write_contact(contact: &Contact, file: &Path) -> anyhow::Result<()> {
    let draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    std::fs::write(&draft, serde_json::to_vec(contact)?)?;
    Ok(draft.persist(file).map(drop)?)
}
