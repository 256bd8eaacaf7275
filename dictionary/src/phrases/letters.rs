//! How often each letter occurs, packed into one number.
//!
//! Each letter has a field just wide enough, with a guard bit above it. One subtraction then takes a word from a
//! phrase, and the guards tell whether it fitted. `bench/letters.rs` measures this against arrays and vectors.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

pub type Counts = u128;

/// The letters that count in an anagram: in lower case, without accents, digits, punctuation or spaces.
pub fn letters_of(text: &str) -> impl Iterator<Item = char> {
    let bare = text.nfd().filter(|c| c.is_alphabetic() && !('\u{300}'..'\u{370}').contains(c));
    bare.flat_map(char::to_lowercase).map(crate::index::fold)
}

/// The layout of [`Counts`] for one phrase's letters.
pub struct Alphabet {
    /// The lowest bit of each letter's field.
    units: BTreeMap<char, Counts>,
    ascii_units: [Counts; 128],
    /// For each bit, the number of its field.
    fields: [u8; Counts::BITS as usize + 1],
    /// All the guard bits.
    guards: Counts,
    /// The whole phrase.
    pub all: Counts,
    /// How many letters the phrase has.
    pub length: u32,
}

impl Alphabet {
    /// The letters that are least `common` get the lowest fields.
    pub fn new(letters: &str, common: impl Fn(char) -> usize) -> Result<Alphabet, String> {
        let mut tally = BTreeMap::<char, u32>::new();
        letters.chars().for_each(|letter| *tally.entry(letter).or_default() += 1);
        let mut tally = Vec::from_iter(tally);
        tally.sort_by_key(|(letter, _)| common(*letter));
        let mut alphabet = Alphabet {
            units: BTreeMap::new(),
            ascii_units: [0; 128],
            fields: [u8::MAX; _],
            guards: 0,
            all: 0,
            length: 0,
        };
        let mut bit = 0;
        for (field, (letter, count)) in tally.into_iter().enumerate() {
            let guard = bit + count.ilog2() + 1;
            if guard >= Counts::BITS {
                return Err("the phrase is too long; any of 64 letters will do, and most of 200".into());
            }
            alphabet.units.insert(letter, 1 << bit);
            if letter.is_ascii() {
                alphabet.ascii_units[letter as usize] = 1 << bit;
            }
            alphabet.fields[bit as usize..=guard as usize].fill(field as u8);
            alphabet.guards |= 1 << guard;
            alphabet.all |= Counts::from(count) << bit;
            alphabet.length += count;
            bit = guard + 1;
        }
        Ok(alphabet)
    }

    /// A word's counts and length, if the phrase has its letters.
    pub fn count(&self, word: &str) -> Option<(Counts, u32)> {
        let add = |(counts, length): (Counts, u32), unit: Counts| {
            (unit != 0 && self.fits(unit, self.all - counts)).then(|| (counts + unit, length + 1))
        };
        if word.is_ascii() {
            let letters = word.bytes().filter(u8::is_ascii_alphabetic);
            return letters.map(|byte| self.ascii_units[usize::from(byte)]).try_fold((0, 0), add);
        }
        letters_of(word).map(|letter| self.units.get(&letter).copied().unwrap_or(0)).try_fold((0, 0), add)
    }

    /// Whether the phrase has each letter at least as often as the word.
    pub fn fits(&self, word: Counts, phrase: Counts) -> bool {
        ((phrase | self.guards) - word) & self.guards == self.guards
    }

    /// The field of the least common letter that these counts have.
    pub fn rarest(&self, counts: Counts) -> u8 {
        self.fields[counts.trailing_zeros() as usize]
    }
}
