//! Finds Docker or Podman, and runs its command line.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_host::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    Docker,
    Podman,
}

impl EngineKind {
    pub const ALL: [Self; 2] = [Self::Docker, Self::Podman];

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }
}

/// Who a container's root is on the host.
#[derive(Clone, Copy, PartialEq)]
pub enum EngineMode {
    /// The host's root, who then owns the files that root makes in a container.
    Rootful,
    /// The user.
    Rootless,
}

/// An engine that is installed and answers.
pub struct Engine {
    pub kind: EngineKind,
    pub mode: EngineMode,
    program: PathBuf,
    env: BTreeMap<String, OsString>,
}

impl Engine {
    /// Looks on the PATH of `env`, passing over the folders that a box can write.
    pub fn find(
        kind: EngineKind,
        env: &BTreeMap<String, OsString>,
        writable: &[&Path],
    ) -> Result<Self, Error> {
        let is_trusted = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| !writable.iter().any(|folder| real.starts_with(folder)))
        };
        // An engine starts other programs from PATH, so it is given only the trusted folders.
        let folders = env
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths)
            .filter(|folder| folder.is_absolute() && is_trusted(folder));
        let search_path = std::env::join_paths(folders).unwrap_or_default();
        let program = runpen_files::find_programs(kind.name().as_ref(), &search_path)
            .find(is_trusted)
            .ok_or_else(|| not_installed(kind))?;
        let mut engine = Self { kind, mode: EngineMode::Rootful, program, env: env.clone() };
        engine.env.insert("PATH".into(), search_path);

        let version = engine.version().map_err(|complaint| not_working(kind, complaint))?;
        if !rustix::process::getuid().is_root()
            && (kind == EngineKind::Podman || version.contains("rootless"))
        {
            engine.mode = EngineMode::Rootless;
        }
        Ok(engine)
    }

    /// The engine's version, followed for Docker by its daemon's security options.
    fn version(&self) -> Result<String, String> {
        let version = self.output(&match self.kind {
            EngineKind::Docker => ["info", "--format", "{{.ServerVersion}} {{.SecurityOptions}}"],
            EngineKind::Podman => ["version", "--format", "{{.Client.Version}}"],
        })?;
        // The `docker` script that only calls Podman fails this check too.
        if !version.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err("its daemon does not answer".into());
        }
        Ok(version)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(&self.env).current_dir("/").stdin(Stdio::null());
        command
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.env.contains_key(name)
    }

    /// Runs the engine, and returns what it prints. The error is the last line of its complaint.
    pub fn output(&self, args: &[impl AsRef<OsStr>]) -> Result<String, String> {
        let output = self.command().args(args).output().map_err(|error| error.to_string())?;
        if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        } else {
            Err(last_line(&String::from_utf8_lossy(&output.stderr)).to_owned())
        }
    }

    /// Runs the engine with all its output on standard error, and returns whether it succeeded.
    pub fn run_with_progress(&self, args: &[impl AsRef<OsStr>]) -> bool {
        self.command().args(args).stdout(io::stderr()).status().is_ok_and(|status| status.success())
    }

    /// The uid and gid in a container that stand for the user on the host.
    pub fn user_ids(&self) -> (u32, u32) {
        if self.kind == EngineKind::Docker && self.mode == EngineMode::Rootless {
            return (0, 0);
        }
        (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw())
    }

    /// Fills in `format`, a Go template, for an image. `None` if the engine lacks the image.
    pub fn inspect_image(&self, image: &str, format: &str) -> Option<String> {
        self.output(&["image", "inspect", "--format", format, "--", image]).ok()
    }

    pub fn image_id(&self, image: &str) -> Option<String> {
        self.inspect_image(image, "{{.Id}}")
    }

    /// Returns the image's id.
    pub fn pull_if_missing(&self, image: &str) -> Result<String, Error> {
        let mut id = self.image_id(image);
        if id.is_none() && self.run_with_progress(&["pull", "--", image]) {
            id = self.image_id(image);
        }
        id.ok_or_else(|| {
            let message = format!("there is no image `{image}`, and it cannot be pulled");
            Error::new(ErrorKind::Sandbox, message).hint(format!("{} images", self.kind.name()))
        })
    }

    /// Explains a container that did not start, from what the engine printed.
    pub fn explain_failed_start(&self, stderr: &str) -> Error {
        let hint = if stderr.to_lowercase().contains("exec format") {
            format!("use an image for this machine's processor, {}", std::env::consts::ARCH)
        } else {
            format!(
                "check that plain `{} run` works with that image, and can mount this machine's folders",
                self.kind.name()
            )
        };
        Error::new(ErrorKind::Sandbox, "the container did not start")
            .cause(last_line(stderr))
            .hint(hint)
    }
}

fn not_installed(kind: EngineKind) -> Error {
    let packages = match kind {
        EngineKind::Docker => "docker.io",
        EngineKind::Podman => "podman uidmap",
    };
    Error::new(ErrorKind::Sandbox, format!("{} is not installed", kind.name()))
        .hint(format!("sudo apt-get install {packages}"))
}

fn not_working(kind: EngineKind, complaint: String) -> Error {
    let hint = match kind {
        EngineKind::Docker if complaint.contains("permission denied") => {
            "sudo usermod -aG docker $USER, and log in again"
        }
        EngineKind::Docker => "sudo systemctl start docker",
        EngineKind::Podman => {
            "see `podman info`; it needs `uidmap`, and a range for you in /etc/subuid"
        }
    };
    Error::new(ErrorKind::Sandbox, format!("{} does not work", kind.name()))
        .cause(complaint)
        .hint(hint)
}

/// The last line of an engine's complaint, not counting its advice to read `--help`.
fn last_line(stderr: &str) -> &str {
    let mut lines = stderr.lines().map(str::trim);
    lines.rfind(|line| !line.is_empty() && !line.contains(" --help")).unwrap_or("it gave no reason")
}
