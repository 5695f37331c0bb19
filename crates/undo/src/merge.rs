//! Merges a change into a file that somebody else has changed too, line by line.

use std::io;
use std::path::Path;

use diffy::{ConflictStyle, MergeOptions};
use runpen_checkpoint::{Node, is_same};
use runpen_secrets::is_placeholder;

use crate::plan::{Conflict, Plan};
use crate::working_copy::WorkingCopy;

/// A longer file is not merged.
const MAX_MERGED_LEN: u64 = 8 << 20;

/// A change that is to be made to one path.
#[derive(Clone)]
pub(crate) struct Step {
    pub from: Option<Node>,
    pub to: Option<Node>,
}

pub(crate) enum Merged {
    Clean(Option<Node>),
    /// Some lines overlap, and the file has conflict markers there.
    Marked(Node),
    /// A side is gone, or is no text.
    Impossible,
}

/// What `current` becomes if `steps` are made to it in order.
pub(crate) fn merge(
    working_copy: &WorkingCopy,
    current: &Option<Node>,
    steps: &[Step],
) -> io::Result<Merged> {
    let mut result = current.clone();
    let mut is_marked = false;
    for step in steps {
        result = match merge_step(working_copy, &result, step)? {
            Merged::Clean(node) => node,
            Merged::Marked(node) => {
                is_marked = true;
                Some(node)
            }
            Merged::Impossible => return Ok(Merged::Impossible),
        };
    }
    Ok(match result {
        Some(node) if is_marked => Merged::Marked(node),
        result => Merged::Clean(result),
    })
}

fn merge_step(working_copy: &WorkingCopy, ours: &Option<Node>, step: &Step) -> io::Result<Merged> {
    if is_same(ours, &step.from) {
        return Ok(Merged::Clean(step.to.clone()));
    }
    if is_same(ours, &step.to) || is_same(&step.from, &step.to) {
        return Ok(Merged::Clean(ours.clone()));
    }
    // Two new files of one name differ in every line that they do not share.
    let base = step.from.clone().map_or_else(|| working_copy.store_file(b"", 0o644), Ok)?;
    let sides = [Some(base), ours.clone(), step.to.clone()];
    let [Some(base), Some(ours), Some(theirs)] = [
        Text::of(working_copy, &sides[0])?,
        Text::of(working_copy, &sides[1])?,
        Text::of(working_copy, &sides[2])?,
    ] else {
        return Ok(Merged::Impossible);
    };
    let mode = if base.mode == theirs.mode { ours.mode } else { theirs.mode };
    let outcome = MergeOptions::new().set_conflict_style(ConflictStyle::Merge).merge_bytes(
        &base.bytes,
        &ours.bytes,
        &theirs.bytes,
    );
    let (Ok(bytes) | Err(bytes)) = &outcome;
    let node = working_copy.store_file(bytes, mode)?;
    if is_placeholder(&String::from_utf8_lossy(bytes)) {
        working_copy.inherit_masking(&node, &sides);
    }
    Ok(if outcome.is_ok() { Merged::Clean(Some(node)) } else { Merged::Marked(node) })
}

struct Text {
    bytes: Vec<u8>,
    mode: u32,
}

impl Text {
    fn of(working_copy: &WorkingCopy, node: &Option<Node>) -> io::Result<Option<Self>> {
        let Some(Node::File { content, size: ..=MAX_MERGED_LEN, mode, .. }) = *node else {
            return Ok(None);
        };
        let bytes = working_copy.objects.get(content)?;
        Ok((!bytes.contains(&0)).then_some(Self { bytes, mode }))
    }
}

/// One path that both the user and a run have changed.
pub(crate) struct Contested<'a> {
    pub root: &'a Path,
    pub path: &'a Path,
    pub current: Option<Node>,
    /// What `--force` writes if the two cannot be merged.
    pub forced: Option<Node>,
}

impl Contested<'_> {
    /// Plans to write what `merged` has, or else notes a conflict.
    pub fn plan(self, plan: &mut Plan, merged: Merged, working_copy: &WorkingCopy) {
        let Self { root, path, current, forced } = self;
        let full_path = root.join(path);
        match merged {
            Merged::Clean(node) => {
                plan.merged.insert(full_path);
                plan.add(root, path, current, node, Conflict::No);
            }
            Merged::Marked(node) if working_copy.writes_markers => {
                plan.marked.insert(full_path);
                plan.add(root, path, current, Some(node), Conflict::No);
            }
            Merged::Impossible if working_copy.writes_markers => {
                plan.fail(full_path, "you have changed it too, and it cannot be merged by line");
            }
            Merged::Marked(_) => {
                plan.add(root, path, current, forced, Conflict::Yes);
                plan.overlapping.insert(full_path);
            }
            Merged::Impossible => plan.add(root, path, current, forced, Conflict::Yes),
        }
    }
}
