//! The bubblewrap back end. Overlays aside, it needs only the options of bubblewrap 0.8.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use command_fds::{CommandFdExt, FdMapping};

use crate::{BoxPlan, Source};

/// This profile denies the box's programs any capability, which an unconfined one would not.
const LOAD_PROFILE: &str = "sudo apt-get install apparmor-profiles && \
    sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && \
    sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("bubblewrap is not installed, and runpen does not run an agent without a box")]
    Missing,
    #[error("this system does not let bubblewrap make a user namespace ({said})")]
    Forbidden { said: String, rule: Rule },
    #[error("the box did not start: {0}")]
    Failed(String),
    #[error("{why}")]
    Engine { why: String, fix: String },
}

/// What forbids user namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    AppArmor,
    Sysctl(&'static str, &'static str),
    Unknown,
}

impl Error {
    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Missing if Path::new("/usr/bin/dnf").exists() => {
                "sudo dnf install bubblewrap".into()
            }
            Self::Missing if Path::new("/usr/bin/pacman").exists() => {
                "sudo pacman -S bubblewrap".into()
            }
            Self::Missing => "sudo apt-get install bubblewrap".into(),
            Self::Forbidden { rule: Rule::AppArmor, .. } => format!(
                "AppArmor forbids it; load Ubuntu's profile for bubblewrap:\n{LOAD_PROFILE}"
            ),
            Self::Forbidden { rule: Rule::Sysctl(name, value), .. } => {
                format!("sudo sysctl -w {name}={value}")
            }
            Self::Forbidden { rule: Rule::Unknown, .. } => format!(
                "in a container, allow user namespaces when you start it; on Ubuntu, load the AppArmor profile for bubblewrap:\n{LOAD_PROFILE}"
            ),
            Self::Engine { fix, .. } => fix.clone(),
            Self::Failed(_) => return None,
        })
    }
}

#[derive(Clone)]
pub struct Bubblewrap {
    program: PathBuf,
}

impl Bubblewrap {
    /// Looks on `path`, passing over folders that a box could have written.
    pub fn find(path: &OsStr, untrusted: &[&Path]) -> Result<Self, Error> {
        let mut found = runpen_files::find_programs(OsStr::new("bwrap"), path)
            .filter_map(|program| program.canonicalize().ok());
        let program =
            found.find(|program| !untrusted.iter().any(|folder| program.starts_with(folder)));
        program.map(|program| Self { program }).ok_or(Error::Missing)
    }

    /// Starts the box with `fds` at their numbers, and `terminal` as its console and standard
    /// output. The box dies with the calling thread. Its standard error is piped.
    pub fn spawn(
        &self,
        plan: &BoxPlan,
        fds: Vec<(i32, OwnedFd)>,
        terminal: Option<OwnedFd>,
    ) -> io::Result<Child> {
        let mappings =
            fds.into_iter().map(|(child_fd, parent_fd)| FdMapping { parent_fd, child_fd });
        let mut command = self.command(plan);
        command.fd_mappings(mappings.collect()).map_err(io::Error::other)?;
        command
            .stdout(terminal.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::piped())
            .spawn()
    }

    /// The start of a command that runs the rest on the host as it is, but with `folders` empty.
    pub fn hiding(&self, folders: &[PathBuf]) -> Vec<std::ffi::OsString> {
        let start = [self.program.as_os_str(), "--dev-bind".as_ref(), "/".as_ref(), "/".as_ref()];
        let hidden = folders.iter().flat_map(|folder| ["--tmpfs".as_ref(), folder.as_os_str()]);
        start.into_iter().chain(hidden).chain(["--".as_ref()]).map(OsStr::to_owned).collect()
    }

