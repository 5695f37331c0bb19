//! Makes up for the last checkpoint that a run lacks, after a kill or with a full store.

use std::io;

use runpen_checkpoint::{KeyFilter, Patterns, Rules, Scanner, left_out};
use runpen_store::{Hash, Moment, Objects, Status, Store};
use runpen_timeline::Timeline;

use crate::keys::Keys;

/// Whether the run is over, and its checkpoints stop before its end.
pub(crate) fn is_cut_off(run: &Timeline) -> bool {
    let stops_early = run.checkpoints.last().is_some_and(|last| last.moment != Moment::End);
    run.record.status != Status::Running && stops_early && !run.launch.switches.no_fs
}

/// Ends `run` with a checkpoint of the files as they are now, which goes into `objects`. The run's
/// record does not get it, since somebody else may have changed the files after the run.
pub(crate) fn end_with_todays_files(
    run: &mut Timeline,
    store: &Store,
    objects: Objects,
    keys: &Keys,
) -> io::Result<()> {
    let Some(last) = run.checkpoints.last() else { return Ok(()) };
    let launch = &run.launch;
    let patterns = Patterns { include: launch.include.clone(), exclude: launch.exclude.clone() };
    let index_folder = launch.index_folder();
    let mut trees = Vec::new();
    for (root, last_tree) in launch.covered_roots().zip(&last.trees) {
        let rules = Rules::for_root(root.kind, &patterns, index_folder.as_deref())
            .leaving_out(left_out(&objects, *last_tree)?);
        let path = crate::moved::todays_path(run, root.path.path());
        let mut scanner = Scanner::new(&path, rules, KeyFilter::new(keys.masker.clone()));
        // The cache that runs keep of the root spares reading the files that have not changed.
        if let Some(cache) = store.read_cache(&Hash::of(root.path.bytes()).short()) {
            scanner.load_cache(&cache, &objects);
        }
        trees.push(scanner.checkpoint(&objects)?);
    }
    // A journal may come to refer to any of the new content.
    objects.publish()?;
    run.push_final_checkpoint(trees, objects.into());
    Ok(())
}

/// Ends `run` with the files as the project's next run found them. Today's files say little about it.
pub(crate) fn end_with_start_of(run: &mut Timeline, next: &Timeline) -> io::Result<()> {
    let has_same_roots = run.launch.covered_roots().eq(next.launch.covered_roots());
    let first = next.checkpoints.first().filter(|first| has_same_roots && !first.trees.is_empty());
    let first = first.ok_or_else(|| io::Error::other("the next run covered other folders"))?;
    run.push_final_checkpoint(first.trees.clone(), run.record.objects.clone());
    Ok(())
}
