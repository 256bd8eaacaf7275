//! The word list and the definitions that the crawl and the phrase search work from.

use std::fmt::Write as _;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anagrammer_dictionary::{Definitions, WordList, WordNet};
use anagrammer_kinds::Job;
use anagrammer_spec::location::Location;
use anagrammer_transfer::files::write_private;
use anagrammer_unix::say;
use anyhow::Context;

use crate::ServerBackend;

/// In a driver's folder: the job's word list.
const KEPT_LIST: &str = "words.txt";

/// A word list, and whether executors have it already.
pub struct Words {
    /// The words.
    pub list: WordList,
    is_built_in: bool,
}

impl Words {
    /// Reads a user's list. Without one, gives the built-in English.
    pub fn read(file: Option<&Path>) -> anyhow::Result<Words> {
        let list = match file {
            Some(file) => WordList::read(file)?,
            None => WordList::built_in(),
        };
        Ok(Words { list, is_built_in: file.is_none() })
    }

    /// The same for a list that a job names. It is read once, so that after a restart the job goes on with the same.
    pub(crate) fn fetch(location: Option<&Location>, job: &Job, backend: &ServerBackend) -> anyhow::Result<Words> {
        let Some(location) = location else { return Words::read(None) };
        let kept = backend.folder.join(KEPT_LIST);
        if kept.exists() {
            return Ok(Words { list: WordList::from_normalized(std::fs::read_to_string(kept)?), is_built_in: false });
        }
        let words = Words::read(Some(&job.fetch(location)?))?;
        write_private(&kept, words.list.text().as_bytes())?;
        Ok(words)
    }

    /// What finders on other hosts must be sent, if anything.
    pub fn for_finders(&self) -> Option<&[u8]> {
        (!self.is_built_in).then(|| self.list.text().as_bytes())
    }

    /// What definers on other hosts must be sent, if anything. It covers the list and the seed.
    pub fn for_definers(&self, definitions: &Definitions, seed: &str) -> Option<Vec<u8>> {
        let has_wordnet = matches!(definitions, Definitions::WordNet(_));
        has_wordnet.then(|| definitions.glossary(self.list.words().chain([seed])))
    }

    /// Hands the list to a server's finders, and gives its name for their spec.
    pub(crate) fn share(&self, backend: &ServerBackend) -> std::io::Result<Option<String>> {
        self.for_finders().map(|list| backend.share(list)).transpose()
    }

    /// [`Self::for_definers`], kept in the host's cache, as it takes longer to make than most crawls take.
    pub(crate) fn cached_glossary(&self, wordnet: &Path, seed: &str, job: &Job) -> anyhow::Result<Option<Vec<u8>>> {
        let cached = job.cache.folder()?.join(format!("{}.glossary", self.glossary_key(wordnet, seed)?));
        if let Ok(glossary) = std::fs::read(&cached) {
            return Ok(Some(glossary));
        }
        let glossary = self.for_definers(&definitions(Some(wordnet.into()))?, seed);
        // A cache that cannot take it is no reason to fail.
        _ = glossary.as_deref().map(|glossary| write_private(&cached, glossary));
        Ok(glossary)
    }

    /// A hash of all that a glossary depends on: the words, WordNet's files and this program.
    fn glossary_key(&self, wordnet: &Path, seed: &str) -> anyhow::Result<blake3::Hash> {
        let mut key = String::from(self.list.text());
        if !self.list.words().any(|word| word == seed) {
            write!(key, "\n{seed}")?;
        }
        let mut files = anagrammer_transfer::tree::files_in(wordnet)?;
        files.insert(String::new(), "/proc/self/exe".into());
        for (name, file) in files {
            let file = file.metadata()?;
            write!(key, "\n{name} {} {} {} {}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())?;
        }
        Ok(blake3::hash(key.as_bytes()))
    }
}

/// WordNet, from this folder or else from where it is usually installed. Without it, the built-in synonyms.
pub fn definitions(folder: Option<PathBuf>) -> anyhow::Result<Definitions> {
    let Some(folder) = folder.or_else(WordNet::locate) else {
        hint_at_wordnet();
        return Ok(Definitions::Synonyms);
    };
    Ok(Definitions::WordNet(WordNet::open(&folder).context("WordNet is incomplete")?))
}

pub(crate) fn hint_at_wordnet() {
    say!(
        "hint: WordNet was not found, so words get synonyms in place of definitions. \
         Install it with `apt install wordnet-base` or `brew install wordnet`, or pass --wordnet DIR."
    );
}

/// The file of affixes that must travel with a word list, if it has one.
pub(crate) fn affixes_of(words: Option<&Location>) -> Vec<PathBuf> {
    match words {
        Some(Location::Path(list)) => Vec::from_iter(WordList::affix_file(list)),
        _ => Vec::new(),
    }
}
