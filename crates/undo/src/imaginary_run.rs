//! An apply is planned as the undo of an imaginary run. That run starts at the fork's end, and goes
//! through each state that the fork's ancestors may have left the project in.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use runpen_checkpoint::{Change, Tree, diff_with_git, is_in_git_dir};
use runpen_git_trust::{FileKind, innermost_git_folder, is_git_folder};
use runpen_store::{Hash, Moment, Objects, Root, RootKind};
use runpen_timeline::{Cause, Edit, Timeline};

use crate::git::layout::{Role, role_of};
use crate::plan::Plan;

/// A run that the fork descends from.
pub(crate) struct Ancestor {
    pub run: Timeline,
    pub history: Vec<Edit>,
    /// The step of this run at which its child was forked.
    pub forked_at_step: u32,
}

/// How much of an ancestor's work is in the project.
pub(crate) enum Presence<'a> {
    /// It is a fork that has not been applied.
    Nothing,
    /// Another of its forks has been applied, in place of what it went on to do.
    UpToFork,
    /// All of it, but for these paths, which have been undone.
    AllBut(HashSet<&'a Path>),
}

/// The run whose undo is the apply, for one root.
pub(crate) struct ImaginaryRun<'a> {
    root: &'a Root,
    /// The index of `root` among the covered roots.
    root_index: usize,
    /// The first two are the fork's end and the fork's start.
    pub trees: Vec<Hash>,
    /// Each leads from the tree at its `checkpoint` to the next tree.
    pub edits: Vec<Edit>,
    /// The checkpoints whose edits need not be taken back, since the project does not have them.
    pub unmerged: HashSet<usize>,
}

impl<'a> ImaginaryRun<'a> {
    /// The run that leads from the fork's `end` to its `start`.
    pub fn new(
        root: &'a Root,
        root_index: usize,
        [start, end]: [Hash; 2],
        objects: &Objects,
    ) -> io::Result<Self> {
        let trees = vec![end, start];
        let mut run = Self { root, root_index, trees, edits: Vec::new(), unmerged: HashSet::new() };
        run.add_fork_in_reverse(objects)?;
        Ok(run)
    }

    fn add_fork_in_reverse(&mut self, objects: &Objects) -> io::Result<()> {
        for change in diff_with_git(objects, self.trees[0], self.trees[1])? {
            self.edits.push(Edit {
                checkpoint: 0,
                step: 0,
                root: self.root_index,
                is_in_git_dir: self.root.kind == RootKind::Git || is_in_git_dir(&change.path),
                change,
                cause: Cause::Program,
                is_observed: false,
            });
        }
        Ok(())
    }

    /// Adds what an ancestor did after it was forked. What it did before is added in reverse, since
    /// the user may have undone it.
    pub fn add_ancestor(
        &mut self,
        ancestor: &Ancestor,
        presence: &Presence<'_>,
        objects: &Objects,
    ) -> io::Result<()> {
        let trees = ancestor.run.trees_of_root(self.root_index);
        let fork_moment = Moment::Step(ancestor.forked_at_step);
        let mut moments = ancestor.run.checkpoints.iter().map(|checkpoint| checkpoint.moment);
        let fork_point = moments.position(|moment| moment == fork_moment);
        let Some(fork_point) = fork_point.filter(|index| *index < trees.len()) else {
            return Ok(());
        };
        let root_index = self.root_index;
        let mut reversed_paths = HashSet::new();
        for edit in ancestor.history.iter().filter(|edit| edit.root == root_index) {
            let (has_earlier_work, has_later_work) = match presence {
                Presence::Nothing => (false, false),
                Presence::UpToFork => (true, false),
                Presence::AllBut(undone) => {
                    let is_there = !undone.contains(&*edit.change.path);
                    (is_there, is_there)
                }
            };
            if edit.checkpoint >= fork_point {
                let around = [trees[edit.checkpoint], trees[edit.checkpoint + 1]];
                self.push(around, edit.clone(), has_later_work);
            } else if !edit.cause.is_outside() {
                let change = Change {
                    path: edit.change.path.clone(),
                    before: Tree::find(objects, trees[fork_point], &edit.change.path)?,
                    after: edit.change.before.clone(),
                };
                let reversed = Edit { change, ..edit.clone() };
                // The first edit of a path leads back over all the later ones.
                let is_first = reversed_paths.insert(&edit.change.path);
                self.push(
                    [trees[fork_point], trees[edit.checkpoint]],
                    reversed,
                    is_first && !has_earlier_work,
                );
            }
        }
        Ok(())
    }

    fn push(&mut self, before_and_after: [Hash; 2], edit: Edit, is_merged: bool) {
        let was_merged = !self.unmerged.contains(&(self.trees.len() - 2));
        if !self.trees.ends_with(&before_and_after) || was_merged != is_merged {
            self.trees.extend(before_and_after);
        }
        let checkpoint = self.trees.len() - 2;
        self.unmerged.extend((!is_merged).then_some(checkpoint));
        self.edits.push(Edit { checkpoint, ..edit });
    }

    /// Drops the edits to all in a git folder that is not data, since an apply neither adds nor removes
    /// a setting or a hook. Notes in `plan` each such file that the fork wrote.
    pub fn hold_back_git_settings(&mut self, plan: &mut Plan, objects: &Objects) {
        let Self { root, trees, edits, .. } = self;
        let mut git_folders = HashMap::new();
        let held_back =
            edits.extract_if(.., |Edit { change, checkpoint, is_in_git_dir, .. }| {
                let is_one = |folder: &Path| {
                    let has = |name: &str| {
                        let mut both_sides = trees[*checkpoint..].iter().take(2);
                        both_sides.any(|tree| {
                            matches!(Tree::find(objects, *tree, &folder.join(name)), Ok(Some(_)))
                        })
                    };
                    root.kind == RootKind::Git && folder == Path::new("")
                        || *git_folders
                            .entry((*checkpoint, folder.to_owned()))
                            .or_insert_with(|| is_git_folder(folder, has))
                };
                *is_in_git_dir && !is_git_data(change, innermost_git_folder(&change.path, is_one))
            });
        for Edit { change, checkpoint, .. } in held_back {
            // The fork's own edits are in reverse, so `before` is what the fork left.
            let is_sample = change.path.extension().is_some_and(|extension| extension == "sample");
            if checkpoint == 0 && change.files().0 && !is_sample {
                plan.skip(
                    root.path.path().join(change.path),
                    "of a git folder, an apply brings only the data",
                );
            }
        }
    }
}

/// Whether a change in `git_folder` is to data. With no git folder, the change is to `.git` itself.
fn is_git_data(change: &Change, git_folder: Option<&Path>) -> bool {
    let Some(path) = git_folder.and_then(|folder| change.path.strip_prefix(folder).ok()) else {
        return false;
    };
    if change.files() == (false, false) {
        // A submodule's `objects` and `refs` must come along, also if they are empty.
        return role_of(path) != Role::Setting;
    }
    !path.starts_with("hooks")
        && matches!(FileKind::of(path), FileKind::Data | FileKind::Checked(_))
}
