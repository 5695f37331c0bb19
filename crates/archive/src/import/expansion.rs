//! Refuses, before anything is copied, a checkpoint that names a few folders again and again.

use std::collections::HashMap;
use std::io;

use runpen_snapshot::{MAX_DEPTH, Node, Tree};
use runpen_store::{Hash, Objects, Part, RunReader};

use crate::transcribe::{Limits, past_the_limits, spend};

/// Entries, and the bytes that its files claim. Copying counts the real ones.
type Size = [u64; 2];

struct Measure<'a> {
    objects: &'a Objects,
    known: HashMap<Hash, Size>,
    entries_left: u64,
}

pub fn check(run: &mut RunReader, limits: Limits) -> io::Result<()> {
    let mut measure =
        Measure { objects: &run.objects, known: HashMap::new(), entries_left: limits.entries };
    for part in run.records.iter_mut().flat_map(|it| it.event.parts()) {
        if let Part::Root(_, tree) | Part::Home(tree) = part {
            let [entries, bytes] = measure.size_of(*tree, 0)?;
            if entries > limits.entries || bytes > limits.files {
                return Err(past_the_limits());
            }
        }
    }
    Ok(())
}

impl Measure<'_> {
    fn size_of(&mut self, tree: Hash, depth: usize) -> io::Result<Size> {
        if let Some(size) = self.known.get(&tree) {
            return Ok(*size);
        } else if depth > MAX_DEPTH + 1 {
            return Err(past_the_limits());
        }
        let (mut all, Tree(own)): (Size, _) = ([0; 2], Tree::read(self.objects, tree)?);
        spend(&mut self.entries_left, own.len())?;
        for entry in own {
            let [entries, bytes] = match entry.node {
                Node::Dir { tree, .. } => self.size_of(tree, depth + 1)?,
                Node::File { size, .. } => [0, size],
                Node::Symlink { .. } | Node::LeftOut(_) => [0, 0],
            };
            all = [all[0].saturating_add(entries).saturating_add(1), all[1].saturating_add(bytes)];
        }
        self.known.insert(tree, all);
        Ok(all)
    }
}
