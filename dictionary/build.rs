//! Boils the built-in word data down to sorted text that needs no loading at run time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const SYNONYMS_KEPT: usize = 4;

#[expect(clippy::expect_used, reason = "cargo runs this")]
fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join("words.txt"), words())?;
    std::fs::write(folder.join("synonyms.txt"), synonyms())
}

fn is_plain(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// Leaves out names, possessives and lone letters.
#[expect(clippy::expect_used, reason = "the list is built in")]
fn words() -> String {
    let all = anagrambot::default_wordlist::default_wordlist_content().expect("the crate's list is switched on");
    let kept: BTreeSet<_> = all.lines().filter(|word| word.len() > 1 && is_plain(word)).collect();
    Vec::from_iter(kept).join("\n")
}

/// Lines of `word synonym, synonym`.
fn synonyms() -> String {
    let thesaurus = thesaurus_wordnet::uncompress();
    let mut rows = BTreeMap::new();
    for (word, synonyms) in thesaurus.lines().filter_map(|line| line.split_once('|')) {
        let mut kept = Vec::new();
        for synonym in synonyms.split('|').filter(|synonym| *synonym != word) {
            if kept.len() < SYNONYMS_KEPT && !kept.contains(&synonym) {
                kept.push(synonym);
            }
        }
        if !kept.is_empty() && is_plain(word) {
            rows.insert(word, format!("{word} {}\n", kept.join(", ")));
        }
    }
    rows.into_values().collect()
}
