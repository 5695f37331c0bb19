//! Makes up for the last checkpoint that a killed run never took.

use std::io;
use std::sync::Arc;

use runpen_checkpoint::{KeyFilter, Patterns, Rules, Scanner, left_out};
use runpen_secrets::Masker;
use runpen_store::{Hash, Store};
use runpen_timeline::Timeline;

/// Ends `run` with a checkpoint of the files as they are now. The run's record does not get the
/// checkpoint, since somebody else may have changed the files after the kill.
pub(crate) fn add_final_checkpoint(
    store: &Store,
    run: &mut Timeline,
    keys: &Arc<Masker>,
) -> io::Result<()> {
    let Some(last) = run.checkpoints.last() else { return Ok(()) };
    let objects = store.pack_on_top_of(run.record.objects.clone());
    let launch = &run.launch;
    let patterns = Patterns { include: launch.include.clone(), exclude: launch.exclude.clone() };
    let index_folder = launch.index_folder();
    let mut trees = Vec::new();
    for (root, last_tree) in launch.covered_roots().zip(&last.trees) {
        let rules = Rules::for_root(root.kind, &patterns, index_folder.as_deref())
            .leaving_out(left_out(&objects, *last_tree)?);
        let mut scanner = Scanner::new(root.path.path(), rules, KeyFilter::new(keys.clone()));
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
