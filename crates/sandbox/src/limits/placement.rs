//! Puts bubblewrap into a cgroup that has the box's limits.
//!
//! Invariant: runpen makes cgroups only below its own, stays where it is, and changes no cgroup that
//! it did not make.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use runpen_host::{Machine, Scratch};
use runpen_store::{LimitKind, ResourceLimit};

use crate::limits::ResourceLimits;
use crate::limits::hierarchy::{Cgroup, Version, controller};

/// The variables by which `systemd-run` finds the user's service manager.
const BUS_VARIABLES: [&str; 2] = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

/// How a program gets into a limited cgroup.
#[derive(Clone, Debug, Default)]
pub enum CgroupPlacement {
    /// It stays in runpen's own.
    #[default]
    Inherited,
    /// It joins these cgroups, which runpen has made.
    Own(Vec<PathBuf>),
    /// `systemd-run` starts it in a scope, which systemd removes when it is empty.
    Scope { systemd_run: PathBuf, options: Vec<String>, env: Vec<(&'static str, OsString)> },
}

impl CgroupPlacement {
    /// Makes cgroups if this user may, and otherwise turns to systemd. The cgroups are removed with
    /// `scratch`. No program in the `writable` folders is trusted. The error says what is lacking.
    pub fn arrange(
        machine: &Machine,
        scratch: &Scratch,
        limits: ResourceLimits,
        writable: &[&Path],
    ) -> Result<Self, String> {
        let own_cgroup = |limit: ResourceLimit| {
            let cgroup = Cgroup::of_process(std::process::id(), limit.kind);
            let missing = || format!("this system has no {} cgroup", controller(limit.kind));
            Ok((cgroup.ok_or_else(missing)?, limit.value))
        };
        let parents: Vec<_> = limits.iter().map(own_cgroup).collect::<Result<_, String>>()?;
        let made = parents.iter().map(|(parent, value)| make_below(parent, *value, scratch));
        let problem = match made.collect() {
            Ok(folders) => return Ok(Self::Own(folders)),
            Err(error) => format!("you may not make a cgroup here ({error})"),
        };
        // Under version 1, systemd hands a user no controller.
        if parents.iter().any(|(parent, _)| parent.version == Version::V1) {
            return Err(format!("{problem}, and cgroup v1 gives them only to root"));
        }
        match machine.find_trusted("systemd-run", writable) {
            Some(program) => Ok(Self::scope(program, machine, limits)),
            None => Err(format!("{problem}, and there is no `systemd-run` to ask for one")),
        }
    }

    fn scope(systemd_run: PathBuf, machine: &Machine, limits: ResourceLimits) -> Self {
        let manager = if rustix::process::getuid().is_root() { "--system" } else { "--user" };
        // Without `Delegate`, systemd stops the whole scope when the kernel kills one process.
        let fixed = [manager, "--scope", "--quiet", "--collect", "--property=Delegate=yes"];
        let mut options = Vec::from(fixed.map(String::from));
        for ResourceLimit { kind, value } in limits.iter() {
            match kind {
                LimitKind::Memory => options.extend([
                    format!("--property=MemoryMax={value}"),
                    "--property=MemorySwapMax=0".into(),
                ]),
                LimitKind::Processes => options.push(format!("--property=TasksMax={value}")),
            }
        }
        let env = BUS_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, machine.env.get(name)?.clone())));
        Self::Scope { systemd_run, options, env: env.collect() }
    }

    /// The command that runs `program` in the cgroup, with none of the user's variables but the bus's.
    pub(crate) fn command(&self, program: &Path, args: &[OsString]) -> io::Result<Command> {
        let mut command = match self {
            Self::Scope { systemd_run, options, env } => {
                let mut command = Command::new(systemd_run);
                command.env_clear().envs(env.iter().cloned()).args(options);
                // A newer `systemd-run` expands variables, and an older one lacks this option.
                if args.iter().any(|arg| arg.as_encoded_bytes().contains(&b'$')) {
                    command.arg("--expand-environment=no");
                }
                command.arg("--").arg(program);
                command
            }
            Self::Inherited | Self::Own(_) => {
                let mut command = Command::new(program);
                command.env_clear();
                command
            }
        };
        command.args(args);
        if let Self::Own(folders) = self {
            join_before_exec(&mut command, folders)?;
        }
        Ok(command)
    }
}

