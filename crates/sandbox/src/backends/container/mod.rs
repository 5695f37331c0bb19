//! The Docker and Podman back end: an engine together with one image.
//!
//! The channel is the engine's own pipe to the container's first process, so nothing else need cross
//! to a virtual machine. When that pipe closes the process ends, and the engine removes the
//! container, even if runpen was killed.

pub mod built_in_image;
pub mod engine;
mod image_shells;
mod mount_points;
mod portable_binary;
pub mod recipe;
mod run_arguments;
mod stdio;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_files::platform::at_socket;
use runpen_guest::handover::SOCKET_NAME;
use runpen_guest::{BOX_FOLDER, ImageContents, RunFolder, SHELLS};
use runpen_host::{Error, ErrorKind, Machine};
use runpen_store::{Stdin, StoredImage};
use runpen_terminal::GuestStdio;

use crate::backend::Backend;
use crate::backends::container::engine::Engine;
pub use crate::backends::container::image_shells::copies_in as image_shells_in;
pub use crate::backends::container::mount_points::make_mount_points;
use crate::backends::container::run_arguments::run_arguments;
pub use crate::backends::container::stdio::relay_stdio;
use crate::hash::short_hash;
use crate::helper_process::{Handover, HelperProcess, HelperSockets, RelayedStdio, SpawnedHelper};
use crate::image::Image;
use crate::plan::{BoxPlan, Mount, MountSource, Privilege, User};
use crate::system_shells::SystemShell;

pub struct Container {
    engine: Engine,
    image: Image,
    /// Set for the built-in image.
    _in_use: Option<File>,
}

/// Where runpen keeps what it knows of images, and the copy of its binary that runs in them.
pub fn state_folder(machine: &Machine) -> PathBuf {
    machine.state.join("containers")
}

/// Starts a `command` that runs the helper elsewhere, and whose own input and output are the channel.
pub fn spawn_relayed(
    command: &mut Command,
    relayed_stdio: RelayedStdio,
) -> io::Result<SpawnedHelper> {
    // A socket that a killed runpen has not read to its end is reset, which Podman does not
    // take for the end of the input. So the input has a socket of its own.
    let (from_helper, output) = UnixStream::pair()?;
    let (to_helper, input) = UnixStream::pair()?;
    let child = command
        .arg("--relayed")
        // A separate process group keeps Ctrl-C for the agent.
        .process_group(0)
        .stdin(OwnedFd::from(input))
        .stdout(OwnedFd::from(output))
        .stderr(Stdio::piped())
        .spawn()?;
    Ok(SpawnedHelper {
        sockets: HelperSockets { from_helper, to_helper, passed_listeners: None },
        relayed_stdio: Some(relayed_stdio),
        process: HelperProcess(child),
    })
}

/// `None` if the plan has no folder for the socket, or that cannot hold one.
fn listen_for_handover(plan: &BoxPlan) -> Option<UnixListener> {
    let mount = plan.mounts.iter().find(|mount| mount.at == RunFolder::in_box().handover())?;
    let MountSource::ReadOnly(folder) = &mount.source else { return None };
    // An earlier box of the run has left its socket.
    let _ = std::fs::remove_file(folder.join(SOCKET_NAME));
    at_socket(folder, SOCKET_NAME, UnixListener::bind).ok()
}

/// The mounts that put runpen's own binary, as the helper, into a box made of any image.
pub fn helper_mounts(machine: &Machine) -> io::Result<Vec<Mount>> {
    portable_binary::mounts(&machine.binary, &RunFolder::in_box().helper(), &state_folder(machine))
}

impl Container {
    /// Looks into the image for the shells and for `programs`, unless the image has no id yet.
    pub fn new(
        machine: &Machine,
        engine: Engine,
        identity: StoredImage,
        programs: &[String],
    ) -> Result<Self, Error> {
        let is_built_in = identity.name == built_in_image::BUILT_IN && !identity.id.is_empty();
        let _in_use = is_built_in
            .then(|| built_in_image::mark_in_use(&state_folder(machine), &identity.id))
            .transpose()?;
        let image = Image { identity, contents: ImageContents::default() };
        let mut container = Self { engine, image, _in_use };
        if container.image.exists() {
            container.image.contents = container.read_contents(machine, programs)?;
        }
        Ok(container)
    }

