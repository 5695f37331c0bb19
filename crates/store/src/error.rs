//! Why a store cannot be opened or read.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use crate::hash::Hash;
use crate::layout::FORMAT_VERSION;

/// A failure to open a store.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store at `{}` has format {found}, and this runpen reads formats up to {FORMAT_VERSION}", root.display())]
    Format { root: PathBuf, found: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Says what is wrong with stored data. It travels inside an [`io::Error`], where
/// [`io::Error::get_ref`] and a downcast find it.
#[derive(Debug, thiserror::Error)]
#[error("the store is damaged: {0}")]
pub struct Damaged(pub String);

pub fn damaged(problem: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, Damaged(problem.to_string()))
}

pub fn damaged_content(hash: Hash, problem: &str) -> io::Error {
    damaged(format!("content {} {problem}", hash.short()))
}
