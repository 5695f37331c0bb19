//! One git folder, with what the run did to it.

use std::io;
use std::path::Path;

use runpen_checkpoint::{Change, Node};
use runpen_store::Hash;
use runpen_timeline::Edit;

use super::layout::{Role, role_of};
use crate::working_copy::WorkingCopy;

pub(super) struct Repository<'a> {
    pub root: &'a Path,
    /// The git folder, relative to `root`.
    pub folder: &'a Path,
    /// The root's tree at each checkpoint.
    pub trees: &'a [Hash],
    /// The run's own edits in the git folder, oldest first.
    pub edits: Vec<&'a Edit>,
    pub working_copy: &'a WorkingCopy,
}

impl Repository<'_> {
    /// The path of a change, relative to the git folder.
    pub fn path_of<'a>(&self, change: &'a Change) -> &'a Path {
        change.path.strip_prefix(self.folder).unwrap_or(&change.path)
    }

    pub fn role_of(&self, change: &Change) -> Role {
        role_of(self.path_of(change))
    }

    /// What is now at `path`, which is relative to the root.
    pub fn current(&self, path: &Path) -> io::Result<Option<Node>> {
        self.working_copy.node_at(self.root, path)
    }
}

/// Whether a change has no file or link on either side.
pub(super) fn is_folder_change(change: &Change) -> bool {
    [&change.before, &change.after].iter().all(|node| matches!(node, None | Some(Node::Dir { .. })))
}
