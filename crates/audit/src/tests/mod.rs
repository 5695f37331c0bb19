//! Unit tests. Each plays the box itself, in temporary folders, and then runs the audit.

mod agent_settings;
mod autorun_files;
mod cleanup;
mod conversations;
mod driver;
#[path = "../../../timeline/src/tests/fixture.rs"]
mod fixture;
mod git_config;
mod git_folders;
mod stray_files;
mod worktrees;
