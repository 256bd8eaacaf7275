//! The annotators that are one fixed regular expression each.

use std::net::Ipv4Addr;

use regex::{Match, Regex};

use super::annotator::{Annotator, AnnotatorClass};
use super::finder::{self, Finder, WHOLE_DOCUMENT};
use crate::config::{Class, Params};
use crate::document::Entity;

const COMMS_IDENTIFIER: &str = "uk.gov.dstl.baleen.types.common.CommsIdentifier";
const URL_TYPE: &str = "uk.gov.dstl.baleen.types.common.Url";

/// ASCII and accented Latin letters. Scripts without spaces would run into the address.
const EMAIL_PATTERN: &str =
    r"[A-Za-z0-9_À-ÖØ-öø-ž][A-Za-z0-9_À-ÖØ-öø-ž.%+'-]*@(?:[A-Za-z0-9À-ÖØ-öø-ž-]+\.)+[A-Za-z]{2,}";
/// Brackets count in pairs, and the end of a sentence does not.
const URL_PATTERN: &str =
    r#"(?-u:\b)(?i-u:https?://|ftp://|www\.)(?:[^\s<>"“”()\[\]，。]|\([^\s<>"()]*\))*(?:[\w/=&%#~+-]|\([^\s<>"()]*\))"#;
/// All of a dotted number, so that part of a longer one is not taken for an address.
const IP_V4_PATTERN: &str = r"(?-u:\b)[0-9]+(?:\.[0-9]+){3,}(?-u:\b)";
/// Digits alone could be anything. So a number must follow a word that says what it is, start with +, or have a
/// form that is common in North America or Britain.
const TELEPHONE_PATTERN: &str = r"(?x)
    \+1 [\ .-]? \(? [0-9]{3} \)? [\ .-]? [0-9]{3} [\ .-]? [0-9]{4} (?-u:\b)
    | (?: (?-u:\b) (?i-u: tel|tele|telephone|phone|mobile|fax|selector|comm) (?i-u: \ (?: number|num|no))? [:.\ ]+ | \+ | \( \+ [0-9]{1,5} \) [\ .-]? )
        (?: \( \+? [0-9]{1,5} \) [\ .-]? | [0-9]+ [\ .-]? )* [0-9] (?-u:\b)
    | (?: \( [0-9]{3} \) \ ? | (?-u:\b) [0-9]{3} - ) [0-9]{3} - [0-9]{4} (?-u:\b)
    | (?-u:\b) 0 (?: [0-9]{2} \ [0-9]{4} \ [0-9]{4} | [0-9]{3} \ [0-9]{3} \ [0-9]{4} | [0-9]{4} \ [0-9]{6} ) (?-u:\b)";

const KEYS: &[&str] = &[WHOLE_DOCUMENT];
pub const EMAIL: AnnotatorClass =
    Class { name: "regex.Email", keys: KEYS, build: |params| build(EMAIL_PATTERN, email, params) };
pub const URL: AnnotatorClass =
    Class { name: "regex.Url", keys: KEYS, build: |params| build(URL_PATTERN, url, params) };
pub const IP_V4: AnnotatorClass =
    Class { name: "regex.IpV4", keys: KEYS, build: |params| build(IP_V4_PATTERN, ip_v4, params) };
pub const TELEPHONE: AnnotatorClass =
    Class { name: "regex.Telephone", keys: KEYS, build: |params| build(TELEPHONE_PATTERN, telephone, params) };

/// Makes an entity of a match, or turns it down.
type ToEntity = fn(Match) -> Option<Entity<'static>>;

struct Pattern {
    regex: Regex,
    to_entity: ToEntity,
}

impl Finder for Pattern {
    fn find(&self, text: &str) -> anyhow::Result<Vec<Entity<'_>>> {
        Ok(self.regex.find_iter(text).filter_map(self.to_entity).collect())
    }
}

fn build(pattern: &str, to_entity: ToEntity, params: &Params) -> anyhow::Result<Box<dyn Annotator>> {
    finder::annotator(Pattern { regex: Regex::new(pattern)?, to_entity }, params)
}

fn email(found: Match) -> Option<Entity<'static>> {
    Some(Entity::new(COMMS_IDENTIFIER, Some("email"), found.range()))
}

fn url(found: Match) -> Option<Entity<'static>> {
    Some(Entity::new(URL_TYPE, None, found.range()))
}

fn ip_v4(found: Match) -> Option<Entity<'static>> {
    let is_address = found.as_str().parse::<Ipv4Addr>().is_ok();
    is_address.then(|| Entity::new(COMMS_IDENTIFIER, Some("ipv4address"), found.range()))
}

fn telephone(found: Match) -> Option<Entity<'static>> {
    let number = found.as_str().trim_start_matches(|c: char| !c.is_ascii_digit() && !"+(".contains(c));
    let is_plausible = (7..=15).contains(&number.bytes().filter(u8::is_ascii_digit).count());
    is_plausible.then(|| Entity::new(COMMS_IDENTIFIER, Some("telephone"), found.end() - number.len()..found.end()))
}
