//! Shows a replay today's persistent folders in such a way that nothing it writes reaches them.

use std::io;
use std::path::PathBuf;

use runpen_files::{Dir, copy_tree};
use runpen_sandbox::{Backend, Mount, MountSource};

use crate::context::RunContext;

/// What becomes of a box's changes to its caches and its other persistent folders.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    Last,
    /// As in a replay or a fork.
    AreDropped,
}

/// Shows `folder` by an overlay where that works, and else by a copy. Calls with one `name` share
/// one copy.
pub fn overlay_or_copy(
    RunContext { machine, scratch, .. }: RunContext<'_>,
    backend: &dyn Backend,
    name: &str,
    folder: PathBuf,
) -> io::Result<MountSource> {
    let upper = scratch.folder(&format!("overlay-{name}"))?;
    let original = Dir::open(&folder)?;
    let copy = Dir::open(&upper)?;
    let entries = original.names()?;
    let has_files = entries.iter().any(|entry| {
        original.dir(entry).and_then(|dir| dir.names()).is_ok_and(|names| !names.is_empty())
    });
    let overlay = MountSource::Overlay {
        lower: vec![folder],
        upper: upper.clone(),
        work: scratch.folder(&format!("work-{name}"))?,
    };
    if has_files && backend.can_overlay(machine, &Mount::new("/tmp", overlay.clone())) {
        return Ok(overlay);
    }
    if copy.names()?.is_empty() {
        for entry in &entries {
            // A live run may change the folder meanwhile, but what is lost then is only a cache.
            let _ = copy_tree(&original, &copy, entry);
        }
    }
    Ok(MountSource::Writable(upper))
}
