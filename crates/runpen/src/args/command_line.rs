//! Joins the words of a command that the user wants a shell to run.

use std::ffi::OsString;

use runpen_host::quoted;

/// The first word is not quoted, so that it can be an alias or a whole command line.
pub fn command_line(words: &[OsString]) -> OsString {
    let mut line = words.first().cloned().unwrap_or_default();
    for word in words.iter().skip(1) {
        line.push(" ");
        line.push(quoted(word));
    }
    line
}
