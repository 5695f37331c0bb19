//! Decides which of git's settings and files a box may leave for git on the host.
//!
//! Something is harmless if it cannot make git run a program of the box's choice, use a file or a
//! repository by its path, skip a check, or destroy work. Every list here names what is known to be
//! harmless, and all else is not. The audit, undo, redo, apply and export all ask this crate.
//!
//! It knows no run, and changes no repository.

mod contents;
mod files;
mod folders;
mod obeyed;
mod place;
mod settings;

pub use contents::ContentRule;
pub use files::FileKind;
pub use folders::{
    MAX_DOT_GIT_LEN, harmless_dot_git_target, holds_git_folders, innermost_git_folder, is_dot_git,
    is_git_folder, path_in_dot_git,
};
pub use obeyed::ObeyedPaths;
pub use place::Place;
pub use settings::review::{ConfigReviewer, HeldSetting, MAX_CONFIG_LEN, ReviewedConfig};
pub use settings::verdict::is_harmless;

#[cfg(test)]
mod tests;
