//! The audit after a run: it keeps what the box left behind, and reverts or reports whatever the
//! host might run.
//!
//! What is to be done is a [`CleanupList`], on disk before the agent starts. [`finish`] works through
//! the list after an exit, a panic or a kill. This crate starts no box, and trusts nothing that a box
//! wrote.

mod added_files;
mod agent_settings;
mod autorun_files;
mod autorun_paths;
mod cleanup;
mod conversations;
mod ending;
mod fingerprints;
mod git_baseline;
mod git_changes;
mod git_hooks;
mod git_losses;
mod git_walk;
mod new_caches;
mod other_boxes;
mod path_list;
mod restored_files;
mod roots;
mod settings_fields;
mod stray_files;
mod trusted_paths;
mod uncovered_folders;
mod unshown_warnings;
mod walk;
mod worktree_placeholders;
mod worktrees;
mod written;

pub use added_files::AddedFiles;
pub use agent_settings::SettingsBaseline;
pub use cleanup::{Cleanup, CleanupList, Evidence, finish, finish_killed_runs};
pub use conversations::SharedFolder;
pub use ending::RunEnding;
pub use git_hooks::copy_hooks_for_box;
pub use new_caches::NewCaches;
pub use other_boxes::OtherBoxes;
pub use restored_files::warn_of_restored_files;
pub use roots::RootsBaseline;
pub use stray_files::{BESIDE_FOLDER, HOME_FOLDER, StrayFiles, folder_beside_project};
pub use trusted_paths::TrustedBaseline;
pub use unshown_warnings::UnshownWarnings;
pub use worktree_placeholders::worktree_placeholders;
pub use worktrees::WorktreeRecords;

#[cfg(test)]
mod tests;
