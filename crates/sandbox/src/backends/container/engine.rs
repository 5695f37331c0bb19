//! The Docker and Podman back ends.
//!
//! The channel is the engine's own pipe to the container's first process, so nothing else need cross
//! to a virtual machine. When that pipe closes the process ends, and the engine removes the
//! container, even if runpen was killed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use runpen_files::{Dir, Kind};
use runpen_host::{Error, ErrorKind};

use crate::plan::{BoxNetwork, Privilege};
use crate::{BoxPlan, Mount, MountSource};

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

#[derive(Clone)]
pub struct Engine {
    pub kind: EngineKind,
    program: PathBuf,
    env: BTreeMap<String, OsString>,
    /// The container's root is the user.
    is_rootless: bool,
}

impl Engine {
    /// Looks on the PATH of `env`, passing over folders that a box could have written.
    pub fn find(
        kind: EngineKind,
        env: &BTreeMap<String, OsString>,
        untrusted: &[&Path],
    ) -> Result<Self, Error> {
        let name = kind.name();
        let unusable = |why: String, fix: String| Error::new(ErrorKind::Sandbox, why).hint(fix);
        let is_trusted = |path: &PathBuf| {
            path.canonicalize().is_ok_and(|real| !untrusted.iter().any(|it| real.starts_with(it)))
        };
        // An engine starts helpers of its own from PATH.
        let folders = env
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths)
            .filter(|it| it.is_absolute() && is_trusted(it));
        let path = std::env::join_paths(folders).unwrap_or_default();
        let Some(program) = runpen_files::find_programs(name.as_ref(), &path).find(is_trusted)
        else {
            let package = if kind == EngineKind::Docker { "docker.io" } else { "podman uidmap" };
            return Err(unusable(
                format!("{name} is not installed"),
                format!("sudo apt-get install {package}"),
            ));
        };
        let mut engine = Self {
            kind,
            program,
            env: env.clone(),
            is_rootless: !rustix::process::getuid().is_root(),
        };
        engine.env.insert("PATH".into(), path);
        let question = match kind {
            EngineKind::Docker => ["info", "--format", "{{.ServerVersion}} {{.SecurityOptions}}"],
            EngineKind::Podman => ["version", "--format", "{{.Client.Version}}"],
        };
        // Podman's stand-in for `docker` fails at this too.
        let answer = engine.ask(&question).and_then(|it| {
            match it.starts_with(|c: char| c.is_ascii_alphanumeric()) {
                true => Ok(it),
                false => Err("its daemon does not answer".into()),
            }
        });
        let answer = answer.map_err(|said| {
            let fix = match kind {
                EngineKind::Docker if said.contains("permission denied") => {
                    "sudo usermod -aG docker $USER, and log in again"
                }
                EngineKind::Docker => "sudo systemctl start docker",
                EngineKind::Podman => {
                    "see `podman info`; it needs `uidmap`, and a range for you in /etc/subuid"
                }
            };
            unusable(format!("{name} does not work: {said}"), fix.into())
        })?;
        engine.is_rootless &= kind == EngineKind::Podman || answer.contains("rootless");
        Ok(engine)
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(&self.env).current_dir("/").stdin(Stdio::null());
        command
    }

    pub(crate) fn has_variable(&self, name: &str) -> bool {
        self.env.contains_key(name)
    }

    /// What it prints, or the last line of its complaint.
    pub(crate) fn ask(&self, args: &[impl AsRef<OsStr>]) -> Result<String, String> {
        let output = self.command().args(args).output().map_err(|error| error.to_string())?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(last_line(&text(&output.stderr)))
        }
    }

    /// The user as a container has them: the same, unless root there stands for them.
    pub fn ids(&self) -> (u32, u32) {
        match self.kind == EngineKind::Docker && self.is_rootless {
            true => (0, 0),
            false => (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw()),
        }
    }

    /// Whether what root makes in a container belongs to root on the host too.
    pub fn has_real_root(&self) -> bool {
        !self.is_rootless
    }

    /// Runs the box's first process with these arguments, and gives what it prints.
    pub fn probe(&self, image: &str, plan: &BoxPlan, args: &[&str]) -> Result<String, Error> {
        let all: Vec<_> = self
            .arguments(image, plan)
            .into_iter()
            .chain(args.iter().map(OsString::from))
            .collect();
        self.ask(&all).map_err(|said| self.diagnose(&said))
    }

    /// Starts the box with `channel` as its standard input and output. Its standard error is piped.
    /// Links are left to its first process.
    pub fn spawn(
        &self,
        image: &str,
        plan: &BoxPlan,
        [input, output]: [OwnedFd; 2],
    ) -> io::Result<Child> {
        make_mount_points(&plan.mounts)?;
        let mut command = self.command();
        // A group of its own keeps Ctrl-C for the agent.
        command.args(self.arguments(image, plan)).arg("--relayed").process_group(0);
        command.stdin(input).stdout(output).stderr(Stdio::piped()).spawn()
    }

    pub fn diagnose(&self, stderr: &str) -> Error {
        let why = format!("the container did not start: {}", last_line(stderr));
        let fix = match stderr.to_lowercase().contains("exec format") {
            true => {
                format!("use an image for this machine's processor, {}", std::env::consts::ARCH)
            }
            false => format!(
                "check that plain `{} run` works with that image, and can mount this machine's folders",
                self.kind.name()
            ),
        };
        Error::new(ErrorKind::Sandbox, why).hint(fix)
    }

    fn arguments(&self, image: &str, plan: &BoxPlan) -> Vec<OsString> {
        let (uid, gid, network) = (
            plan.user.uid,
            plan.user.gid,
            if plan.network == BoxNetwork::Host { "host" } else { "none" },
        );
        // Labelling for SELinux would change the user's own files, and a log would keep the channel.
        let mut words = format!(
            "run --rm --interactive --pull=never --network={network} --user={uid}:{gid} --workdir=/ --shm-size=1g \
             --security-opt=label=disable --log-driver=none --no-healthcheck --sig-proxy=false --label=runpen=box"
        );
        if plan.privilege == Privilege::User {
            words += " --cap-drop=ALL --security-opt=no-new-privileges";
        }
        if self.kind == EngineKind::Docker
            && plan.network == BoxNetwork::Private
            && Path::new("/proc/sys/net/ipv6").exists()
        {
            // Some servers listen on `::1` alone.
            words += " --sysctl=net.ipv6.conf.lo.disable_ipv6=0";
        }
        if self.kind == EngineKind::Podman {
            words += " --http-proxy=false --detach-keys=";
            words += if self.is_rootless && plan.privilege == Privilege::User {
                " --userns=keep-id"
            } else {
                ""
            };
        }
        let mut args: Vec<_> = words.split(' ').map(OsString::from).collect();
        args.extend(plan.name.iter().map(|name| format!("--name={name}").into()));
        let mut mounts: BTreeMap<&Path, &MountSource> = BTreeMap::new();
        mounts.extend(plan.mounts.iter().map(|mount| (&*mount.at, &mount.source)));
        for (at, source) in mounts {
            let bind = |from: &Path, more: &str| {
                let fields = [
                    b"--mount=type=bind,",
                    &field("src", from)[..],
                    b",",
                    &field("dst", at),
                    more.as_bytes(),
                ];
                OsString::from_vec(fields.concat())
            };
            args.extend(match source {
                MountSource::ReadOnly(from) => Some(bind(from, ",readonly")),
                MountSource::Writable(from) => Some(bind(from, "")),
                MountSource::Hidden => Some(bind("/dev/null".as_ref(), ",readonly")),
                MountSource::Scratch => {
                    Some(format!("--tmpfs={}:rw,exec,mode=1777", at.display()).into())
                }
                MountSource::Symlink(_) | MountSource::Overlay { .. } => None,
            });
        }
        args.extend(["--entrypoint".into(), plan.init.clone().into(), image.into()]);
        args
    }
}

