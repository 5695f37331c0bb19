//! Resolves paths as a shell would, and shows them in notes.

use std::path::{Path, PathBuf};

use crate::text::one_line;

pub fn display(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}

/// The directory that `cd target` leads to from `base`, going by the text alone.
pub fn resolve(base: &Path, target: &Path) -> PathBuf {
    runpen_files::normalise(&base.join(target))
}

/// Expands a leading `~`, `$HOME` or `${HOME}`.
pub fn expand_home(text: &str, home: &Path) -> PathBuf {
    match ["~", "$HOME", "${HOME}"].iter().find_map(|prefix| text.strip_prefix(prefix)) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            home.join(rest.trim_start_matches('/'))
        }
        _ => text.into(),
    }
}

/// The advice that ends most notes, such as ``pass `workdir: "/a/b"` ``.
pub fn advice_to_pass(parameter: &str, directory: &Path) -> String {
    format!("pass `{parameter}: \"{}\"`", display(directory))
}
