//! One stopped call, in the terms of the writable roots.

use std::path::{Path, PathBuf};

/// A path below one of the writable roots, with no link before its last name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The root's index among the launch's writable roots.
    pub root: usize,
    pub path: PathBuf,
}

impl Location {
    /// Where the absolute `path` lies among `roots`. `None` for a root itself.
    pub fn find(roots: &[PathBuf], path: &Path) -> Option<Self> {
        let below = |(root, top)| Some((root, path.strip_prefix(top).ok()?));
        let candidates = roots.iter().enumerate().filter_map(below);
        let (root, path) = candidates.min_by_key(|(_, path)| path.as_os_str().len())?;
        (path != Path::new("")).then(|| Self { root, path: path.into() })
    }

    pub(crate) fn join(&self, rest: &Path) -> Self {
        Self { root: self.root, path: self.path.join(rest) }
    }
}

/// The number of the command that a process belongs to. `None` for the agent's own processes.
pub type Writer = Option<u32>;

/// What a call is about to do to the entry at its location.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// It opens the file for writing, or truncates it. The file need not exist.
    Open,
    /// It sets the mode of the file that the path leads to.
    SetMode,
    Remove,
    /// It makes a file or a symlink, and fails if the name is taken.
    Create,
    /// It gives the file at this location a further name.
    LinkTo(Location),
    /// It moves the entry at this location here, or swaps the two.
    MoveFrom(Location),
}

#[derive(Clone, Debug)]
pub struct Write {
    pub location: Location,
    pub effect: Effect,
    /// Whether the call names the file by an open descriptor.
    pub is_by_descriptor: bool,
    pub writer: Writer,
    /// The host's number for the thread that makes the call.
    pub thread: u32,
}
