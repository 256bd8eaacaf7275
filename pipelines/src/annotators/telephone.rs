use super::Annotator;
use super::finder::WHOLE_DOCUMENT;
use super::pattern::{COMMS_IDENTIFIER, annotator};
use crate::config::Class;
use crate::document::Entity;

/// Digits alone could be anything. So a number must follow a word that says what it is, start with +, or have a
/// form that is common in North America or Britain.
const PATTERN: &str = r"(?x)
    \+1 [\ .-]? \(? [0-9]{3} \)? [\ .-]? [0-9]{3} [\ .-]? [0-9]{4} (?-u:\b)
    | (?: (?-u:\b) (?i-u: tel|tele|telephone|phone|mobile|fax|selector|comm) (?i-u: \ (?: number|num|no))? [:.\ ]+ | \+ | \( \+ [0-9]{1,5} \) [\ .-]? )
        (?: \( \+? [0-9]{1,5} \) [\ .-]? | [0-9]+ [\ .-]? )* [0-9] (?-u:\b)
    | (?: \( [0-9]{3} \) \ ? | (?-u:\b) [0-9]{3} - ) [0-9]{3} - [0-9]{4} (?-u:\b)
    | (?-u:\b) 0 (?: [0-9]{2} \ [0-9]{4} \ [0-9]{4} | [0-9]{3} \ [0-9]{3} \ [0-9]{4} | [0-9]{4} \ [0-9]{6} ) (?-u:\b)";

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "regex.Telephone",
    keys: &[WHOLE_DOCUMENT],
    build: |params| {
        annotator(PATTERN, params, |found| {
            let number = found.as_str().trim_start_matches(|c: char| !c.is_ascii_digit() && !"+(".contains(c));
            let is_plausible = (7..=15).contains(&number.bytes().filter(u8::is_ascii_digit).count());
            is_plausible
                .then(|| Entity::new(COMMS_IDENTIFIER, Some("telephone"), found.end() - number.len()..found.end()))
        })
    },
};
