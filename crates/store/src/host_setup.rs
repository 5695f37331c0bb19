//! What a box has of the user's machine, and what it turned out to lack. These types are the stored
//! format: add to them, never rename.

use std::net::IpAddr;

use runpen_files::OsText;
use serde::{Deserialize, Serialize};

/// The parts of the user's machine that a box has besides its tools and its home. A run that has
/// none of this gets the box of version 0.1.0, with a short list of files from `/etc` and no `/sys`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSetup {
    /// The lines of the host's `/etc/hosts` that name the host, each with its address in the box.
    pub own_names: Vec<(IpAddr, Vec<String>)>,
    /// The addresses of the host's interfaces, apart from loopback.
    pub own_addresses: Vec<IpAddr>,
    /// The host's caches that lie under the box's own: each one's name, and its path.
    pub caches: Vec<(String, OsText)>,
    /// What earlier boxes of the project had left in `~/.cache` when the run began.
    pub kept_in_cache: Vec<OsText>,
    /// The files of the user's git hooks, which are searched for secrets at each start.
    pub hook_files: Vec<OsText>,
    /// The device files from `--device`.
    pub devices: Vec<OsText>,
    /// The single files from `--add-dir` that the box can write.
    pub writable_files: Vec<OsText>,
    /// The variables that direnv had loaded, less secret ones.
    pub direnv_variables: Vec<(String, OsText)>,
    /// Whether the model is told of the box, and of each [`Obstacle`].
    pub tells_model: bool,
}

/// Something that works on the host, and that the box stands in the way of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Obstacle {
    /// A command failed on a port of the loopback that only the host serves.
    HostPort { port: u16 },
    /// A command failed on a file or folder that only the host has.
    HostPath { path: OsText },
    /// The same, for a path that may hold secrets.
    PrivatePath { path: OsText },
    /// The same, for a device file.
    Device { path: OsText },
    /// The same, for a Unix socket.
    Socket { path: OsText },
    /// A server listens in the box, where the host cannot reach it.
    Server { port: u16 },
}
