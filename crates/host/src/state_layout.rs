//! The folders in runpen's state folder that grow with use.

use std::path::{Path, PathBuf};

use runpen_store::Hash;

/// Has a subfolder for each run that left files outside its project.
pub const KEPT: &str = "kept";
/// Has a subfolder for each run of which changes were held back.
pub const HELD: &str = "held";
/// Has a [`saved_folder`] for each run that changed files which no checkpoint covers.
pub const SAVED: &str = "saved";
/// The folders whose subfolders each belong to one run, and have its id for their name.
pub const OF_RUNS: [&str; 3] = [KEPT, HELD, SAVED];
/// Has the spare copies of large projects.
pub const COPIES: &str = "copies";
/// Has the text of the runs that have been searched, and its index. All of it is a cache.
pub const SEARCH: &str = "search";
/// Has a subfolder for each branch. A branch is the user's work, and no quota counts it.
pub const BRANCHES: &str = "branches";
/// Has a subfolder for each suite, with the results of its newest evaluation.
pub const EVALUATIONS: &str = "evaluations";
/// Has a [`project_folder`] for each project.
pub const PROJECTS: &str = "projects";
/// In a project's folder. It has a subfolder for each package cache, and the shell's history.
pub const CACHES: &str = "caches";
/// In a project's folder. It has a subfolder for what boxes have added to each of the host's caches.
pub const LAYERS: &str = "layers";

/// The folder that has all that persists among a project's boxes. A box's run shares a lock on it.
pub fn project_folder(state: &Path, project: &Path) -> PathBuf {
    state.join(PROJECTS).join(Hash::of(project.as_os_str().as_encoded_bytes()).short())
}

/// The folder of the files that the write journal saved during `run`.
pub fn saved_folder(state: &Path, run: &str) -> PathBuf {
    state.join(SAVED).join(run)
}
