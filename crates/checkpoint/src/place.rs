//! Puts single entries of a checkpoint into a folder that is in use, as an undo does.
//!
//! Invariant: no symlink is followed, and a folder is removed only if it is empty.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use runpen_files::platform::set_mode_at;
use runpen_files::{Dir, Kind, Meta};
use runpen_store::Hash;

use crate::tree::Node;

/// A file is written under this name, and then renamed. The name is always the same, so that the
/// next try removes a draft that a kill has left.
const DRAFT: &str = ".runpen-draft";
const OWNER_WRITE: u32 = 0o200;

/// Writes the content that has the given hash.
pub type WriteContent<'a> = &'a dyn Fn(Hash, &mut File) -> io::Result<()>;

/// Calls [`place`] for each entry: first the removals, deepest first, and then the rest. The paths
/// must be sorted. Returns the index in `entries`, and the error, of each entry that failed.
pub fn place_all(
    root: &Dir,
    entries: &[(&Path, Option<&Node>)],
    write_content: WriteContent<'_>,
) -> Vec<(usize, io::Error)> {
    let (removals, writes): (Vec<_>, Vec<_>) =
        entries.iter().enumerate().partition(|(_, (_, node))| node.is_none());
    let mut failures = Vec::new();
    for (index, (path, node)) in removals.into_iter().rev().chain(writes) {
        if let Err(error) = place(root, path, *node, write_content) {
            failures.push((index, error));
        }
    }
    failures
}

/// Makes `path` below `root` what `node` describes, or removes it if there is no node. A file gets
/// the present time, so that builds notice it.
pub fn place(
    root: &Dir,
    path: &Path,
    node: Option<&Node>,
    write_content: WriteContent<'_>,
) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let _unlocked = root.unlock(folder);
    let parent = match node {
        None if root.meta(path).is_err() => return Ok(()),
        None => root.dir(folder)?,
        Some(_) => root.make_dir(folder)?,
    };
    let mode = Meta::of(&parent)?.mode;
    let was_made_writable = mode & OWNER_WRITE == 0 && parent.set_mode(mode | OWNER_WRITE).is_ok();
    let outcome = replace_entry(&parent, name, node, write_content);
    if outcome.is_err() {
        let _ = parent.remove_file(DRAFT);
    }
    if was_made_writable {
        parent.set_mode(mode)?;
    }
    outcome
}

fn replace_entry(
    parent: &Dir,
    name: &OsStr,
    node: Option<&Node>,
    write_content: WriteContent<'_>,
) -> io::Result<()> {
    let existing = parent.meta(name).ok().map(|meta| meta.kind);
    let _ = parent.remove_file(DRAFT);
    match node {
        Some(Node::Dir { mode, .. }) => {
            if existing.is_some_and(|kind| kind != Kind::Dir) {
                parent.remove_file(name)?;
            }
            return match parent.make_dir(name) {
                Ok(folder) => folder.set_mode(*mode),
                Err(_) if existing == Some(Kind::Dir) => set_mode_at(parent, name, *mode),
                Err(error) => Err(error),
            };
        }
        Some(Node::File { content, mode, .. }) => {
            write_content(*content, &mut parent.create(DRAFT, *mode)?)?
        }
        Some(Node::Symlink { target, .. }) => parent.symlink(DRAFT, &target.0)?,
        Some(Node::LeftOut(_)) => return Ok(()),
        None if existing == Some(Kind::Dir) => return parent.remove_dir(name),
        None => return parent.remove_file(name),
    }
    if existing == Some(Kind::Dir) {
        parent.remove_dir(name)?;
    }
    parent.rename(DRAFT.as_ref(), name)
}
