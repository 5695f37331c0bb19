//! How a run came to be audited.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RunEnding {
    /// The run has just ended, and its own process audits it.
    #[default]
    JustNow,
    /// The agent got nowhere, so the run's record has been discarded.
    Discarded,
    /// The run was killed, and a later command audits it. The user may have changed files since.
    Killed,
}
