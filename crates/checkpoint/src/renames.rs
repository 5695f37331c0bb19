//! Finds the deleted files that live on under another name.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use runpen_store::{Hash, Objects};

use crate::diff::Change;
use crate::tree::Node;

/// As in git, two files are versions of one if half of them is the same.
const MIN_SIMILARITY: u8 = 50;
/// With more pairs of a deleted and an added file than this, only those of one name are compared.
const MAX_PAIRS: usize = 10_000;
/// A longer file counts as renamed only if it is unchanged.
const MAX_COMPARED_LEN: u64 = 1 << 20;
/// How many of the last names in the paths of equal files are compared.
const MAX_COMPARED_NAMES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Rename {
    pub from: PathBuf,
    pub to: PathBuf,
    /// How much of the content stayed, in percent.
    pub similarity: u8,
}

/// A file that was deleted or added.
#[derive(Clone, Copy)]
struct File<'a> {
    path: &'a Path,
    content: Hash,
    size: u64,
}

/// Pairs deleted files with added ones, each at most once, in the order of the new paths. Links are
/// never paired, and empty files only if their folder has moved.
pub fn find_renames<'a>(
    objects: &Objects,
    changes: impl IntoIterator<Item = &'a Change>,
) -> io::Result<Vec<Rename>> {
    let mut deleted = Vec::new();
    let mut added = Vec::new();
    for change in changes {
        let (files, node) = match change.files() {
            (true, false) => (&mut deleted, &change.before),
            (false, true) => (&mut added, &change.after),
            _ => continue,
        };
        if let Some(Node::File { content, size, .. }) = *node {
            files.push(File { path: &change.path, content, size });
        }
    }
    let mut renames = take_unique(&mut deleted, &mut added);
    renames.extend(take_moved_along(&mut deleted, &mut added, &moved_folders(&renames)));
    deleted.retain(|file| file.size > 0);
    added.retain(|file| file.size > 0);
    // Of several equal files, the one whose path ends most like the new one is taken, or else a neighbour.
    for len in (1..=MAX_COMPARED_NAMES).rev() {
        let end_of = |file: &File<'a>| Vec::from_iter(file.path.iter().rev().take(len));
        renames.extend(take_equal(&mut deleted, &mut added, |file| (file.content, end_of(file))));
    }
    renames.extend(take_equal(&mut deleted, &mut added, |file| (file.content, file.path.parent())));
    renames.extend(take_equal(&mut deleted, &mut added, |file| file.content));
    renames.extend(similar_files(objects, &deleted, &added)?);
    renames.sort_by(|a, b| a.to.cmp(&b.to));
    Ok(renames)
}

/// A patch cannot move a file into a folder of its own name, nor between the project and another root.
fn may_be_renamed(from: &Path, to: &Path) -> bool {
    from.is_absolute() == to.is_absolute() && !runpen_files::paths_overlap(from, to)
}

/// Takes the pairs whose content no other deleted or added file has out of both lists.
fn take_unique<'a>(deleted: &mut Vec<File<'a>>, added: &mut Vec<File<'a>>) -> Vec<Rename> {
    let mut counts: HashMap<Hash, usize> = HashMap::new();
    for file in deleted.iter().chain(&*added).filter(|file| file.size > 0) {
        *counts.entry(file.content).or_default() += 1;
    }
    #[derive(PartialEq, Eq, Hash)]
    enum Key<'a> {
        Content(Hash),
        /// No other file has this path, so the file stays unpaired.
        OwnPath(&'a Path),
    }
    take_equal(deleted, added, |file| match counts.get(&file.content) {
        Some(2) => Key::Content(file.content),
        _ => Key::OwnPath(file.path),
    })
}

/// The old path of each folder that `renames` show to have moved, by its new path.
fn moved_folders(renames: &[Rename]) -> HashMap<PathBuf, PathBuf> {
    let mut old_paths = HashMap::new();
    for Rename { from, to, .. } in renames {
        let pairs = from.ancestors().zip(to.ancestors());
        for (from, to) in pairs.take_while(|(from, to)| from.file_name() == to.file_name()) {
            if let Some((from, to)) = from.parent().zip(to.parent()) {
                old_paths.entry(to.to_owned()).or_insert_with(|| from.to_owned());
            }
        }
    }
    old_paths
}

/// Takes the files that have moved unchanged with their folder out of both lists.
fn take_moved_along<'a>(
    deleted: &mut Vec<File<'a>>,
    added: &mut Vec<File<'a>>,
    moved_folders: &HashMap<PathBuf, PathBuf>,
) -> Vec<Rename> {
    let mut unpaired: HashMap<&Path, Hash> =
        deleted.iter().map(|file| (file.path, file.content)).collect();
    let mut renames = Vec::new();
    added.retain(|new| {
        let old_path = |folder: &Path| {
            Some(moved_folders.get(folder)?.join(new.path.strip_prefix(folder).ok()?))
        };
        let from = new.path.ancestors().skip(1).filter_map(old_path).find(|from| {
            unpaired.get(&**from) == Some(&new.content) && may_be_renamed(from, new.path)
        });
        let Some(from) = from else { return true };
        unpaired.remove(&*from);
        renames.push(Rename { from, to: new.path.into(), similarity: 100 });
        false
    });
    deleted.retain(|file| unpaired.contains_key(file.path));
    renames
}

