//! Hashes of files and links, by which a later look tells what has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind, Meta};
use runpen_store::Hash;

use crate::walk::entries_of;

const MAX_FILES: usize = 2000;
const MAX_FILE_LEN: u64 = 16 << 20;

/// Hashes each file or link at or below `paths`, and each link on the way to one of `paths`. What a
/// link leads to is hashed too, if that is in `root`. All paths are relative to `root`.
pub fn fingerprints(
    root: &Path,
    paths: impl IntoIterator<Item = PathBuf>,
) -> BTreeMap<PathBuf, Hash> {
    let mut hashes = BTreeMap::new();
    let mut pending = Vec::from_iter(paths);
    let Ok(dir) = Dir::open(root) else { return hashes };
    while hashes.len() < MAX_FILES
        && let Some(path) = pending.pop()
    {
        let link = path.ancestors().find_map(|above| Some((above, dir.link_target(above).ok()?)));
        if let Some((link, target)) = link {
            let hash = Hash::of(target.as_encoded_bytes());
            let is_first_visit = hashes.insert(link.to_owned(), hash).is_none();
            // A link is followed once, which ends any loop, and again for each path through it.
            if is_first_visit || link != path {
                pending.extend(resolve_below(root, &path));
            }
            continue;
        }
        let Ok(meta) = dir.meta(&path) else { continue };
        if meta.kind == Kind::File {
            let hash = hash_file(&dir, &path, &meta);
            hashes.insert(path, hash);
        } else if meta.kind == Kind::Dir && !path.ends_with("node_modules") {
            pending.extend(entries_of(&dir, &path));
        }
    }
    hashes
}

/// Where `path` really is, if that is below `root`.
fn resolve_below(root: &Path, path: &Path) -> Option<PathBuf> {
    let real = root.join(path).canonicalize().ok()?;
    let relative = real.strip_prefix(root).ok()?;
    (relative != Path::new("")).then(|| relative.to_owned())
}

/// Hashes the content and the owner's execute bit. The size and time stand for content that cannot
/// be read.
fn hash_file(dir: &Dir, path: &Path, meta: &Meta) -> Hash {
    let mut bytes = dir
        .read(path, MAX_FILE_LEN)
        .unwrap_or_else(|_| format!("{} {}", meta.size, meta.mtime_ns).into());
    bytes.push((meta.mode & 0o100) as u8);
    Hash::of(&bytes)
}
