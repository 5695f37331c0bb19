//! A workspace that is ready for a box.

use std::path::PathBuf;

use runpen_branch::OpenBranch;
use runpen_checkpoint::Scanner;
use runpen_sandbox::Mount;

use crate::workspace::copy_cache::CopyToCache;

#[derive(Default)]
pub struct PreparedWorkspace {
    /// The mounts that put the files at the roots' own paths.
    pub mounts: Vec<Mount>,
    /// Where the host has the files of each writable root.
    pub root_files: Vec<PathBuf>,
    /// A scanner for each writable root, or none if the run records no files.
    pub scanners: Vec<Scanner>,
    /// The files are a private copy that ends with the run.
    pub is_copy: bool,
    /// The branch whose files these are.
    pub branch: Option<Box<OpenBranch>>,
    /// Large copies, which go to the cache when the workspace is dropped.
    pub copies_to_cache: Vec<CopyToCache>,
}

impl PreparedWorkspace {
    /// The lower layers of the first roots, if those are a branch's overlay.
    pub fn lower_layers(&self) -> Vec<PathBuf> {
        self.branch.as_ref().map(|open| open.branch.copies_in_base()).unwrap_or_default()
    }
}
