//! The trait behind which every kind of box sits.

use std::io;
use std::path::{Path, PathBuf};

use runpen_guest::RunFolder;
use runpen_host::{Error, Machine};
use runpen_store::Stdin;
use runpen_terminal::GuestStdio;

use crate::helper_process::SpawnedHelper;
use crate::image::Image;
use crate::plan::{BoxNetwork, BoxPlan, Mount, Privilege, User};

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

    /// Files for `/etc` that the box needs to resolve names, each with its content.
    fn resolver_files(&self, network: BoxNetwork) -> Vec<(PathBuf, Vec<u8>)>;

    /// Whether a box can start with this overlay mount.
    fn can_overlay(&self, machine: &Machine, overlay: &Mount) -> bool;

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
            privilege: Privilege::User,
            name: None,
        })
    }
}