/// Makes a limited cgroup in `parent`, and returns the folder of another one inside that.
///
/// The box's user owns the files of the inner one, and could reach them from a namespace of its own.
/// The outer one is above the root of the box's cgroup namespace.
fn make_below(parent: &Cgroup, value: u64, scratch: &Scratch) -> io::Result<PathBuf> {
    let name = controller(parent.kind);
    if parent.version == Version::V2 {
        let handed_down = std::fs::read_to_string(parent.folder.join("cgroup.subtree_control"))?;
        if !handed_down.split_whitespace().any(|enabled| enabled == name) {
            return Err(io::Error::other(format!("runpen's own hands down no {name} controller")));
        }
    }
    let outer = parent.at(parent.folder.join(format!("runpen-{}", scratch.name())));
    let inner = outer.at(outer.folder.join("box"));
    scratch.also_remove_cgroup(&outer.folder)?;
    // Both limits may be in one hierarchy.
    std::fs::create_dir_all(&outer.folder)?;
    match (parent.version, parent.kind) {
        (Version::V2, _) => set(&outer.folder.join("cgroup.subtree_control"), format!("+{name}"))?,
        // On kernels before 5.11 a parent's limit need not hold for its children.
        (Version::V1, LimitKind::Memory) => {
            drop(set(&outer.folder.join("memory.use_hierarchy"), 1))
        }
        (Version::V1, LimitKind::Processes) => {}
    }
    std::fs::create_dir_all(&inner.folder)?;
    for cgroup in [&outer, &inner] {
        set(&cgroup.limit_file(), value)?;
        // The file is missing where the kernel counts no swap, which the meter then judges.
        if let Some((file, most)) = cgroup.swap_file(value).filter(|(file, _)| file.exists()) {
            set(&file, most)?;
        }
    }
    Ok(inner.folder)
}

fn set(file: &Path, value: impl ToString) -> io::Result<()> {
    File::options().write(true).open(file)?.write_all(value.to_string().as_bytes())
}

/// Has the child join the cgroups itself, so that nothing it starts is ever outside them.
fn join_before_exec(command: &mut Command, folders: &[PathBuf]) -> io::Result<()> {
    let open = |folder: &PathBuf| File::options().write(true).open(folder.join("cgroup.procs"));
    let member_lists = folders.iter().map(open).collect::<io::Result<Vec<_>>>()?;
    // To the kernel, process 0 is the one that writes.
    let join = move || member_lists.iter().try_for_each(|mut list| list.write_all(b"0"));
    #[allow(unsafe_code)]
    // SAFETY: the closure makes plain system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(join);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_has_both_limits_no_swap_and_only_the_variables_of_the_bus() {
        let env =
            [("XDG_RUNTIME_DIR".into(), "/run/user/7".into()), ("KEY".into(), "secret".into())];
        let machine = Machine { env: env.into(), ..Machine::default() };
        let limits = ResourceLimits { memory: Some(4096), processes: Some(20) };
        let scope = CgroupPlacement::scope("/systemd-run".into(), &machine, limits);
        for (argument, expected_end) in
            [("/a", "-- /bwrap /a"), ("/$a", "--expand-environment=no -- /bwrap /$a")]
        {
            let command = scope.command("/bwrap".as_ref(), &[argument.into()]).unwrap();
            let after_manager: Vec<_> = command.get_args().skip(1).collect();
            assert_eq!(
                after_manager.join(" ".as_ref()).to_string_lossy(),
                format!(
                    "--scope --quiet --collect --property=Delegate=yes --property=MemoryMax=4096 \
                     --property=MemorySwapMax=0 --property=TasksMax=20 {expected_end}"
                )
            );
            assert_eq!(
                command.get_envs().map(|(name, _)| name).collect::<Vec<_>>(),
                ["XDG_RUNTIME_DIR"]
            );
        }
    }
}
