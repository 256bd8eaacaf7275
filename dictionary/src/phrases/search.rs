//! Searches one branch for a few milliseconds, and hands back what is left of it as smaller branches.

use std::ops::Range;
use std::sync::PoisonError;

use rustc_hash::FxHashMap;

use super::Puzzle;
use super::letters::Counts;
use super::printer::{self, BACK, DONE};

/// How much one search may do, in steps of about a nanosecond.
const BUDGET: u64 = 4_000_000;
const NODE_COST: u64 = 40;
const FIND_COST: u64 = 100;
/// A branch with fewer letters than this is finished, as it is not worth a job.
const SMALLEST_BRANCH: u32 = 9;
const PIECES: usize = 4;
/// A subtree that took less than this is quicker to search again than to remember.
const WORTH_REMEMBERING: u64 = 150;
const MEMO_ENTRIES: usize = 400_000;

/// How many anagrams some letters have, with so many words at most.
pub type Memo = FxHashMap<(Counts, u32), u128>;

/// The anagrams that start with the classes in `path` but its last, and go on with a class from that last one
/// up to `end`. Sorting branches by path puts them in the order of the output.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// Class numbers.
    pub path: Vec<u32>,
    /// The first class that does not belong to it, at the last place of the path.
    pub end: u32,
}

/// What one search of a branch gives.
#[derive(Default)]
pub struct Harvest {
    /// The anagrams, encoded for a [`super::Printer`]. Empty when only counting.
    pub found: String,
    /// How many anagrams it found.
    pub count: u128,
    /// The parts of the branch that are still to be searched.
    pub rest: Vec<Branch>,
}

#[derive(Clone, Copy)]
struct Candidate {
    counts: Counts,
    class: u32,
    length: u32,
}

/// What is left of the phrase at some point of the search.
#[derive(Clone, Copy)]
struct Node {
    letters: Counts,
    length: u32,
    /// How many more words may be taken.
    words: u32,
}

struct Search<'a> {
    puzzle: &'a Puzzle,
    counts_only: bool,
    memo: Memo,
    /// Each level's candidates, one after another.
    stack: Vec<Candidate>,
    path: Vec<u32>,
    spent: u64,
    harvest: Harvest,
}

impl Branch {
    /// The branch that holds every anagram.
    pub fn whole() -> Branch {
        Branch { path: vec![0], end: u32::MAX }
    }
}

impl Node {
    fn without(self, Candidate { counts, length, .. }: Candidate) -> Node {
        Node { letters: self.letters - counts, length: self.length - length, words: self.words - 1 }
    }
}

/// In how many ways `times` words can be picked from so many, with repeats and without order.
fn combinations(words: usize, times: usize) -> u128 {
    (1..=times as u128).fold(1, |ways, time| ways * (words as u128 + time - 1) / time)
}

impl Puzzle {
    fn candidate(&self, class: u32) -> Candidate {
        Candidate { counts: self.classes[class as usize].counts, class, length: self.classes[class as usize].length }
    }

    /// Searches the branch until it is done or its time is up.
    pub fn search(&self, branch: &Branch, counts_only: bool) -> Harvest {
        let Some((&first, taken)) = branch.path.split_last() else { return Harvest::default() };
        let whole = Node { letters: self.alphabet.all, length: self.alphabet.length, words: self.max_words };
        let node = taken.iter().fold(whole, |node, class| node.without(self.candidate(*class)));
        let stack = (first..self.classes.len() as u32)
            .map(|class| self.candidate(class))
            .filter(|word| self.alphabet.fits(word.counts, node.letters));
        let memo = self.memos.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        let mut search = Search {
            puzzle: self,
            counts_only,
            memo,
            stack: stack.collect(),
            path: taken.into(),
            spent: 0,
            harvest: Harvest::default(),
        };
        search.harvest.found.extend(taken.iter().filter(|_| !counts_only).map(|class| printer::mark(*class)));
        let below = search.try_candidates(node, 0..search.stack.len(), branch.end);
        let ways =
            taken.chunk_by(|a, b| a == b).map(|run| combinations(self.classes[run[0] as usize].words.len(), run.len()));
        let Search { memo, harvest, .. } = search;
        self.memos.lock().unwrap_or_else(PoisonError::into_inner).push(memo);
        Harvest { count: ways.fold(below, u128::saturating_mul), ..harvest }
    }
}

