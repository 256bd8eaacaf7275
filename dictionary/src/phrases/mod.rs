//! Anagrams of several words.
//!
//! Words with the same letters form a class, and the search is over classes. Each step takes a class that has the
//! rarest letter still left, and classes come in rising order along a path, so each combination is met once.

mod letters;
mod printer;
mod search;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

pub use self::letters::letters_of;
use self::letters::{Alphabet, Counts};
pub use self::printer::Printer;
pub use self::search::{Branch, Harvest};
use crate::WordList;

/// One phrase's letters, with the classes of words that can be made from them.
///
/// The same list, letters and minimum give the same class numbers on every host.
pub struct Puzzle {
    alphabet: Alphabet,
    /// By rarest letter, and then longest first.
    classes: Vec<Class>,
    by_counts: FxHashMap<Counts, u32>,
    max_words: u32,
    /// One for each thread that has searched.
    memos: Mutex<Vec<search::Memo>>,
}

/// Words that have the same letters.
struct Class {
    counts: Counts,
    length: u32,
    words: Vec<String>,
}

impl Puzzle {
    /// Prepares a search for anagrams of `letters`, which are as [`letters_of`] gives them. Fails if there are too
    /// many.
    pub fn new(list: &WordList, letters: &str, min_length: u32, max_words: Option<u32>) -> Result<Puzzle, String> {
        let any_order = Alphabet::new(letters, |_| 0)?;
        let fitting = Vec::from_iter(
            list.words().filter(|word| any_order.count(word).is_some_and(|(_, length)| length >= min_length.max(1))),
        );
        let mut uses = FxHashMap::<char, usize>::default();
        fitting.iter().flat_map(|word| letters_of(word)).for_each(|letter| *uses.entry(letter).or_default() += 1);
        let alphabet = Alphabet::new(letters, |letter| uses.get(&letter).copied().unwrap_or(0))?;
        let mut grouped = BTreeMap::<_, Vec<String>>::new();
        for (word, (counts, length)) in fitting.into_iter().filter_map(|word| Some((word, alphabet.count(word)?))) {
            grouped.entry((counts, length)).or_default().push(word.into());
        }
        let mut classes =
            Vec::from_iter(grouped.into_iter().map(|((counts, length), words)| Class { counts, length, words }));
        let rank = |class: &Class| (alphabet.rarest(class.counts), Reverse(class.length));
        classes.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.words.cmp(&b.words)));
        if classes.len() > printer::MAX_CLASSES {
            return Err(format!("the letters make more than {} different words", printer::MAX_CLASSES));
        }
        let by_counts = classes.iter().map(|class| class.counts).zip(0..).collect();
        Ok(Puzzle { alphabet, classes, by_counts, max_words: max_words.unwrap_or(u32::MAX), memos: Mutex::default() })
    }
}
