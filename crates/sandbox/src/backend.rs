//! The trait behind which every kind of box sits.

use std::io;
use std::path::{Path, PathBuf};

use runpen_guest::RunFolder;
use runpen_host::{Error, Machine, Scratch};
use runpen_store::Stdin;
use runpen_terminal::GuestStdio;

use crate::helper_process::SpawnedHelper;
use crate::image::Image;
use crate::limits::ResourceLimits;
use crate::limits::placement::CgroupPlacement;
use crate::plan::{BoxNetwork, BoxPlan, Mount, Privilege, User};
use crate::system_shells::SystemShell;

/// A way to make a box: bubblewrap, or a container engine with an image.
pub trait Backend: Send + Sync {
    /// The back end's name, as `--box` takes it.
    fn name(&self) -> &'static str;

    /// The image whose programs the box has. `None` if the box has the host's programs.
    fn image(&self) -> Option<&Image>;

    /// Who the agent is in the box.
    fn user(&self, machine: &Machine, privilege: Privilege) -> User;

    /// The mounts that the helper needs to start: the system, and runpen's own binary.
    fn base_mounts(&self, machine: &Machine) -> io::Result<Vec<Mount>>;

    /// The system's shells that the shim can cover. With none, a shell that is started by its path
    /// is not recorded.
    fn system_shells(&self, _machine: &Machine) -> Vec<SystemShell> {
        Vec::new()
    }

    /// Files for `/etc` that the box needs to resolve names, each with its content.
    fn resolver_files(&self, plan: &BoxPlan) -> Vec<(PathBuf, Vec<u8>)>;

    /// Whether a box can start with this overlay mount.
    fn can_overlay(&self, machine: &Machine, overlay: &Mount) -> bool;

    /// Whether the helper can hand descriptors to the host, as the write journal needs.
    fn passes_descriptors(&self) -> bool {
        false
    }

    /// Whether a scratch mount gets a size. If not, the plan must put all such folders on disk.
    fn bounds_scratch_mounts(&self) -> bool {
        true
    }

    /// Makes the cgroup for a box with `limits`, unless the back end does that as the box starts.
    /// `writable` are the folders in which no program is trusted.
    fn arrange_limits(
        &self,
        _machine: &Machine,
        _scratch: &Scratch,
        _limits: ResourceLimits,
        _writable: &[&Path],
    ) -> Result<CgroupPlacement, Error> {
        Ok(CgroupPlacement::Inherited)
    }

    /// The host's number of a process that is under the running box's limits. `spawned` is the
    /// process that [`Self::spawn`] started.
    fn process_in_box(&self, _plan: &BoxPlan, spawned: u32) -> Result<u32, String> {
        Ok(spawned)
    }

    /// The fix for limits that this back end does not enforce on this machine.
    fn how_to_get_limits(&self) -> &'static str {
        "limits need cgroup v2 with a systemd user session, or root, or `--box docker`"
    }

    /// Starts the box, with the helper as its first process. `stdio` is for the agent, and `stdin`
    /// says what kind of input the agent has.
    fn spawn(&self, plan: &BoxPlan, stdio: GuestStdio, stdin: Stdin) -> io::Result<SpawnedHelper>;

    /// Explains a box that ended before its helper spoke, from what the box printed.
    fn explain_failed_box(&self, stderr: &str) -> Error;

    /// Explains a program that the helper could not start.
    fn explain_failed_program(&self, program: &Path, cause: &str) -> Error;

    /// The smallest box in which the helper starts.
    fn minimal_plan(&self, machine: &Machine) -> io::Result<BoxPlan> {
        Ok(BoxPlan {
            user: self.user(machine, Privilege::User),
            mounts: self.base_mounts(machine)?,
            init: RunFolder::in_box().helper(),
            network: BoxNetwork::Private,
            own_names: Vec::new(),
            privilege: Privilege::User,
            name: None,
            limits: ResourceLimits::default(),
            cgroup: CgroupPlacement::Inherited,
        })
    }
}
