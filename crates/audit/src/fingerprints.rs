//! Hashes of files and links, by which a later look tells what has changed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use runpen_checkpoint::Node;
use runpen_files::platform::file_time_now_ns;
use runpen_files::{Dir, Kind, Meta};
use runpen_store::{Hash, Objects};

use crate::walk::entries_of;

/// A folder with more files always counts as changed.
const MAX_FILES_IN_FOLDER: usize = 20_000;
const MAX_FILE_LEN: u64 = 16 << 20;

/// Hashes each file or link at or below `paths`, and each link on the way to one of `paths`. What a
/// link leads to is hashed too, if that is in `root`. All paths are relative to `root`.
pub fn fingerprints(
    root: &Path,
    paths: impl IntoIterator<Item = PathBuf>,
) -> BTreeMap<PathBuf, Hash> {
    let mut hashes = BTreeMap::new();
    let Ok(dir) = Dir::open(root) else { return hashes };
    for path in paths {
        match fingerprints_below(root, &dir, path.clone()) {
            Some(below) => hashes.extend(below),
            None => drop(hashes.insert(path, Hash::of(&file_time_now_ns().to_le_bytes()))),
        }
    }
    hashes
}

/// `dir` is the open `root`. `None` if there are too many files.
fn fingerprints_below(root: &Path, dir: &Dir, top: PathBuf) -> Option<BTreeMap<PathBuf, Hash>> {
    let mut hashes = BTreeMap::new();
    let mut pending = vec![top];
    for _ in 0..MAX_FILES_IN_FOLDER {
        let Some(path) = pending.pop() else { return Some(hashes) };
        let link = path.ancestors().find_map(|above| Some((above, dir.link_target(above).ok()?)));
        if let Some((link, target)) = link {
            let is_first_visit =
                hashes.insert(link.to_owned(), fingerprint_of_link(&target)).is_none();
            // A link is followed once, which ends any loop, and again for each path through it.
            if is_first_visit || link != path {
                pending.extend(resolve_below(root, &path));
            }
            continue;
        }
        let Ok(meta) = dir.meta(&path) else { continue };
        if meta.kind == Kind::File {
            let hash = fingerprint_of_file(dir, &path, &meta);
            hashes.insert(path, hash);
        } else if meta.kind == Kind::Dir && !path.ends_with("node_modules") {
            pending.extend(entries_of(dir, &path));
        }
    }
    None
}

pub fn fingerprint_of_link(target: &OsStr) -> Hash {
    Hash::of(target.as_encoded_bytes())
}

/// The fingerprint that a checkpoint's file or link had on disk.
pub fn fingerprint_of_node(objects: &Objects, node: &Node) -> Option<Hash> {
    match node {
        Node::File { content, mode, .. } => {
            Some(fingerprint_of_content(objects.get_at_most(*content, MAX_FILE_LEN).ok()?, *mode))
        }
        Node::Symlink { target, .. } => Some(fingerprint_of_link(&target.0)),
        _ => None,
    }
}

/// Where `path` really is, if that is below `root`.
fn resolve_below(root: &Path, path: &Path) -> Option<PathBuf> {
    let real = runpen_files::canonical(&root.join(path)).ok()?;
    let relative = real.strip_prefix(root).ok()?;
    (relative != Path::new("")).then(|| relative.to_owned())
}

/// The size and the change time, which no program can set, stand for content that cannot be read.
fn fingerprint_of_file(dir: &Dir, path: &Path, meta: &Meta) -> Hash {
    let content = dir
        .read(path, MAX_FILE_LEN)
        .unwrap_or_else(|_| format!("{} {}", meta.size, meta.ctime_ns).into());
    fingerprint_of_content(content, meta.mode)
}

/// Hashes the content and the owner's execute bit.
fn fingerprint_of_content(mut content: Vec<u8>, mode: u32) -> Hash {
    content.push((mode & 0o100) as u8);
    Hash::of(&content)
}
