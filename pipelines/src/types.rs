//! As much of Baleen's type system as telling entities and filtering by type takes.

const PACKAGE: &str = "uk.gov.dstl.baleen.types.";

/// Marks a part of a document as its text, as opposed to headers, tables and the like.
pub const TEXT: &str = "uk.gov.dstl.baleen.types.language.Text";

const ENTITIES: [&str; 19] = [
    "semantic.Entity",
    "semantic.Location",
    "semantic.Temporal",
    "geo.Coordinate",
    "military.MilitaryPlatform",
    "military.Weapon",
    "common.Buzzword",
    "common.Chemical",
    "common.CommsIdentifier",
    "common.DocumentReference",
    "common.Frequency",
    "common.Money",
    "common.Nationality",
    "common.Organisation",
    "common.Person",
    "common.Quantity",
    "common.Url",
    "common.Vehicle",
    "common.Vulnerability",
];
const OTHERS: [&str; 10] = [
    "semantic.Relation",
    "semantic.Event",
    "semantic.ReferenceTarget",
    "metadata.Metadata",
    "metadata.ProtectiveMarking",
    "metadata.PublishedId",
    "language.Text",
    "language.Sentence",
    "language.WordToken",
    "language.PhraseChunk",
];

/// The full name of an entity's type, from `Person`, `common.Person`, or any name with a package of its own.
pub fn entity_named(name: &str) -> Result<String, String> {
    let class = among(&ENTITIES, name)?;
    if class.starts_with("uk.gov.dstl.baleen.") && !is_entity(&class, false) {
        return Err(format!("{name} is not a type of entity"));
    }
    Ok(class)
}

pub fn any_named(name: &str) -> Result<String, String> {
    among(&[&ENTITIES[..], &OTHERS].concat(), name)
}

fn among(known: &[&str], name: &str) -> Result<String, String> {
    for class in known {
        let full = format!("{PACKAGE}{class}");
        if [last_part(class), class, &full].iter().any(|form| form.eq_ignore_ascii_case(name)) {
            return Ok(full);
        }
    }
    if name.matches('.').count() >= 2 {
        return Ok(name.into());
    }
    Err(crate::config::unknown("type", last_part(name), known.iter().map(|class| last_part(class))))
}

/// A type's name without its package.
pub fn last_part(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or_default()
}

/// A type from outside Baleen cannot be looked up. It counts as an entity if it has a value.
pub fn is_entity(class: &str, has_value: bool) -> bool {
    class.strip_prefix(PACKAGE).map_or(has_value, |name| ENTITIES.contains(&name))
}

/// Whether `class` is the type `wanted`, or a subtype of it.
pub fn is_a(class: &str, has_value: bool, wanted: &str) -> bool {
    class == wanted
        || match wanted.strip_prefix(PACKAGE) {
            Some("semantic.Entity") => is_entity(class, has_value),
            Some("semantic.Location") => class.strip_prefix(PACKAGE) == Some("geo.Coordinate"),
            _ => false,
        }
}
