//! `runpen apply`: brings a fork's result into the project.
//!
//! An apply is planned as the undo of an imaginary run. That run starts at the fork's end, and goes
//! through each state that the fork's ancestors may have left the project in.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use runpen_checkpoint::{Change, Tree, diff_with_git, is_in_git_dir, removed_uncovered};
use runpen_git_trust::{FileKind, innermost_git_folder, is_git_folder};
use runpen_host::{Error, ErrorKind, Machine};
use runpen_store::{Hash, Moment, Objects, Root, RootKind, Status};
use runpen_timeline::{Cause, Edit, Timeline, runs};

use crate::context::Context;
use crate::git::layout::{Role, role_of};
use crate::keys::MAX_LINEAGE;
use crate::operation::Operation;
use crate::plan::Plan;
use crate::report::{Action, Report};
use crate::revert::{self, Scope, lacks_git_objects};
use crate::uncovered::DELETED;
use crate::working_copy::WorkingCopy;

/// Writes the fork's files, unless conflicts or a dry run forbid that.
pub fn apply(context: &Context<'_>, mut fork: Timeline) -> Result<Report, Error> {
    check_fork(&fork)?;
    crate::moved::relocate(&mut fork);
    let fork = &fork;
    let ancestors = ancestors_of(context.machine, fork)?;
    let journals = context.lock_journals(fork.project())?;
    let operation =
        Operation::begin(context, Action::Apply, fork, journals, context.keys_of(fork)?)?;
    let plan = plan_apply(fork, &ancestors, &operation.working_copy)?;
    operation.carry_out(plan)
}

fn check_fork(fork: &Timeline) -> Result<(), Error> {
    runs::refuse_imported(fork)?;
    let id = fork.id();
    if fork.launch.parent.is_none() {
        return Err(Error::usage(format!("run {id} is no fork: it worked in the project itself"))
            .hint("`runpen list` shows the forks; `runpen redo` takes an undo back"));
    }
    if fork.record.status == Status::Running {
        return Err(Error::new(ErrorKind::Busy, format!("run {id} is still going"))
            .hint("wait for its end, or interrupt it"));
    }
    Ok(())
}

/// A run that the fork descends from.
struct Ancestor {
    run: Timeline,
    history: Vec<Edit>,
    /// The step of this run at which its child was forked.
    forked_at_step: u32,
}

/// The fork's parent, that run's parent, and so on.
fn ancestors_of(machine: &Machine, fork: &Timeline) -> Result<Vec<Ancestor>, Error> {
    let mut ancestors: Vec<Ancestor> = Vec::new();
    while ancestors.len() + 1 < MAX_LINEAGE {
        let child = ancestors.last().map_or(fork, |ancestor| &ancestor.run);
        let Some(parent_id) = &child.launch.parent else { break };
        let forked_at_step = child.launch.fork.as_ref().map_or(0, |fork| fork.step);
        let run = runs::open(machine, parent_id)?;
        let history = runs::history(machine, &run)?;
        ancestors.push(Ancestor { run, history, forked_at_step });
    }
    Ok(ancestors)
}

fn plan_apply(
    fork: &Timeline,
    ancestors: &[Ancestor],
    working_copy: &WorkingCopy,
) -> io::Result<Plan> {
    let objects = &working_copy.objects;
    let scope = Scope {
        lacks_git_objects: lacks_git_objects(fork)
            || ancestors.iter().any(|ancestor| lacks_git_objects(&ancestor.run)),
        ..Scope::default()
    };
    let mut plan = Plan::default();
    for (root_index, root) in fork.launch.covered_roots().enumerate() {
        let trees = fork.trees_of_root(root_index);
        let (Some(start), Some(end)) = (trees.first(), trees.last()) else { continue };
        let mut run =
            ImaginaryRun { root, root_index, trees: vec![*end, *start], edits: Vec::new() };
        run.add_fork_in_reverse(objects)?;
        for ancestor in ancestors {
            run.add_ancestor(ancestor, objects)?;
        }
        run.hold_back_git_settings(&mut plan, objects);
        revert::plan_root(&mut plan, root, &run.trees, run.edits.iter(), &scope, working_copy)?;
        for path in removed_uncovered(objects, *end, *start)? {
            let path = root.path.path().join(path);
            if !path.exists() {
                plan.skip(path, DELETED);
            }
        }
    }
    // All that happens in a private copy is the fork's doing.
    plan.inferred.clear();
    plan.finish(working_copy)
}

/// The run whose undo is the apply, for one root.
struct ImaginaryRun<'a> {
    root: &'a Root,
    /// The index of `root` among the covered roots.
    root_index: usize,
    /// The first two are the fork's end and the fork's start.
    trees: Vec<Hash>,
    /// Each leads from the tree at its `checkpoint` to the next tree.
    edits: Vec<Edit>,
}

impl ImaginaryRun<'_> {
    /// Adds the edits that lead from the fork's end to its start.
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
    fn add_ancestor(&mut self, ancestor: &Ancestor, objects: &Objects) -> io::Result<()> {
        let trees = ancestor.run.trees_of_root(self.root_index);
        let fork_moment = Moment::Step(ancestor.forked_at_step);
        let mut moments = ancestor.run.checkpoints.iter().map(|checkpoint| checkpoint.moment);
        let fork_point = moments.position(|moment| moment == fork_moment);
        let Some(fork_point) = fork_point.filter(|index| *index < trees.len()) else {
            return Ok(());
        };
        let root_index = self.root_index;
        for edit in ancestor.history.iter().filter(|edit| edit.root == root_index) {
            if edit.checkpoint >= fork_point {
                self.push([trees[edit.checkpoint], trees[edit.checkpoint + 1]], edit.clone());
            } else if !edit.cause.is_outside() {
                let change = Change {
                    path: edit.change.path.clone(),
                    before: Tree::find(objects, trees[fork_point], &edit.change.path)?,
                    after: edit.change.before.clone(),
                };
                let reversed = Edit { change, ..edit.clone() };
                self.push([trees[fork_point], trees[edit.checkpoint]], reversed);
            }
        }
        Ok(())
    }

    fn push(&mut self, before_and_after: [Hash; 2], edit: Edit) {
        if !self.trees.ends_with(&before_and_after) {
            self.trees.extend(before_and_after);
        }
        self.edits.push(Edit { checkpoint: self.trees.len() - 2, ..edit });
    }

    /// Drops the edits to all in a git folder that is not data, since an apply neither adds nor removes
    /// a setting or a hook. Notes in `plan` each such file that the fork wrote.
    fn hold_back_git_settings(&mut self, plan: &mut Plan, objects: &Objects) {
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
