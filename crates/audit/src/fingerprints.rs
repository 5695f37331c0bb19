//! Hashes of files and links, by which a later look tells what has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind};
use runpen_store::Hash;

const MAX_FILES: usize = 2000;
const MAX_FILE_LEN: u64 = 16 << 20;

/// Each file or link at or below `paths`, or a link on the way to one, with a hash of what it is.
pub fn fingerprints(root: &Path, paths: impl Iterator<Item = PathBuf>) -> BTreeMap<PathBuf, Hash> {
    let (mut found, mut pending) = (BTreeMap::new(), Vec::from_iter(paths));
    let Ok(dir) = Dir::open(root) else { return found };
    while let Some(path) = pending.pop().filter(|_| found.len() < MAX_FILES) {
        let link = path.ancestors().find_map(|it| Some((it, dir.link_target(it).ok()?)));
        match (link, dir.meta(&path)) {
            (Some((link, target)), _) => {
                // What it leads to counts too, where that is in the project.
                let real = root
                    .join(&path)
                    .canonicalize()
                    .ok()
                    .and_then(|it| Some(it.strip_prefix(root).ok()?.to_owned()));
                if found.insert(link.to_owned(), Hash::of(target.as_encoded_bytes())).is_none()
                    || link != path
                {
                    pending.extend(real.filter(|it| *it != Path::new("")));
                }
            }
            (_, Ok(meta)) if meta.kind == Kind::Dir && !path.ends_with("node_modules") => {
                pending.extend(
                    dir.dir(&path)
                        .and_then(|it| it.names())
                        .unwrap_or_default()
                        .iter()
                        .map(|name| path.join(name)),
                );
            }
            (_, Ok(meta)) if meta.kind == Kind::File => {
                let bytes = dir
                    .read(&path, MAX_FILE_LEN)
                    .unwrap_or_else(|_| format!("{} {}", meta.size, meta.mtime_ns).into());
                found.insert(path, Hash::of(&[&bytes[..], &[(meta.mode & 0o100) as u8]].concat()));
            }
            _ => {}
        }
    }
    found
}
