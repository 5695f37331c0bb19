//! Atomic replacement of a file that belongs to the user.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::dir::{Dir, temporary_name};
use crate::folders::create_private_dir;
use crate::paths::link_chain;

/// Replaces one of the user's own files atomically and durably. It keeps the file's mode and writes
/// through a symlink, as dotfile managers need. A new file is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = link_chain(path).last().unwrap_or_default();
    let folder = path.parent().unwrap_or(Path::new("/"));
    create_private_dir(folder)?;
    let mode = path.metadata().map_or(0o600, |meta| meta.permissions().mode() & 0o777);
    let draft_name = temporary_name();
    let mut file = Dir::open(folder)?.create(&draft_name, mode)?;
    let draft = folder.join(draft_name);
    let written = file
        .write_all(bytes)
        .and_then(|()| file.sync_data())
        .and_then(|()| fs_err::rename(&draft, &path));
    if written.is_err() {
        let _ = std::fs::remove_file(&draft);
    }
    written
}
