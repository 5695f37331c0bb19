//! Warns of an added folder that holds a provider's key, which would be in the box as it is.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use runpen_host::{Machine, Reporter, first_few};
use runpen_secrets::{Masker, has_provider_key};
use runpen_store::Root;

use crate::auth::provider_keys::keys_of_every_agent;

/// The search goes level by level, and ends after so many entries. Settings are near the top.
const MAX_ENTRIES: usize = 2000;
const MAX_FILE_LEN: u64 = 256 << 10;
const MAX_NAMED: usize = 3;
/// Folders of other people's code, and of conversations, which would use up the search.
const SKIPPED_FOLDERS: [&str; 7] =
    [".git", "node_modules", "site-packages", "target", "sessions", "projects", "logs"];

pub fn warn_of_keys(machine: &Machine, project: &Path, added: &[Root], reporter: &dyn Reporter) {
    if added.is_empty() {
        return;
    }
    let known = keys_of_every_agent(machine, project);
    for folder in added.iter().map(|root| root.path.path()) {
        let files = files_with_keys(folder, &known);
        if !files.is_empty() {
            let names = first_few(files.iter().map(|file| file.display().to_string()), MAX_NAMED);
            reporter.warn(&format!(
                "the added folder `{}` holds a provider's key, in {names}, so every command can read it and the record may keep it; \
                 add a folder without it; an agent's profile brings its settings and keeps the key outside",
                folder.display()
            ));
        }
    }
}

/// The files in `folder` that hold one of the `known` keys, or one that looks like a provider's.
/// No link is followed, since what a link leads to does not come into the box with it.
fn files_with_keys(folder: &Path, known: &Masker) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut entries_left = MAX_ENTRIES;
    let mut pending = VecDeque::from([folder.to_owned()]);
    while entries_left > 0
        && let Some(next) = pending.pop_front()
    {
        for entry in std::fs::read_dir(next).into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let Ok(meta) = entry.metadata() else { continue };
            let path = entry.path();
            if meta.is_dir() && !SKIPPED_FOLDERS.iter().any(|name| path.ends_with(name)) {
                pending.push_back(path);
            } else if meta.is_file()
                && meta.len() <= MAX_FILE_LEN
                && let Ok(bytes) = std::fs::read(&path)
                && (*known.mask(&bytes) != *bytes || has_provider_key(&bytes))
            {
                found.push(path.strip_prefix(folder).unwrap_or(&path).to_owned());
            }
        }
    }
    found.sort();
    found
}
