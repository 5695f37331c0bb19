//! Parses a moment in the past, for `--since`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::args::duration::parse_duration;

/// Returns microseconds since the Unix epoch.
pub fn parse_since(text: &str) -> Result<u64, &'static str> {
    let since = moment(text.trim(), Timestamp::now(), TimeZone::system());
    since.ok_or("expected a time with its unit, such as `2h` or `7d`, a date such as `2026-03-01`, `today` or `yesterday`")
}

fn moment(text: &str, now: Timestamp, zone: TimeZone) -> Option<u64> {
    let micros = |time: Timestamp| u64::try_from(time.as_microsecond()).unwrap_or(0);
    if let Ok(ago) = parse_duration(text.strip_suffix(" ago").unwrap_or(text)) {
        return Some(micros(now).saturating_sub(ago.as_micros().try_into().unwrap_or(u64::MAX)));
    }
    if let Ok(exact) = text.parse::<Timestamp>() {
        return Some(micros(exact));
    }
    let today = now.to_zoned_datetime(zone.clone()).date();
    let local: DateTime = match text {
        "today" => today.into(),
        "yesterday" => today.yesterday().ok()?.into(),
        _ => text.parse().ok()?,
    };
    Some(micros(zone.to_timestamp(local).ok()?))
}

#[test]
fn a_moment_is_a_time_ago_or_a_local_date() {
    let parsed = |text: &str| text.parse::<Timestamp>().unwrap();
    for (text, expected) in [
        ("2h", Some("2026-03-10T10:00Z")),
        ("1w", Some("2026-03-03T12:00Z")),
        ("3 days ago", Some("2026-03-07T12:00Z")),
        ("99999d", Some("1970-01-01T00:00Z")),
        ("today", Some("2026-03-09T22:00Z")),
        ("yesterday", Some("2026-03-08T22:00Z")),
        ("2026-03-01", Some("2026-02-28T22:00Z")),
        ("2026-03-01 08:30", Some("2026-03-01T06:30Z")),
        ("2026-03-01T08:30:00Z", Some("2026-03-01T08:30Z")),
        ("7", None),
        ("soon", None),
    ] {
        let found = moment(text, parsed("2026-03-10T12:00Z"), TimeZone::fixed(jiff::tz::offset(2)));
        assert_eq!(found, expected.map(|time| parsed(time).as_microsecond() as u64), "{text}");
    }
}
