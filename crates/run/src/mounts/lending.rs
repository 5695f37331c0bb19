//! What runpen may give a box of the host without being asked.

use std::io::Read;
use std::path::Path;

use runpen_files::passes_through;
use runpen_host::Machine;

use crate::launch::definition::Folders;

const MAX_SEARCHED_LEN: u64 = 4 << 20;
/// These hold far more than any one tool's files.
const SHARED_IN_HOME: [&str; 5] = [".cache", ".config", ".local", ".local/share", ".local/state"];

/// Whether `path` exists, holds nothing but what its name promises, and is out of every box's reach.
pub fn may_lend(machine: &Machine, folders: &Folders, path: &Path) -> bool {
    let Ok(real) = path.canonicalize() else { return false };
    let real_of = |folder: &Path| runpen_files::real_path(folder);
    let home = real_of(&machine.home);
    let overlaps = |other: &Path| runpen_files::paths_overlap(other, &real);
    path.is_absolute()
        && real.iter().count() > 2
        && !home.starts_with(&real)
        && SHARED_IN_HOME.iter().all(|shared| real != home.join(shared))
        && !machine.own_folders().iter().any(|own| overlaps(&real_of(own)))
        && !folders.roots.iter().any(|root| overlaps(root.path.path()))
        && !passes_through(path, &folders.writable_paths())
}

/// The start of a regular file, or nothing if there is no such file.
pub fn read_for_search(file: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if file.is_file() {
        let _ = std::fs::File::open(file)
            .and_then(|file| file.take(MAX_SEARCHED_LEN).read_to_end(&mut start));
    }
    start
}
