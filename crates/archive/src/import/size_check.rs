//! Refuses a run that would expand past the limits, before anything is copied. A small bundle can
//! do that by naming a few folders or bodies again and again.

use std::collections::HashMap;
use std::io;

use runpen_checkpoint::{MAX_DEPTH, Node, Tree};
use runpen_store::{ContentRef, Hash, Objects, RunReader};

use crate::limits::{Limits, limit_error, spend};

/// Checks each tree that the run refers to, and all its bodies together, against `limits`.
pub fn check(run: &mut RunReader, limits: Limits) -> io::Result<()> {
    let mut sizer =
        TreeSizer { objects: &run.objects, known: HashMap::new(), entries_left: limits.entries };
    let mut bodies = Vec::new();
    for part in run.records.iter_mut().flat_map(|record| record.event.content_refs()) {
        match part {
            ContentRef::Root(_, tree) | ContentRef::Home(tree) => {
                let size = sizer.size_of(*tree, 0)?;
                if size.entries > limits.entries || size.claimed_bytes > limits.file_bytes {
                    return Err(limit_error());
                }
            }
            ContentRef::Body(body) => bodies.push(*body),
            ContentRef::Content(_) => {}
        }
    }
    let mut bytes_left = limits.body_bytes;
    for body in bodies {
        bytes_left = bytes_left.checked_sub(run.body_read_len(body)?).ok_or_else(limit_error)?;
    }
    Ok(())
}

/// The size of a tree with all that is below it.
#[derive(Clone, Copy, Default)]
struct TreeSize {
    entries: u64,
    /// The sizes that the files claim. The real bytes are counted when they are copied.
    claimed_bytes: u64,
}

struct TreeSizer<'a> {
    objects: &'a Objects,
    known: HashMap<Hash, TreeSize>,
    /// How many more entries of distinct trees may be read.
    entries_left: u64,
}

impl TreeSizer<'_> {
    fn size_of(&mut self, tree: Hash, depth: usize) -> io::Result<TreeSize> {
        if let Some(size) = self.known.get(&tree) {
            return Ok(*size);
        }
        if depth > MAX_DEPTH + 1 {
            return Err(limit_error());
        }
        let Tree(entries) = Tree::read(self.objects, tree)?;
        spend(&mut self.entries_left, entries.len())?;
        let mut total = TreeSize::default();
        for entry in entries {
            let below = match entry.node {
                Node::Dir { tree, .. } => self.size_of(tree, depth + 1)?,
                Node::File { size, .. } => TreeSize { entries: 0, claimed_bytes: size },
                Node::Symlink { .. } | Node::LeftOut(_) => TreeSize::default(),
            };
            total.entries = total.entries.saturating_add(below.entries).saturating_add(1);
            total.claimed_bytes = total.claimed_bytes.saturating_add(below.claimed_bytes);
        }
        self.known.insert(tree, total);
        Ok(total)
    }
}
