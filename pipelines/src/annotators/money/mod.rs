//! `regex.Money`: finds each number, and then looks beside it for a currency. In doubt it finds nothing.

mod currency;
mod number;

use std::ops::Range;

use regex::Regex;

use self::currency::{Currency, Form, leading_word};
use super::annotator::AnnotatorClass;
use super::finder::{self, Finder, WHOLE_DOCUMENT};
use crate::config::Class;
use crate::document::Entity;

const TYPE: &str = "uk.gov.dstl.baleen.types.common.Money";
const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];
/// Powers of ten, by their names.
const SCALES: [(i32, &[&str]); 7] = [
    (2, &["hundred"]),
    (3, &["k", "thousand"]),
    (5, &["lakh", "lakhs"]),
    (6, &["m", "mm", "mn", "mil", "mio", "mln", "million", "millions"]),
    (7, &["crore", "crores"]),
    (9, &["b", "bn", "bln", "billion", "billions"]),
    (12, &["t", "tn", "trn", "trillion", "trillions"]),
];
/// The signs for a hundredth, with the currency that Baleen takes each for.
const CENTS: [(char, &str); 3] = [('p', "GBP"), ('¢', "USD"), ('c', "EUR")];

pub const CLASS: AnnotatorClass = Class {
    name: "regex.Money",
    keys: &[WHOLE_DOCUMENT],
    build: |params| finder::annotator(Money { numbers: Regex::new(number::PATTERN)? }, params),
};

struct Money {
    numbers: Regex,
}

impl Finder for Money {
    fn find(&self, text: &str) -> anyhow::Result<Vec<Entity<'_>>> {
        let mut found = Vec::<Entity>::new();
        for number in self.numbers.find_iter(text) {
            // A currency belongs to one amount only.
            let taken = found.last().map_or(0, |last| last.span.end);
            found.extend(sum_at(text, taken, number.range()));
        }
        Ok(found)
    }
}

/// The sum of money that this number is part of, if any. It starts no earlier than `taken`.
fn sum_at(text: &str, taken: usize, number: Range<usize>) -> Option<Entity<'static>> {
    let digits = &text[number.clone()];
    let before = text.get(taken..number.start)?;
    let lead = before.strip_suffix(SPACES).unwrap_or(before);
    let prefix = Currency::ending(lead);
    let mut rest = &text[number.end..];
    let mut power = take_scales(&mut rest, 1);
    let currency = match prefix {
        Some(prefix) => {
            if power == 0 && prefix.form == Form::Symbol && digits.contains('.') {
                take_cents(&mut rest);
            }
            // "$5 CAD" says which dollar.
            let is_more_exact =
                |suffix: &Currency| prefix.form == Form::Symbol && suffix.form == Form::Code && !suffix.is_doubtful();
            take_currency(&mut rest, is_more_exact).unwrap_or(prefix)
        }
        None if continues_something(&text[..number.start]) => return None,
        None => match take_currency(&mut rest, |_| true) {
            Some(suffix) if power == 0 => {
                power = take_scales(&mut rest, 2);
                suffix
            }
            Some(suffix) => suffix,
            None => {
                let code =
                    take_cents(&mut rest).filter(|_| power == 0 && is_usual_for_cents(digits, &text[number.end..]))?;
                power = -2;
                Currency { code, form: Form::Symbol, bytes: 1 }
            }
        },
    };
    let looks_like_money = power > 0 || digits.rfind([',', '.']).is_some_and(|at| digits.len() - at > 2);
    if is_continued(rest) || (currency.is_doubtful() && !looks_like_money) {
        return None;
    }
    let amount = number::value(digits, power)?;
    let start = prefix.map_or(number.start, |prefix| taken + lead.len() - prefix.bytes);
    let more = [("amount".into(), amount.into()), ("currency".into(), currency.code.into())].into_iter().collect();
    Some(Entity { more, ..Entity::new(TYPE, None, start..text.len() - rest.len()) })
}

