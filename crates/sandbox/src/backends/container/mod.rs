//! The Docker and Podman back end: an engine together with one image.

pub mod built_in_image;
pub mod engine;
mod portable_binary;
mod stdio;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use runpen_guest::{BOX_FOLDER, ImageContents, RunFolder, SHELLS};
use runpen_host::{Error, ErrorKind, Machine};
use runpen_store::{Stdin, StoredImage};
use runpen_terminal::GuestStdio;

use crate::backend::Backend;
use crate::backends::container::built_in_image::short_hash;
use crate::backends::container::engine::Engine;
use crate::helper_process::{HelperProcess, HelperSockets, SpawnedHelper};
use crate::image::Image;
use crate::plan::{BoxNetwork, BoxPlan, Mount, MountSource, Privilege, User};

pub struct Container {
    engine: Engine,
    image: Image,
}

/// Where runpen keeps what it knows of images, and the copy of its binary that runs in them.
pub fn state_folder(machine: &Machine) -> PathBuf {
    machine.state.join("containers")
}

impl Container {
    /// Looks into the image for the shells and for `programs`, unless the image has no id yet.
    pub fn new(
        machine: &Machine,
        engine: Engine,
        identity: StoredImage,
        programs: &[String],
    ) -> Result<Self, Error> {
        let image = Image { identity, contents: ImageContents::default() };
        let mut container = Self { engine, image };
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
        let mut args = vec!["--describe"];
        args.extend(SHELLS);
        args.extend(programs.iter().map(String::as_str));
        let key = short_hash(format!("{id}{}", args.concat()).as_bytes());
        let cache = state_folder(machine).join(format!("image-{key}"));
        if let Ok(cached) = std::fs::read(&cache)
            && let Ok(contents) = serde_json::from_slice(&cached)
        {
            return Ok(contents);
        }
        let answer = self.engine.probe(id, &self.minimal_plan(machine)?, &args)?;
        let contents = serde_json::from_str(&answer).map_err(|_| self.engine.diagnose(&answer))?;
        let _ = runpen_files::replace_file(&cache, answer.as_bytes());
        Ok(contents)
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
            Privilege::User => self.engine.ids(),
        };
        if uid == 0 { User { name: "root".into(), uid, gid } } else { User::current(machine) }
    }

    fn base_mounts(&self, machine: &Machine) -> io::Result<Vec<Mount>> {
        let empty_folders = ["/tmp", "/var/tmp", BOX_FOLDER];
        let mut mounts = Vec::from(empty_folders.map(|at| Mount::new(at, MountSource::Scratch)));
        let helper = RunFolder::in_box().helper();
        mounts.extend(portable_binary::mounts(&machine.binary, &helper, &state_folder(machine))?);
        Ok(mounts)
    }

    /// An engine makes its own.
    fn resolver_files(&self, _: BoxNetwork) -> Vec<(PathBuf, Vec<u8>)> {
        Vec::new()
    }

    fn can_overlay(&self, _: &Machine, _: &Mount) -> bool {
        false
    }

    fn spawn(&self, plan: &BoxPlan, stdio: GuestStdio, stdin: Stdin) -> io::Result<SpawnedHelper> {
        let relayed_stdio = stdio::relay(&self.engine, plan, stdio, stdin)?;
        // A socket that a killed runpen has not read to its end is reset, which Podman does not
        // take for the end of the input. So the input has a socket of its own.
        let (from_helper, output) = UnixStream::pair()?;
        let (to_helper, input) = UnixStream::pair()?;
        let child =
            self.engine.spawn(&self.image.identity.id, plan, [input.into(), output.into()])?;
        Ok(SpawnedHelper {
            sockets: HelperSockets { from_helper, to_helper, passed_listeners: None },
            relayed_stdio: Some(relayed_stdio),
            process: HelperProcess(child),
        })
    }

    fn explain_failed_box(&self, stderr: &str) -> Error {
        self.engine.diagnose(stderr)
    }

    fn explain_failed_program(&self, program: &Path, cause: &str) -> Error {
        let image = &self.image.identity.name;
        let message = format!("cannot start `{}` in the image `{image}`", program.display());
        Error::new(ErrorKind::Sandbox, message)
            .cause(cause)
            .hint("a container has only its image's programs; name another image with `--image`")
    }
}
