//! Numbers, durations and escapes, as GNU parallel's options write them.

use std::str::FromStr;
use std::time::Duration;

use anagrammer_spec::units::is_digits;
use anagrammer_unix::os_text;

/// What `-j` says: how many commands run at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Jobs {
    /// With 0, as many as can.
    Exactly(u32),
    MoreThanCpus(u32),
    FewerThanCpus(u32),
    PercentOfCpus(u32),
}

impl FromStr for Jobs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Jobs, Self::Err> {
        let number = |digits: &str| digits.parse().ok().filter(|_| is_digits(digits));
        let jobs = if let Some(digits) = text.strip_prefix('+') {
            number(digits).map(Jobs::MoreThanCpus)
        } else if let Some(digits) = text.strip_prefix('-') {
            number(digits).map(Jobs::FewerThanCpus)
        } else if let Some(digits) = text.strip_suffix('%') {
            number(digits).map(Jobs::PercentOfCpus)
        } else {
            number(text).map(Jobs::Exactly)
        };
        jobs.ok_or("it must be N, +N, -N or N%; reading it from a file is not supported")
    }
}

impl Jobs {
    /// The number, on a machine with this many cpus. 0 is as many as can.
    pub fn count(self, cpus: u32) -> u32 {
        match self {
            Jobs::Exactly(count) => count,
            Jobs::MoreThanCpus(more) => cpus.saturating_add(more),
            Jobs::FewerThanCpus(fewer) => cpus.saturating_sub(fewer).max(1),
            Jobs::PercentOfCpus(percent) => cpus.saturating_mul(percent).div_ceil(100).max(1),
        }
    }
}

/// A number with a prefix such as `k` for 1000 or `K` for 1024.
pub(super) fn count(text: &str) -> Result<usize, &'static str> {
    const PROBLEM: &str = "it must be a number, which may end in K, M or G for powers of 1024, or k, m or g for 1000";
    let (number, unit) = split_number(text);
    let power = |prefixes: &str| prefixes.find(unit.get(..1)?).map(|at| at as i32 + 1);
    let factor = match (unit.get(1..), power("KMGTP"), power("kmgtp")) {
        _ if unit.is_empty() => 1.0,
        (Some("" | "i"), Some(power), _) | (Some("i"), _, Some(power)) => 1024f64.powi(power),
        (Some(""), _, Some(power)) => 1000f64.powi(power),
        _ => return Err(PROBLEM),
    };
    Ok((number.ok_or(PROBLEM)? * factor) as usize)
}

/// Seconds, or a sum such as `1d3.5h16m4s`.
pub(super) fn duration(mut text: &str) -> Result<Duration, &'static str> {
    const PROBLEM: &str =
        "it must be seconds, or have the units s, m, h or d; `auto` and percentages are not supported";
    let mut seconds = 0.0;
    loop {
        let (number, rest) = split_number(text);
        let mut letters = rest.chars();
        let unit = match letters.next().map(|letter| letter.to_ascii_lowercase()) {
            None | Some('s') => 1.0,
            Some('m') => 60.0,
            Some('h') => 3600.0,
            Some('d') => 86400.0,
            Some(_) => return Err(PROBLEM),
        };
        seconds += number.ok_or(PROBLEM)? * unit;
        text = letters.as_str();
        if text.is_empty() {
            return Duration::try_from_secs_f64(seconds).map_err(|_| "it is too long");
        }
    }
}

/// The decimal number that the text starts with, and what follows it.
fn split_number(text: &str) -> (Option<f64>, &str) {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    (text[..text.len() - rest.len()].parse().ok(), rest)
}

/// Which escapes an option has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Escapes {
    /// `\t`, `\n`, `\r` and octal codes.
    Few,
    /// The rest of C's too.
    All,
}

/// The bytes that a text with backslashes stands for. One that starts no escape stays.
pub(super) fn unescape(text: &str, escapes: Escapes) -> Vec<u8> {
    let text = os_text::decode(text);
    let mut rest = text.as_encoded_bytes();
    let mut bytes = Vec::new();
    while let [first, after @ ..] = rest {
        let escaped = if *first == b'\\' { escape_at(after, escapes) } else { None };
        let (byte, next) = escaped.unwrap_or((*first, after));
        bytes.push(byte);
        rest = next;
    }
    bytes
}

/// Reads what follows a backslash. Gives its byte, and the rest of the text.
fn escape_at(text: &[u8], escapes: Escapes) -> Option<(u8, &[u8])> {
    let (letter, rest) = text.split_first()?;
    let byte = match letter {
        b't' => b'\t',
        b'n' => b'\n',
        b'r' => b'\r',
        b'0'..=b'7' => return code_at(text, 8, 3),
        _ if escapes == Escapes::Few => return None,
        b'x' => return code_at(rest, 16, 2),
        b'a' => 0x07,
        b'b' => 0x08,
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'\\' => b'\\',
        _ => return None,
    };
    Some((byte, rest))
}

fn code_at(text: &[u8], radix: u32, most_digits: usize) -> Option<(u8, &[u8])> {
    let length = text.iter().take(most_digits).take_while(|byte| char::from(**byte).is_digit(radix)).count();
    let (digits, rest) = text.split_at(length);
    Some((u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_go_by_the_cpus() {
        let on_eight = |text: &str| text.parse().map(|jobs: Jobs| jobs.count(8)).ok();
        assert_eq!(["3", "0", "+2", "-2", "-9", "30%", "0%"].map(on_eight), [3, 0, 10, 6, 1, 3, 1].map(Some));
        assert_eq!(["", "x", "++1", "1.5", "+5%"].map(on_eight), [None; 5]);
    }

    #[test]
    fn a_prefix_in_upper_case_is_a_power_of_1024() {
        assert_eq!(["7", "2k", "2K", "1.5M", "1ki"].map(count), [7, 2000, 2048, 3 << 19, 1024].map(Ok));
        assert!(["", "k", "-1", "1x", "1KK", "1é"].iter().all(|text| count(text).is_err()));
    }

    #[test]
    fn the_parts_of_a_duration_add_up() {
        assert_eq!(duration("1d3.5h16.6m4s"), Ok(Duration::from_secs(100_000)));
        assert_eq!(duration(".5"), Ok(Duration::from_millis(500)));
        assert!(["", "s", "200%", "1auto", "-1"].iter().all(|text| duration(text).is_err()));
    }

    #[test]
    fn a_backslash_that_starts_no_escape_stays() {
        assert_eq!(unescape(r"\t\101\0\x41\q\", Escapes::All), b"\tA\0A\\q\\");
        assert_eq!(unescape(r"\t\x41", Escapes::Few), b"\t\\x41");
    }
}
