//! English plurals, for a gazetteer's terms.

/// Endings of whole words.
const IRREGULAR: [(&str, &str); 8] = [
    ("child", "children"),
    ("person", "people"),
    ("foot", "feet"),
    ("tooth", "teeth"),
    ("goose", "geese"),
    ("mouse", "mice"),
    ("knife", "knives"),
    ("wife", "wives"),
];

/// The forms that a term's plural may take. Where spelling cannot tell, as with "chairman" and "human", both are given.
pub fn plurals(term: &str) -> Vec<String> {
    let lower = term.to_ascii_lowercase();
    let with = |ending: &str, plural: &str| {
        lower.ends_with(ending).then(|| format!("{}{plural}", &term[..term.len() - ending.len()]))
    };
    let is_sibilant = ["s", "x", "z", "ch", "sh"].iter().any(|ending| lower.ends_with(ending));
    let mut forms = vec![format!("{term}{}", if is_sibilant { "es" } else { "s" })];
    // The first letter stays as it is written, for terms in which case matters.
    let irregular = IRREGULAR.iter().filter(|(one, _)| lower.ends_with(one));
    forms.extend(irregular.filter_map(|(one, many)| with(&one[1..], &many[1..])));
    let endings = [("y", "ies"), ("o", "oes"), ("f", "ves"), ("sis", "ses"), ("an", "en")];
    let fits = |ending: &str| match ending {
        "y" => !["ay", "ey", "oy", "uy"].iter().any(|vowel| lower.ends_with(vowel)),
        "f" => ["lf", "eaf", "oaf", "arf", "thief"].iter().any(|longer| lower.ends_with(longer)),
        "an" => lower.ends_with("man"),
        _ => true,
    };
    forms.extend(endings.iter().filter(|(ending, _)| fits(ending)).filter_map(|(ending, plural)| with(ending, plural)));
    forms
}
