//! The files that the agent works on: the user's own, or a private copy.

pub mod copy;
pub mod copy_cache;
pub mod prepared;
pub mod source;
