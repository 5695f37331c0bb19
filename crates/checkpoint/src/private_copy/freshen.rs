//! Gives an old checkpoint's files new times, as checking out an old commit does.
//!
//! A private copy has the recorded times, but today's build output. `make` and `cargo` would find that
//! output newer than its sources, and test today's code in place of the checkpoint's.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use runpen_files::Dir;
use runpen_store::{Hash, Objects};

use crate::stat_cache::now_ns;
use crate::tree::{Node, Tree};

/// The new times are this far apart, which any filesystem with fractions of a second can tell.
const INTERVAL_NS: i64 = 1000;

/// Touches the oldest file in `copy` that differs from `today`'s, and every newer one. They keep their
/// order, since some of them may be built from others.
pub fn freshen(objects: &Objects, tree: Hash, copy: &Dir, today: &Dir) -> io::Result<()> {
    let mut files = Vec::new();
    let mut oldest_differing_ns = i64::MAX;
    let mut pending = vec![(PathBuf::new(), tree)];
    while let Some((folder, tree)) = pending.pop() {
        let todays_folder = today.dir(&folder).ok();
        for entry in Tree::read(objects, tree)?.0 {
            let path = folder.join(&entry.name.0);
            match entry.node {
                Node::Dir { tree, .. } if entry.name.0 != ".git" => pending.push((path, tree)),
                Node::File { size, mtime_ns, .. } => {
                    let meta = todays_folder.as_ref().and_then(|dir| dir.meta(&entry.name.0).ok());
                    let todays = meta.map(|meta| (meta.size, meta.mtime_ns));
                    if todays != Some((size, mtime_ns)) {
                        oldest_differing_ns = oldest_differing_ns.min(mtime_ns);
                    }
                    files.push((mtime_ns, path));
                }
                _ => {}
            }
        }
    }
    files.retain(|(mtime_ns, _)| *mtime_ns >= oldest_differing_ns);
    files.sort_unstable();
    let mut new_ns = now_ns();
    for same_time in files.chunk_by(|(a, _), (b, _)| a == b) {
        for (_, path) in same_time {
            // A file in a folder that may not be searched is nobody's source.
            let _ = copy.set_mtime(path, new_ns);
        }
        new_ns += INTERVAL_NS;
    }
    Ok(())
}

/// Gives the entry `name`, and all that is below it, this time.
pub fn touch_all(folder: &Dir, name: &OsStr, time_ns: i64) -> io::Result<()> {
    if let Ok(inner) = folder.dir(name) {
        for child in inner.names()? {
            touch_all(&inner, &child, time_ns)?;
        }
    }
    folder.set_mtime(name, time_ns)
}
