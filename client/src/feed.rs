//! A job's members as they come, from a source that may be slow, or may never end.

use std::sync::mpsc;

use anagrammer_proto::api::{JobRequest, MAX_REQUEST_BYTES, Text};
use anagrammer_spec::items::Layout;

use crate::Error;

/// One member to be.
pub struct Entry {
    /// Its item.
    pub item: String,
    /// What it reads on stdin, if its job has `pipe`.
    pub stdin: Option<Vec<u8>>,
}

impl From<String> for Entry {
    fn from(item: String) -> Entry {
        Entry { item, stdin: None }
    }
}

/// A source of members, which may block.
pub type Feed = Box<dyn Iterator<Item = anyhow::Result<Entry>> + Send>;

/// Makes members of a feed's lines, as a job's `batch`, `table` and `params` say. An error ends the lines, and comes last.
pub fn lay_out(lines: Feed, layout: Layout) -> Feed {
    let (sender, errors) = mpsc::channel();
    let lines = lines.map_while(move |entry| entry.map(|entry| entry.item).map_err(|error| sender.send(error)).ok());
    let error = std::iter::from_fn(move || errors.try_recv().ok().map(Err));
    Box::new(layout.members(lines).map(|item| Ok(item.into())).chain(error))
}

/// Reads a feed to its end, and makes it the job's list.
pub fn read_whole_feed(feed: Feed, job: &mut JobRequest) -> Result<(), Error> {
    let mut items = Vec::new();
    let mut bytes = 0;
    for entry in feed {
        let Entry { item, .. } = entry.map_err(Error::invalid)?;
        bytes += item.len() + 1;
        if bytes > MAX_REQUEST_BYTES {
            return Err(Error::Invalid(format!("the list is too large: the limit is {} MiB", MAX_REQUEST_BYTES >> 20)));
        }
        items.push(Text(item));
    }
    job.items = Some(items);
    Ok(())
}
