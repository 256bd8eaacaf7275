//! Sizes, durations and index ranges, as people write them.

use std::time::Duration;

use compact_str::{CompactString, ToCompactString, format_compact};

/// The most members that one job can have.
pub const MAX_MEMBERS: u32 = 100_000_000;
/// Linux's limit on one argument or variable, less some room for a variable's name.
pub const MAX_TEXT_BYTES: usize = (128 << 10) - 64;

/// Reads a size such as `512`, `512M` or `1.5GiB`. A bare number is MiB, and every unit is a power of 1024.
pub fn parse_mebibytes(text: &str) -> Result<f64, String> {
    let trimmed = text.trim();
    let (number, unit) = trimmed.split_at(trimmed.find(char::is_alphabetic).unwrap_or(trimmed.len()));
    let power = match unit.to_lowercase().as_str() {
        "b" => Some(-2),
        "k" | "kb" | "kib" => Some(-1),
        "" | "m" | "mb" | "mib" => Some(0),
        "g" | "gb" | "gib" => Some(1),
        "t" | "tb" | "tib" => Some(2),
        _ => None,
    };
    let size = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power));
    size.filter(|size| *size >= 0.0).ok_or_else(|| format!("\"{text}\" is not a size such as 512M or 2G"))
}

/// Reads a duration such as `90`, `1.5s` or `2h 30m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    parsed.ok_or_else(|| format!("\"{text}\" is not a duration such as 30s, 5m or 2h"))
}

/// An array's indexes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IndexRange {
    /// The first index.
    pub first: i64,
    /// From each index to the next.
    pub step: i64,
    /// How many there are.
    pub count: u32,
    /// Zeros pad each index to this many digits.
    pub width: u8,
}

impl IndexRange {
    /// The member that has this item, if any. `07` is not the same item as `7`.
    pub fn position(self, item: &str) -> Option<u32> {
        self.place_of(item.parse().ok()?).filter(|at| self.item(*at) == item)
    }

    /// Where this number is among the indexes.
    pub fn place_of(self, number: i64) -> Option<u32> {
        let offset =
            number.checked_sub(self.first).filter(|offset| *offset >= 0 && offset.checked_rem(self.step) == Some(0))?;
        u32::try_from(offset / self.step).ok().filter(|at| *at < self.count)
    }

    /// The index at this place, as text.
    pub fn item(self, at: u32) -> CompactString {
        let number = self.first + self.step * i64::from(at);
        let width = usize::from(self.width);
        if width == 0 { number.to_compact_string() } else { format_compact!("{number:0width$}") }
    }
}

/// Reads `FIRST-LAST[:STEP]`, both ends included, or one number. As in a shell, a leading zero pads them all.
pub fn parse_range(text: &str) -> Result<IndexRange, String> {
    let (span, step) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) = span.split_once('-').unwrap_or((span, span));
    let ends = [first.trim(), last.trim()];
    let is_padded = ends.iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { ends[0].len().max(ends[1].len()) } else { 0 };
    let [Ok(first @ 0..), Ok(last @ 0..), Ok(step @ 1..)] =
        [first, last, step].map(|number| number.trim().parse::<i64>())
    else {
        return Err(format!("\"{text}\" is not a range such as 1-100, 0-100:10 or 1,3,5-9"));
    };
    if last < first {
        return Err(format!("the range {text} is reversed"));
    }
    let steps = u32::try_from((last - first) / step).ok().filter(|steps| *steps < MAX_MEMBERS);
    let steps = steps.ok_or_else(|| format!("the range {text} has more than {MAX_MEMBERS} members"))?;
    let width = u8::try_from(width).map_err(|_| format!("the range {text} has more than {} digits", u8::MAX))?;
    Ok(IndexRange { first, step, count: steps + 1, width })
}

/// Whether the text is one or more digits, and nothing else.
pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A number with its noun: `1 word`, `2 words`.
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
