//! The settings of the user's package managers and of ssh, as filtered copies for a box.
//!
//! [`TOOLS`] says where each tool keeps its settings, and what some of them mean. [`carry`] reads
//! them, puts a placeholder in the place of each token, and names all that it leaves out.
//!
//! This crate knows no run and no box, and writes nothing.
//!
//! Invariant: a file that a box could have written names no registry, ties no token, and has no
//! variable or other file read on its behalf.

mod carry;
mod filter;
mod formats;
mod outcome;
mod pattern;
mod references;
mod registries;
mod request;
mod secret_names;
mod sources;
mod suspicion;
mod table;
#[cfg(test)]
mod tests;
mod tool;
mod urls;

pub use carry::carry;
pub use outcome::{Carried, CopiedFile, LeftOut, Reason, Token};
pub use pattern::is_same_name;
pub use request::Request;
pub use table::{TOOLS, tool_names};
pub use tool::Tool;