    /// Asks the helper what the image holds. An image never changes, so the answer is cached.
    fn read_contents(
        &self,
        machine: &Machine,
        programs: &[String],
    ) -> Result<ImageContents, Error> {
        let id = &self.image.identity.id;
        let mut question = vec!["--describe"];
        question.extend(SHELLS);
        question.extend(programs.iter().map(String::as_str));
        let key = short_hash(format!("{id}{}", question.concat()).as_bytes());
        let cache = state_folder(machine).join(format!("image-{key}"));
        if let Ok(cached) = std::fs::read(&cache)
            && let Ok(contents) = serde_json::from_slice(&cached)
        {
            return Ok(contents);
        }
        let mut args = self.run_arguments(&self.minimal_plan(machine)?);
        args.extend(question.iter().map(OsString::from));
        let answer =
            self.engine.output(&args).map_err(|stderr| self.explain_failed_box(&stderr))?;
        let contents =
            serde_json::from_str(&answer).map_err(|_| self.explain_failed_box(&answer))?;
        let _ = runpen_files::replace_file(&cache, answer.as_bytes());
        Ok(contents)
    }

    fn run_arguments(&self, plan: &BoxPlan) -> Vec<OsString> {
        run_arguments(self.engine.kind, self.engine.mode, &self.image.identity.id, plan)
    }
}

impl Backend for Container {
    fn name(&self) -> &'static str {
        self.engine.kind.name()
    }

    fn image(&self) -> Option<&Image> {
        Some(&self.image)
    }

    fn user(&self, machine: &Machine, privilege: Privilege) -> User {
        let (uid, gid) = match privilege {
            Privilege::Admin => (0, 0),
            Privilege::User => self.engine.user_ids(),
        };
        if uid == 0 { User { name: "root".into(), uid, gid } } else { User::current(machine) }
    }

    fn base_mounts(&self, machine: &Machine) -> io::Result<Vec<Mount>> {
        let empty_folders = ["/tmp", "/var/tmp", BOX_FOLDER];
        let mut mounts = Vec::from(empty_folders.map(|at| Mount::new(at, MountSource::Scratch)));
        mounts.extend(helper_mounts(machine)?);
        Ok(mounts)
    }

    fn system_shells(&self, machine: &Machine) -> Vec<SystemShell> {
        let key = short_hash(self.image.identity.id.as_bytes());
        let ask_helper = || {
            let mut args = self.run_arguments(&self.minimal_plan(machine)?);
            args.push("--shells".into());
            self.engine.output(&args).map_err(io::Error::other)
        };
        let folder = state_folder(machine).join(format!("shells-{key}"));
        image_shells::copies_in(&folder, ask_helper).unwrap_or_default()
    }

    /// An engine writes these files itself.
    fn resolver_files(&self, _: &BoxPlan) -> Vec<(PathBuf, Vec<u8>)> {
        Vec::new()
    }

    fn can_overlay(&self, _: &Machine, _: &Mount) -> bool {
        false
    }

    fn process_in_box(&self, plan: &BoxPlan, _: u32) -> Result<u32, String> {
        let name = plan.name.as_deref().unwrap_or_default();
        let pid =
            self.engine.output(&["container", "inspect", "--format", "{{.State.Pid}}", name])?;
        pid.parse().map_err(|_| format!("{} names no process of the container", self.name()))
    }

    fn how_to_get_limits(&self) -> &'static str {
        "the engine must run on this machine and, if it is rootless, needs cgroup v2 with `Delegate=memory pids` for user@.service"
    }

    fn spawn(&self, plan: &BoxPlan, stdio: GuestStdio, stdin: Stdin) -> io::Result<SpawnedHelper> {
        let mut relayed_stdio = relay_stdio(plan, stdio, stdin)?;
        relayed_stdio.for_helper.give_back = stdio::folders_to_give_back(&self.engine, plan);
        make_mount_points(&plan.mounts)?;
        let handover = listen_for_handover(plan);
        let mut helper =
            spawn_relayed(self.engine.command().args(self.run_arguments(plan)), relayed_stdio)?;
        helper.sockets.passed_listeners = handover.map(Handover::Mounted);
        Ok(helper)
    }

    fn explain_failed_box(&self, stderr: &str) -> Error {
        self.engine.explain_failed_start(stderr)
    }

    fn explain_failed_program(&self, program: &Path, cause: &str) -> Error {
        let image = &self.image.identity.name;
        let message = format!("cannot start `{}` in the image `{image}`", program.display());
        Error::new(ErrorKind::Sandbox, message)
            .cause(cause)
            .hint("a container has only its image's programs; name another image with `--image`")
    }
}
