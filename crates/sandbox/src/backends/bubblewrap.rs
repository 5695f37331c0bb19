//! The bubblewrap back end. Overlays aside, it needs only the options of bubblewrap 0.8.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use runpen_files::held_overlay;
use runpen_guest::RunFolder;
use runpen_host::{Error, ErrorKind, Machine, Scratch, quoted};
use runpen_store::Stdin;
use runpen_terminal::GuestStdio;

use crate::backend::Backend;
use crate::helper_process::{SpawnedHelper, spawn_with_descriptors};
use crate::image::Image;
use crate::limits::ResourceLimits;
use crate::limits::placement::CgroupPlacement;
use crate::plan::{
    BoxNetwork, BoxPlan, Mount, MountSource, Privilege, SHARED_MEMORY, User, scratch_size,
};
use crate::system_files::system_mounts;
use crate::system_shells::{SystemShell, host_shells};

/// This profile denies the box's programs any capability, which an unconfined one would not.
const LOAD_PROFILE: &str = "sudo apt-get install apparmor-profiles && \
sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && \
sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";

/// Words by which bubblewrap says that it could not make a user namespace.
const NAMESPACE_COMPLAINTS: [&str; 5] = ["namespace", "uid map", "gid map", "RTM_NEW", "setgroups"];

/// The `bwrap` program. Its boxes have the host's own system and tools.
pub struct Bubblewrap {
    program: PathBuf,
    has_size_option: OnceLock<bool>,
}

impl Bubblewrap {
    /// Looks on PATH, passing over the folders that a box can write.
    pub fn find(machine: &Machine, writable: &[&Path]) -> Result<Self, Error> {
        let program = runpen_files::find_programs(OsStr::new("bwrap"), machine.search_path())
            .filter_map(|program| program.canonicalize().ok())
            .find(|program| !writable.iter().any(|folder| program.starts_with(folder)));
        program
            .map(|program| Self { program, has_size_option: OnceLock::new() })
            .ok_or_else(not_installed)
    }

    /// The start of a command that runs the rest on the host as it is, but with `folders` empty.
    pub fn wrapper_that_hides(&self, folders: &[PathBuf]) -> Vec<OsString> {
        let start = [self.program.as_os_str(), "--dev-bind".as_ref(), "/".as_ref(), "/".as_ref()];
        let hidden = folders.iter().flat_map(|folder| ["--tmpfs".as_ref(), folder.as_os_str()]);
        start.into_iter().chain(hidden).chain(["--".as_ref()]).map(OsStr::to_owned).collect()
    }

    /// Starts the box of `plan` and ends it at once, to learn whether it can start.
    pub(crate) fn probe(&self, plan: &BoxPlan) -> Result<(), Error> {
        match self.command(plan)?.arg("--probe").output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(self.explain_failed_box(&String::from_utf8_lossy(&output.stderr))),
            Err(error) => Err(Error::new(ErrorKind::Sandbox, "the box did not start").cause(error)),
        }
    }

    /// The command has none of the user's variables, which would be readable in the box.
    fn command(&self, plan: &BoxPlan) -> io::Result<Command> {
        let size_of = |at: &Path| self.bounds_scratch_mounts().then(|| scratch_size(at));
        let mut command = plan.cgroup.command(&self.program, &arguments(plan, size_of))?;
        // A separate process group keeps Ctrl-C, which would kill bubblewrap, for the agent.
        command.process_group(0).current_dir("/").stdin(Stdio::null());
        let in_held_overlay = plan.mounts.iter().find_map(|mount| match &mount.source {
            MountSource::Writable(from) if held_overlay::has(from) => Some(from),
            _ => None,
        });
        if let Some(path) = in_held_overlay {
            held_overlay::show_to(&mut command, path);
        }
        Ok(command)
    }
}

impl Backend for Bubblewrap {
    fn name(&self) -> &'static str {
        "bwrap"
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    fn user(&self, machine: &Machine, _: Privilege) -> User {
        User::current(machine)
    }

    fn base_mounts(&self, machine: &Machine) -> io::Result<Vec<Mount>> {
        let mut mounts = system_mounts();
        mounts.extend(["/", SHARED_MEMORY].map(|at| Mount::new(at, MountSource::Scratch)));
        let binary = MountSource::ReadOnly(machine.binary.clone());
        mounts.push(Mount::new(RunFolder::in_box().helper(), binary));
        Ok(mounts)
    }

    fn system_shells(&self, _: &Machine) -> Vec<SystemShell> {
        host_shells()
    }

    fn resolver_files(&self, plan: &BoxPlan) -> Vec<(PathBuf, Vec<u8>)> {
        if plan.network == BoxNetwork::Host {
            // Copies, since `resolv.conf` is often a link into `/run`.
            let copy = |file: &str| Some((file.into(), std::fs::read(file).ok()?));
            return ["/etc/hosts", "/etc/resolv.conf"].into_iter().filter_map(copy).collect();
        }
        let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        vec![("/etc/hosts".into(), hosts_file(hostname.trim(), &plan.own_names).into())]
    }

