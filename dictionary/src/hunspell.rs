//! Spells out a Hunspell dictionary: the stems of a `.dic`, with the prefixes and suffixes of its `.aff`.
//!
//! Compounds are left out, as there is no end to them. The format is described in hunspell(5).

use std::collections::HashMap;

use encoding_rs::{Encoding, UTF_8};

/// One or two characters, or a number.
type Flag = u64;

#[derive(Clone, Copy, Default)]
enum FlagStyle {
    #[default]
    Single,
    Long,
    Number,
}

/// One prefix or suffix rule.
struct Affix {
    is_prefix: bool,
    /// Whether it goes together with an affix at the word's other end.
    combines: bool,
    strip: String,
    add: String,
    /// What the letters at that end must be, from the outermost inwards.
    condition: Vec<Letters>,
    /// The flags of the word that it makes.
    flags: Vec<Flag>,
}

/// A class of letters in a rule's condition.
struct Letters {
    listed: String,
    is_negated: bool,
}

/// What an `.aff` file says. The default has no rules, and leaves the stems as they are.
#[derive(Default)]
pub struct Affixes {
    style: FlagStyle,
    /// Sets of flags that are referred to by number, from 1.
    aliases: Vec<Vec<Flag>>,
    rules: HashMap<Flag, Vec<Affix>>,
    needs_affix: Option<Flag>,
    only_in_compounds: Option<Flag>,
    forbidden: Option<Flag>,
    circumfix: Option<Flag>,
}

/// The encoding that an `.aff` file states for itself and its `.dic`.
pub fn encoding(aff: &[u8]) -> Result<&'static Encoding, String> {
    let text = UTF_8.decode(aff).0;
    let stated = text.lines().find_map(|line| line.strip_prefix("SET")?.split_whitespace().next());
    let label = stated.unwrap_or("ISO8859-1");
    Encoding::for_label(label.trim_start_matches("microsoft-").as_bytes())
        .ok_or(format!("the encoding {label} is not supported"))
}

/// Whether a list starts with a count and has flags, which a list that we have normalized never does.
pub fn is_dictionary(text: &str) -> bool {
    let has_flags = || text.split('/').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()));
    text.lines().next().is_some_and(is_count) && has_flags()
}

pub fn is_count(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|count| count.parse::<u64>().is_ok())
}

impl Affixes {
    pub fn parse(text: &str) -> Affixes {
        let mut affixes = Affixes::default();
        let lines = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace())));
        // Flags may be used above the lines that say how they are written.
        for line in &lines {
            match line.as_slice() {
                ["FLAG", "long", ..] => affixes.style = FlagStyle::Long,
                ["FLAG", "num", ..] => affixes.style = FlagStyle::Number,
                _ => {}
            }
        }
        let aliases = lines.iter().filter(|line| line.first() == Some(&"AF")).filter_map(|line| line.get(1));
        affixes.aliases = aliases.skip(1).map(|flags| affixes.style.flags(flags)).collect();
        // For each class of rules: whether it combines, and how many of its rules are still to come.
        let mut headers = HashMap::new();
        for line in &lines {
            let [keyword, name, rest @ ..] = line.as_slice() else { continue };
            let Some(&flag) = affixes.style.flags(name).first() else { continue };
            match (*keyword, rest) {
                ("NEEDAFFIX" | "PSEUDOROOT", _) => affixes.needs_affix = Some(flag),
                ("ONLYINCOMPOUND", _) => affixes.only_in_compounds = Some(flag),
                ("FORBIDDENWORD", _) => affixes.forbidden = Some(flag),
                ("CIRCUMFIX", _) => affixes.circumfix = Some(flag),
                // A class's header says whether it combines, and how many rules follow.
                ("PFX" | "SFX", [first, second, rest @ ..]) => match headers.get_mut(&(*keyword, flag)) {
                    Some((combines, left @ 1..)) => {
                        *left -= 1;
                        let condition = rest.first().unwrap_or(&".");
                        let affix = affixes.rule(*keyword == "PFX", *combines, [first, second, condition]);
                        affixes.rules.entry(flag).or_default().push(affix);
                    }
                    _ => _ = headers.insert((*keyword, flag), (*first == "Y", second.parse().unwrap_or(0u32))),
                },
                _ => {}
            }
        }
        affixes
    }

    fn rule(&self, is_prefix: bool, combines: bool, [strip, add, condition]: [&str; 3]) -> Affix {
        let (add, flags) = add.split_once('/').unwrap_or((add, ""));
        let unless_zero = |text: &str| if text == "0" { String::new() } else { text.into() };
        let mut condition = letters(condition);
        if !is_prefix {
            condition.reverse();
        }
        Affix {
            is_prefix,
            combines,
            strip: unless_zero(strip),
            add: unless_zero(add),
            condition,
            flags: self.flags(flags),
        }
    }

    fn flags(&self, text: &str) -> Vec<Flag> {
        let alias = text.parse::<usize>().ok().and_then(|number| self.aliases.get(number.checked_sub(1)?));
        alias.cloned().unwrap_or_else(|| self.style.flags(text))
    }

    /// Gives each word that a line of the `.dic` stands for, and whether it is allowed or is ruled out.
    pub fn expand(&self, line: &str, take: &mut impl FnMut(&str, bool)) {
        let Some((stem, flags)) = entry(line) else { return };
        let flags = self.flags(flags);
        let has = |flags: &[Flag], flag: Option<Flag>| flag.is_some_and(|flag| flags.contains(&flag));
        let mut offer = |word: &str, used: &[&Affix]| {
            let marked = |flag| used.iter().filter(|affix| has(&affix.flags, flag)).count();
            let is_unfinished = match used {
                [] => has(&flags, self.needs_affix),
                _ => marked(self.needs_affix) == used.len() || marked(self.circumfix) == 1,
            };
            if !is_unfinished && !has(&flags, self.only_in_compounds) && marked(self.only_in_compounds) == 0 {
                take(word, !has(&flags, self.forbidden));
            }
        };
        let mut with_prefixes = |word: &str, suffixes: &[&Affix]| {
            offer(word, suffixes);
            let all_flags = suffixes.iter().flat_map(|suffix| &suffix.flags).chain(&flags);
            let may_combine = |prefix: &&Affix| suffixes.iter().all(|suffix| suffix.combines && prefix.combines);
            for prefix in self.named(all_flags, true).filter(may_combine) {
                if let Some(longer) = prefix.apply(word) {
                    offer(&longer, &[suffixes, &[prefix]].concat());
                }
            }
        };
        with_prefixes(&stem, &[]);
        for first in self.named(flags.iter(), false) {
            let Some(word) = first.apply(&stem) else { continue };
            with_prefixes(&word, &[first]);
            for second in self.named(first.flags.iter(), false) {
                if let Some(longer) = second.apply(&word) {
                    with_prefixes(&longer, &[first, second]);
                }
            }
        }
    }

    /// The prefixes, or the suffixes, that these flags stand for.
    fn named<'a>(&self, flags: impl Iterator<Item = &'a Flag>, is_prefix: bool) -> impl Iterator<Item = &Affix> {
        flags.filter_map(|flag| self.rules.get(flag)).flatten().filter(move |affix| affix.is_prefix == is_prefix)
    }
}