/// Takes the pairs with the same `key`, which must hold the content, out of both lists.
fn take_equal<'a, K: Eq + std::hash::Hash>(
    deleted: &mut Vec<File<'a>>,
    added: &mut Vec<File<'a>>,
    key: impl Fn(&File<'a>) -> K,
) -> Vec<Rename> {
    if deleted.is_empty() || added.is_empty() {
        return Vec::new();
    }
    let mut by_key: HashMap<K, VecDeque<File<'a>>> = HashMap::new();
    for file in deleted.drain(..) {
        by_key.entry(key(&file)).or_default().push_back(file);
    }
    let mut renames = Vec::new();
    added.retain(|new| {
        let candidates = by_key.get_mut(&key(new));
        let old =
            candidates.and_then(|old| old.pop_front_if(|old| may_be_renamed(old.path, new.path)));
        let Some(old) = old else { return true };
        renames.push(Rename { from: old.path.into(), to: new.path.into(), similarity: 100 });
        false
    });
    deleted.extend(by_key.into_values().flatten());
    deleted.sort_by_key(|file| file.path);
    renames
}

/// Pairs files that were changed as well, the most alike first.
fn similar_files(
    objects: &Objects,
    deleted: &[File<'_>],
    added: &[File<'_>],
) -> io::Result<Vec<Rename>> {
    let compares_all = deleted.len().saturating_mul(added.len()) <= MAX_PAIRS;
    let mut groups: HashMap<_, [Vec<&File<'_>>; 2]> = HashMap::new();
    for (side, files) in [deleted, added].into_iter().enumerate() {
        for file in files.iter().filter(|file| file.size <= MAX_COMPARED_LEN) {
            let name = file.path.file_name().filter(|_| !compares_all);
            groups.entry(name).or_default()[side].push(file);
        }
    }
    let mut renames = Vec::new();
    for [mut deleted, mut added] in groups.into_values() {
        if deleted.len().saturating_mul(added.len()) <= MAX_PAIRS {
            // Only the files that have a match in size are read.
            deleted.retain(|old| added.iter().any(|new| may_be_similar(old, new)));
            added.retain(|new| deleted.iter().any(|old| may_be_similar(old, new)));
            renames.extend(best_pairs(objects, &deleted, &added)?);
        }
    }
    Ok(renames)
}

fn may_be_similar(old: &File<'_>, new: &File<'_>) -> bool {
    old.size.min(new.size) * 2 >= old.size.max(new.size) && may_be_renamed(old.path, new.path)
}

fn best_pairs(
    objects: &Objects,
    deleted: &[&File<'_>],
    added: &[&File<'_>],
) -> io::Result<Vec<Rename>> {
    let read = |file: &&File<'_>| objects.get(file.content);
    let old_texts = deleted.iter().map(read).collect::<io::Result<Vec<_>>>()?;
    let old_lines: Vec<_> = old_texts.iter().map(|text| sorted_lines(text)).collect();
    let mut candidates = Vec::new();
    for new in added {
        let new_text = read(new)?;
        let new_lines = sorted_lines(&new_text);
        for (old, old_lines) in deleted.iter().zip(&old_lines) {
            if !may_be_similar(old, new) {
                continue;
            }
            let longer = old.size.max(new.size);
            // Lines that only changed their order do not make the files the same.
            let similarity = (shared_len(old_lines, &new_lines) * 100 / longer).min(99) as u8;
            if similarity >= MIN_SIMILARITY {
                candidates.push(Rename { from: old.path.into(), to: new.path.into(), similarity });
            }
        }
    }
    candidates.sort_by_key(|rename| Reverse(rename.similarity));
    let mut renames: Vec<Rename> = Vec::new();
    for candidate in candidates {
        if renames.iter().all(|taken| taken.from != candidate.from && taken.to != candidate.to) {
            renames.push(candidate);
        }
    }
    Ok(renames)
}

/// A binary file has no lines.
fn sorted_lines(text: &[u8]) -> Vec<&[u8]> {
    if text.contains(&0) {
        return Vec::new();
    }
    let mut lines: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').collect();
    lines.sort_unstable();
    lines
}

/// The bytes of the lines that two sorted lists have in common.
fn shared_len(first: &[&[u8]], second: &[&[u8]]) -> u64 {
    let mut others = second.iter().peekable();
    let mut len = 0;
    for line in first {
        while others.next_if(|other| *other < line).is_some() {}
        if others.next_if_eq(&line).is_some() {
            len += line.len() as u64;
        }
    }
    len
}
