//! What a box holds, and the back ends that make one.
//!
//! It knows no agent. Invariant: only what a [`BoxPlan`] lists is in the box, and a box that cannot
//! start is an error, never no box. A new back end implements [`Backend`] in `backends/`.

mod backend;
mod backends;
mod etc;
mod git;
mod hash;
mod helper_process;
mod image;
mod limits;
mod plan;
mod secret_search;
mod system_files;
mod system_shells;
mod toolchains;
mod version_managers;

pub use backend::Backend;
pub use backends::bubblewrap::Bubblewrap;
pub use backends::choice::{
    BackendChoice, ImageOptions, ImageUpdate, choose_backend, recorded_container, usable_bubblewrap,
};
pub use backends::container::engine::EngineKind;
pub use backends::container::recipe::{Recipe, TOOLCHAINS};
pub use backends::container::{
    helper_mounts, image_shells_in, make_mount_points, relay_stdio, spawn_relayed,
};
pub use etc::rules::{EtcSurvey, Withheld};
pub use etc::with_copy_of_etc;
pub use git::folders::{GitFolders, OutsideGit, work_tree_of};
pub use git::host_git::HostGit;
pub use git::syntax::{git_setting, split_git_key};
pub use hash::short_hash;
pub use helper_process::{
    Handover, HelperProcess, HelperSockets, RelayedStdio, SpawnedHelper, spawn_unboxed,
    terminal_size,
};
pub use image::Image;
pub use limits::ResourceLimits;
pub use limits::meter::Meter;
pub use limits::placement::CgroupPlacement;
pub use plan::{
    BoxNetwork, BoxPlan, Mount, MountSource, PACKAGE_CACHES, Privilege, TEMPORARY_FOLDERS, User,
};
pub use secret_search::{Searched, has_secret_name, overwrite_credentials, search_for_secrets};
pub use system_files::{account_files, hardware_mounts, system_mounts};
pub use system_shells::{SystemShell, covering_mounts};
pub use toolchains::Toolchains;