    fn can_overlay(&self, machine: &Machine, overlay: &Mount) -> bool {
        let Ok(mut plan) = self.minimal_plan(machine) else { return false };
        plan.mounts.push(overlay.clone());
        self.probe(&plan).is_ok()
    }

    fn passes_descriptors(&self) -> bool {
        true
    }

    /// An old or a setuid bubblewrap has no `--size`. Its help text is looked for in the program
    /// itself, since starting it would slow every run.
    fn bounds_scratch_mounts(&self) -> bool {
        const SETUID: u32 = 0o4000;
        *self.has_size_option.get_or_init(|| {
            let program = std::fs::read(&self.program).unwrap_or_default();
            memchr::memmem::find(&program, b"--size BYTES").is_some()
                && self.program.metadata().is_ok_and(|meta| meta.mode() & SETUID == 0)
        })
    }

    fn arrange_limits(
        &self,
        machine: &Machine,
        scratch: &Scratch,
        limits: ResourceLimits,
        writable: &[&Path],
    ) -> Result<CgroupPlacement, Error> {
        CgroupPlacement::arrange(machine, scratch, limits, writable)
            .map_err(|cause| limits.cannot_enforce(cause, self.how_to_get_limits()))
    }

    /// The box dies with the calling thread.
    fn spawn(&self, plan: &BoxPlan, stdio: GuestStdio, _: Stdin) -> io::Result<SpawnedHelper> {
        spawn_with_descriptors(self.command(plan)?, stdio, Some(UnixStream::pair()?))
    }

    fn explain_failed_box(&self, stderr: &str) -> Error {
        let complaint = stderr.trim().lines().next().unwrap_or("bubblewrap gave no reason");
        if !NAMESPACE_COMPLAINTS.iter().any(|words| stderr.contains(words)) {
            return Error::new(ErrorKind::Sandbox, "the box did not start").cause(complaint);
        }
        let sysctl = |name: &str| {
            std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()
        };
        let message =
            format!("this system does not let bubblewrap make a user namespace ({complaint})");
        Error::new(ErrorKind::Sandbox, message).hint(how_to_allow_namespaces(sysctl))
    }

    fn explain_failed_program(&self, program: &Path, cause: &str) -> Error {
        let link_target = program.canonicalize().ok().filter(|_| program.is_symlink());
        let folder = link_target.as_deref().and_then(Path::parent).map_or("FOLDER".into(), quoted);
        Error::new(ErrorKind::Sandbox, format!("cannot start `{}` in the box", program.display()))
            .cause(cause)
            .hint(format!("if it needs files outside the project, add `--add-dir {folder}:ro`"))
    }
}

/// The first name on a name's line is its full form, so the host's own lines decide that.
fn hosts_file(hostname: &str, own_names: &[(IpAddr, Vec<String>)]) -> String {
    let is_listed = own_names.iter().flat_map(|(_, names)| names).any(|name| name == hostname);
    let unlisted = if is_listed { "" } else { hostname };
    let mut text = format!("127.0.0.1 localhost {unlisted}\n::1 localhost\n");
    for (address, names) in own_names {
        text += &format!("{address} {}\n", names.join(" "));
    }
    text
}

fn not_installed() -> Error {
    let install = if Path::new("/usr/bin/dnf").exists() {
        "sudo dnf install bubblewrap"
    } else if Path::new("/usr/bin/pacman").exists() {
        "sudo pacman -S bubblewrap"
    } else {
        "sudo apt-get install bubblewrap"
    };
    let message = "bubblewrap is not installed, and runpen does not run an agent without a box";
    Error::new(ErrorKind::Sandbox, message).hint(install)
}

/// The hint for whichever rule forbids user namespaces. `sysctl` reads a kernel setting.
fn how_to_allow_namespaces(sysctl: impl Fn(&str) -> Option<String>) -> String {
    let is_set = |name: &str, value: &str| sysctl(name).is_some_and(|found| found.trim() == value);
    if is_set("kernel.apparmor_restrict_unprivileged_userns", "1") {
        format!("AppArmor forbids it; load Ubuntu's profile for bubblewrap:\n{LOAD_PROFILE}")
    } else if is_set("kernel.unprivileged_userns_clone", "0") {
        "sudo sysctl -w kernel.unprivileged_userns_clone=1".into()
    } else if is_set("user.max_user_namespaces", "0") {
        "sudo sysctl -w user.max_user_namespaces=15000".into()
    } else {
        format!(
            "in a container, allow user namespaces when you start it; on Ubuntu, load the AppArmor profile for bubblewrap:\n{LOAD_PROFILE}"
        )
    }
}

