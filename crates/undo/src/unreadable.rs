//! Finds the edits that made a path unreadable, and those that followed. A run's history lacks them,
//! since a checkpoint leaves such a path out.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use runpen_checkpoint::{Node, Reason, diff_all, is_in_git_dir};
use runpen_store::{Moment, RootKind};
use runpen_timeline::{Cause, Edit, Timeline};

pub(crate) const UNREADABLE: Option<Node> = Some(Node::LeftOut(Reason::Unreadable));

/// Adds those edits to `history`, which stays in order. Where no write journal says otherwise, they
/// count as the run's own.
pub(crate) fn add_edits(run: &Timeline, history: &mut Vec<Edit>) -> io::Result<()> {
    let mut made_unreadable: HashSet<(usize, PathBuf)> = HashSet::new();
    let observed = if run.has_seen_all_writes() { run.observed_writes() } else { Vec::new() };
    let mut step = 0;
    for (checkpoint, pair) in run.checkpoints.windows(2).enumerate() {
        if let Moment::Step(number) = pair[0].moment {
            step = number;
        }
        let trees = pair[0].trees.iter().zip(&pair[1].trees);
        for (root, ((before, after), root_info)) in
            trees.zip(run.launch.covered_roots()).enumerate()
        {
            // The folder whose contents are being listed, as removed or as added.
            let mut open_folder: Option<PathBuf> = None;
            for change in diff_all(&run.record.objects, *before, *after)? {
                let is_inside =
                    open_folder.as_ref().is_some_and(|folder| change.path.starts_with(folder));
                let is_wanted = if change.after == UNREADABLE
                    && !matches!(change.before, Some(Node::LeftOut(_)))
                {
                    made_unreadable.insert((root, change.path.clone()));
                    true
                } else if change.before == UNREADABLE {
                    made_unreadable.contains(&(root, change.path.clone()))
                } else {
                    is_inside && change.is_covered()
                };
                if is_wanted {
                    if !is_inside {
                        open_folder = Some(change.path.clone());
                    }
                    let is_in_git_dir =
                        root_info.kind == RootKind::Git || is_in_git_dir(&change.path);
                    let written = observed.get(checkpoint);
                    let is_own = written.is_none_or(|written| {
                        change.path.ancestors().any(|path| written.contains_key(&(root, path)))
                    });
                    let cause = if is_own { Cause::Program } else { Cause::Outside(Vec::new()) };
                    let is_observed = written.is_some();
                    history.push(Edit {
                        checkpoint,
                        step,
                        root,
                        change,
                        is_in_git_dir,
                        cause,
                        is_observed,
                    });
                }
            }
        }
    }
    history.sort_by_key(|edit| edit.checkpoint);
    Ok(())
}

/// Whether a node's mode keeps its owner from reading it.
pub(crate) fn is_locked(node: &Option<Node>) -> bool {
    match node {
        Some(Node::File { mode, .. }) => mode & 0o400 == 0,
        Some(Node::Dir { mode, .. }) => mode & 0o500 != 0o500,
        _ => false,
    }
}
