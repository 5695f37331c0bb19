//! Patterns for the files whose change the user is warned of after a run.
//!
//! No list knows every program that reads a dotfile. But a link from the home into a writable folder
//! was put there for some program to follow.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runpen_host::Machine;

use crate::trusted::patterns::fixed_folder;
use crate::trusted::trace::Tracer;

/// Folders in the home that are searched one level deeper than the others.
const DEEPER_FOLDERS: [&str; 3] = [".config/systemd/user", ".local/bin", "bin"];
/// How many entries of one folder are looked at. A larger folder is a program's cache.
const MAX_ENTRIES: usize = 1000;
const EVERYTHING: &str = "*";

/// A pattern for each place in `roots` to which a link leads from the home, from a hidden folder
/// there, or from the first two levels of `~/.config`. A place that `is_protected` needs none.
pub fn linked_from_home(
    machine: &Machine,
    roots: &[&Path],
    is_protected: impl Fn(&Path) -> bool,
) -> BTreeSet<String> {
    let home = &machine.settings_home;
    let config_home = machine.config.parent().unwrap_or(home);
    let mut links = Vec::new();
    let mut subfolders = search(home, usize::MAX, &mut links);
    subfolders.retain(|folder| is_hidden(folder) && folder != config_home);
    subfolders.extend(search(config_home, usize::MAX, &mut links));
    subfolders.extend(DEEPER_FOLDERS.map(|folder| home.join(folder)));
    let mut patterns = BTreeSet::new();
    for folder in subfolders {
        if !roots.contains(&&*folder) {
            search(&folder, MAX_ENTRIES, &mut links);
        } else if folder.starts_with(config_home) {
            patterns.insert(EVERYTHING.to_owned());
        }
    }

    let mut tracer = Tracer::new(roots);
    for link in links {
        let trace = tracer.trace(&link);
        let end = trace.end.map(|(path, _)| path);
        // A plain name for a whole project is only the user's short way there.
        let is_shortcut = link.parent() == Some(home) && !is_hidden(&link);
        if !is_shortcut && end.as_deref().is_some_and(|end| roots.contains(&end)) {
            patterns.insert(EVERYTHING.to_owned());
        }
        let on_the_way = trace.links.into_iter().map(|(path, _)| path);
        let places = on_the_way.chain(trace.vacancy.map(|vacancy| vacancy.path)).chain(end);
        patterns.extend(
            places
                .filter(|place| !is_protected(place))
                .filter_map(|place| pattern_for(roots, &place)),
        );
    }
    patterns
}

/// Adds the links among the first `limit` entries of `folder` to `links`, and returns the subfolders.
fn search(folder: &Path, limit: usize, links: &mut Vec<PathBuf>) -> Vec<PathBuf> {
    let mut subfolders = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten().take(limit) {
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => links.push(entry.path()),
            Ok(kind) if kind.is_dir() => subfolders.push(entry.path()),
            _ => {}
        }
    }
    subfolders
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The `.gitignore` pattern for just this path in its root. `None` unless it is below a root.
pub(super) fn pattern_for(roots: &[&Path], path: &Path) -> Option<String> {
    escaped_in_root(roots, path).filter(|pattern| !pattern.is_empty())
}

/// The `.gitignore` pattern for an absolute pattern whose fixed part is in a root.
pub(super) fn pattern_with_wildcards(roots: &[&Path], pattern: &Path) -> Option<String> {
    let folder = fixed_folder(pattern);
    let wildcards = pattern.strip_prefix(&folder).ok()?.to_str()?;
    Some(format!("{}/{wildcards}", escaped_in_root(roots, &folder)?))
}

/// `/` and each part of the path below its root, with every special character escaped.
fn escaped_in_root(roots: &[&Path], path: &Path) -> Option<String> {
    let relative = roots.iter().find_map(|root| path.strip_prefix(root).ok())?;
    let mut pattern = String::new();
    for part in relative {
        pattern.push('/');
        for character in part.to_string_lossy().chars() {
            match character {
                // A pattern is one line of text.
                char::REPLACEMENT_CHARACTER | '\n' | '\r' => pattern.push('*'),
                '*' | '?' | '[' | ']' | '{' | '}' | '\\' | ' ' => pattern.extend(['\\', character]),
                other => pattern.push(other),
            }
        }
    }
    Some(pattern)
}
