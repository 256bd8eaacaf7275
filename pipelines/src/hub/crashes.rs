//! Finds the document that kills every copy that works on it.

use foldhash::HashMap;

#[derive(Default)]
pub struct Crashes {
    /// For each copy that has run, the hash of the document that it has said it is working on.
    current: HashMap<u32, Option<u128>>,
    /// For a document's hash, how many copies have died on it.
    counts: HashMap<u128, u32>,
}

impl Crashes {
    /// Notes that a copy has started. Says whether it takes the place of one that died.
    pub fn note_start(&mut self, copy: u32) -> bool {
        let former = self.current.insert(copy, None);
        if let Some(Some(document)) = former {
            *self.counts.entry(document).or_default() += 1;
        }
        former.is_some()
    }

    /// Notes what a copy works on now. Says how many copies have died on that document.
    pub fn begin(&mut self, copy: u32, document: Option<u128>) -> u32 {
        self.current.insert(copy, document);
        document.and_then(|document| self.counts.get(&document)).copied().unwrap_or(0)
    }
}
