use std::sync::LazyLock;

use regex::{Match, Regex};

use super::Annotator;
use super::pattern::annotator;
use crate::config::Class;
use crate::document::Entity;

const TYPE: &str = "uk.gov.dstl.baleen.types.common.Money";
const CODES: &str = "USD|GBP|EUR|JPY|CHF|CAD|AUD|NZD|CNY|INR|SEK|NOK|DKK";
/// A longer name stands before one that it ends in.
const NAMES: [(&str, &str); 14] = [
    ("us$", "USD"),
    ("hk$", "HKD"),
    ("nz$", "NZD"),
    ("c$", "CAD"),
    ("a$", "AUD"),
    ("$", "USD"),
    ("£", "GBP"),
    ("€", "EUR"),
    ("¥", "JPY"),
    ("₹", "INR"),
    ("dollar", "USD"),
    ("pound", "GBP"),
    ("euro", "EUR"),
    ("yen", "JPY"),
];
/// Thousands may have spaces between them.
const NUMBER: &str = r"((?:[0-9]{1,3}(?:[ \u{a0}\u{202f}][0-9]{3}(?-u:\b))+|[0-9]+)(?:[,.][0-9]+)*)(?: ?((?i-u:k|mn?|bn?|tn|thousand|million|billion|trillion))(?-u:\b))?";

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "regex.Money",
    keys: &[],
    build: |_| {
        let before = format!(r"(?:[$£€¥₹]|(?-u:\b)(?:{CODES}|(?:US|HK|NZ|C|A)\$)) ?{NUMBER}");
        let after = format!(r"(?:€|(?:{CODES}|(?i-u:dollars?|pounds?|euros?|yen))(?-u:\b))");
        // In "2020 EUR 300" the currency goes with what follows it.
        annotator(&format!(r"{before}|(?-u:\b){NUMBER} ?(?:(?:{CODES}) {NUMBER}|{after})"), money)
    },
};

fn money(found: Match) -> Option<Entity<'static>> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| Regex::new(NUMBER).expect("it is valid"));
    let (earlier, parts) = PARTS.captures_iter(found.as_str()).enumerate().last()?;
    let start = if earlier > 0 { parts.get(0)?.start() - "EUR ".len() } else { 0 };
    let lower = found.as_str().to_lowercase();
    let by_name = || NAMES.iter().find(|(name, _)| lower.contains(name)).map(|(_, code)| *code);
    let currency = CODES.split('|').find(|code| found.as_str().contains(code)).or_else(by_name)?;
    let power = match parts
        .get(2)
        .and_then(|scale| scale.as_str().to_lowercase().get(..2.min(scale.len())).map(String::from))
        .as_deref()
    {
        None => 0,
        Some("k" | "th") => 3,
        Some("m" | "mn" | "mi") => 6,
        Some("tr" | "tn") => 12,
        Some(_) => 9,
    };
    // Money seldom has three decimals, so a mark before three digits parts thousands, unless only a 0 is before it.
    let (whole, fraction) = match parts[1].rfind([',', '.']).map(|at| parts[1].split_at(at)) {
        Some((whole, rest)) if rest.len() != 4 || whole == "0" || (power > 0 && rest.starts_with('.')) => {
            (whole, &rest[1..])
        }
        _ => (&parts[1], "0"),
    };
    let amount: f64 =
        format!("{}.{fraction}e{power}", whole.replace(|c: char| !c.is_ascii_digit(), "")).parse().ok()?;
    let more = [("amount".into(), amount.into()), ("currency".into(), currency.into())].into_iter().collect();
    Some(Entity { more, ..Entity::new(TYPE, None, found.start() + start..found.end()) })
}
