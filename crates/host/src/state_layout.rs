//! The folders in runpen's state folder that grow with use, and so count toward the quota.

use std::path::{Path, PathBuf};

use runpen_store::Hash;

/// Has a subfolder for each run that left files outside its project.
pub const KEPT: &str = "kept";
/// Has a subfolder for each run of which changes were held back.
pub const HELD: &str = "held";
/// Has the spare copies of large projects.
pub const COPIES: &str = "copies";
/// Has a [`project_folder`] for each project.
pub const PROJECTS: &str = "projects";
/// In a project's folder. It has a subfolder for each package cache, and the shell's history.
pub const CACHES: &str = "caches";

/// The folder that has all that persists among a project's boxes. A box's run shares a lock on it.
pub fn project_folder(state: &Path, project: &Path) -> PathBuf {
    state.join(PROJECTS).join(Hash::of(project.as_os_str().as_encoded_bytes()).short())
}
