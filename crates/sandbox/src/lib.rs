//! What a box holds, and the back ends that make one.
//!
//! It knows no agent. Invariant: only what a [`BoxPlan`] lists is in the box, and a box that cannot
//! start is an error, never no box. A new back end implements [`Backend`] in `backends/`.

mod backend;
mod backends;
mod git_folders;
mod git_settings;
mod helper_process;
mod image;
mod plan;
mod system_files;
mod toolchains;

pub use backend::Backend;
pub use backends::bubblewrap::Bubblewrap;
pub use backends::choice::{
    BackendChoice, ImageOptions, ImageUpdate, choose_backend, recorded_backend, usable_bubblewrap,
};
pub use backends::container::built_in_image::{Recipe, TOOLCHAINS, short_hash};
pub use backends::container::engine::EngineKind;
pub use git_folders::{GitFolders, OutsideGit, work_tree_of};
pub use git_settings::{HostGit, git_setting, split_git_key};
pub use helper_process::{
    HelperProcess, HelperSockets, RelayedStdio, SpawnedHelper, spawn_unboxed, terminal_size,
};
pub use image::Image;
pub use plan::{BoxNetwork, BoxPlan, Mount, MountSource, Privilege, User};
pub use system_files::{account_files, etc_mount, system_mounts};
pub use toolchains::Toolchains;
