//! `--max-cost`, `--max-tokens`, `--max-steps` and `--max-time`, and the settings of the same names.

use std::time::Duration;

use clap::Args;
use runpen_cost::{Cap, Caps};

use crate::duration::parse_duration;
use crate::limits::{Bound, read_bound};

/// A cost is held in billionths of a dollar.
const UNITS_PER_DOLLAR: f64 = 1e9;
const MAX_DOLLARS: f64 = 1e9;
const OFF: &str = "off";

// The caps that one source gives, with `None` where it says nothing. A time is held in milliseconds. A doc
// comment here would become the help text of each command that has these flags.
#[derive(Args, Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct CapFlags {
    /// Stop once the model calls have cost this much; or `off`
    #[arg(long, value_name = "DOLLARS", value_parser = parse_cost)]
    max_cost: Option<Bound>,
    /// Stop once they have used this many tokens, in and out, such as `2M`; or `off`
    #[arg(long, value_name = "N", value_parser = parse_count)]
    max_tokens: Option<Bound>,
    /// Stop after this many steps, with each model call of a sub-agent as one; or `off`
    #[arg(long, value_name = "N", value_parser = parse_count)]
    max_steps: Option<Bound>,
    /// Stop after this long, such as `30m` or `2h`; or `off`
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    max_time: Option<Bound>,
}

/// `off`, or what `parse` makes of the text. `examples` are for the error.
fn bound(text: &str, parse: impl Fn(&str) -> Option<u64>, examples: &str) -> Result<Bound, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        OFF => Ok(Bound::Off),
        text => parse(text).map(Bound::AtMost).ok_or_else(|| format!("give {examples}, or `off`")),
    }
}

fn parse_cost(text: &str) -> Result<Bound, String> {
    let parse = |text: &str| {
        let dollars: f64 = text.trim_start_matches('$').parse().ok()?;
        (0.0..=MAX_DOLLARS).contains(&dollars).then(|| (dollars * UNITS_PER_DOLLAR).round() as u64)
    };
    bound(text, parse, "an amount in dollars, such as `5` or `0.50`")
}

/// Reads an option like `--max-cost`, in dollars. `off` is an infinite amount.
pub fn parse_dollars(text: &str) -> Result<f64, String> {
    let flags = CapFlags { max_cost: Some(parse_cost(text)?), ..CapFlags::default() };
    Ok(flags.caps().dollars.unwrap_or(f64::INFINITY))
}

fn parse_count(text: &str) -> Result<Bound, String> {
    let parse = |text: &str| {
        let text = text.replace('_', "");
        let scaled = |(unit, factor): (char, f64)| {
            let count = text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * factor;
            (count.is_finite() && count >= 1.0).then(|| count.round() as u64)
        };
        text.parse().ok().or_else(|| [('k', 1e3), ('m', 1e6)].into_iter().find_map(scaled))
    };
    bound(text, parse, "a whole number, such as `50`, `500k` or `2M`")
}

fn parse_time(text: &str) -> Result<Bound, String> {
    let parse = |text: &str| u64::try_from(parse_duration(text).ok()?.as_millis()).ok();
    bound(text, parse, "a time with its unit, such as `90s`, `30m` or `2h`")
}

impl CapFlags {
    /// Reads the values of `max_cost`, `max_tokens`, `max_steps` and `max_time`.
    pub fn of_settings(
        [cost, tokens, steps, time]: [Option<toml::Value>; 4],
    ) -> Result<Self, String> {
        Ok(Self {
            max_cost: read_bound("max_cost", cost, parse_cost)?,
            max_tokens: read_bound("max_tokens", tokens, parse_count)?,
            max_steps: read_bound("max_steps", steps, parse_count)?,
            max_time: read_bound("max_time", time, parse_time)?,
        })
    }

    fn combine(self, other: Self, pick: fn(Option<Bound>, Option<Bound>) -> Option<Bound>) -> Self {
        Self {
            max_cost: pick(self.max_cost, other.max_cost),
            max_tokens: pick(self.max_tokens, other.max_tokens),
            max_steps: pick(self.max_steps, other.max_steps),
            max_time: pick(self.max_time, other.max_time),
        }
    }

    /// These caps, with those of `earlier` where they say nothing.
    pub fn or(self, earlier: Self) -> Self {
        self.combine(earlier, Option::or)
    }

    /// The tighter of each pair.
    pub(crate) fn tightened_by(self, other: Self) -> Self {
        self.combine(other, |own, other| own.into_iter().chain(other).min())
    }

    pub(crate) fn without_time(self) -> Self {
        Self { max_time: None, ..self }
    }

    pub fn caps(self) -> Caps {
        let value = |bound| match bound {
            Some(Bound::AtMost(value)) => Some(value),
            Some(Bound::Off) | None => None,
        };
        Caps {
            dollars: value(self.max_cost).map(|units| units as f64 / UNITS_PER_DOLLAR),
            tokens: value(self.max_tokens),
            steps: value(self.max_steps),
            time: value(self.max_time).map(Duration::from_millis),
        }
    }

    /// The arguments that give another runpen these flags.
    pub fn arguments(self) -> Vec<String> {
        let with_value = |cap: Cap| format!("{}={}", cap.option(), cap.value());
        let all = [
            ("cost", self.max_cost),
            ("tokens", self.max_tokens),
            ("steps", self.max_steps),
            ("time", self.max_time),
        ];
        let switched_off = all.into_iter().filter(|(_, bound)| *bound == Some(Bound::Off));
        let off = switched_off.map(|(name, _)| format!("--max-{name}={OFF}"));
        self.caps().iter().map(with_value).chain(off).collect()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        flags: CapFlags,
    }

    fn parse(argument: &str) -> Option<CapFlags> {
        Some(Command::try_parse_from(["runpen", argument]).ok()?.flags)
    }

    #[test]
    fn a_cap_is_read_as_people_write_it_and_passed_on_unchanged() {
        for (option, given, expected) in [
            ("cost", "5", Some("5")),
            ("cost", " $0.10", Some("0.1")),
            ("cost", "0.000001", Some("0.000001")),
            ("cost", "OFF", Some("off")),
            ("cost", "1,50", None),
            ("cost", "-1", None),
            ("cost", "nan", None),
            ("cost", "inf", None),
            ("cost", "", None),
            ("tokens", "1.5M", Some("1500000")),
            ("tokens", "500k", Some("500000")),
            ("tokens", "2_000", Some("2000")),
            ("tokens", "1,000", None),
            ("tokens", "-1k", None),
            ("steps", "0", Some("0")),
            ("steps", "1.5", None),
            ("time", "90s", Some("1m30s")),
            ("time", "1d", Some("24h")),
            ("time", "2 hours", Some("2h")),
            ("time", "30", None),
            ("time", "-5m", None),
        ] {
            let flags = parse(&format!("--max-{option}={given}"));
            let argument = flags.map(|flags| flags.arguments().concat());
            assert_eq!(
                argument,
                expected.map(|value| format!("--max-{option}={value}")),
                "{given}"
            );
            assert_eq!(argument.and_then(|argument| parse(&argument)), flags, "{given}");
        }
    }
}
