//! A pipeline's totals, its rate, and what else of it outlasts a restart.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::calls::Counts;

const RATE_SPAN: Duration = Duration::from_secs(5);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// A late report from a member's former process may cross the first ones from its next.
const SESSIONS_PER_MEMBER: usize = 3;
const FILE: &str = "tally.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub documents: u64,
    pub skipped: u64,
    pub dead_letters: u64,
    pub has_begun: bool,
    /// The members that have been scaled away.
    pub dropped: BTreeSet<u32>,
    /// What version 0.1.0 stored in place of `dropped`: how many of the newest members stay.
    #[serde(skip_serializing)]
    copies: Option<u32>,
    /// What the totals include of each member's latest sessions. A copy on another host outlives the server.
    sessions: BTreeMap<u32, VecDeque<(u64, Counts)>>,
    /// How many of the ledger's entries the totals include.
    ledger_entries: Option<u64>,
    #[serde(skip)]
    recent: VecDeque<(Instant, u64)>,
    /// Since when there are documents that the file does not count.
    #[serde(skip)]
    unsaved: Option<Instant>,
}

impl Tally {
    pub fn load(folder: &Path) -> Option<Tally> {
        serde_json::from_slice(&std::fs::read(folder.join(FILE)).ok()?).ok()
    }

    /// Brings what was loaded up to date. The ledger is written first, so after a crash it is ahead.
    pub fn catch_up(&mut self, members: u32, ledger_entries: u64) {
        if let Some(copies) = self.copies.take() {
            self.dropped.extend(0..members.saturating_sub(copies));
        }
        let counted = self.ledger_entries.replace(ledger_entries).unwrap_or(ledger_entries);
        self.documents += ledger_entries.saturating_sub(counted);
        self.unsaved = Some(Instant::now());
    }

    pub fn count_ledger_entries(&mut self, added: usize) {
        *self.ledger_entries.get_or_insert(0) += added as u64;
    }

    /// Takes all that a session has done so far, and gives the part of it that is new.
    pub fn news(&mut self, index: u32, session: u64, counts: Counts) -> Counts {
        if counts == Counts::default() {
            return counts;
        }
        let sessions = self.sessions.entry(index).or_default();
        let former = sessions.iter().position(|(known, _)| *known == session).and_then(|at| sessions.remove(at));
        let known = former.map(|(_, known)| known).unwrap_or_default();
        sessions.push_front((session, counts.max(known)));
        sessions.truncate(SESSIONS_PER_MEMBER);
        Counts {
            documents: counts.documents.saturating_sub(known.documents),
            dead_letters: counts.dead_letters.saturating_sub(known.dead_letters),
        }
    }

    /// Saving at each batch would slow the pipeline down, so a count waits for a lull or for a second.
    pub fn is_due(&self, is_lull: bool) -> bool {
        self.unsaved.is_some_and(|since| is_lull || since.elapsed() > SAVE_INTERVAL)
    }

    pub fn save(&mut self, folder: &Path) -> io::Result<()> {
        let draft = folder.join("tally.draft");
        std::fs::write(&draft, serde_json::to_vec(self)?)?;
        std::fs::rename(draft, folder.join(FILE))?;
        self.unsaved = None;
        Ok(())
    }

    /// A full disk must not stop the pipeline for the sake of its totals, so a failure only leaves a save due.
    pub fn save_or_postpone(&mut self, folder: &Path) {
        if self.save(folder).is_err() {
            self.unsaved = Some(Instant::now());
        }
    }

    pub fn count(&mut self, Counts { documents, dead_letters }: Counts) {
        self.documents += documents;
        self.dead_letters += dead_letters;
        self.unsaved = self.unsaved.or((documents > 0).then(Instant::now));
        self.recent.push_back((Instant::now(), documents));
        while self.recent.pop_front_if(|(at, _)| at.elapsed() > RATE_SPAN).is_some() {}
    }

    pub fn per_second(&self) -> f64 {
        let recent = self.recent.iter().filter(|(at, _)| at.elapsed() <= RATE_SPAN);
        let span = recent.clone().next().map_or(1.0, |(at, _)| at.elapsed().as_secs_f64().max(1.0));
        (recent.map(|(_, documents)| documents).sum::<u64>() as f64 / span * 10.0).round() / 10.0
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
            let mut tally = Tally::default();
            let mut saved = "{}".to_string();
            let mut done = [0; 3];
            let last_reports = (0..3).map(|index| (index, 0, 0));
            for (index, more, then) in steps.into_iter().chain(last_reports) {
                done[index as usize] += more;
                let news = tally.news(index, 7, Counts { documents: done[index as usize], dead_letters: 0 });
                tally.count(news);
                match then {
                    1 => saved = serde_json::to_string(&tally).unwrap(),
                    2 => tally = serde_json::from_str(&saved).unwrap(),
                    _ => {}
                }
            }
            prop_assert_eq!(tally.documents, done.iter().sum::<u64>());
        }
    }

    #[test]
    fn a_pipeline_that_version_0_1_scaled_down_keeps_its_newest_copies() {
        let mut tally: Tally = serde_json::from_str(r#"{"documents":5,"copies":1,"has_begun":true}"#).unwrap();
        tally.catch_up(3, 5);
        assert_eq!(tally.dropped, BTreeSet::from([0, 1]));
        assert_eq!(tally.documents, 5);
    }
}
