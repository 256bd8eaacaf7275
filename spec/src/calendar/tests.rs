use super::*;

fn instant(text: &str) -> Time {
    time(text.parse().unwrap()).unwrap()
}

fn in_paris(at: Option<&str>, cron: Option<&str>) -> Timing {
    Timing {
        at: at.map(Into::into),
        cron: cron.map(Into::into),
        timezone: Some("Europe/Paris".into()),
        ..Timing::default()
    }
}

fn first(timing: &Timing) -> Result<String, String> {
    let calendar = Calendar::of(timing)?;
    calendar.first(timing, instant("2027-02-01T12:00:00.5+01:00")).map(|time| calendar.format(time))
}

/// Without the year and the seconds.
fn ticks<const N: usize>(cron: &str, after: &str) -> [String; N] {
    let calendar = Calendar::of(&in_paris(None, Some(cron))).unwrap();
    let mut time = instant(after);
    std::array::from_fn(|_| {
        time = calendar.next_after(time).unwrap();
        calendar.format(time)[5..22].replace(":00+", "+")
    })
}

#[test]
fn times_are_read_as_people_type_them() {
    for (text, meant) in [
        ("14:30", "2027-02-01T14:30:00+01:00"),
        ("9:05", "2027-02-02T09:05:00+01:00"),
        ("tomorrow 14:30:10", "2027-02-02T14:30:10+01:00"),
        ("2027-07-01 09:00", "2027-07-01T09:00:00+02:00"),
        ("2027-07-01T09:00:00", "2027-07-01T09:00:00+02:00"),
        ("2027-07-01", "2027-07-01T00:00:00+02:00"),
        ("2027-03-01T09:00:00Z", "2027-03-01T10:00:00+01:00"),
        ("2027-03-01 09:00-05:00", "2027-03-01T15:00:00+01:00"),
        ("+2h", "2027-02-01T14:00:00+01:00"),
        ("now + 90 minutes", "2027-02-01T13:30:00+01:00"),
        ("now", "2027-02-01T12:00:00+01:00"),
        ("2027-03-28 02:30", "2027-03-28T03:30:00+02:00"),
        ("2027-10-31 02:30", "2027-10-31T02:30:00+02:00"),
    ] {
        assert_eq!(first(&in_paris(Some(text), None)).as_deref(), Ok(meant), "{text}");
    }
}

#[test]
fn what_cannot_be_meant_is_refused() {
    let refusal = |at, cron| first(&in_paris(at, cron)).unwrap_err();
    for text in ["", "10", "25:00", "14:30+02:00", "2027-02-30 09:00", "+", "+99999years", "soon"] {
        assert!(refusal(Some(text), None).contains("is not a time"), "{text}");
    }
    for text in ["today 9:00", "2027-01-01", "1960-01-01T00:00:00Z"] {
        assert!(refusal(Some(text), None).contains("in the past"), "{text}");
    }
    assert!(refusal(None, Some("0 0 30 2 *")).contains("never fires"));
    for text in ["", "* * * *", "60 * * * *", "*/0 * * * *", "@reboot", "* * * * * * *"] {
        assert!(refusal(None, Some(text)).starts_with("cron: "), "{text}");
    }
    for name in ["Mars/Olympus", "UTC+2", "", "../../etc/passwd"] {
        assert!(zone::find(name).is_err(), "{name}");
    }
}

#[test]
fn either_day_will_do_unless_one_starts_with_a_star() {
    // The 1st of February 2027 is a Monday.
    let after = "2027-01-31T12:00:00Z";
    assert_eq!(ticks("30 4 1,15 * 5", after), ["02-01T04:30+01", "02-05T04:30+01", "02-12T04:30+01", "02-15T04:30+01"]);
    assert_eq!(ticks("0 0 */2 * fri", after), ["02-05T00:00+01", "02-19T00:00+01"]);
    assert_eq!(ticks("0 0 * * 7", after), ticks::<2>("@weekly", after));
}

#[test]
fn a_fixed_time_fires_once_on_the_days_when_the_clocks_change() {
    assert_eq!(ticks("30 2 * * *", "2027-03-27T12:00:00Z"), ["03-28T03:00+02", "03-29T02:30+02"]);
    assert_eq!(ticks("30 2,14 * * *", "2027-10-30T20:00:00Z"), ["10-31T02:30+02", "10-31T14:30+01"]);
    assert_eq!(ticks("30 2 * * *", "2027-10-31T02:10:00+01:00"), ["11-01T02:30+01"]);
}

#[test]
fn a_time_with_a_star_follows_the_clock() {
    assert_eq!(ticks("30 * * * *", "2027-03-28T01:00:00+01:00"), ["03-28T01:30+01", "03-28T03:30+02"]);
    assert_eq!(
        ticks("30 * * * *", "2027-10-31T02:00:00+02:00"),
        ["10-31T02:30+02", "10-31T02:30+01", "10-31T03:30+01"]
    );
}

#[test]
fn zones_are_built_in() {
    assert!(jiff::tz::TimeZoneDatabase::bundled().get("Australia/Lord_Howe").is_ok());
}
