//! The times at which a schedule ticks: `at`, `cron` and their zone.

mod at;
#[cfg(test)]
mod tests;
mod zone;

use anagrammer_proto::api::Timing;
use anagrammer_proto::time::Time;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use self::zone::own_zone;

/// The zone of a timing that names none.
pub const DEFAULT_ZONE: &str = "UTC";

/// A schedule's zone, with its cron expression if it has one.
pub struct Calendar {
    zone: TimeZone,
    cron: Option<Cron>,
}

impl Calendar {
    /// Each error names its field.
    pub fn of(timing: &Timing) -> Result<Calendar, String> {
        let zone = zone::find(timing.timezone.as_deref().unwrap_or(DEFAULT_ZONE))?;
        Ok(Calendar { zone, cron: timing.cron.as_deref().map(parse_cron).transpose()? })
    }

    /// The first tick of a schedule with this timing, if that is made `now`.
    pub fn first(&self, timing: &Timing, now: Time) -> Result<Time, String> {
        match (&timing.at, &timing.cron) {
            (Some(_), Some(_)) => Err("a job has at or cron, not both".into()),
            (None, None) => Err("timezone, overlap and missed need at or cron".into()),
            (None, Some(cron)) => self.next_after(now).ok_or_else(|| format!("cron: \"{cron}\" never fires")),
            (Some(text), None) => {
                let at = at::parse(text, &self.zone, timestamp(now)).ok_or_else(|| {
                    format!("at: \"{text}\" is not a time such as 14:30, 2027-03-01 09:00, 2027-03-01T09:00:00Z or +2h")
                })?;
                let is_past = || format!("at: \"{text}\" is in the past: it is now {}", self.format(now));
                time(at).filter(|at| *at >= now).ok_or_else(is_past)
            }
        }
    }

    /// The first tick of its cron expression that is later than this.
    pub fn next_after(&self, after: Time) -> Option<Time> {
        let second = Timestamp::from_second(timestamp(after).as_second()).ok()?;
        let next = self.cron.as_ref()?.find_next_occurrence(&second.to_zoned_datetime(self.zone.clone()), false);
        time(next.ok()?.timestamp())
    }

    /// In RFC 3339, to the second and with the zone's offset.
    pub fn format(&self, time: Time) -> String {
        timestamp(time).to_zoned_datetime(self.zone.clone()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
    }
}

fn timestamp(time: Time) -> Timestamp {
    i64::try_from(time.0).ok().and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or(Timestamp::MAX)
}

fn time(timestamp: Timestamp) -> Option<Time> {
    timestamp.as_microsecond().try_into().ok().map(Time)
}

/// Five fields as in a crontab, six with the seconds first, or a name such as `@daily`.
fn parse_cron(text: &str) -> Result<Cron, String> {
    let fields = Vec::from_iter(text.split_whitespace());
    let is_starred = |field: &str| field.starts_with('*');
    let (is_day_starred, is_time_starred) = match fields[..] {
        [minute, hour, day, _, weekday] | [_, minute, hour, day, _, weekday] => {
            (is_starred(day) || is_starred(weekday), is_starred(minute) || is_starred(hour))
        }
        [name] if name.starts_with('@') => (true, name.eq_ignore_ascii_case("@hourly")),
        _ => return Err(format!("cron: \"{text}\" needs five fields: minute, hour, day, month and day of the week")),
    };
    let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed).sloppy_ranges(true);
    // These two rules are cron's own. Either day will do, unless one of the two fields starts with a star. And a time
    // without a star fires once on a day on which its hour comes twice or never.
    let rule = if is_time_starred { FixedTimeRule::NoWildcard } else { FixedTimeRule::All };
    let parsed = parser.dom_and_dow(is_day_starred).fixed_time_rule(rule).build().parse(&fields.join(" "));
    parsed.map_err(|error| format!("cron: \"{text}\" is not valid: {error}"))
}