impl Search<'_> {
    fn found(&mut self) -> u128 {
        if !self.counts_only {
            self.harvest.found.push(DONE);
            self.spent += FIND_COST;
        }
        1
    }

    fn is_cut_short(&self) -> bool {
        !self.harvest.rest.is_empty()
    }

    /// Tries each candidate that has the rarest letter, up to the class `end`.
    fn try_candidates(&mut self, node: Node, candidates: Range<usize>, end: u32) -> u128 {
        let alphabet = &self.puzzle.alphabet;
        let is_next =
            |word: &Candidate| word.class < end && alphabet.rarest(word.counts) == alphabet.rarest(node.letters);
        let choices = if node.words == 0 { 0 } else { self.stack[candidates.clone()].partition_point(is_next) };
        let last = candidates.start + choices;
        let mut count = 0u128;
        for at in candidates.start..last {
            if self.is_cut_short() || (self.spent > BUDGET && node.length >= SMALLEST_BRANCH && at > candidates.start) {
                self.defer(at..last);
                break;
            }
            count = count.saturating_add(self.take(node, self.stack[at], at + 1..candidates.end, 1));
        }
        count
    }

    fn defer(&mut self, choices: Range<usize>) {
        let pieces = self.stack[choices.clone()].chunks(choices.len().div_ceil(PIECES));
        let branch = |piece: &[Candidate]| Branch {
            path: [&self.path[..], &[piece[0].class]].concat(),
            end: piece[piece.len() - 1].class + 1,
        };
        self.harvest.rest.extend(pieces.map(branch));
    }

    /// Takes the word for the `times`-th time, then more of it if that fits, and then only `later` ones.
    fn take(&mut self, parent: Node, word: Candidate, later: Range<usize>, times: usize) -> u128 {
        let puzzle = self.puzzle;
        let node = parent.without(word);
        let written = self.harvest.found.len();
        self.path.push(word.class);
        self.harvest.found.extend((!self.counts_only).then(|| printer::mark(word.class)));
        let again = node.words > 0 && puzzle.alphabet.fits(word.counts, node.letters);
        let with_more = if again { self.take(node, word, later.clone(), times + 1) } else { 0 };
        let below = match node.length {
            0 => self.found(),
            _ if self.is_cut_short() => {
                self.harvest.rest.push(Branch { path: [&self.path[..], &[word.class + 1]].concat(), end: u32::MAX });
                0
            }
            _ => self.descend(node, word, later),
        };
        self.path.pop();
        let ways = combinations(puzzle.classes[word.class as usize].words.len(), times);
        let count = with_more.saturating_add(below.saturating_mul(ways));
        if count == 0 || self.counts_only {
            self.harvest.found.truncate(written)
        } else {
            self.harvest.found.push(BACK)
        }
        count
    }

    /// Counts the anagrams of what is left after `last`, from the `later` candidates that still fit.
    fn descend(&mut self, node: Node, last: Candidate, later: Range<usize>) -> u128 {
        let puzzle = self.puzzle;
        let alphabet = &puzzle.alphabet;
        let began = self.spent;
        self.spent += NODE_COST;
        if node.words <= 1 {
            let only = puzzle.by_counts.get(&node.letters).filter(|class| node.words == 1 && **class > last.class);
            return only.map_or(0, |class| self.take(node, puzzle.candidate(*class), 0..0, 1));
        }
        // Once the last word's rarest letter is used up, the way here no longer matters.
        let key = (alphabet.rarest(node.letters) != alphabet.rarest(last.counts))
            .then_some((node.letters, node.words.min(node.length)));
        if let Some(&known) = key.and_then(|key| self.memo.get(&key)).filter(|known| self.counts_only || **known == 0) {
            return known;
        }
        let start = self.stack.len();
        let mut longest = 0;
        self.spent += 2 * later.len() as u64;
        for at in later {
            let word = self.stack[at];
            if alphabet.fits(word.counts, node.letters) {
                self.stack.push(word);
                longest = longest.max(word.length);
            }
        }
        let count = if longest.saturating_mul(node.words) < node.length {
            0
        } else {
            self.try_candidates(node, start..self.stack.len(), u32::MAX)
        };
        self.stack.truncate(start);
        let is_complete = !self.is_cut_short() && (self.counts_only || count == 0);
        if let Some(key) = key.filter(|_| is_complete && self.spent - began > WORTH_REMEMBERING) {
            if self.memo.len() >= MEMO_ENTRIES {
                self.memo.clear();
            }
            self.memo.insert(key, count);
        }
        count
    }
}
