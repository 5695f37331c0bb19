//! Bounds on a box's memory and processes.
//!
//! A back end only asks for the limits: an engine by its options, and bubblewrap through
//! [`placement`]. Invariant: no agent starts before a [`meter`] has read them back from the kernel,
//! since an engine may accept a limit and ignore it.

mod hierarchy;
pub mod meter;
pub mod placement;

use runpen_host::{Error, ErrorKind};
use runpen_store::{LimitKind, ResourceLimit};

/// The most that a box may use. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ResourceLimits {
    /// In bytes. The box then gets no swap.
    pub memory: Option<u64>,
    /// Each thread counts as one.
    pub processes: Option<u64>,
}

impl ResourceLimits {
    /// The limits that are set.
    pub fn iter(self) -> impl Iterator<Item = ResourceLimit> {
        let both = [(LimitKind::Memory, self.memory), (LimitKind::Processes, self.processes)];
        both.into_iter().filter_map(|(kind, value)| Some(ResourceLimit { kind, value: value? }))
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// The options that set these limits, as in `--memory 2GB --processes 500`.
    pub fn options(self) -> String {
        self.iter().map(ResourceLimit::option).collect::<Vec<_>>().join(" ")
    }

    /// The error for limits that nothing would enforce. `fix` says how to have them enforced.
    pub fn cannot_enforce(self, cause: impl Into<String>, fix: &str) -> Error {
        let off: Vec<_> = self.iter().map(|limit| format!("--{} off", limit.kind.name())).collect();
        Error::new(ErrorKind::Sandbox, format!("cannot enforce `{}`", self.options()))
            .cause(cause.into())
            .hint(fix)
            .hint(format!("to run with no limit: `{}`, or the same in the settings", off.join(" ")))
    }
}
