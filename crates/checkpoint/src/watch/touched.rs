//! The paths that a watcher has reported, as a tree of names.

use std::collections::BTreeMap;

use runpen_files::OsText;

/// One path that was touched, or that leads to such a path.
#[derive(Default)]
pub struct Touched {
    /// Whether an event named this very path, and not only something below it.
    pub has_event: bool,
    /// Whether the file's content was written.
    pub is_written: bool,
    pub children: BTreeMap<OsText, Touched>,
}
