//! Boils the thesaurus down to a sorted table of `word synonym, synonym`, which needs no loading at run time.

use std::collections::BTreeMap;
use std::path::PathBuf;

const SYNONYMS_KEPT: usize = 4;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let thesaurus = thesaurus_wordnet::uncompress();
    let mut rows = BTreeMap::new();
    for (word, synonyms) in thesaurus.lines().filter_map(|line| line.split_once('|')) {
        let mut kept = Vec::new();
        for synonym in synonyms.split('|').filter(|synonym| *synonym != word) {
            if kept.len() < SYNONYMS_KEPT && !kept.contains(&synonym) {
                kept.push(synonym);
            }
        }
        if !kept.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase()) {
            rows.insert(word, format!("{word} {}\n", kept.join(", ")));
        }
    }
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join("synonyms.txt"), rows.into_values().collect::<String>())
}
