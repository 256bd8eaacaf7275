use std::sync::LazyLock;

use regex::{Match, Regex};

use super::Annotator;
use super::pattern::annotator;
use crate::config::Class;
use crate::document::Entity;

const TYPE: &str = "uk.gov.dstl.baleen.types.common.Money";
const CODES: &str = "USD|GBP|EUR|JPY|CHF|CAD|AUD|NZD|CNY|INR|SEK|NOK|DKK";
const NAMES: [(&str, &str); 9] = [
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
const NUMBER: &str = r"([0-9]+(?:[,.][0-9]+)*)(?: ?((?i-u:k|m|mn|bn|thousand|million|billion|trillion))(?-u:\b))?";

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "regex.Money",
    keys: &[],
    build: |_| {
        let after = format!(r"(?:€|(?:{CODES}|(?i-u:dollars?|pounds?|euros?|yen))(?-u:\b))");
        annotator(&format!(r"(?:[$£€¥₹]|(?-u:\b)(?:{CODES})) ?{NUMBER}|(?-u:\b){NUMBER} ?{after}"), money)
    },
};

fn money(found: Match, _: &str) -> Option<Entity<'static>> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| Regex::new(NUMBER).expect("it is valid"));
    let (parts, lower) = (PARTS.captures(found.as_str())?, found.as_str().to_lowercase());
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
        Some("tr") => 12,
        Some(_) => 9,
    };
    // The last mark is the decimal one, unless it is a comma before three digits or stands more than once.
    let (whole, fraction) = match parts[1].rfind([',', '.']).map(|at| parts[1].split_at(at)) {
        Some((whole, rest)) if !(whole.contains(&rest[..1]) || (rest.starts_with(',') && rest.len() == 4)) => {
            (whole, &rest[1..])
        }
        _ => (&parts[1], "0"),
    };
    let amount: f64 = format!("{}.{fraction}e{power}", whole.replace([',', '.'], "")).parse().ok()?;
    let more = [("amount".into(), amount.into()), ("currency".into(), currency.into())].into_iter().collect();
    Some(Entity { more, ..Entity::new(TYPE, None, found.range()) })
}
