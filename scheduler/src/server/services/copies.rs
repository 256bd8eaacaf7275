//! Which members of a service job should be at work, and when each was last heard from.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anagrammer_transfer::files::write_private;
use serde::{Deserialize, Serialize};

const FILE: &str = "copies.json";
/// Earlier versions kept the same fields in this file, among the hub's own.
const OLD_FILE: &str = "tally.json";
/// A copy that runs calls several times in this span.
const RECENTLY: Duration = Duration::from_secs(2);
/// A copy that has not called for this long loses the work that it holds.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    dropped: BTreeSet<u32>,
    /// What version 0.1.0 stored in place of `dropped`: how many of the newest members stay.
    #[serde(skip_serializing)]
    copies: Option<u32>,
}

pub struct Copies {
    file: PathBuf,
    members: u32,
    /// The members that have been scaled away. A job never loses a member, so these stay in it.
    dropped: BTreeSet<u32>,
    last_calls: BTreeMap<u32, Instant>,
}

impl Copies {
    pub fn load(folder: &Path, members: u32) -> io::Result<Copies> {
        let read = |name| serde_json::from_slice::<Stored>(&std::fs::read(folder.join(name)).ok()?).ok();
        let mut copies =
            Copies { file: folder.join(FILE), members, dropped: BTreeSet::new(), last_calls: BTreeMap::new() };
        if let Some(stored) = read(FILE) {
            copies.dropped = stored.dropped;
        } else if let Some(old) = read(OLD_FILE) {
            let oldest = 0..old.copies.map_or(0, |staying| members.saturating_sub(staying));
            copies.drop_members(old.dropped.into_iter().chain(oldest).collect())?;
        }
        Ok(copies)
    }

    /// The members that should be at work.
    pub fn wanted(&self) -> BTreeSet<u32> {
        (0..self.members).filter(|index| !self.dropped.contains(index)).collect()
    }

    pub fn set_members(&mut self, members: u32) {
        self.members = members;
    }

    /// Drops members until at most `count` are wanted, and gives those. The least useful go first: those that have
    /// never called, newest first, and then those that are silent or stuck.
    pub fn reduce_to(&mut self, count: u32, is_stuck: impl Fn(u32) -> bool) -> io::Result<Vec<u32>> {
        let mut surplus = Vec::from_iter(self.wanted());
        surplus.sort_by_cached_key(|&index| {
            let last_call = self.last_calls.get(&index).copied();
            let is_working = last_call.is_some_and(|at| at.elapsed() < RECENTLY) && !is_stuck(index);
            (is_working, last_call, Reverse(index))
        });
        surplus.truncate(surplus.len().saturating_sub(count as usize));
        self.drop_members(surplus.clone())?;
        Ok(surplus)
    }

    /// Changes nothing unless the change is on disk.
    fn drop_members(&mut self, indexes: Vec<u32>) -> io::Result<()> {
        if !indexes.is_empty() {
            let stored = Stored { dropped: self.dropped.iter().copied().chain(indexes).collect(), copies: None };
            write_private(&self.file, &serde_json::to_vec(&stored)?)?;
            self.dropped = stored.dropped;
        }
        Ok(())
    }

    pub fn note_call(&mut self, index: u32) {
        self.last_calls.insert(index, Instant::now());
    }

    /// The members that have been silent for too long by `now`. Each is given once for each silence.
    pub fn take_silent(&mut self, now: Instant) -> Vec<u32> {
        let silent = self.last_calls.extract_if(.., |_, last_call| now.duration_since(*last_call) > SILENCE_LIMIT);
        silent.map(|(index, _)| index).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_earlier_versions_scaled_away_stays_away() {
        for (old, wanted) in [(r#"{"documents":5,"copies":1}"#, 2), (r#"{"documents":5,"dropped":[0,2]}"#, 1)] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(OLD_FILE), old).unwrap();
            assert_eq!(Copies::load(folder.path(), 3).unwrap().wanted(), [wanted].into());
            // The hub writes its file anew, without those fields.
            std::fs::write(folder.path().join(OLD_FILE), "{}").unwrap();
            assert_eq!(Copies::load(folder.path(), 3).unwrap().wanted(), [wanted].into());
        }
    }

    #[test]
    fn the_least_useful_copies_go_and_a_silent_one_is_noticed_once() {
        let folder = tempfile::tempdir().unwrap();
        let mut copies = Copies::load(folder.path(), 4).unwrap();
        copies.note_call(0);
        copies.note_call(2);
        assert_eq!(copies.reduce_to(1, |index| index == 2).unwrap(), [3, 1, 2]);

        let later = Instant::now() + 2 * SILENCE_LIMIT;
        assert!(copies.take_silent(Instant::now()).is_empty());
        assert_eq!(copies.take_silent(later), [0, 2]);
        assert!(copies.take_silent(later).is_empty());
    }
}
