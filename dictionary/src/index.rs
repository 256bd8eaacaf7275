//! Finds words by their letters.
//!
//! A word's key is the sum of a hash of each letter. So order does not matter, and adding or removing a
//! letter is one addition. Keys can collide, so every match is checked against the letters themselves.

use std::collections::BTreeSet;

use crate::WordList;

/// Looking up one key costs about as much as scanning this many masks.
const MASKS_PER_LOOKUP: usize = 16;

/// A word list, indexed by its words' letters.
pub struct AnagramIndex {
    list: WordList,
    /// In the list's order, so sorting word numbers sorts words.
    entries: Vec<Entry>,
    /// A hash table chained through `entries`. It builds several times faster than a general one, which is
    /// most of what a small crawl costs.
    buckets: Vec<u32>,
    /// The key of each letter that the list uses.
    alphabet: Vec<u64>,
}

struct Entry {
    /// Where the word starts in the list's text.
    start: u32,
    /// One bit for each of the word's letters, folded into 32.
    mask: u32,
    /// The key's high half. Its low bits choose the bucket.
    tag: u32,
    /// The previous entry in the same bucket. A number past the end stands for none.
    previous: u32,
}

impl AnagramIndex {
    /// Indexes the list.
    pub fn new(list: WordList) -> AnagramIndex {
        let count = memchr::memchr_iter(b'\n', list.text().as_bytes()).count() + 1;
        let mut entries = Vec::with_capacity(count);
        let mut buckets = vec![u32::MAX; (2 * count).next_power_of_two()];
        let mut used = vec![false; char::MAX as usize + 1];
        let mut alphabet = Vec::new();
        let mut start = 0;
        let mut key = 0u64;
        let mut mask = 0;
        for (at, letter) in list.text().char_indices().chain([(list.text().len(), '\n')]) {
            if letter == '\n' {
                let bucket = key as usize & (buckets.len() - 1);
                let previous = std::mem::replace(&mut buckets[bucket], entries.len() as u32);
                entries.push(Entry { start, mask, tag: (key >> 32) as u32, previous });
                start = at as u32 + 1;
                key = 0;
                mask = 0;
                continue;
            }
            let letter = fold(letter);
            key = key.wrapping_add(letter_key(letter));
            mask |= letter_bit(letter);
            if !std::mem::replace(&mut used[letter as usize], true) {
                alphabet.push(letter_key(letter));
            }
        }
        AnagramIndex { list, entries, buckets, alphabet }
    }

    /// The list that it was made from.
    pub fn list(&self) -> &WordList {
        &self.list
    }

    /// Words with the same letters. Like the other searches, it answers in alphabetical order.
    pub fn exact(&self, word: &str) -> Vec<&str> {
        self.confirm(self.with_keys([key(word)]), word, |missing, extra| missing + extra == 0)
    }

    /// Words with the same letters, or with one added or removed.
    pub fn step(&self, word: &str) -> Vec<&str> {
        let key = key(word);
        let longer = self.alphabet.iter().map(|letter| key.wrapping_add(*letter));
        let shorter = letters(word).map(|letter| key.wrapping_sub(letter_key(letter)));
        self.confirm(self.with_keys(longer.chain(shorter).chain([key])), word, |missing, extra| missing + extra <= 1)
    }

    /// Words made from some or all of the letters.
    pub fn within(&self, word: &str) -> Vec<&str> {
        let candidates = match keys_of_subsets(word, self.entries.len() / MASKS_PER_LOOKUP) {
            Some(keys) => self.with_keys(keys),
            None => {
                let foreign = !mask(word);
                (0..).zip(&self.entries).filter(|(_, entry)| entry.mask & foreign == 0).map(|(n, _)| n).collect()
            }
        };
        self.confirm(candidates, word, |_, extra| extra == 0)
    }

    fn word(&self, number: usize) -> &str {
        let text = self.list.text();
        let end = self.entries.get(number + 1).map_or(text.len(), |next| next.start as usize - 1);
        &text[self.entries[number].start as usize..end]
    }

    fn with_keys(&self, keys: impl IntoIterator<Item = u64>) -> Vec<u32> {
        let mut numbers = Vec::new();
        for key in keys {
            let mut number = self.buckets[key as usize & (self.buckets.len() - 1)];
            while let Some(entry) = self.entries.get(number as usize) {
                numbers.extend((entry.tag == (key >> 32) as u32).then_some(number));
                number = entry.previous;
            }
        }
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Keeps the candidates that `related` accepts, given how many of the word's letters they lack and add.
    fn confirm(&self, candidates: Vec<u32>, word: &str, related: impl Fn(usize, usize) -> bool) -> Vec<&str> {
        let own: Vec<char> = letters(word).collect();
        let mut unused = Vec::new();
        let words = candidates.into_iter().map(|number| self.word(number as usize));
        words
            .filter(|candidate| {
                unused.clone_from(&own);
                let mut take = |letter| unused.iter().position(|c| *c == letter).map(|at| unused.swap_remove(at));
                let extra = letters(candidate).filter(|letter| take(*letter).is_none()).count();
                related(unused.len(), extra)
            })
            .collect()
    }
}

/// Greek writes one letter in two ways, by its place in the word.
pub(crate) fn fold(letter: char) -> char {
    if letter == 'ς' { 'σ' } else { letter }
}

fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().map(fold)
}

fn letter_bit(letter: char) -> u32 {
    1 << (letter as u32 % 32)
}

fn letter_key(letter: char) -> u64 {
    let spread = u64::from(letter).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ (spread >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(29)
}

fn key(word: &str) -> u64 {
    letters(word).map(letter_key).fold(0, u64::wrapping_add)
}

fn mask(word: &str) -> u32 {
    letters(word).fold(0, |mask, letter| mask | letter_bit(letter))
}

/// The key of every choice of the word's letters, unless there are more than `limit`.
fn keys_of_subsets(word: &str, limit: usize) -> Option<Vec<u64>> {
    let mut keys = vec![0u64];
    for letter in letters(word).collect::<BTreeSet<_>>() {
        let longer = keys.len() * letters(word).filter(|other| *other == letter).count();
        if keys.len() + longer > limit {
            return None;
        }
        for at in 0..longer {
            keys.push(keys[at].wrapping_add(letter_key(letter)));
        }
    }
    Some(keys)
}