/// `size_of` gives the bytes that the scratch mount at a path may hold.
fn arguments(plan: &BoxPlan, size_of: impl Fn(&Path) -> Option<u64>) -> Vec<OsString> {
    let User { uid, gid, .. } = plan.user;
    let mut args = Vec::from(["--unshare-all", "--unshare-user"].map(OsString::from));
    args.extend(["--uid", &uid.to_string(), "--gid", &gid.to_string()].map(OsString::from));
    args.extend(["--cap-drop", "ALL", "--die-with-parent", "--as-pid-1"].map(OsString::from));
    args.extend(["--chdir", "/"].map(OsString::from));
    if plan.network == BoxNetwork::Host {
        args.push("--share-net".into());
    }
    let mut mounts: Vec<_> = plan.mounts.iter().collect();
    mounts.sort_by_key(|mount| mount.at.components().count());
    let (root, below_root) = mounts.split_at(mounts.partition_point(|mount| mount.at == *"/"));
    args.extend(root.iter().flat_map(|mount| mount_options(mount, &size_of)));
    args.extend(["--proc", "/proc", "--dev", "/dev"].map(OsString::from));
    args.extend(below_root.iter().flat_map(|mount| mount_options(mount, &size_of)));
    // `/dev` is in memory too, and bubblewrap cannot give it a size.
    args.extend(["--remount-ro", "/dev"].map(OsString::from));
    args.push(plan.init.clone().into());
    args
}

fn mount_options(
    Mount { at, source }: &Mount,
    size_of: impl Fn(&Path) -> Option<u64>,
) -> Vec<OsString> {
    let mut options = Vec::new();
    let mut add = |option: &str, values: &[&Path]| {
        options.push(option.into());
        options.extend(values.iter().map(OsString::from));
    };
    match source {
        MountSource::ReadOnly(from) => add("--ro-bind", &[from, at]),
        MountSource::Writable(from) => add("--bind", &[from, at]),
        MountSource::Scratch => {
            if let Some(size) = size_of(at) {
                add("--size", &[size.to_string().as_ref()]);
            }
            add("--tmpfs", &[at]);
        }
        MountSource::Hidden => add("--dev-bind", &[Path::new("/dev/null"), at]),
        MountSource::Device(from) => add("--dev-bind", &[from, at]),
        MountSource::Symlink(target) => add("--symlink", &[target, at]),
        MountSource::Overlay { lower, upper, work } => {
            for layer in lower {
                add("--overlay-src", &[layer]);
            }
            add("--overlay", &[upper, work, at]);
        }
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    const ISOLATION: &str = "--unshare-all --unshare-user --uid 1000 --gid 100 --cap-drop ALL \
        --die-with-parent --as-pid-1 --chdir /";
    const KERNEL: &str = "--proc /proc --dev /dev";

    /// `expected` is all that lies between the fixed options and the box's first process.
    fn check(network: BoxNetwork, mounts: Vec<Mount>, expected: &str) {
        let plan = BoxPlan {
            user: User { name: "ann".into(), uid: 1000, gid: 100 },
            mounts,
            init: "/init".into(),
            network,
            own_names: Vec::new(),
            privilege: Privilege::User,
            name: None,
            limits: ResourceLimits::default(),
            cgroup: CgroupPlacement::Inherited,
        };
        let line = arguments(&plan, |at| (at == "/at").then_some(7)).join(" ".as_ref());
        assert_eq!(
            line.to_string_lossy(),
            format!("{ISOLATION} {expected} --remount-ro /dev /init")
        );
    }

    #[test]
    fn each_kind_of_mount_has_its_option() {
        let overlay = MountSource::Overlay {
            lower: vec!["/low".into(), "/high".into()],
            upper: "/upper".into(),
            work: "/work".into(),
        };
        for (source, expected) in [
            (MountSource::ReadOnly("/from".into()), "--ro-bind /from /at"),
            (MountSource::Writable("/from".into()), "--bind /from /at"),
            (MountSource::Scratch, "--size 7 --tmpfs /at"),
            (MountSource::Hidden, "--dev-bind /dev/null /at"),
            (MountSource::Device("/dev/kvm".into()), "--dev-bind /dev/kvm /at"),
            (MountSource::Symlink("target".into()), "--symlink target /at"),
            (overlay, "--overlay-src /low --overlay-src /high --overlay /upper /work /at"),
        ] {
            check(
                BoxNetwork::Private,
                vec![Mount::new("/at", source)],
                &format!("{KERNEL} {expected}"),
            );
        }
    }

    #[test]
    fn a_folder_is_mounted_before_what_is_in_it() {
        let mounts = ["/a/b", "/c", "/a", "/"].map(|at| Mount::new(at, MountSource::Scratch));
        check(
            BoxNetwork::Private,
            mounts.into(),
            &format!("--tmpfs / {KERNEL} --tmpfs /c --tmpfs /a --tmpfs /a/b"),
        );
    }

    #[test]
    fn the_hosts_network_is_shared_on_request() {
        check(BoxNetwork::Host, Vec::new(), &format!("--share-net {KERNEL}"));
    }

    #[test]
    fn the_hint_names_the_rule_that_is_in_force() {
        let hint = |set: &str, value: &str| {
            how_to_allow_namespaces(|name| (name == set).then(|| format!("{value}\n")))
        };
        let apparmor = hint("kernel.apparmor_restrict_unprivileged_userns", "1");
        assert!(apparmor.starts_with("AppArmor") && apparmor.contains("apparmor_parser -r"));
        assert_eq!(
            hint("user.max_user_namespaces", "0"),
            "sudo sysctl -w user.max_user_namespaces=15000"
        );
    }
}
