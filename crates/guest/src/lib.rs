//! What runs inside the box, and the channel by which it talks to the host.
//!
//! This crate knows no agent and no store: the host decides what is a command. It has no C
//! dependency, and the shim's path starts no async runtime. Start reading at [`run_role`].

#[cfg(target_os = "linux")]
pub mod addresses;
mod browser;
pub mod channel;
mod command_env;
pub mod command_mark;
mod covered_shells;
mod exit;
mod framing;
pub mod handover;
mod helper;
mod host_link;
mod image;
mod mcp_shim;
#[cfg(target_os = "linux")]
mod named_pipes;
mod oom_score;
pub mod protocol;
pub mod relay;
mod roles;
mod run_folder;
mod shim;
mod shim_policy;
mod sigpipe;
mod ssh_connector;
mod stdio;
mod tcp;
mod variables;
mod workdir_hook;
#[cfg(target_os = "linux")]
pub mod write_filter;

pub use covered_shells::{become_real_shell, can_be_covered, shell_files, uncovered};
pub use exit::exit_as;
pub use helper::{CHANNEL_FD, HANDOVER_FD, STDIO_FDS, pause_on_error};
pub use image::{ImageContents, has_musl};
pub use roles::run_role;
pub use run_folder::{
    BOX_FOLDER, REAL_SHELLS, RunFolder, SHELLS, is_shim, shell_behind, without_shims,
};
pub use shim_policy::{FindShimPolicy, ShimPolicy};
pub use tcp::listening_ports;
pub use variables::{DISPLACED, ENTER, HANDED_OVER, IN_COMMAND};
