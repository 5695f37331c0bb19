//! Where the helper, and so the agent, is started: in a box, or on the host itself.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use command_fds::{CommandFdExt, FdMapping};
use runpen_files::Dir;
use runpen_inbox::{CHANNEL_FD, HANDOVER_FD, RunFolder, STDIO_FDS};
use runpen_sandbox::BoxPlan;
use runpen_store::Launch;
use runpen_terminal::Ends;

use crate::relayed::Joined;
use crate::wall::Wall;
use crate::{Error, Machine, layout};

pub enum Enclosure {
    Box(Wall, BoxPlan),
    None(RunFolder),
}

pub struct Spawned {
    pub child: Child,
    /// A container is handed no descriptor, so the ends are given back, to be joined to streams.
    pub joined: Option<Joined>,
    pub lines: Lines,
}

/// The helper ends when these are dropped.
pub struct Lines {
    pub from_helper: UnixStream,
    pub to_helper: UnixStream,
    /// Where the helper will send its listeners.
    pub handover: Option<UnixStream>,
}

impl Enclosure {
    /// Fills the run's folder, which is empty.
    pub fn none(
        machine: &Machine,
        launch: &Launch,
        folder: RunFolder,
        certificates: &str,
    ) -> io::Result<Self> {
        fill_folder(machine, launch, &folder, certificates)?;
        Ok(Self::None(folder))
    }

    pub fn folder(&self) -> RunFolder {
        match self {
            Self::Box(..) => RunFolder::in_box(),
            Self::None(folder) => folder.clone(),
        }
    }

    /// Starts the helper, with its standard error piped.
    pub fn spawn(&self, launch: &Launch, ends: Ends) -> io::Result<Spawned> {
        let (from_helper, channel) = UnixStream::pair()?;
        if let Self::Box(Wall::Container(container), plan) = self {
            let joined = Joined::new(container, plan, launch, ends)?;
            // A socket that a killed runpen has not read to its end is reset, which Podman does not
            // take for the end of the input. So the input has one of its own.
            let (to_helper, input) = UnixStream::pair()?;
            let child = container.engine.spawn(
                &container.image.id,
                plan,
                [input.into(), channel.into()],
            )?;
            return Ok(Spawned {
                child,
                joined: Some(joined),
                lines: Lines { from_helper, to_helper, handover: None },
            });
        }
        let lines = Lines { to_helper: from_helper.try_clone()?, from_helper, handover: None };
        let fds = STDIO_FDS.into_iter().zip(ends.stdio).chain([(CHANNEL_FD, channel.into())]);
        if let Self::Box(Wall::Bubblewrap(bubblewrap), plan) = self {
            let (ours, theirs) = UnixStream::pair()?;
            let child = bubblewrap.spawn(
                plan,
                fds.chain([(HANDOVER_FD, theirs.into())]).collect(),
                ends.terminal,
            )?;
            return Ok(Spawned {
                child,
                joined: None,
                lines: Lines { handover: Some(ours), ..lines },
            });
        }
        let mappings = fds.map(|(child_fd, parent_fd)| FdMapping { parent_fd, child_fd });
        let child = Command::new(self.folder().helper())
            .fd_mappings(mappings.collect())
            .map_err(io::Error::other)?
            .env_clear()
            .stdin(Stdio::null())
            .stdout(ends.terminal.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::piped())
            .spawn()?;
        Ok(Spawned { child, joined: None, lines })
    }

    /// Explains a helper that ended before it started the agent.
    pub fn diagnose(&self, said: &str) -> Error {
        match self {
            Self::Box(Wall::Bubblewrap(bubblewrap), _) => bubblewrap.diagnose(said).into(),
            Self::Box(Wall::Container(container), _) => container.engine.diagnose(said).into(),
            Self::None(_) => Error::new(format!("the agent was not started: {}", said.trim())),
        }
    }

    /// Explains a program that the helper could not start.
    pub fn cannot_start(&self, program: &Path, why: &str) -> Error {
        let failed =
            |place: &str| Error::new(format!("cannot start `{}`{place}: {why}", program.display()));
        match self {
            _ if why.starts_with("cannot listen") => Error::new(why),
            Self::None(_) => {
                failed("").hint("if it is a script, check the interpreter in its first line")
            }
            Self::Box(Wall::Container(container), _) => {
                failed(&format!(" in the image `{}`", container.image.name)).hint(
                    "a container has only its image's programs; name another image with `--image`",
                )
            }
            Self::Box(..) => {
                let target = program.canonicalize().ok().filter(|_| program.is_symlink());
                let folder =
                    target.as_deref().and_then(Path::parent).map_or("FOLDER".into(), crate::quoted);
                failed(" in the box").hint(format!(
                    "if it needs files outside the project, add `--add-dir {folder}:ro`"
                ))
            }
        }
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
