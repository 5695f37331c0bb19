//! A branch: a lasting private copy of a project, whose commits arrive in the user's repository.
//!
//! Invariants: the user's tree is only read. Their repository gets checked objects and one ref, and
//! git never sees the config of either repository. It knows no agent and no box.

mod base;
mod branch;
mod copy;
mod filling;
mod moving;
mod name;
mod opening;
mod publish;
mod repository;

pub use branch::{Branch, mount};
pub use filling::Sharing;
pub use name::check_name;
pub use opening::{Access, OpenBranch, Source, open};
pub use publish::publish;
pub use repository::Repository;

#[cfg(test)]
mod tests;
