//! The list of what an undo, a redo or an apply must write, and of what stands in its way.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, is_same};
use runpen_store::Hash;

use crate::journal::{Entry, FastForward};
use crate::working_copy::WorkingCopy;

/// All paths but those of the entries are absolute.
#[derive(Default)]
pub(crate) struct Plan {
    /// What to write, the conflicts included.
    pub entries: Vec<Entry>,
    /// The paths that somebody else has changed too.
    pub conflicts: BTreeSet<PathBuf>,
    /// What there is to say of a conflict, besides its path.
    pub conflict_details: BTreeMap<PathBuf, String>,
    /// The paths that changed during the run, but not by its doing.
    pub outside: BTreeSet<PathBuf>,
    /// The paths that should be written, but cannot be.
    pub skipped: Vec<PathProblem>,
    /// The files and links to be written that are not known to be the user's own.
    pub box_made: Vec<PathBuf>,
    /// The caches that the run wrote. They stay as they are.
    pub caches: Vec<PathBuf>,
    /// The paths of which no write journal saw that the run changed them.
    pub inferred: BTreeSet<PathBuf>,
    /// The files that get both the run's change and somebody else's.
    pub merged: BTreeSet<PathBuf>,
    /// The files that get conflict markers.
    pub marked: BTreeSet<PathBuf>,
    /// Those of the conflicts that markers could show.
    pub overlapping: BTreeSet<PathBuf>,
    /// What is left for the user to do, each as a sentence.
    pub advice: Vec<String>,
    /// Another way to go on, if conflicts stop the plan.
    pub alternative: Option<String>,
    /// For the apply of a branch, what the branch has at each path that it has changed.
    pub sources: Vec<Entry>,
    /// These three are as in a [`Journal`](crate::journal::Journal).
    pub branch_tip: Option<String>,
    pub fast_forward: Option<FastForward>,
    pub ends_apply: bool,
    /// Whether an undo was asked to leave some of the run's changes in place.
    pub is_partial: bool,
}

/// A path that does not become what it should, and why not.
#[derive(Clone, Debug)]
pub struct PathProblem {
    pub path: PathBuf,
    pub reason: String,
    /// Whether that is for a failure or a gap in the record, and not by design.
    pub is_failure: bool,
}

/// Whether somebody else has changed a path too, so that it is written only by force.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Conflict {
    Yes,
    No,
}

pub(crate) fn empty_folder() -> Node {
    Node::Dir { tree: Hash::of(b""), mode: 0o755, mtime_ns: 0 }
}

impl Plan {
    /// Plans to turn `current`, which is at `path` now, into `target`, unless the two are the same.
    pub fn add(
        &mut self,
        root: &Path,
        path: &Path,
        current: Option<Node>,
        target: Option<Node>,
        conflict: Conflict,
    ) {
        if matches!(current, Some(Node::LeftOut(_))) {
            self.fail(root.join(path), "what is there now cannot be saved");
        } else if matches!(target, Some(Node::LeftOut(_))) {
            self.fail(root.join(path), "the checkpoint could not read it");
        } else if !is_same(&current, &target) {
            if conflict == Conflict::Yes {
                self.conflicts.insert(root.join(path));
            }
            self.entries.push(Entry {
                root: root.into(),
                path: path.into(),
                from: current,
                to: target,
                is_uncovered: false,
            });
        }
    }

    /// Takes out all that is planned for these paths.
    pub fn forget(&mut self, paths: &HashSet<PathBuf>) {
        self.entries.retain(|entry| !paths.contains(&entry.full_path()));
        self.conflicts.retain(|path| !paths.contains(path));
    }

    /// Names a path that stays as it is by design.
    pub fn skip(&mut self, path: PathBuf, reason: &str) {
        self.skipped.push(PathProblem { path, reason: reason.into(), is_failure: false });
    }

    /// Names a path that stays as it is for a failure or a gap in the record.
    pub fn fail(&mut self, path: PathBuf, reason: &str) {
        self.skipped.push(PathProblem { path, reason: reason.into(), is_failure: true });
    }

    pub fn add_conflict(&mut self, path: PathBuf, detail: String) {
        self.conflicts.insert(path.clone());
        self.conflict_details.insert(path, detail);
    }

    /// Adds a conflict for each file or link that stands where a folder must be, and sorts the
    /// entries into the order in which they are written.
    pub fn finish(mut self, working_copy: &WorkingCopy) -> io::Result<Self> {
        let mut seen: BTreeSet<_> = self.entries.iter().map(Entry::full_path).collect();
        let created: Vec<_> =
            self.entries.iter().filter(|entry| entry.to.is_some()).cloned().collect();
        for entry in created {
            let root = entry.root.path();
            for folder in entry.path.path().ancestors().skip(1) {
                if folder != Path::new("")
                    && seen.insert(root.join(folder))
                    && let Some(obstacle) = working_copy.node_at(root, folder)?
                    && !matches!(obstacle, Node::Dir { .. })
                {
                    self.add(root, folder, Some(obstacle), Some(empty_folder()), Conflict::Yes);
                }
            }
        }
        self.entries.sort_by(|a, b| (&a.root, a.path.path()).cmp(&(&b.root, b.path.path())));
        Ok(self)
    }
}
