//! Refuses, before anything is copied, a checkpoint that names a few folders again and again.

use std::collections::HashMap;
use std::io;

use runpen_snapshot::{MAX_DEPTH, Node, Tree};
use runpen_store::{Hash, Objects, Part, RunReader};

use crate::transcribe::{Limits, past_the_limits};

/// Entries, and bytes of files.
type Size = [u64; 2];

pub fn check(run: &mut RunReader, limits: Limits) -> io::Result<()> {
    let mut known = HashMap::new();
    for part in run.records.iter_mut().flat_map(|it| it.event.parts()) {
        if let Part::Root(_, tree) | Part::Home(tree) = part {
            let [entries, bytes] = size_of(&run.objects, *tree, 0, &mut known)?;
            if entries > limits.entries || bytes > limits.files {
                return Err(past_the_limits());
            }
        }
    }
    Ok(())
}

fn size_of(
    objects: &Objects,
    tree: Hash,
    depth: usize,
    known: &mut HashMap<Hash, Size>,
) -> io::Result<Size> {
    if let Some(size) = known.get(&tree) {
        return Ok(*size);
    } else if depth > MAX_DEPTH + 1 {
        return Err(past_the_limits());
    }
    let mut all: Size = [0; 2];
    for entry in Tree::read(objects, tree)?.0 {
        let [entries, bytes] = match entry.node {
            Node::Dir { tree, .. } => size_of(objects, tree, depth + 1, known)?,
            Node::File { size, .. } => [0, size],
            Node::Symlink { .. } | Node::LeftOut(_) => [0, 0],
        };
        all = [all[0].saturating_add(entries).saturating_add(1), all[1].saturating_add(bytes)];
    }
    known.insert(tree, all);
    Ok(all)
}
