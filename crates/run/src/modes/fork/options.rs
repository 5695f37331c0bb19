//! What the user asks of a fork.

use std::collections::BTreeMap;
use std::path::Path;

use runpen_agents::Endpoint;
use runpen_checkpoint::TodaysFiles;
use runpen_pod::Cluster;
use runpen_sandbox::ResourceLimits;

use crate::launch::options::{Access, SpendingRules};
use crate::launch::restart::ChooseFallback;

pub struct ForkOptions<'a> {
    /// The step of the parent from which the fork goes on.
    pub step: u32,
    /// The model to ask, as `NAME` or `PROVIDER/NAME`.
    pub model: Option<&'a str>,
    /// A hint to add to the conversation.
    pub prompt: Option<&'a str>,
    /// The providers in runpen's settings.
    pub providers: &'a BTreeMap<String, Endpoint>,
    pub access: &'a Access,
    pub spending: &'a SpendingRules,
    pub resources: ResourceLimits,
    /// The box to use where bubblewrap does not work.
    pub fallback: ChooseFallback,
    /// What the copy, and the history, have as it is today.
    pub with: &'a TodaysFiles,
    /// A program in place of the agent's own, such as another version of it.
    pub agent: Option<&'a Path>,
    /// A command line to run in the box first.
    pub setup: Option<&'a str>,
    /// A command line to run in the box afterwards.
    pub check: Option<&'a str>,
    /// What the check finds as it is today, and the agent does not.
    pub check_files: &'a TodaysFiles,
    /// Where the box is a pod. `None` for a box on this machine.
    pub cluster: Option<&'a Cluster>,
    pub output: ForkOutput,
    /// The name of the comparison that the fork is a part of.
    pub comparison: Option<String>,
}

/// All that decides which model a recorded conversation goes on with.
pub struct ModelOptions<'a> {
    /// As `NAME` or `PROVIDER/NAME`.
    pub model: Option<&'a str>,
    /// The providers in runpen's settings.
    pub providers: &'a BTreeMap<String, Endpoint>,
    pub access: &'a Access,
}

/// Where a forked agent prints.
#[derive(Clone, Copy, PartialEq)]
pub enum ForkOutput {
    /// The user's terminal, at which they can type into the fork of a typed session.
    Terminal,
    Stdout,
    /// Standard error, since standard output is for JSON.
    Stderr,
}
