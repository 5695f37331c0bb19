//! Keeps a box from changing the files that the host obeys, where a link puts one in a writable
//! folder, as in a dotfiles repository.
//!
//! [`list`] has the trusted paths, and [`named`] finds those that they name in turn. [`trace`] follows
//! each path through its links, and [`survey`] does that for all of them. [`protection`] has the one
//! rule, and [`mounts`] carries it out. [`watched`] covers the links that no list knows.

mod hard_links;
mod list;
pub mod mounts;
mod named;
mod patterns;
pub mod protection;
mod survey;
mod trace;
mod watched;

#[cfg(test)]
mod tests;
