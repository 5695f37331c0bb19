//! Lists the paths that differ between two checkpoints, and those that a checkpoint left out.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use runpen_store::{Hash, Objects};

use crate::tree::{Node, Reason, Tree};

const SET_GROUP_ID: u32 = 0o2000;

/// One path that differs. A folder is a change of its own, besides what it holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Change {
    /// Whether neither checkpoint left the path out.
    pub fn is_covered(&self) -> bool {
        ![&self.before, &self.after].iter().any(|node| matches!(node, Some(Node::LeftOut(_))))
    }

    /// Whether a file or symlink was at the path before, and whether one is there after.
    pub fn files(&self) -> (bool, bool) {
        let is_file =
            |node: &Option<Node>| matches!(node, Some(Node::File { .. } | Node::Symlink { .. }));
        (is_file(&self.before), is_file(&self.after))
    }
}

/// The paths that differ in content, mode or kind. Times, `.git` folders and paths that either
/// checkpoint left out do not count.
pub fn diff(objects: &Objects, before: Hash, after: Hash) -> io::Result<Vec<Change>> {
    changes(objects, [before, after], &|change| {
        !change.path.ends_with(".git") && change.is_covered()
    })
}

/// Like [`diff`], but includes the `.git` folders.
pub fn diff_with_git(objects: &Objects, before: Hash, after: Hash) -> io::Result<Vec<Change>> {
    changes(objects, [before, after], &Change::is_covered)
}

/// Like [`diff_with_git`], but includes the paths that one of the checkpoints left out.
pub fn diff_all(objects: &Objects, before: Hash, after: Hash) -> io::Result<Vec<Change>> {
    changes(objects, [before, after], &|_| true)
}

/// The paths that `before` left out and that are gone in `after`. They cannot be brought back.
pub fn removed_uncovered(objects: &Objects, before: Hash, after: Hash) -> io::Result<Vec<PathBuf>> {
    let candidates = changes(objects, [before, after], &|change| {
        matches!(change.before, Some(Node::Dir { .. } | Node::LeftOut(_)))
    })?;
    Ok(candidates
        .into_iter()
        .filter(|change| !change.is_covered() && change.after.is_none())
        .map(|change| change.path)
        .collect())
}

/// Whether `path` is a `.git` folder, or is inside one.
pub fn is_in_git_dir(path: &Path) -> bool {
    path.iter().any(|part| part == ".git")
}

/// Whether two nodes are the same, apart from their times and from what a folder holds.
pub fn is_same(a: &Option<Node>, b: &Option<Node>) -> bool {
    a.as_ref().map(comparable) == b.as_ref().map(comparable)
}

/// Lists the changes, with each folder before what it holds. A change that `is_wanted` rejects is
/// skipped, with all below it.
fn changes(
    objects: &Objects,
    roots: [Hash; 2],
    is_wanted: &dyn Fn(&Change) -> bool,
) -> io::Result<Vec<Change>> {
    let mut found = Vec::new();
    collect_changes(objects, Path::new(""), roots.map(Some), is_wanted, &mut found)?;
    Ok(found)
}

fn collect_changes(
    objects: &Objects,
    folder: &Path,
    [before, after]: [Option<Hash>; 2],
    is_wanted: &dyn Fn(&Change) -> bool,
    found: &mut Vec<Change>,
) -> io::Result<()> {
    if before == after {
        return Ok(());
    }
    let read =
        |hash: Option<Hash>| hash.map_or(Ok(Tree::default()), |hash| Tree::read(objects, hash));
    let before = read(before)?;
    let after = read(after)?;
    let names: BTreeSet<_> = before.0.iter().chain(&after.0).map(|entry| &entry.name).collect();
    for name in names.into_iter().filter(|name| before.get(name) != after.get(name)) {
        let change = Change {
            path: folder.join(&name.0),
            before: before.get(name).cloned(),
            after: after.get(name).cloned(),
        };
        if is_wanted(&change) {
            let path = change.path.clone();
            let trees = [&change.before, &change.after].map(|node| node.as_ref().and_then(subtree));
            if !is_same(&change.before, &change.after) {
                found.push(change);
            }
            collect_changes(objects, &path, trees, is_wanted, found)?;
        }
    }
    Ok(())
}

fn subtree(node: &Node) -> Option<Hash> {
    match node {
        Node::Dir { tree, .. } => Some(*tree),
        _ => None,
    }
}

/// A copy of the node with no time and, for a folder, with nothing of what the folder holds.
fn comparable(node: &Node) -> Node {
    let mut node = node.clone();
    match &mut node {
        Node::File { mtime_ns, .. } | Node::Symlink { mtime_ns, .. } => *mtime_ns = 0,
        Node::Dir { tree, mode, mtime_ns } => {
            *tree = Hash::of(b"");
            *mtime_ns = 0;
            // A folder inherits its set-group-id bit from where it is made.
            *mode &= !SET_GROUP_ID;
        }
        Node::LeftOut(_) => {}
    }
    node
}

/// The paths that a checkpoint does not cover, sorted, each with the reason.
pub fn left_out(objects: &Objects, root: Hash) -> io::Result<Vec<(PathBuf, Reason)>> {
    let mut found = Vec::new();
    let mut pending = vec![(PathBuf::new(), root)];
    while let Some((folder, hash)) = pending.pop() {
        for entry in Tree::read(objects, hash)?.0 {
            match entry.node {
                Node::LeftOut(reason) => found.push((folder.join(entry.name.0), reason)),
                Node::Dir { tree, .. } if entry.name.0 != ".git" => {
                    pending.push((folder.join(entry.name.0), tree))
                }
                _ => {}
            }
        }
    }
    found.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(found)
}
