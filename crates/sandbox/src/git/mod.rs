//! What a box needs of git: the project's git folders, and the user's settings.

pub mod folders;
pub mod host_git;
mod settings;
pub mod syntax;
