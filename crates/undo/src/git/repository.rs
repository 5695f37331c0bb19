//! One git folder, with what the run did to it.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use runpen_checkpoint::{Change, Node, Tree};
use runpen_store::Hash;
use runpen_timeline::Edit;

use super::layout::{Role, role_of};
use crate::plan::{Conflict, Plan};
use crate::working_copy::WorkingCopy;

/// Which state of a repository to read.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Checkpoint(usize),
    WorkingCopy,
}

pub(super) struct Repository<'a> {
    pub root: &'a Path,
    /// The git folder, relative to `root`.
    pub folder: &'a Path,
    /// The root's tree at each checkpoint.
    pub trees: &'a [Hash],
    /// The run's own edits in the git folder, oldest first.
    pub edits: Vec<&'a Edit>,
    /// The paths that somebody else changed, each with the index of the checkpoint before that.
    pub outside: HashSet<(usize, &'a Path)>,
    pub working_copy: &'a WorkingCopy,
}

impl Repository<'_> {
    /// The path of a change, relative to the git folder.
    pub fn path_of<'a>(&self, change: &'a Change) -> &'a Path {
        change.path.strip_prefix(self.folder).unwrap_or(&change.path)
    }

    /// Whether somebody else changed `path`, which is relative to the git folder, right after `checkpoint`.
    pub fn is_changed_outside(&self, checkpoint: usize, path: &Path) -> bool {
        self.outside.contains(&(checkpoint, &self.folder.join(path)))
    }

    pub fn role_of(&self, change: &Change) -> Role {
        role_of(self.path_of(change))
    }

    /// What is now at `path`, which is relative to the root.
    pub fn current(&self, path: &Path) -> io::Result<Option<Node>> {
        self.working_copy.node_at(self.root, path)
    }

    /// The bytes of the file at `path`, which is relative to the root.
    pub fn read(&self, source: Source, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let node = match source {
            Source::Checkpoint(index) => {
                Tree::find(&self.working_copy.objects, self.trees[index], path)?
            }
            Source::WorkingCopy => self.current(path)?,
        };
        self.working_copy.content_of(&node)
    }

    /// Plans to write a file of git's, whose path is relative to the root.
    pub fn plan_file(&self, plan: &mut Plan, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let current = self.current(path)?;
        let mode = if let Some(Node::File { mode, .. }) = current { mode } else { 0o644 };
        let target = self.working_copy.store_file(bytes, mode)?;
        plan.add(self.root, path, current, Some(target), Conflict::No);
        Ok(())
    }
}

/// Whether a change has no file or link on either side.
pub(super) fn is_folder_change(change: &Change) -> bool {
    [&change.before, &change.after].iter().all(|node| matches!(node, None | Some(Node::Dir { .. })))
}
