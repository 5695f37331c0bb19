//! Notices where the box stands in the way of a command, and tells the model and the record what would
//! allow it.
//!
//! A command's output is the box's word, so it only says where to look. What the host then finds decides.

pub mod advice;
mod paths;
pub mod watch;
