//! Mark and sweep: finds the content that runs and undos still refer to, and frees the rest.

use std::collections::HashSet;
use std::io;

use runpen_checkpoint::{Node, Tree};
use runpen_store::{ContentRef, Hash, MaintenanceLock, Objects, PieceMarks, Store, Sweep};
use runpen_undo::revise_journals;

use crate::errors::is_damage;

/// The content that is known to be needed.
#[derive(Default)]
pub struct Marks {
    marked: HashSet<Hash>,
    /// The trees whose entries are marked. A file may have the bytes of a tree, so a hash can be
    /// marked and not yet walked.
    walked: HashSet<Hash>,
    /// The pieces of the marked content. `None` where [`Self::bytes`] is not needed.
    pieces: Option<PieceMarks>,
    log_bytes: u64,
}

impl Marks {
    /// Marks that also add up the size of what is marked.
    pub fn with_sizes(store: &Store) -> io::Result<Self> {
        Ok(Self { pieces: Some(store.piece_marks()?), ..Self::default() })
    }

    /// The size of the marked content, and of the marked runs' logs.
    pub fn bytes(&self) -> u64 {
        self.log_bytes + self.pieces.as_ref().map_or(0, PieceMarks::bytes)
    }

    /// Marks all that the run `id` refers to, as far as the run can be read.
    pub fn mark_run(&mut self, store: &Store, id: &str) -> io::Result<()> {
        self.log_bytes += store.size_of_logs(id);
        let mut run = match store.open_run(id) {
            Err(error) if is_damage(&error) => return Ok(()),
            run => run?,
        };
        for part in run.records.iter_mut().flat_map(|record| record.event.content_refs()) {
            match part {
                ContentRef::Content(hash) => self.mark_content(*hash),
                ContentRef::Root(_, tree) | ContentRef::Home(tree) => {
                    self.mark_tree(&run.objects, *tree)?
                }
                ContentRef::Body(_) => {}
            }
        }
        Ok(())
    }

    pub fn mark_content(&mut self, hash: Hash) {
        if self.marked.insert(hash)
            && let Some(pieces) = &mut self.pieces
        {
            // A failure here only makes the size too small. The sweep finds the pieces by itself.
            let _ = pieces.mark(hash);
        }
    }

    fn mark_tree(&mut self, objects: &Objects, root: Hash) -> io::Result<()> {
        let mut pending = vec![root];
        while let Some(hash) = pending.pop() {
            self.mark_content(hash);
            if !self.walked.insert(hash) {
                continue;
            }
            let tree = match Tree::read(objects, hash) {
                // Another run may have this tree, in a pack that the index was never told of.
                Err(error) if is_damage(&error) => {
                    self.walked.remove(&hash);
                    continue;
                }
                tree => tree?,
            };
            for entry in tree.0 {
                match entry.node {
                    Node::File { content, .. } => self.mark_content(content),
                    Node::Dir { tree, .. } => pending.push(tree),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// Frees the content that nothing refers to, and drops the undos of runs that are gone. Returns
/// whether all of it is gone, which it may not be while the store is in use.
pub fn sweep(store: &Store, upkeep: &MaintenanceLock<'_>) -> io::Result<bool> {
    upkeep.begin_sweep()?.map_or(Ok(false), |sweep| finish_sweep(store, sweep))
}

pub fn finish_sweep(store: &Store, sweep: Sweep<'_>) -> io::Result<bool> {
    let mut marks = Marks::default();
    for id in store.run_ids()? {
        marks.mark_run(store, &id)?;
    }
    revise_journals(store, &mut |journal| {
        let is_kept = store.has_run(&journal.run);
        if is_kept {
            for content in journal.contents() {
                marks.mark_content(*content);
            }
        }
        Ok(is_kept)
    })?;
    sweep.finish(marks.marked)
}
