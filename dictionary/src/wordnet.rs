//! Reads WordNet's database files in place. The manual pages wndb(5) and cntlist(5) give their format.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use crate::Error;
use crate::inflection::Part;
use crate::sorted_table::{first_line, row, rows};

/// Where Debian, Fedora, Homebrew and WordNet's own installer put the files.
const USUAL_FOLDERS: [&str; 5] = [
    "/usr/share/wordnet",
    "/usr/share/wordnet-3.0/dict",
    "/opt/homebrew/opt/wordnet/dict",
    "/usr/local/opt/wordnet/dict",
    "/usr/local/WordNet-3.0/dict",
];

/// An installed copy of WordNet, mapped into memory.
pub struct WordNet {
    parts: Vec<PartFiles>,
    /// How often each sense was met in a tagged corpus.
    counts: Mmap,
}

struct PartFiles {
    index: Mmap,
    data: Mmap,
    /// Each irregular form with its bases. Every word is looked up here, and the file is small.
    irregular: HashMap<String, String>,
}

struct Sense<'a> {
    lemma: String,
    part: Part,
    gloss: &'a str,
    /// False for names and acronyms, which the index spells in lower case too.
    common: bool,
    count: u32,
}

impl WordNet {
    /// The folder in `WNSEARCHDIR`, or else the first usual one that has the files.
    pub fn locate() -> Option<PathBuf> {
        let named = std::env::var_os("WNSEARCHDIR").map(PathBuf::from);
        let folders = named.map_or_else(|| USUAL_FOLDERS.map(PathBuf::from).to_vec(), |folder| vec![folder]);
        folders.into_iter().find(|folder| folder.join("index.noun").exists())
    }

    /// Opens the database files in this folder.
    pub fn open(folder: &Path) -> Result<WordNet, Error> {
        let map = |name: String| {
            let path = folder.join(name);
            // SAFETY: package managers replace these files whole; nothing writes into them.
            File::open(&path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(Error::reading(&path))
        };
        let part = |name| {
            let index = map(format!("index.{name}"))?;
            let data = map(format!("data.{name}"))?;
            let exceptions = map(format!("{name}.exc"))?;
            let exceptions = String::from_utf8_lossy(&exceptions);
            let pairs = exceptions.lines().rev().filter_map(|line| line.trim_end().split_once(' '));
            let irregular = pairs.map(|(form, bases)| (form.into(), bases.into())).collect();
            Ok(PartFiles { index, data, irregular })
        };
        let parts = ["noun", "verb", "adj", "adv"].into_iter().map(part).collect::<Result<_, Error>>()?;
        Ok(WordNet { parts, counts: map("cntlist.rev".into())? })
    }

    /// The commonest sense of the word, or of the word that it is a form of.
    pub fn define(&self, word: &str) -> Option<String> {
        let word = &word.replace(' ', "_");
        let own: Vec<_> = Part::ALL.into_iter().filter_map(|part| self.first_sense(word, part)).collect();
        // A word in use in its own right, like "evening", is not taken for a regular form of another.
        let established = own.iter().any(|sense| sense.common && sense.count > 0);
        let mut senses = own;
        for part in Part::ALL {
            match self.parts[part as usize].irregular.get(word) {
                Some(bases) => senses.extend(bases.split(' ').filter_map(|base| self.first_sense(base, part))),
                None if established => {}
                None => senses.extend(part.bases(word).find_map(|base| self.first_sense(&base, part))),
            }
        }
        let best = senses.into_iter().rev().max_by_key(|sense| (sense.common, sense.count))?;
        let base = if best.lemma == *word { String::new() } else { best.lemma.replace('_', " ") + " " };
        Some(format!("{base}({}) {}", best.part.abbreviation(), best.gloss))
    }

    fn first_sense(&self, lemma: &str, part: Part) -> Option<Sense<'_>> {
        let files = &self.parts[part as usize];
        // The row ends with how many senses the corpus has, then all senses' offsets, commonest first.
        let entry = row(&files.index, lemma)?;
        let offsets = entry.split(' ').filter(|field| is_offset(field));
        let in_corpus = entry.rsplit(' ').find(|field| !is_offset(field)) != Some("0");
        let synsets = offsets.filter_map(|at| first_line(files.data.get(at.parse().ok()?..)?)?.split_once('|'));
        let spells_lemma = |head: &str| head.split([' ', '(']).take_while(|f| !is_offset(f)).any(|f| f == lemma);
        let is_common = |head: &str| head.split_once(' ').is_some_and(|(_, members)| spells_lemma(members));
        let mut numbered = (1..).zip(synsets).peekable();
        let first = *numbered.peek()?;
        let found = numbered.find(|(_, (head, _))| is_common(head));
        let common = found.is_some();
        let (number, (_, text)) = found.unwrap_or(first);
        // Examples follow the definition, in quotes.
        let gloss =
            text.split('"').next().filter(|gloss| gloss.ends_with("; ") || gloss.ends_with(": ")).unwrap_or(text);
        let gloss = gloss.trim_matches([' ', ';', ':', '\r']);
        let count = if in_corpus { self.count(lemma, part, number) } else { 0 };
        Some(Sense { lemma: lemma.into(), part, gloss, common, count })
    }

    fn count(&self, lemma: &str, part: Part, sense_number: u32) -> u32 {
        let types = ["1", "2", "35", "4"][part as usize];
        let count = |row: &str| {
            let (rest, count) = row.rsplit_once(' ')?;
            let wanted = types.contains(row.get(..1)?) && rest.rsplit_once(' ')?.1.parse() == Ok(sense_number);
            count.parse().ok().filter(|_| wanted)
        };
        rows(&self.counts, &[lemma, "%"].concat()).find_map(count).unwrap_or(0)
    }
}

fn is_offset(field: &str) -> bool {
    field.len() == 8 && field.bytes().all(|byte| byte.is_ascii_digit())
}
