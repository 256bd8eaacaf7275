//! Reads a time as people type it.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use crate::units::parse_duration;

/// A time of day by itself is the next such time. One that a change of the clocks repeats is its first, and one that
/// a change leaves out is as much later as the clocks jump.
pub fn parse(text: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let text = text.trim();
    if let Some(span) = text.strip_prefix("now").unwrap_or(text).trim_start().strip_prefix('+') {
        return now.checked_add(parse_duration(span.trim()).ok()?).ok();
    }
    if let Ok(with_offset) = text.parse() {
        return Some(with_offset);
    }
    let today = zone.to_datetime(now).date();
    let resolve = |day: civil::Date, time| zone.to_timestamp(day.to_datetime(time)).ok();
    if let Some(time) = time_of_day(text) {
        return resolve(today, time).filter(|at| *at >= now).or_else(|| resolve(today.tomorrow().ok()?, time));
    }
    let (day, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let day = match day {
        "now" if text == day => return Some(now),
        "today" => today,
        "tomorrow" => today.tomorrow().ok()?,
        _ => civil::Date::strptime("%Y-%m-%d", day).ok()?,
    };
    resolve(day, time_of_day(time.trim())?)
}

fn time_of_day(text: &str) -> Option<civil::Time> {
    ["%H:%M", "%H:%M:%S%.f"].into_iter().find_map(|format| civil::Time::strptime(format, text).ok())
}
