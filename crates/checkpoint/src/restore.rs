//! Writes a checkpoint out as files, with their recorded modes and times.

use std::fs::File;
use std::io;
use std::path::Path;

use rayon::prelude::*;
use runpen_files::{Dir, OsText};
use runpen_store::{Hash, Objects};

use crate::tree::{Entry, Node, Tree};

/// Writes a checkpoint into a folder that has none of its files. Paths that the checkpoint left out
/// are skipped.
pub fn restore(objects: &Objects, root: Hash, into: &Dir) -> io::Result<()> {
    let entries = Tree::read(objects, root)?.0;
    entries.into_par_iter().try_for_each(|Entry { name, node }| {
        let name = name.path();
        match node {
            Node::File { content, mode, mtime_ns, .. } => {
                write_file(objects, into, name, content, mode, mtime_ns).map(drop)
            }
            Node::Symlink { target, mtime_ns } => write_symlink(into, name, &target, mtime_ns),
            Node::Dir { tree, mode, mtime_ns } => {
                let dir = into.make_dir(name)?;
                restore(objects, tree, &dir)?;
                finish_folder(into, name, &dir, mode, mtime_ns)
            }
            Node::LeftOut(_) => Ok(()),
        }
    })
}

/// Writes a new file, and returns it still open.
pub fn write_file(
    objects: &Objects,
    parent: &Dir,
    name: &Path,
    content: Hash,
    mode: u32,
    mtime_ns: i64,
) -> io::Result<File> {
    let mut file = parent.create(name, mode)?;
    objects.copy_to(content, &mut file)?;
    parent.set_mtime(name, mtime_ns)?;
    Ok(file)
}

pub fn write_symlink(parent: &Dir, name: &Path, target: &OsText, mtime_ns: i64) -> io::Result<()> {
    parent.symlink(name, &target.0)?;
    parent.set_mtime(name, mtime_ns)
}

/// Gives `dir`, which is `name` in `parent`, its recorded mode and time. Call this once the folder is
/// filled: the mode may forbid writing, and writing changes the time.
pub fn finish_folder(
    parent: &Dir,
    name: &Path,
    dir: &Dir,
    mode: u32,
    mtime_ns: i64,
) -> io::Result<()> {
    dir.set_mode(mode)?;
    parent.set_mtime(name, mtime_ns)
}
