//! Finds the document that kills every copy that works on it.

use anagrammer_proto::job::Member;
use foldhash::HashMap;

#[derive(Default)]
pub struct Crashes {
    /// For each member that has run, the document that it has said it is working on.
    at_work: HashMap<Member, Option<u128>>,
    victims: HashMap<u128, u32>,
}

impl Crashes {
    /// Says whether this copy takes the place of one that died.
    pub fn greet(&mut self, member: Member) -> bool {
        let former = self.at_work.insert(member, None);
        former.flatten().inspect(|document| *self.victims.entry(*document).or_default() += 1);
        former.is_some()
    }

    /// Says how many copies have died on this document.
    pub fn begin(&mut self, member: Member, document: Option<u128>) -> u32 {
        self.at_work.insert(member, document);
        document.and_then(|document| self.victims.get(&document)).copied().unwrap_or(0)
    }
}
