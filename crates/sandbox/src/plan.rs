//! The description of one box, which every back end can build.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use runpen_host::Machine;

use crate::limits::ResourceLimits;
use crate::limits::placement::CgroupPlacement;

/// The folders in which programs expect room for large files.
pub const TEMPORARY_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// All that is in a box, and what the box may do.
#[derive(Clone, Debug)]
pub struct BoxPlan {
    pub user: User,
    pub mounts: Vec<Mount>,
    /// The box's first process, by its path in the box.
    pub init: PathBuf,
    pub network: BoxNetwork,
    /// Lines for the `/etc/hosts` of a box with a loopback of its own: an address, and its names.
    pub own_names: Vec<(IpAddr, Vec<String>)>,
    /// Only a container can have more than [`Privilege::User`].
    pub privilege: Privilege,
    /// The container's name. Other back ends have no use for one.
    pub name: Option<String>,
    pub limits: ResourceLimits,
    /// How bubblewrap comes under the limits. An engine sees to that itself.
    pub cgroup: CgroupPlacement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoxNetwork {
    /// A loopback of its own, and no other interface.
    Private,
    /// The host's own network.
    Host,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Privilege {
    #[default]
    User,
    /// Root in the box, as with `runpen shell --admin`.
    Admin,
}

/// One file or folder in the box. A mount covers those at shorter paths, and earlier mounts at its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub at: PathBuf,
    pub source: MountSource,
}

/// What a mount shows. Paths are the host's, except for a link's target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MountSource {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// `lower` has the lowest layer first. Writes go to `upper`.
    Overlay {
        lower: Vec<PathBuf>,
        upper: PathBuf,
        work: PathBuf,
    },
    /// An empty folder in memory, of a bounded size, that is gone with the box.
    Scratch,
    /// `/dev/null`, over a file that must not be read.
    Hidden,
    /// A device file, which the box may read and write.
    Device(PathBuf),
    /// A link with this target.
    Symlink(PathBuf),
}

impl Mount {
    pub fn new(at: impl Into<PathBuf>, source: MountSource) -> Self {
        Self { at: at.into(), source }
    }

    /// A host path at the same place in the box.
    pub fn read_only(path: impl AsRef<Path>) -> Self {
        Self::new(path.as_ref(), MountSource::ReadOnly(path.as_ref().to_owned()))
    }
}

/// Where a box has its package caches.
pub const PACKAGE_CACHES: &str = "/run/runpen-cache";

/// The most bytes that a [`MountSource::Scratch`] at this path may hold.
pub(crate) fn scratch_size(at: &Path) -> u64 {
    let is_large = TEMPORARY_FOLDERS
        .iter()
        .chain(&["/", SHARED_MEMORY, PACKAGE_CACHES])
        .any(|folder| at == *folder);
    if is_large { 1 << 30 } else { 64 << 20 }
}

/// Who the agent is in the box.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// This process's user, except that root becomes an ordinary one, as agents insist.
    pub fn current(machine: &Machine) -> Self {
        let uid = rustix::process::getuid().as_raw();
        if uid == 0 {
            return Self { name: "user".into(), uid: 1000, gid: 1000 };
        }
        let gid = rustix::process::getgid().as_raw();
        let is_usable =
            |name: &&str| !name.is_empty() && *name != "root" && !name.contains([':', '\n']);
        let name = machine.env.get("USER").and_then(|name| name.to_str()).filter(is_usable);
        Self { name: name.unwrap_or("user").into(), uid, gid }
    }
}
