//! The audit after a run: it keeps what the box left behind, and reverts or reports whatever the
//! host might run.
//!
//! What is to be done is a [`CleanupList`], on disk before the agent starts. [`finish`] works through
//! the list after an exit, a panic or a kill. This crate starts no box, and trusts nothing that a box
//! wrote.

mod agent_settings;
mod autorun_files;
mod autorun_paths;
mod cleanup;
mod conversations;
mod ending;
mod fingerprints;
mod git_baseline;
mod git_changes;
mod git_config;
mod git_hooks;
mod path_list;
mod settings_fields;
mod stray_files;
mod uncovered_folders;
mod walk;
mod worktrees;

pub use agent_settings::SettingsBaseline;
pub use autorun_files::AutorunBaseline;
pub use cleanup::{Cleanup, CleanupList, Evidence, finish, finish_killed_runs};
pub use conversations::SharedFolder;
pub use ending::RunEnding;
pub use git_baseline::GitBaseline;
pub use git_hooks::copy_hooks_for_box;
pub use stray_files::{BESIDE_FOLDER, HOME_FOLDER, StrayFiles, folder_beside_project};
pub use worktrees::WorktreeRecords;

#[cfg(test)]
mod tests;
