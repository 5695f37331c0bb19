//! Makes up for the last checkpoint that a run lacks, after a kill or with a full store.

use std::io;
use std::path::PathBuf;

use runpen_checkpoint::{KeyFilter, Patterns, Rules, Scanner, cache_name, left_out};
use runpen_store::{Hash, Moment, Objects, RootKind, Status, Store};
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
    let roots =
        run.launch.covered_roots().map(|root| crate::moved::todays_path(run, root.path.path()));
    let scans = scan(run, &Vec::from_iter(roots), store, &objects, keys)?;
    let trees = scans.into_iter().map(|(tree, _)| tree).collect();
    // A journal may come to refer to any of the new content.
    objects.publish()?;
    run.push_final_checkpoint(trees, objects.into());
    Ok(())
}

/// Takes a checkpoint of `folders`, which stand for the run's first roots, by the run's rules. Returns the
/// tree and the scanner of each.
pub(crate) fn scan(
    run: &Timeline,
    folders: &[PathBuf],
    store: &Store,
    objects: &Objects,
    keys: &Keys,
) -> io::Result<Vec<(Hash, Scanner)>> {
    let Some(last) = run.checkpoints.last() else { return Ok(Vec::new()) };
    let launch = &run.launch;
    let patterns = Patterns { include: launch.include.clone(), exclude: launch.exclude.clone() };
    let roots: Vec<_> = launch.covered_roots().zip(folders).collect();
    let git_root = roots.iter().find(|(root, _)| root.kind == RootKind::Git);
    let index_folder = git_root.map(|(_, folder)| folder.join(launch.own_git_folder.path()));
    let mut scans = Vec::new();
    for ((root, folder), last_tree) in roots.iter().zip(&last.trees) {
        let rules = Rules::for_root(root.kind, &patterns, index_folder.as_deref())
            .leaving_out(left_out(objects, *last_tree)?);
        let mut scanner = Scanner::new(folder, rules, KeyFilter::new(keys.masker.clone()));
        // The cache that runs keep of the root spares reading the files that have not changed.
        if let Some(cache) = store.read_cache(&cache_name(folder)) {
            scanner.load_cache(&cache, objects);
        }
        scans.push((scanner.checkpoint(objects)?, scanner));
    }
    Ok(scans)
}

/// Ends `run` with the files as the project's next run found them. Today's files say little about it.
pub(crate) fn end_with_start_of(run: &mut Timeline, next: &Timeline) -> io::Result<()> {
    let has_same_roots = run.launch.covered_roots().eq(next.launch.covered_roots());
    let first = next.checkpoints.first().filter(|first| has_same_roots && !first.trees.is_empty());
    let first = first.ok_or_else(|| io::Error::other("the next run covered other folders"))?;
    run.push_final_checkpoint(first.trees.clone(), run.record.objects.clone());
    Ok(())
}
