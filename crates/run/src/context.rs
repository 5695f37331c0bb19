//! What every stage of a run has at hand.

use runpen_host::{Machine, Reporter, Scratch};

#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub machine: &'a Machine,
    /// The run's own temporary folder.
    pub scratch: &'a Scratch,
    pub reporter: &'a dyn Reporter,
}
