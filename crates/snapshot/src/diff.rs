//! Comparing checkpoints.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use runpen_store::{Hash, Objects};

use crate::{Node, Reason, Tree};

/// One path that differs. A folder is a change of its own, besides what it holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Change {
    fn is_covered(&self) -> bool {
        ![&self.before, &self.after].iter().any(|node| matches!(node, Some(Node::LeftOut(_))))
    }

    /// Whether a file or link was there before, and after.
    pub fn files(&self) -> (bool, bool) {
        let is_file =
            |node: &Option<Node>| matches!(node, Some(Node::File { .. } | Node::Symlink { .. }));
        (is_file(&self.before), is_file(&self.after))
    }
}

/// What differs in content, mode or kind. Times, git's folders and what either side left out
/// do not count.
pub fn diff(objects: &Objects, before: Hash, after: Hash) -> io::Result<Vec<Change>> {
    changes(objects, [before, after], &|change| {
        !change.path.ends_with(".git") && change.is_covered()
    })
}

/// Like [`diff`], with git's folders.
pub fn diff_with_git(objects: &Objects, before: Hash, after: Hash) -> io::Result<Vec<Change>> {
    changes(objects, [before, after], &Change::is_covered)
}

/// What was left out, and so cannot be brought back, and is gone.
pub fn removed_uncovered(objects: &Objects, before: Hash, after: Hash) -> io::Result<Vec<PathBuf>> {
    let all = changes(objects, [before, after], &|it| {
        matches!(it.before, Some(Node::Dir { .. } | Node::LeftOut(_)))
    })?;
    Ok(all
        .into_iter()
        .filter(|it| !it.is_covered() && it.after.is_none())
        .map(|it| it.path)
        .collect())
}

pub fn is_in_git(path: &Path) -> bool {
    path.iter().any(|part| part == ".git")
}

/// Apart from times, and from what a folder holds.
pub fn is_same(a: &Option<Node>, b: &Option<Node>) -> bool {
    a.as_ref().map(without_times) == b.as_ref().map(without_times)
}

/// A folder comes before what it holds. Nothing at or below an unwanted change is looked at.
fn changes(
    objects: &Objects,
    roots: [Hash; 2],
    is_wanted: &dyn Fn(&Change) -> bool,
) -> io::Result<Vec<Change>> {
    let mut found = Vec::new();
    compare(objects, Path::new(""), roots.map(Some), is_wanted, &mut found)?;
    Ok(found)
}

fn compare(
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
    let (before, after) = (read(before)?, read(after)?);
    let names: BTreeSet<_> = before.0.iter().chain(&after.0).map(|entry| &entry.name).collect();
    for name in names.into_iter().filter(|name| before.get(name) != after.get(name)) {
        let change = Change {
            path: folder.join(&name.0),
            before: before.get(name).cloned(),
            after: after.get(name).cloned(),
        };
        if is_wanted(&change) {
            let (path, trees) = (
                change.path.clone(),
                [&change.before, &change.after].map(|it| it.as_ref().and_then(subtree)),
            );
            found.extend((!is_same(&change.before, &change.after)).then_some(change));
            compare(objects, &path, trees, is_wanted, found)?;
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

/// The node's own meaning: no times, and for a folder nothing of what it holds.
fn without_times(node: &Node) -> Node {
    let mut node = node.clone();
    match &mut node {
        Node::File { mtime_ns, .. } | Node::Symlink { mtime_ns, .. } => *mtime_ns = 0,
        // A folder inherits its set-group-id bit from where it is made.
        Node::Dir { tree, mode, mtime_ns } => {
            (*tree, *mode, *mtime_ns) = (Hash::of(b""), *mode & !0o2000, 0)
        }
        Node::LeftOut(_) => {}
    }
    node
}

/// The paths that a checkpoint does not cover.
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
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}
