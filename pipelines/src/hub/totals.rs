//! A pipeline's totals and its rate. The totals outlast a restart, and are exact after one.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::calls::{Counts, Finished};

const RATE_SPAN: Duration = Duration::from_secs(5);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// A late report from a copy's former process may cross the first ones from its next.
const SESSIONS_PER_COPY: usize = 3;
const FILE: &str = "tally.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    documents: u64,
    skipped: u64,
    dead_letters: u64,
    /// Whether the copies have been told to begin.
    pub has_begun: bool,
    /// For each copy, its latest sessions and what the totals include of them. A copy on another host outlives the server.
    sessions: BTreeMap<u32, VecDeque<(u64, Counts)>>,
    /// How many of the ledger's entries the totals include.
    ledger_entries: Option<u64>,
    #[serde(skip)]
    file: PathBuf,
    /// When documents were added within the last [`RATE_SPAN`], and how many.
    #[serde(skip)]
    recent: VecDeque<(Instant, u64)>,
    /// Since when the file has been out of date.
    #[serde(skip)]
    unsaved: Option<Instant>,
}

impl Totals {
    pub fn load(folder: &Path) -> Totals {
        let file = folder.join(FILE);
        let stored = serde_json::from_slice(&std::fs::read(&file).unwrap_or_default());
        Totals { file, ..stored.unwrap_or_default() }
    }

    /// Brings what was loaded up to date. The ledger is written first, so after a crash it is ahead.
    pub fn catch_up(&mut self, ledger_entries: u64) {
        let counted = self.ledger_entries.replace(ledger_entries).unwrap_or(ledger_entries);
        self.documents += ledger_entries.saturating_sub(counted);
        self.unsaved = Some(Instant::now());
    }

    /// Takes all that a copy's session has done so far, and gives the part of it that is new.
    pub fn increase(&mut self, copy: u32, session: u64, counts: Counts) -> Counts {
        if counts == Counts::default() {
            return counts;
        }
        let sessions = self.sessions.entry(copy).or_default();
        let former = sessions.iter().position(|(known, _)| *known == session).and_then(|at| sessions.remove(at));
        let known = former.map(|(_, known)| known).unwrap_or_default();
        sessions.push_front((session, counts.max(known)));
        sessions.truncate(SESSIONS_PER_COPY);
        Counts {
            documents: counts.documents.saturating_sub(known.documents),
            dead_letters: counts.dead_letters.saturating_sub(known.dead_letters),
        }
    }

    /// A dead letter is saved at once, and a document with [`Self::save_if_due`].
    pub fn add(&mut self, Counts { documents, dead_letters }: Counts) {
        self.documents += documents;
        self.dead_letters += dead_letters;
        self.recent.push_back((Instant::now(), documents));
        while self.recent.pop_front_if(|(at, _)| at.elapsed() > RATE_SPAN).is_some() {}
        if dead_letters > 0 {
            self.save();
        } else if documents > 0 {
            self.unsaved.get_or_insert_with(Instant::now);
        }
    }

    /// Adds documents whose output the hub has just written.
    pub fn add_written(&mut self, written: &[&Finished]) {
        let in_ledger = written.iter().filter(|document| document.ticket.is_repeatable).count();
        *self.ledger_entries.get_or_insert(0) += in_ledger as u64;
        let dead_letters = written.iter().filter_map(|document| document.dead_letter()).count() as u64;
        self.add(Counts { documents: written.len() as u64 - dead_letters, dead_letters });
    }

    pub fn add_skipped(&mut self) {
        self.skipped += 1;
        *self.ledger_entries.get_or_insert(0) += 1;
        self.save();
    }

    pub fn mark_begun(&mut self) {
        if !self.has_begun {
            self.has_begun = true;
            self.save();
        }
    }

    /// Saving at each batch would slow the pipeline down, so a count waits for a lull or for a second.
    pub fn save_if_due(&mut self, is_lull: bool) {
        if self.unsaved.is_some_and(|since| is_lull || since.elapsed() > SAVE_INTERVAL) {
            self.save();
        }
    }

    /// A full disk must not stop the pipeline for the sake of its totals, so a failure only leaves a save due.
    pub fn save(&mut self) {
        self.unsaved = self.write().is_err().then(Instant::now);
    }

    fn write(&self) -> io::Result<()> {
        let draft = self.file.with_extension("draft");
        std::fs::write(&draft, serde_json::to_vec(self)?)?;
        std::fs::rename(draft, &self.file)
    }

    /// The part of a pipeline's status that comes from its totals.
    pub fn status(&self) -> Status {
        let recent = Vec::from_iter(self.recent.iter().filter(|(at, _)| at.elapsed() <= RATE_SPAN));
        let seconds = recent.first().map_or(1.0, |(at, _)| at.elapsed().as_secs_f64().max(1.0));
        let rate = recent.iter().map(|(_, documents)| documents).sum::<u64>() as f64 / seconds;
        Status {
            documents: self.documents,
            documents_per_second: (rate * 10.0).round() / 10.0,
            skipped: self.skipped,
            dead_letters: self.dead_letters,
            ..Status::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        /// Each step is a member's report of some more documents, and then a save or a crash.
        #[test]
        fn totals_are_exact_whenever_the_server_restarts(steps in prop::collection::vec((0..3u32, 0..9u64, 0..3), 0..30)) {
            let mut totals = Totals::default();
            let mut saved = "{}".to_string();
            let mut done = [0; 3];
            let last_reports = (0..3).map(|index| (index, 0, 0));
            for (index, more, then) in steps.into_iter().chain(last_reports) {
                done[index as usize] += more;
                let increase = totals.increase(index, 7, Counts { documents: done[index as usize], dead_letters: 0 });
                totals.add(increase);
                match then {
                    1 => saved = serde_json::to_string(&totals).unwrap(),
                    2 => totals = serde_json::from_str(&saved).unwrap(),
                    _ => {}
                }
            }
            prop_assert_eq!(totals.documents, done.iter().sum::<u64>());
        }
    }
}
