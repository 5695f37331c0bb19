//! Parses a length of time, for the flags and settings that take one.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .ok()
        .and_then(|signed| signed.try_into().ok())
        .ok_or("expected a time with its unit, such as `90s`, `2h` or `30d`")
}
