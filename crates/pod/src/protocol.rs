//! What the host asks of a pod's worker, and where the worker has its files.

use std::net::SocketAddr;
use std::path::PathBuf;

use runpen_files::OsText;
use runpen_store::Root;
use serde::{Deserialize, Serialize};

/// The name that makes runpen's binary the worker.
pub const WORKER_ROLE: &str = "runpen-worker";
/// Where the worker has the volume of the box's files.
pub const FILES_VOLUME: &str = "/runpen-files";
/// In that volume. It has the content of each of the box's mounts, under the mount's number.
pub const MOUNTS: &str = "mounts";
/// In that volume. The box's container starts once this file exists.
pub const READY: &str = "ready";

/// What checkpoints cover.
#[derive(Clone, Serialize, Deserialize)]
pub struct PodRoots {
    /// The project comes first.
    pub roots: Vec<Root>,
    pub own_git_folder: PathBuf,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

/// The worker begins by sending the hash of its own binary. Any error ends it.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// A bundle of all mounts follows. `numbers` are those of the roots' mounts. The answer is `()`.
    Unpack { roots: PodRoots, numbers: Vec<usize> },
    /// The answer is a bundle for each root, of its changes since the last such request.
    Checkpoint,
    /// A bundle follows, whose `paths` replace the project's. The answer is an `Option<String>`: why that failed.
    Replace { paths: Vec<PathBuf> },
    /// Empties a mount, but for the names in `kept`. The answer is `()`.
    Clear { number: usize, kept: Vec<OsText> },
    /// The answer is a port on which the pod now takes connections.
    Listen,
    /// The answer is whether a connection to this address was made.
    Connect(SocketAddr),
}
