//! A bound on a box's memory or processes. These types are the stored format: add to them, never rename.

use serde::{Deserialize, Serialize};

const SIZE_UNITS: [(&str, u64); 6] = [
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("MiB", 1 << 20),
    ("kB", 1000),
    ("KiB", 1 << 10),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceLimit {
    pub kind: LimitKind,
    /// Bytes, or processes and threads.
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    Memory,
    Processes,
}

impl LimitKind {
    /// The name of the limit's option and of its setting.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Processes => "processes",
        }
    }
}

impl ResourceLimit {
    /// The option that sets this limit, as in `--memory 2GB`.
    pub fn option(self) -> String {
        let unit = SIZE_UNITS.into_iter().find(|(_, bytes)| self.value.is_multiple_of(*bytes));
        let (unit, bytes) = unit.filter(|_| self.kind == LimitKind::Memory).unwrap_or(("", 1));
        format!("--{} {}{unit}", self.kind.name(), self.value / bytes)
    }

    /// What the kernel does when a box reaches this limit.
    pub fn describe_hit(self) -> String {
        match self.kind {
            LimitKind::Memory => format!("the memory limit (`{}`) killed a process", self.option()),
            LimitKind::Processes => {
                format!("the process limit (`{}`) kept a process from starting", self.option())
            }
        }
    }
}