fn last_line(said: &str) -> String {
    let mut lines =
        said.lines().map(str::trim).filter(|it| !it.is_empty() && !it.contains(" --help"));
    lines.next_back().unwrap_or("it gave no reason").to_owned()
}

/// `--mount` is a line of CSV, and a path may have commas and quotes.
fn field(name: &str, path: &Path) -> Vec<u8> {
    let parts: Vec<_> = path.as_os_str().as_bytes().split(|byte| *byte == b'"').collect();
    [b"\"", name.as_bytes(), b"=", &parts.join(&b"\"\""[..]), b"\""].concat()
}

/// Those that an engine makes in a folder of the host's would belong to root.
fn make_mount_points(mounts: &[Mount]) -> io::Result<()> {
    for mount in mounts {
        let above = mounts.iter().filter(|it| {
            mount.at.starts_with(&it.at)
                && it.at != mount.at
                && !matches!(it.source, MountSource::Symlink(_))
        });
        let Some(Mount { at, source: MountSource::Writable(folder) }) =
            above.max_by_key(|it| it.at.components().count())
        else {
            continue;
        };
        let (dir, path) =
            (Dir::open(folder)?, mount.at.strip_prefix(at).map_err(io::Error::other)?);
        match &mount.source {
            MountSource::Symlink(_) => {}
            _ if dir.meta(path).is_ok_and(|it| it.kind != Kind::Symlink) => {}
            MountSource::ReadOnly(from) if !from.is_dir() => dir.write(path, b"", 0o600)?,
            MountSource::Hidden => dir.write(path, b"", 0o600)?,
            _ => drop(dir.make_dir(path)?),
        }
    }
    Ok(())
}