fn after_space(text: &str) -> &str {
    text.strip_prefix(SPACES).unwrap_or(text)
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_digit())
}

/// Gives the power of ten of "k" or "hundred thousand". After a space, a name needs at least so many `letters`.
fn take_scales(rest: &mut &str, letters: usize) -> i32 {
    let mut total = 0;
    loop {
        let spaced = after_space(rest);
        let word = leading_word(spaced);
        let after = &spaced[word.len()..];
        let is_apart = spaced.len() < rest.len();
        // As in "$20 t-shirt", "$5 m²" and "$5m b".
        let is_part_of_a_word = after.starts_with(|c: char| c.is_numeric() || (word.len() == 1 && "-'’&/".contains(c)));
        let is_doubtful = is_apart && (is_part_of_a_word || word.len() < if total > 0 { 4 } else { letters });
        let scale = SCALES.iter().find(|(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(word)));
        match scale {
            Some((power, _)) if !is_doubtful && *power > total => total += power,
            _ => return total,
        }
        *rest = after;
    }
}

/// In "2020 EUR 300" and "5 $10" the currency goes with the next number, unless that has one after it too.
fn take_currency(rest: &mut &str, is_wanted: impl Fn(&Currency) -> bool) -> Option<Currency> {
    let spaced = after_space(rest);
    let currency = Currency::starting(spaced).filter(is_wanted)?;
    let after = &spaced[currency.bytes..];
    let is_apart = spaced.len() < rest.len();
    let next = if is_apart && !spaced.starts_with('€') { after_space(after) } else { after };
    let beyond = next.trim_start_matches(|letter: char| letter.is_ascii_digit() || ",.".contains(letter));
    let leads_next =
        currency.form != Form::Word && starts_with_digit(next) && Currency::starting(after_space(beyond)).is_none();
    (!leads_next).then(|| {
        *rest = after;
        currency
    })
}

fn take_cents(rest: &mut &str) -> Option<&'static str> {
    let (after, code) = CENTS.iter().find_map(|(sign, code)| Some((rest.strip_prefix(*sign)?, *code)))?;
    *rest = after;
    Some(code)
}

/// Unlike "1080p", "5p.m." and "figure 3c".
fn is_usual_for_cents(digits: &str, after: &str) -> bool {
    match after.chars().next() {
        Some('p') => digits.len() <= 2 && !after.starts_with("p.m"),
        Some('c') => digits.len() == 2,
        _ => true,
    }
}

/// Whether a number is the end of a name, a time, a date or a fraction.
fn continues_something(before: &str) -> bool {
    let is_word = before.ends_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_');
    let is_fraction = before.strip_suffix('.').is_some_and(|before| !before.ends_with(char::is_alphabetic));
    let ends_with_digit = |text: &str| text.ends_with(|letter: char| letter.is_ascii_digit());
    let is_time = before.strip_suffix([':', '/']).is_some_and(ends_with_digit);
    let before_range = before.strip_suffix('-').map(|range| range.trim_end_matches(|c: char| c.is_ascii_digit()));
    let is_date = before_range.and_then(|text| text.strip_suffix('-')).is_some_and(ends_with_digit);
    is_word || is_fraction || is_time || is_date
}

/// Whether it goes on in a way that we cannot read, and that may change the amount.
fn is_continued(rest: &str) -> bool {
    let is_word =
        rest.starts_with(|letter: char| letter.is_ascii_alphanumeric() || "百千万萬億亿兆½¼¾".contains(letter));
    let is_time = rest.strip_prefix([':', '/']).is_some_and(starts_with_digit);
    let range = rest.strip_prefix('-').filter(|range| starts_with_digit(range));
    let after_range = range.map(|range| range.trim_start_matches(|letter: char| letter.is_ascii_digit()));
    let is_date = after_range.and_then(|text| text.strip_prefix('-')).is_some_and(starts_with_digit);
    is_word || is_time || is_date
}

#[cfg(test)]
mod tests;
