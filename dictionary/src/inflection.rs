//! The regular endings of English, for going from "inlets" back to "inlet".

/// A part of speech.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Noun,
    Verb,
    Adjective,
    Adverb,
}

impl Part {
    pub const ALL: [Part; 4] = [Part::Noun, Part::Verb, Part::Adjective, Part::Adverb];

    pub fn abbreviation(self) -> &'static str {
        ["n.", "v.", "adj.", "adv."][self as usize]
    }

    /// What the word may be a regular form of, likeliest first.
    pub fn bases(self, word: &str) -> impl Iterator<Item = String> {
        // "es" goes only after a hiss or an o, or "bees" would be a form of "be".
        const S: &[(&str, &str)] = &[
            ("s", ""),
            ("ies", "y"),
            ("ses", "s"),
            ("xes", "x"),
            ("zes", "z"),
            ("ches", "ch"),
            ("shes", "sh"),
            ("oes", "o"),
        ];
        let (plural, others): (&[_], &[_]) = match self {
            Part::Noun => (S, &[("men", "man")]),
            Part::Verb => (S, &[("ed", "e"), ("ed", ""), ("ied", "y"), ("ing", "e"), ("ing", "")]),
            Part::Adjective => {
                (&[], &[("er", "e"), ("er", ""), ("ier", "y"), ("est", "e"), ("est", ""), ("iest", "y")])
            }
            Part::Adverb => (&[], &[]),
        };
        plural.iter().chain(others).filter_map(move |(ending, replacement)| {
            let stem = word.strip_suffix(ending).filter(|stem| stem.len() + replacement.len() > 1)?;
            (!word.ends_with("ss")).then(|| [stem, replacement].concat())
        })
    }
}
