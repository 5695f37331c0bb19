//! What the relays report of the agent's input, so that it can be recorded.

use std::sync::Arc;

/// Something that the agent received.
pub enum Input<'a> {
    /// Keystrokes, and the terminal's own replies.
    Keystrokes(&'a [u8]),
    /// The words that had been shown when the first keystroke came.
    Screen(Vec<String>),
    Resize {
        rows: u16,
        columns: u16,
    },
    /// Bytes from a pipe or a file.
    Stream(&'a [u8]),
}

/// Hears of each [`Input`], on whichever thread relays it.
pub type OnInput = Arc<dyn Fn(Input<'_>) + Send + Sync>;
