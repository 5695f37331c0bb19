//! What answers a shim when the agent is run without runpen, after `runpen setup`.

use crate::protocol::{CommandEnd, ShellCall, ToShim, WorkdirCall};
use crate::run_folder::RunFolder;

/// Takes the host's decisions in the shim's own process, where there is no host.
pub trait ShimPolicy {
    /// Decides how the shell is run.
    fn before(&mut self, call: &ShellCall) -> ToShim;
    /// Returns a line to add to the command's output.
    fn after(&mut self, end: &CommandEnd) -> Option<String>;
    /// Returns the reason why a command's directory will not do.
    fn workdir(&mut self, call: &WorkdirCall) -> Option<String>;
}

/// Returns the policy for a folder that belongs to no run, and `None` for a run's folder.
pub type FindShimPolicy = fn(&RunFolder) -> Option<Box<dyn ShimPolicy>>;