impl Affix {
    /// The word with this affix, if it meets the condition.
    fn apply(&self, word: &str) -> Option<String> {
        let fits = |word: &mut dyn Iterator<Item = char>| {
            let admits = |class: &Letters| word.next().is_some_and(|c| class.listed.contains(c) != class.is_negated);
            self.condition.iter().all(admits)
        };
        if self.is_prefix {
            let rest = word.strip_prefix(&self.strip)?;
            fits(&mut word.chars()).then(|| [&self.add, rest].concat())
        } else {
            let rest = word.strip_suffix(&self.strip)?;
            fits(&mut word.chars().rev()).then(|| [rest, &self.add].concat())
        }
    }
}

impl FlagStyle {
    fn flags(self, text: &str) -> Vec<Flag> {
        let join = |letters: &[char]| letters.iter().fold(0, |flag, letter| flag << 32 | Flag::from(*letter));
        match self {
            FlagStyle::Single => text.chars().map(Flag::from).collect(),
            FlagStyle::Long => Vec::from_iter(text.chars()).chunks(2).map(join).collect(),
            FlagStyle::Number => text.split(',').filter_map(|number| number.parse().ok()).collect(),
        }
    }
}

/// A condition such as `[^aeiou]y`, in which a point is any letter.
fn letters(condition: &str) -> Vec<Letters> {
    let mut rest = condition.chars();
    let next = || {
        Some(match rest.next()? {
            '.' => Letters { listed: String::new(), is_negated: true },
            '[' => {
                let class = String::from_iter(rest.by_ref().take_while(|letter| *letter != ']'));
                Letters { listed: class.trim_start_matches('^').into(), is_negated: class.starts_with('^') }
            }
            letter => Letters { listed: letter.into(), is_negated: false },
        })
    };
    std::iter::from_fn(next).collect()
}

/// The stem and the flags of `stem/FLAGS po:noun`. `None` for a comment.
fn entry(line: &str) -> Option<(String, &str)> {
    let is_field = |at: &usize| line.as_bytes().get(at + 3) == Some(&b':');
    let end = line.match_indices(' ').map(|(at, _)| at).find(is_field).unwrap_or(line.len());
    let entry = line[..end].split('\t').next().filter(|entry| !entry.is_empty() && !entry.starts_with(['#', '/']))?;
    let slash = entry.match_indices('/').map(|(at, _)| at).find(|at| !entry[..*at].ends_with('\\'));
    let (stem, flags) = slash.map_or((entry, ""), |at| (&entry[..at], &entry[at + 1..]));
    Some((stem.trim().replace("\\/", "/"), flags.split_whitespace().next().unwrap_or_default()))
}
