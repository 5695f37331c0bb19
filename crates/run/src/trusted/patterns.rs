//! Expands a pattern such as `~/.bashrc.d/*.sh`, as a shell or ssh would.

use std::path::{Path, PathBuf};

use globset::Glob;

/// How many folders one `**` stands for at most.
const MAX_FOLDERS: usize = 2000;

pub fn has_wildcard(path: impl AsRef<Path>) -> bool {
    path.as_ref().as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// The part of `pattern` before its first wildcard.
pub fn fixed_folder(pattern: &Path) -> PathBuf {
    pattern.components().take_while(|part| !has_wildcard(part)).collect()
}

/// The paths that an absolute pattern matches. Links that lead nowhere are among them.
pub fn matches(pattern: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in pattern.iter() {
        found = match part.to_str().filter(|part| has_wildcard(part)) {
            None => found.iter().map(|path| path.join(part)).collect(),
            Some("**") => with_subfolders(found),
            Some(part) => found.iter().flat_map(|folder| matches_in(folder, part)).collect(),
        };
    }
    found.retain(|path| path.symlink_metadata().is_ok());
    found
}

fn matches_in(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let Ok(glob) = Glob::new(pattern) else { return Vec::new() };
    let Ok(entries) = folder.read_dir() else { return Vec::new() };
    let matcher = glob.compile_matcher();
    let names = entries.flatten().map(|entry| entry.file_name());
    names
        .filter(|name| pattern.starts_with('.') || !name.as_encoded_bytes().starts_with(b"."))
        .filter(|name| matcher.is_match(name))
        .map(|name| folder.join(name))
        .collect()
}

/// Adds all folders below `folders`, but for hidden ones and links.
fn with_subfolders(mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut next = 0;
    while next < folders.len().min(MAX_FOLDERS) {
        let entries = folders[next].read_dir().into_iter().flatten().flatten();
        let subfolders = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        folders.extend(subfolders.map(|entry| entry.path()));
        next += 1;
    }
    folders
}