    /// Whether such a box can start. Its first process is given `--probe`.
    pub fn check(&self, plan: &BoxPlan) -> Result<(), Error> {
        match self.command(plan).arg("--probe").output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(self.diagnose(&String::from_utf8_lossy(&output.stderr))),
            Err(error) => Err(Error::Failed(error.to_string())),
        }
    }

    /// Explains a box that ended before its first process spoke.
    pub fn diagnose(&self, stderr: &str) -> Error {
        const SIGNS: [&str; 5] = ["namespace", "uid map", "gid map", "RTM_NEW", "setgroups"];
        let said = stderr.trim().lines().next().unwrap_or("bubblewrap gave no reason").to_owned();
        if !SIGNS.iter().any(|sign| stderr.contains(sign)) {
            return Error::Failed(said);
        }
        let sysctl = |name: &str| {
            std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()
        };
        Error::Forbidden { said, rule: rule_in_force(sysctl) }
    }

    fn command(&self, plan: &BoxPlan) -> Command {
        let mut command = Command::new(&self.program);
        // The environment would be readable in the box. A group of its own keeps Ctrl-C, which
        // would kill bubblewrap, for the agent.
        command
            .env_clear()
            .process_group(0)
            .current_dir("/")
            .stdin(Stdio::null())
            .args(arguments(plan));
        command
    }
}

fn rule_in_force(sysctl: impl Fn(&str) -> Option<String>) -> Rule {
    let rules = [
        ("kernel.apparmor_restrict_unprivileged_userns", "1", None),
        ("kernel.unprivileged_userns_clone", "0", Some("1")),
        ("user.max_user_namespaces", "0", Some("15000")),
    ];
    let found = rules
        .into_iter()
        .find(|(name, forbids, _)| sysctl(name).is_some_and(|value| value.trim() == *forbids));
    found.map_or(Rule::Unknown, |(name, _, fix)| {
        fix.map_or(Rule::AppArmor, |value| Rule::Sysctl(name, value))
    })
}

fn arguments(plan: &BoxPlan) -> Vec<OsString> {
    let (uid, gid) = (plan.user.uid, plan.user.gid);
    let fixed = format!(
        "--unshare-all --unshare-user --uid {uid} --gid {gid} --cap-drop ALL --die-with-parent --as-pid-1 \
         --proc /proc --dev /dev --chdir /"
    );
    let mut args: Vec<OsString> = fixed.split(' ').map(OsString::from).collect();
    args.extend(plan.shares_network.then(|| "--share-net".into()));
    let mut mounts: Vec<_> = plan.mounts.iter().collect();
    mounts.sort_by_key(|mount| mount.at.components().count());
    for mount in mounts {
        let mut add = |option: &str, paths: &[&Path]| {
            args.push(option.into());
            args.extend(paths.iter().map(OsString::from));
        };
        let at = &mount.at;
        match &mount.source {
            Source::ReadOnly(from) => add("--ro-bind", &[from, at]),
            Source::Writable(from) => add("--bind", &[from, at]),
            Source::Scratch => add("--tmpfs", &[at]),
            Source::Hidden => add("--dev-bind", &[Path::new("/dev/null"), at]),
            Source::Symlink(target) => add("--symlink", &[target, at]),
            Source::Overlay { lower, upper, work } => {
                lower.iter().for_each(|layer| add("--overlay-src", &[layer]));
                add("--overlay", &[upper, work, at]);
            }
        }
    }
    args.push(plan.init.clone().into());
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_names_the_rule_that_is_in_force() {
        let hint = |set: &str, value: &str| {
            let rule = rule_in_force(|name| (name == set).then(|| format!("{value}\n")));
            Error::Forbidden { said: String::new(), rule }.hint().unwrap()
        };
        let apparmor = hint("kernel.apparmor_restrict_unprivileged_userns", "1");
        assert!(apparmor.starts_with("AppArmor") && apparmor.contains("apparmor_parser -r"));
        assert_eq!(
            hint("user.max_user_namespaces", "0"),
            "sudo sysctl -w user.max_user_namespaces=15000"
        );
    }
}
