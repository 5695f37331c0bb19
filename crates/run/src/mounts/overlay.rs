//! Shows a replay today's lasting folders in such a way that nothing it writes reaches them.

use std::io;
use std::path::PathBuf;

use runpen_files::{Dir, copy_tree};
use runpen_sandbox::{Backend, Mount, MountSource};

use crate::context::RunContext;

/// By an overlay where that works, and else by a copy. One name gives one copy.
pub fn overlay_or_copy(
    RunContext { machine, scratch, .. }: RunContext<'_>,
    backend: &dyn Backend,
    name: &str,
    folder: PathBuf,
) -> io::Result<MountSource> {
    let (upper, today) = (scratch.folder(&format!("lent-{name}"))?, Dir::open(&folder)?);
    let (copy, names) = (Dir::open(&upper)?, today.names()?);
    let has_files = names
        .iter()
        .any(|it| today.dir(it).and_then(|it| it.names()).is_ok_and(|it| !it.is_empty()));
    let overlay = MountSource::Overlay {
        lower: vec![folder],
        upper: upper.clone(),
        work: scratch.folder(&format!("work-{name}"))?,
    };
    if has_files && backend.can_overlay(machine, &Mount::new("/tmp", overlay.clone())) {
        return Ok(overlay);
    } else if copy.names()?.is_empty() {
        // What a live run changes meanwhile is only a cache's loss.
        names.iter().for_each(|it| drop(copy_tree(&today, &copy, it)));
    }
    Ok(MountSource::Writable(upper))
}
