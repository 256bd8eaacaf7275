//! Finds time zones.

use jiff::tz::{TimeZone, TimeZoneDatabase};

/// By its name in the system's database, or else in the copy that is built in. A rule as in `$TZ` will do too.
pub fn find(name: &str) -> Result<TimeZone, String> {
    let named = TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name));
    // As a rule, UTC+2 would be two hours *behind* UTC, which few would expect.
    let is_misleading = ["UTC", "GMT"].iter().any(|utc| name.to_uppercase().starts_with(utc));
    let zone = named.ok().or_else(|| TimeZone::posix(name).ok().filter(|_| !is_misleading));
    let unknown = || format!("timezone: there is no zone \"{name}\"; give a name such as Europe/Paris or UTC");
    zone.filter(|zone| !zone.is_unknown()).ok_or_else(unknown)
}

/// The name of this process's zone.
pub fn own_zone() -> Result<String, String> {
    let variable = std::env::var("TZ").ok().filter(|zone| !zone.is_empty());
    let name = match TimeZone::try_system() {
        Ok(zone) if zone.iana_name().is_some() => zone.iana_name().map(String::from),
        _ if variable.is_some() => variable,
        // /etc/localtime is a copy, and not a link.
        Ok(_) => std::fs::read_to_string("/etc/timezone").ok().map(|name| name.trim().into()),
        Err(_) => Some(super::DEFAULT_ZONE.into()),
    };
    let known = name.filter(|name| find(name).is_ok());
    known.ok_or_else(|| "cannot tell which time zone this is; give one with --timezone".into())
}
