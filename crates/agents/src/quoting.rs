//! Quoting for POSIX shells.

use std::path::Path;

/// A text or path as one word for a shell, always in single quotes.
pub(crate) fn quoted(text: impl AsRef<Path>) -> String {
    format!("'{}'", text.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
