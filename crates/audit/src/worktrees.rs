//! Puts back git's records of the user's other worktrees.
//!
//! A record has a worktree's HEAD and index. Git in the box prunes none that has a placeholder, but a
//! command can still delete one. Mounting the records read-only would break `git gc`.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, Tree, place, restore};
use runpen_files::{Dir, copy_tree};
use runpen_host::{Reporter, Scratch};
use runpen_store::{Checkpoint, Hash, Objects, Root};
use runpen_timeline::Timeline;
use serde::{Deserialize, Serialize};

use crate::ending::RunEnding;
use crate::git_baseline::git_folder_in;

const MAX_GITDIR_LEN: u64 = 4096;

/// The repositories whose worktree records a run must not lose.
#[derive(Serialize, Deserialize)]
pub struct WorktreeRecords {
    /// The writable roots, in the checkpoints' order.
    roots: Vec<Root>,
    /// Whether the scratch folder has a copy of the records, since the run takes no checkpoints.
    is_copied: bool,
}

impl WorktreeRecords {
    /// For a run whose checkpoints hold the records.
    pub fn in_checkpoints(roots: Vec<Root>) -> Self {
        Self { roots, is_copied: false }
    }

    /// For a run with no checkpoints: copies the records into `scratch`.
    pub fn copy(roots: Vec<Root>, scratch: &Scratch) -> io::Result<Self> {
        for (number, root) in roots.iter().enumerate() {
            if let Ok(git) =
                Dir::open(root.path.path()).and_then(|dir| dir.dir(git_folder_in(root)))
                && git.dir("worktrees").is_ok()
            {
                let copy = Dir::open(&scratch.folder(&copy_name(number))?)?;
                // Git may be at work in another worktree, and what is copied by then is still of use.
                let _ = copy_tree(&git, &copy, "worktrees".as_ref());
            }
        }
        Ok(Self { roots, is_copied: true })
    }

    /// Puts back each record that the run deleted, if the record's worktree still exists.
    pub(crate) fn restore(
        &self,
        scratch: &Path,
        timeline: Option<&Timeline>,
        ending: RunEnding,
        reporter: &dyn Reporter,
    ) {
        if ending == RunEnding::Discarded && !self.is_copied {
            return;
        }
        for number in 0..self.roots.len() {
            match self.restore_root(number, scratch, timeline) {
                Ok(worktrees) => {
                    for worktree in worktrees {
                        reporter.finding(&format!(
                            "the run deleted git's record of your worktree `{}`; it has been put back{}",
                            worktree.display(),
                            if self.is_copied { ", but no commit that `git gc` removed meanwhile" } else { "" },
                        ));
                    }
                }
                Err(error) => reporter.finding(&format!(
                    "cannot check git's records of your other worktrees: {error}"
                )),
            }
        }
    }

    /// Returns the worktrees whose records were put back in the root of this number.
    fn restore_root(
        &self,
        number: usize,
        scratch: &Path,
        timeline: Option<&Timeline>,
    ) -> io::Result<Vec<PathBuf>> {
        let root = &self.roots[number];
        let dir = Dir::open(root.path.path())?;
        if dir.meta(git_folder_in(root).join("HEAD")).is_err() {
            // The whole repository is gone, and that has a warning of its own.
            return Ok(Vec::new());
        }
        if self.is_copied {
            return restore_from_copy(root, &dir, &scratch.join(copy_name(number)));
        }
        match timeline {
            Some(timeline) => restore_from_checkpoints(root, &dir, timeline, number),
            None => Err(io::Error::other("the run's record cannot be read")),
        }
    }
}

/// The scratch subfolder with the copied records of the root of this number.
fn copy_name(root_number: usize) -> String {
    format!("worktrees-{root_number}")
}

/// The worktree that a record is for, if the worktree still exists. `gitdir` is the content of the
/// record's file of that name.
fn existing_worktree(root: &Root, record: &Path, gitdir: &[u8]) -> Option<PathBuf> {
    let dot_git = root.path.path().join(record).join(OsStr::from_bytes(gitdir.trim_ascii()));
    let worktree = dot_git.parent()?;
    dot_git.is_file().then(|| worktree.to_owned())
}

/// Restores each missing record as the run began with it. Returns the worktrees of those records.
fn restore_from_copy(root: &Root, dir: &Dir, copy: &Path) -> io::Result<Vec<PathBuf>> {
    let Ok(copies) = Dir::open(&copy.join("worktrees")) else { return Ok(Vec::new()) };
    let records = git_folder_in(root).join("worktrees");
    let mut restored = Vec::new();
    for name in copies.names()? {
        let record = records.join(&name);
        if dir.meta(&record).is_err()
            && let Ok(gitdir) = copies.read(Path::new(&name).join("gitdir"), MAX_GITDIR_LEN)
            && let Some(worktree) = existing_worktree(root, &record, &gitdir)
        {
            copy_tree(&copies, &dir.make_dir(&records)?, &name)?;
            restored.push(worktree);
        }
    }
    Ok(restored)
}

/// Restores each missing record from the newest checkpoint that has it. Returns the worktrees of
/// those records.
fn restore_from_checkpoints(
    root: &Root,
    dir: &Dir,
    timeline: &Timeline,
    root_number: usize,
) -> io::Result<Vec<PathBuf>> {
    let objects = &timeline.record.objects;
    let find = |checkpoint: &Checkpoint, path: &Path| {
        Tree::find(objects, *checkpoint.trees.get(root_number)?, path).ok()?
    };
    let records = git_folder_in(root).join("worktrees");
    let mut restored = Vec::new();
    // Only a record that was there before the agent could write is believed.
    let Some(first) = timeline.checkpoints.first() else { return Ok(restored) };
    let Some(Node::Dir { tree, .. }) = find(first, &records) else { return Ok(restored) };
    for entry in Tree::read(objects, tree)?.0 {
        let record = records.join(entry.name.path());
        if dir.meta(&record).is_err()
            && let Some(Node::File { content, .. }) = find(first, &record.join("gitdir"))
            && let Some(worktree) = existing_worktree(root, &record, &objects.get(content)?)
            && let Some(Node::Dir { tree, .. }) =
                timeline.checkpoints.iter().rev().find_map(|checkpoint| find(checkpoint, &record))
        {
            restore(objects, tree, &dir.make_dir(&record)?)?;
            restored.push(worktree);
        }
    }
    let objects_folder = git_folder_in(root).join("objects");
    if !restored.is_empty()
        && let Some(Node::Dir { tree, .. }) = find(first, &objects_folder)
    {
        restore_missing_objects(objects, tree, &dir.make_dir(&objects_folder)?)?;
    }
    Ok(restored)
}

/// Brings back each object and pack of `tree` that `objects_folder` lacks. While a record was gone,
/// `git gc` may have removed what only its worktree needs.
fn restore_missing_objects(objects: &Objects, tree: Hash, objects_folder: &Dir) -> io::Result<()> {
    for folder in Tree::read(objects, tree)?.0 {
        let Node::Dir { tree, .. } = folder.node else { continue };
        for file in Tree::read(objects, tree)?.0 {
            let path = folder.name.path().join(file.name.path());
            let is_derived =
                path.starts_with("info") || file.name.bytes().starts_with(b"multi-pack-index");
            if matches!(file.node, Node::File { .. })
                && !is_derived
                && objects_folder.meta(&path).is_err()
            {
                place(objects_folder, &path, Some(&file.node), &|content, to| {
                    objects.copy_to(content, to)
                })?;
            }
        }
    }
    Ok(())
}
