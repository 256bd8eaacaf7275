//! Three ways to keep letter counts, on the search's inner loop: which of some words fit the letters that are left.

#![allow(clippy::restriction, reason = "a benchmark may panic")]

use std::hint::black_box;
use std::time::Instant;

const PHRASE: &[u8] = b"presidentofthestates";

fn measure<T: Copy>(name: &str, words: &[[u8; 32]], pack: impl Fn(&[u8; 32]) -> T, fits: impl Fn(&T, &T) -> bool) {
    let whole = counts(PHRASE);
    let left = Vec::from_iter(words.iter().map(|word| pack(&std::array::from_fn(|at| whole[at] - word[at]))));
    let words = Vec::from_iter(words.iter().map(&pack));
    let mut kept = Vec::new();
    let began = Instant::now();
    for letters in &left {
        kept.clear();
        kept.extend(black_box(&words).iter().filter(|word| fits(word, letters)).copied());
        black_box(&kept);
    }
    println!(
        "letter counts, {name:<34} {:.2} ns a word",
        began.elapsed().as_nanos() as f64 / (left.len() * words.len()) as f64
    );
}

fn counts(word: &[u8]) -> [u8; 32] {
    std::array::from_fn(|at| word.iter().filter(|letter| usize::from(**letter) == usize::from(b'a') + at).count() as u8)
}

fn main() {
    let list = anagrammer_dictionary::WordList::built_in();
    let whole = counts(PHRASE);
    let plain = |word: &[u8; 32], letters: &[u8; 32]| word.iter().zip(letters).all(|(needed, there)| needed <= there);
    let words = Vec::from_iter(list.words().map(|word| counts(word.as_bytes())).filter(|word| plain(word, &whole)));
    measure("letter by letter", &words, |counts| *counts, plain);
    // Without an early exit, the compiler makes vector instructions of this.
    let vector = |word: &[u8; 32], letters: &[u8; 32]| {
        word.iter().zip(letters).fold(0, |lack, (needed, there)| lack | needed.saturating_sub(*there)) == 0
    };
    measure("in vectors", &words, |counts| *counts, vector);
    let pack = |counts: &[u8; 32]| counts.iter().rev().fold(0u128, |packed, count| packed << 4 | u128::from(*count));
    let guards = pack(&[8; 32]);
    measure("packed in one number (ours)", &words, pack, |word, letters| {
        ((letters | guards) - word) & guards == guards
    });
}
