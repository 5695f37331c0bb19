//! What a box holds, and the back ends that make one.
//!
//! It knows no agent and no store. Invariant: only what a [`BoxPlan`] lists is in the box, and a
//! box that cannot start is an error, never no box.

mod bwrap;
mod engine;
mod git_settings;
mod image;
pub mod portable;
mod repository;
mod system;
mod toolchains;

use std::path::{Path, PathBuf};

pub use bwrap::{Bubblewrap, Error};
pub use engine::{Engine, EngineKind};
pub use git_settings::{HostGit, git_setting, split_git_key};
pub use image::{BUILT_IN, Recipe, TOOLCHAINS, short_hash};
pub use repository::{GitFolders, OutsideGit, work_tree_of};
pub use system::{User, account_files, name_files, system_mounts};
pub use toolchains::Toolchains;

/// One thing in the box. Later ones go on top of earlier ones at the same depth or above.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub at: PathBuf,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// `lower` has the lowest layer first. Writes go to `upper`.
    Overlay {
        lower: Vec<PathBuf>,
        upper: PathBuf,
        work: PathBuf,
    },
    /// An empty folder that is gone with the box.
    Scratch,
    /// Stands over a file that must not be read.
    Hidden,
    Symlink(PathBuf),
}

impl Mount {
    pub fn new(at: impl Into<PathBuf>, source: Source) -> Self {
        Self { at: at.into(), source }
    }

    /// A host path at the same place in the box.
    pub fn read_only(path: impl AsRef<Path>) -> Self {
        Self::new(path.as_ref(), Source::ReadOnly(path.as_ref().to_owned()))
    }
}

#[derive(Clone, Debug)]
pub struct BoxPlan {
    pub user: User,
    pub mounts: Vec<Mount>,
    /// The box's first process, by its path in the box.
    pub init: PathBuf,
    pub shares_network: bool,
    /// These two are for a container alone.
    pub is_admin: bool,
    pub name: Option<String>,
}
