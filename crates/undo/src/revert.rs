//! Plans the way from the files as they are now back to a checkpoint.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Change, is_in_git_dir, is_same};
use runpen_store::{Event, GapKind, Hash, Root};
use runpen_timeline::{Edit, Timeline};

use crate::git;
use crate::merge::{Contested, Step, merge};
use crate::plan::{Conflict, Plan};
use crate::states::{NodeState, StateLog};
use crate::unreadable::UNREADABLE;
use crate::working_copy::WorkingCopy;

/// How much to take back.
#[derive(Default)]
pub(crate) struct Scope<'a> {
    /// The index of the checkpoint to go back to.
    pub checkpoint: usize,
    /// The absolute paths to take back. Empty for all.
    pub paths: &'a [PathBuf],
    /// Changes to files from outside the run go back too.
    pub includes_outside_changes: bool,
    /// Git's folders stay as they are, since a ref could move to an object that the record lacks.
    pub lacks_git_objects: bool,
    /// The edits after these checkpoints only show states that a file may be in. A merge leaves them out.
    pub unmerged: HashSet<usize>,
}

impl Scope<'_> {
    pub fn includes(&self, root: &Path, path: &Path) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|named| root.join(path).starts_with(named))
    }

    /// Whether the absolute `path` is included, or holds something that is.
    pub fn overlaps(&self, path: &Path) -> bool {
        let overlaps = |named: &PathBuf| runpen_files::paths_overlap(path, named);
        self.paths.is_empty() || self.paths.iter().any(overlaps)
    }

    /// Naming a folder takes in its files, but not its repository.
    fn includes_git_path(&self, root: &Path, path: &Path) -> bool {
        self.paths.is_empty()
            || self
                .paths
                .iter()
                .any(|named| is_in_git_dir(named) && root.join(path).starts_with(named))
    }
}

/// Whether `scrub` has removed git objects from the run's record.
pub(crate) fn lacks_git_objects(run: &Timeline) -> bool {
    let mut events = run.record.records.iter().map(|record| &record.event);
    events.any(|event| matches!(event, Event::Gap(gap) if gap.kind == GapKind::ScrubbedGit))
}

/// Plans to take back the edits in `history`, in all of the run's roots.
pub(crate) fn plan_run(
    run: &Timeline,
    history: &[Edit],
    scope: &Scope<'_>,
    working_copy: &WorkingCopy,
) -> io::Result<Plan> {
    let mut plan = Plan::default();
    for (index, root) in run.launch.covered_roots().enumerate() {
        let edits =
            history.iter().filter(|edit| edit.root == index && edit.checkpoint >= scope.checkpoint);
        plan_root(&mut plan, root, &run.trees_of_root(index), edits, scope, working_copy)?;
    }
    Ok(plan)
}

/// Plans to take back `edits`, which are the changes to one root from the scope's checkpoint on.
/// `trees` has the root's tree at each checkpoint.
pub(crate) fn plan_root<'a>(
    plan: &mut Plan,
    root: &Root,
    trees: &[Hash],
    edits: impl Iterator<Item = &'a Edit>,
    scope: &Scope<'_>,
    working_copy: &WorkingCopy,
) -> io::Result<()> {
    let root_path = root.path.path();
    let (mut git_edits, file_edits): (Vec<_>, Vec<_>) = edits
        .filter(|edit| scope.includes(root_path, &edit.change.path))
        .partition(|edit| edit.is_in_git_dir);
    if scope.lacks_git_objects && !git_edits.is_empty() {
        git_edits.clear();
        plan.fail(
            root_path.join(".git"),
            "`scrub` has removed some of its objects from the record",
        );
    }
    plan_files(plan, root_path, &file_edits, scope, working_copy)?;

    git_edits.retain(|edit| scope.includes_git_path(root_path, &edit.change.path));
    git::plan_repositories(plan, root, trees, scope.checkpoint, &git_edits, working_copy)
}

/// Plans for the paths that are in no git folder.
fn plan_files(
    plan: &mut Plan,
    root: &Path,
    edits: &[&Edit],
    scope: &Scope<'_>,
    working_copy: &WorkingCopy,
) -> io::Result<()> {
    let mut logs: BTreeMap<&Path, StateLog<NodeState>> = BTreeMap::new();
    let mut steps: BTreeMap<&Path, Vec<Step>> = BTreeMap::new();
    for edit in edits {
        if !edit.cause.is_outside() && !scope.unmerged.contains(&edit.checkpoint) {
            add_step_back(steps.entry(&edit.change.path).or_default(), &edit.change);
        }
        let log = logs.entry(&edit.change.path).or_default();
        if !edit.cause.is_outside() || scope.includes_outside_changes {
            log.push_change(&edit.change);
        }
        if !edit.cause.is_outside() && !edit.is_observed {
            plan.inferred.insert(root.join(&edit.change.path));
        }
    }
    for (path, log) in logs {
        if let Some(NodeState(original)) = &log.original {
            let current = NodeState(working_copy.node_at(root, path)?);
            let conflict = log.conflict(&current);
            if conflict == Conflict::No || scope.includes_outside_changes || current.0 == UNREADABLE
            {
                plan.add(root, path, current.0, original.clone(), conflict);
                continue;
            }
            let steps = Vec::from_iter(steps.remove(path).into_iter().flatten().rev());
            let merged = merge(working_copy, &current.0, &steps)?;
            let contested = Contested { root, path, current: current.0, forced: original.clone() };
            contested.plan(plan, merged, working_copy);
        } else if !working_copy.is_folder(root, path)? {
            plan.outside.insert(root.join(path));
        }
    }
    Ok(())
}

/// Adds the step that takes `change` back. Changes with none of anybody else's between them share a step.
fn add_step_back(steps: &mut Vec<Step>, change: &Change) {
    match steps.last_mut() {
        Some(step) if is_same(&step.from, &change.before) => step.from.clone_from(&change.after),
        _ => steps.push(Step { from: change.after.clone(), to: change.before.clone() }),
    }
}
