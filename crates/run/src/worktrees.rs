//! Puts back the records of the user's other worktrees.
//!
//! Those worktrees are not in the box, so git there takes them for gone, and `git worktree prune`
//! deletes their HEAD and index. Mounting the records read-only would break `git gc`.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use runpen_files::Dir;
use runpen_snapshot::{Node, Tree, restore};
use runpen_store::{Hash, Launch, Objects, RootKind};

/// `checkpoints` has each one's trees, oldest first. Gives the worktrees that were mended.
pub fn mend(
    launch: &Launch,
    objects: &Objects,
    checkpoints: &[Vec<Hash>],
) -> io::Result<Vec<String>> {
    let mut mended = Vec::new();
    for (index, root) in launch.covered_roots().enumerate() {
        let git = Path::new(if root.kind == RootKind::Git { "" } else { ".git" });
        let (records, dir) = (git.join("worktrees"), Dir::open(root.path.path())?);
        let find =
            |trees: &Vec<Hash>, path: &Path| Tree::find(objects, *trees.get(index)?, path).ok()?;
        // Only what was there before the agent could write is believed.
        let Some(first) = checkpoints.first().filter(|_| dir.meta(git.join("HEAD")).is_ok()) else {
            continue;
        };
        let Some(Node::Dir { tree, .. }) = find(first, &records) else { continue };
        for record in
            Tree::read(objects, tree)?.0.iter().map(|entry| records.join(entry.name.path()))
        {
            let Some(Node::File { content, .. }) =
                find(first, &record.join("gitdir")).filter(|_| dir.meta(&record).is_err())
            else {
                continue;
            };
            let link = root
                .path
                .path()
                .join(&record)
                .join(OsStr::from_bytes(objects.get(content)?.trim_ascii()));
            let newest = checkpoints.iter().rev().find_map(|trees| find(trees, &record));
            let Some(Node::Dir { tree, .. }) = newest else { continue };
            if let Some(worktree) = link.parent().filter(|_| link.is_file()) {
                restore(objects, tree, &dir.make_dir(&record)?)?;
                mended.push(worktree.display().to_string());
            }
        }
    }
    Ok(mended)
}
