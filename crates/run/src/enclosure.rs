//! Where the helper, and so the agent, is started: in a box, or on the host itself.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use command_fds::{CommandFdExt, FdMapping};
use runpen_files::Dir;
use runpen_inbox::RunFolder;
use runpen_sandbox::{BoxPlan, Bubblewrap};
use runpen_store::Launch;

use crate::open_door::OpenDoor;
use crate::{Error, Machine, layout};

pub enum Enclosure {
    Box(Bubblewrap, BoxPlan),
    None(RunFolder, OpenDoor),
}

impl Enclosure {
    /// Fills the run's folder, which is empty.
    pub fn none(
        machine: &Machine,
        launch: &Launch,
        folder: RunFolder,
        door: OpenDoor,
        certificates: &str,
    ) -> io::Result<Self> {
        fill_folder(machine, launch, &folder, certificates)?;
        Ok(Self::None(folder, door))
    }

    pub fn folder(&self) -> RunFolder {
        match self {
            Self::Box(..) => RunFolder::in_box(),
            Self::None(folder, _) => folder.clone(),
        }
    }

    /// Starts the helper with `fds` at their numbers, `terminal` as its standard output, and its
    /// standard error piped.
    pub fn spawn(&self, fds: Vec<(i32, OwnedFd)>, terminal: Option<OwnedFd>) -> io::Result<Child> {
        let folder = match self {
            Self::Box(bubblewrap, plan) => return bubblewrap.spawn(plan, fds, terminal),
            Self::None(folder, _) => folder,
        };
        let mappings =
            fds.into_iter().map(|(child_fd, parent_fd)| FdMapping { parent_fd, child_fd });
        Command::new(folder.helper())
            .fd_mappings(mappings.collect())
            .map_err(io::Error::other)?
            .env_clear()
            .stdin(Stdio::null())
            .stdout(terminal.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::piped())
            .spawn()
    }
}

/// Explains a helper that ended before it started the agent.
pub fn diagnose(bubblewrap: Option<&Bubblewrap>, said: &str) -> Error {
    match bubblewrap {
        Some(bubblewrap) => bubblewrap.diagnose(said).into(),
        None => Error::new(format!("the agent was not started: {}", said.trim())),
    }
}

/// Puts the links and the files in a folder of the host's, in place of any that are there.
pub fn fill_folder(
    machine: &Machine,
    launch: &Launch,
    folder: &RunFolder,
    certificates: &str,
) -> io::Result<()> {
    let dir = Dir::open(&folder.0)?;
    let within = |path: PathBuf| {
        path.strip_prefix(&folder.0).map(ToOwned::to_owned).map_err(io::Error::other)
    };
    for (link, target) in layout::run_links(launch, folder)
        .into_iter()
        .chain([(folder.helper(), machine.binary.clone())])
    {
        let link = within(link)?;
        link.parent().map(|above| dir.make_dir(above)).transpose()?;
        let _ = dir.remove_file(&link);
        dir.symlink(link, target.as_os_str())?;
    }
    for (path, content) in layout::run_files(launch, folder, certificates) {
        dir.write(within(path)?, &content, 0o600)?;
    }
    Ok(())
}
