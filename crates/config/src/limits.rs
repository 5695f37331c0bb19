//! `--memory` and `--processes`, and the settings of the same names.

use std::fmt;

use clap::Args;
use runpen_sandbox::ResourceLimits;
use runpen_store::LimitKind;
use runpen_timeline::Timeline;

use crate::size::parse_size;

/// An engine starts no container with much less.
const MIN_MEMORY: u64 = 8_000_000;
/// The kernel and the engines take a signed number.
const MAX_MEMORY: u64 = 1 << 62;
/// The box itself has a few processes before the agent starts.
const MIN_PROCESSES: u64 = 4;
/// The kernel has no more process ids.
const MAX_PROCESSES: u64 = 1 << 22;

/// A limit as the user gives it. A tighter one sorts first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Bound {
    AtMost(u64),
    Off,
}

impl fmt::Display for Bound {
    /// Writes the bound as its flag takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(value) => write!(f, "{value}"),
            Self::Off => f.write_str("off"),
        }
    }
}

// The limits that one source gives, with `None` where it says nothing. A doc comment here would become
// the help text of each command that has these flags.
#[derive(Args, Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    /// The most memory that the box may use, such as `4GB`; or `off`
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<Bound>,
    /// The most processes and threads that the box may have; or `off`
    #[arg(long, value_name = "N", value_parser = parse_processes)]
    pub processes: Option<Bound>,
}

fn parse_memory(text: &str) -> Result<Bound, String> {
    let text = text.trim().to_ascii_lowercase();
    match text.parse().ok().or_else(|| parse_size(&text)) {
        Some(bytes @ MIN_MEMORY..=MAX_MEMORY) => Ok(Bound::AtMost(bytes)),
        None if text == "off" => Ok(Bound::Off),
        _ => Err("give a size from 8MB up, such as `4GB` or `512MiB`, or `off`".into()),
    }
}

fn parse_processes(text: &str) -> Result<Bound, String> {
    match text.trim().parse() {
        Ok(count @ MIN_PROCESSES..=MAX_PROCESSES) => Ok(Bound::AtMost(count)),
        Err(_) if text == "off" => Ok(Bound::Off),
        _ => Err(format!("give a number from {MIN_PROCESSES} to {MAX_PROCESSES}, or `off`")),
    }
}

/// Reads the setting `name`, which is a number, or a string as its option takes it.
pub(crate) fn read_bound(
    name: &str,
    value: Option<toml::Value>,
    parse: fn(&str) -> Result<Bound, String>,
) -> Result<Option<Bound>, String> {
    let text = value.map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
    let with_name =
        |text: String| parse(&text).map_err(|fix| format!("`{name}` is `{text}`; {fix}"));
    text.map(with_name).transpose()
}

impl Bounds {
    /// Reads the values of the two settings.
    pub fn of_settings(
        memory: Option<toml::Value>,
        processes: Option<toml::Value>,
    ) -> Result<Self, String> {
        Ok(Self {
            memory: read_bound("memory", memory, parse_memory)?,
            processes: read_bound("processes", processes, parse_processes)?,
        })
    }

    /// The limits that `run` had. Those of an imported run were meant for another machine.
    fn of_run(run: &Timeline) -> Self {
        let find = |kind| {
            let limit = run.limits_set.iter().find(|limit| limit.kind == kind);
            limit.filter(|_| run.launch.imported.is_none()).map(|limit| Bound::AtMost(limit.value))
        };
        Self { memory: find(LimitKind::Memory), processes: find(LimitKind::Processes) }
    }

    /// The limits of a replay or a fork of `run` that has these flags. With no flag, the tighter of
    /// the run's own limit and today's `settings` holds.
    pub fn for_restart(self, run: &Timeline, settings: Self) -> ResourceLimits {
        self.or(Self::of_run(run).tightened_by(settings)).limits()
    }

    /// These bounds, with those of `earlier` where they say nothing.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            memory: self.memory.or(earlier.memory),
            processes: self.processes.or(earlier.processes),
        }
    }

    /// The tighter of each pair.
    pub fn tightened_by(self, other: Self) -> Self {
        let tighter = |own: Option<Bound>, other| own.into_iter().chain(other).min();
        Self {
            memory: tighter(self.memory, other.memory),
            processes: tighter(self.processes, other.processes),
        }
    }

    pub fn limits(self) -> ResourceLimits {
        let value = |bound| match bound {
            Some(Bound::AtMost(value)) => Some(value),
            Some(Bound::Off) | None => None,
        };
        ResourceLimits { memory: value(self.memory), processes: value(self.processes) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_a_usable_amount_or_off() {
        for (text, expected) in [
            ("2G", Some(Bound::AtMost(2_000_000_000))),
            ("64 MiB", Some(Bound::AtMost(64 << 20))),
            ("67108864", Some(Bound::AtMost(64 << 20))),
            ("off", Some(Bound::Off)),
            ("512", None),
            ("0", None),
            ("-1G", None),
            ("99999999999T", None),
            ("lots", None),
            ("", None),
        ] {
            assert_eq!(parse_memory(text).ok(), expected, "{text}");
        }
        for (text, expected) in [
            ("100", Some(Bound::AtMost(100))),
            ("off", Some(Bound::Off)),
            ("0", None),
            ("1.5", None),
            ("5000000", None),
        ] {
            assert_eq!(parse_processes(text).ok(), expected, "{text}");
        }
    }
}
