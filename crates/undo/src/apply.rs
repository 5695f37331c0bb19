//! Works out what brings a fork's result into the project.
//!
//! It is the undo of a run that never was: one that starts at the fork's end and goes through each
//! state that the project may be in by the doing of the fork's ancestors.

use std::io;

use runpen_snapshot::{Change, Node, Tree, diff_with_git, is_in_git};
use runpen_store::{Hash, Moment, RootKind};
use runpen_timeline::{Cause, Edit, Timeline};

use crate::plan::lacks_git_objects;
use crate::{Plan, Present, Scope, git};

/// `lineage` is the fork, its parent, and so on, each with its history.
pub fn plan_apply(lineage: &[(Timeline, Vec<Edit>)], present: &Present<'_>) -> io::Result<Plan> {
    let mut plan = Plan {
        spares_git: lineage.iter().any(|(run, _)| lacks_git_objects(run)),
        ..Plan::default()
    };
    let Some((fork, _)) = lineage.first() else { return Ok(plan) };
    for (number, root) in fork.launch.covered_roots().enumerate() {
        let trees_of = |run: &Timeline| {
            Vec::from_iter(run.checkpoints.iter().filter_map(|it| it.trees.get(number).copied()))
        };
        let own = trees_of(fork);
        let Some((start, end)) = own.first().zip(own.last()) else { continue };
        let mut journey = Journey { trees: vec![*end, *start], edits: Vec::new() };
        for change in diff_with_git(present.objects, *end, *start)? {
            let is_gits = root.kind == RootKind::Git || is_in_git(&change.path);
            journey.edits.push(Edit {
                checkpoint: 0,
                step: 0,
                root: number,
                change,
                is_gits,
                cause: Cause::Program,
            });
        }
        for pair in lineage.windows(2) {
            let ((child, _), (parent, history)) = (&pair[0], &pair[1]);
            let step = child.launch.fork.as_ref().map_or(0, |it| it.step);
            let trees = trees_of(parent);
            let Some(at) = parent
                .checkpoints
                .iter()
                .position(|it| it.moment == Moment::Step(step))
                .filter(|it| *it < trees.len())
            else {
                continue;
            };
            for edit in history.iter().filter(|it| it.root == number) {
                if edit.checkpoint >= at {
                    journey
                        .push([trees[edit.checkpoint], trees[edit.checkpoint + 1]], edit.clone());
                } else if !edit.cause.is_outside() {
                    // The user may have undone it.
                    let before = Tree::find(present.objects, trees[at], &edit.change.path)?;
                    let change = Change {
                        path: edit.change.path.clone(),
                        before,
                        after: edit.change.before.clone(),
                    };
                    journey
                        .push([trees[at], trees[edit.checkpoint]], Edit { change, ..edit.clone() });
                }
            }
        }
        for Edit { change, checkpoint, .. } in journey
            .edits
            .extract_if(.., |it| it.is_gits && git::may_run_code(root, &it.change.path))
        {
            if checkpoint == 0
                && !matches!(change.before, None | Some(Node::Dir { .. }))
                && change.path.extension().is_none_or(|it| it != "sample")
            {
                plan.left.push((
                    root.path.path().join(change.path),
                    "git would obey it on this machine".into(),
                ));
            }
        }
        let scope = Scope { checkpoint: 0, paths: &[], is_forced: false };
        plan.go_back(root, &journey.trees, journey.edits.iter(), &scope, present)?;
    }
    plan.clear_the_way(present)?;
    Ok(plan)
}

/// Each edit leads from the tree at its `checkpoint` to the next.
struct Journey {
    trees: Vec<Hash>,
    edits: Vec<Edit>,
}

impl Journey {
    fn push(&mut self, between: [Hash; 2], edit: Edit) {
        if !self.trees.ends_with(&between) {
            self.trees.extend(between);
        }
        self.edits.push(Edit { checkpoint: self.trees.len() - 2, ..edit });
    }
}
