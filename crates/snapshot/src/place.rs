//! Puts single entries of a checkpoint into a folder that has others.
//!
//! Invariant: no link is followed, and a folder goes only if it is empty.

use std::io::{self, Write};
use std::path::Path;

use runpen_files::{Dir, Kind, Meta};
use runpen_store::Hash;

use crate::Node;

/// Always the same, so that one which a kill has left goes at the next try.
const DRAFT: &str = ".runpen-draft";

pub type Content<'a> = &'a dyn Fn(Hash, &mut dyn Write) -> io::Result<()>;

/// Gives the place in `entries`, and the error, of each that failed. Their paths must be sorted.
pub fn place_all(
    root: &Dir,
    entries: &[(&Path, Option<&Node>)],
    content: Content<'_>,
) -> Vec<(usize, io::Error)> {
    let (removals, others): (Vec<_>, Vec<_>) =
        (0..entries.len()).partition(|at| entries[*at].1.is_none());
    let put = |at: usize| Some((at, place(root, entries[at].0, entries[at].1, content).err()?));
    removals.into_iter().rev().chain(others).filter_map(put).collect()
}

/// A file gets the present time, so that builds notice it.
pub fn place(root: &Dir, path: &Path, node: Option<&Node>, content: Content<'_>) -> io::Result<()> {
    let (Some(above), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    let parent = match node {
        None if root.meta(path).is_err() => return Ok(()),
        None => root.dir(above)?,
        Some(_) => root.make_dir(above)?,
    };
    let mode = Meta::of(&parent)?.mode;
    let is_closed = mode & 0o200 == 0 && parent.set_mode(mode | 0o200).is_ok();
    let put = || {
        let now = parent.meta(name).ok().map(|it| it.kind);
        let _ = parent.remove_file(DRAFT);
        match node {
            Some(Node::Dir { mode, .. }) => {
                if now.is_some_and(|it| it != Kind::Dir) {
                    parent.remove_file(name)?;
                }
                return parent.make_dir(name)?.set_mode(*mode);
            }
            Some(Node::File { content: hash, mode, .. }) => {
                content(*hash, &mut parent.create(DRAFT, *mode)?)?
            }
            Some(Node::Symlink { target, .. }) => parent.symlink(DRAFT, &target.0)?,
            Some(Node::LeftOut(_)) => return Ok(()),
            None if now == Some(Kind::Dir) => return parent.remove_dir(name),
            None => return parent.remove_file(name),
        }
        if now == Some(Kind::Dir) {
            parent.remove_dir(name)?;
        }
        parent.rename(DRAFT.as_ref(), name)
    };
    let outcome = put().inspect_err(|_| drop(parent.remove_file(DRAFT)));
    if is_closed {
        parent.set_mode(mode)?;
    }
    outcome
}
