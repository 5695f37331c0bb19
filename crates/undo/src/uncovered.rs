//! Names the changes that neither a checkpoint nor a saved file can take back.

use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Change, Node, content_of_left_out, diff_all};
use runpen_files::Dir;
use runpen_store::Uncovered;
use runpen_timeline::Timeline;
use runpen_write_journal::SavedList;

use crate::journal::Entry;
use crate::plan::Plan;
use crate::revert::Scope;

pub(crate) const DELETED: &str = "it was deleted, and no checkpoint covered it";

/// The absolute path of each left-out entry that the box changed after the checkpoint at this index.
pub(crate) fn written_since(run: &Timeline, checkpoint: usize) -> Vec<(Uncovered, PathBuf)> {
    let writes = run.uncovered_writes(checkpoint).into_iter();
    writes.map(|(content, path)| (content, run.project().join(path))).collect()
}

/// How much the write journal says of a run's left-out paths.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JournalReach {
    Whole,
    /// There was none, or it missed some calls.
    Lacking,
    /// The record stops before the run's end.
    CutOff,
}

pub(crate) fn name_changes(
    plan: &mut Plan,
    run: &Timeline,
    list: &SavedList,
    reach: JournalReach,
    scope: &Scope<'_>,
) -> io::Result<()> {
    let restored: Vec<_> =
        plan.entries.iter().filter(|entry| entry.to.is_some()).map(Entry::full_path).collect();
    let comes_back = |path: &Path| restored.iter().any(|restored| restored.starts_with(path));
    let written = written_since(run, scope.checkpoint);
    for (content, path) in written.iter().filter(|(_, path)| scope.overlaps(path)).cloned() {
        match content {
            Uncovered::Saved if !list.exists() => plan.fail(path, "its saved files are gone"),
            Uncovered::Saved if run.has_cut_saved_list() => {
                plan.fail(path, "not all that the run did to it could be noted");
            }
            Uncovered::Saved => {}
            Uncovered::Output if !path.exists() && !comes_back(&path) => plan.skip(path, DELETED),
            Uncovered::Output => plan.skip(path, "build output and excluded paths are not saved"),
            Uncovered::Cache => plan.caches.push(path),
        }
    }
    for (root, change) in left_out_changes(run, scope.checkpoint)? {
        let path = root.join(&change.path);
        let is_named = written.iter().any(|(_, named)| *named == path);
        if !is_named && !comes_back(&path) && scope.overlaps(&path) {
            name_unobserved(plan, reach, root, &change);
        }
    }
    Ok(())
}

/// The left-out entries that have come or gone after the checkpoint at this index, each with its root.
pub(crate) fn left_out_changes(
    run: &Timeline,
    checkpoint: usize,
) -> io::Result<Vec<(&Path, Change)>> {
    let mut found = Vec::new();
    for (index, root) in run.launch.covered_roots().enumerate() {
        let trees = run.trees_of_root(index);
        let (Some(first), Some(last)) = (trees.get(checkpoint), trees.last()) else { continue };
        let changes = diff_all(&run.record.objects, *first, *last)?.into_iter();
        let left_out = changes.filter(|change| !change.is_covered());
        found.extend(left_out.map(|change| (root.path.path(), change)));
    }
    Ok(found)
}

/// What the left-out side of `change` holds. `None` if it is unreadable, or the run's own output.
pub(crate) fn content_of(root: &Path, change: &Change) -> Option<Uncovered> {
    let reason = [&change.before, &change.after].into_iter().find_map(|node| match node {
        Some(Node::LeftOut(reason)) => Some(*reason),
        _ => None,
    })?;
    content_of_left_out(&Dir::open(root).ok()?, &change.path, reason)
}

/// Names a left-out entry that came or went, and of which the write journal says nothing.
fn name_unobserved(plan: &mut Plan, reach: JournalReach, root: &Path, change: &Change) {
    let path = root.join(&change.path);
    let content = content_of(root, change);
    let is_there = path.symlink_metadata().is_ok();
    if content.is_some() && reach == JournalReach::Whole {
        // Somebody else did it, unless the box removed an empty folder.
        if change.after.is_none() && !is_there && content != Some(Uncovered::Cache) {
            plan.skip(path, DELETED);
        }
        return;
    }
    match (&change.before, &change.after, content) {
        (_, _, Some(Uncovered::Cache)) => plan.caches.push(path),
        (_, None, Some(Uncovered::Saved)) if !is_there => plan.fail(path, DELETED),
        (_, None, _) if !is_there => plan.skip(path, DELETED),
        (None, _, Some(Uncovered::Saved)) if is_there && reach == JournalReach::CutOff => {
            plan.fail(path, "it came after the record was cut off, and no checkpoint covers it");
        }
        (None, _, Some(_)) if is_there => plan.skip(path, "it is new, and no checkpoint covers it"),
        (Some(before), Some(_), Some(Uncovered::Saved)) if !matches!(before, Node::Dir { .. }) => {
            plan.fail(path, "it has changed, and not every checkpoint covered it");
        }
        _ => {}
    }
}
