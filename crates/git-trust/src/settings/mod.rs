//! Judges git's settings, each by its key and its value.

pub(crate) mod keys;
mod listing;
mod remotes;
pub(crate) mod review;
pub(crate) mod values;
pub(crate) mod verdict;
