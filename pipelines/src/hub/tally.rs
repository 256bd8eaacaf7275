//! A pipeline's totals, its rate, and what else of it outlasts a restart.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

const RATE_SPAN: Duration = Duration::from_secs(5);
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const FILE: &str = "tally.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub documents: u64,
    pub skipped: u64,
    pub dead_letters: u64,
    /// How many copies there should be, once that has been changed.
    pub copies: Option<u32>,
    pub has_begun: bool,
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

    /// Saving at each batch would slow the pipeline down, so a count waits for a lull or for a second.
    pub fn is_due(&self, is_lull: bool) -> bool {
        self.unsaved.is_some_and(|since| is_lull || since.elapsed() > SAVE_INTERVAL)
    }

    pub fn save(&mut self, folder: &Path) -> io::Result<()> {
        self.unsaved = None;
        let draft = folder.join("tally.draft");
        std::fs::write(&draft, serde_json::to_vec(self)?)?;
        std::fs::rename(draft, folder.join(FILE))
    }

    pub fn count(&mut self, documents: u64) {
        self.documents += documents;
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
