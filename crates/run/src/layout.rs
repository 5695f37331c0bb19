//! What is in the box, from a launch. A replay's box differs only in what backs the roots.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use runpen_files::Dir;
use runpen_inbox::{BOX_FOLDER, RunFolder};
use runpen_sandbox::{
    BoxPlan, Mount, Source, Toolchains, User, account_files, name_files, portable, short_hash,
    system_mounts,
};
use runpen_snapshot::{Patterns, Rules};
use runpen_store::{Launch, Root, RootKind};

use crate::scratch::Scratch;
use crate::{Container, Machine, aftermath, outfit, wall};

pub fn writable_roots(launch: &Launch) -> Vec<&Path> {
    launch.covered_roots().map(|root| root.path.path()).collect()
}

/// Whether the program comes with the box or its roots, and so is not looked for on the host.
pub fn brings_program(launch: &Launch) -> bool {
    let program = launch.program.path();
    program.starts_with(BOX_FOLDER)
        || writable_roots(launch).iter().any(|root| program.starts_with(root))
}

/// What checkpoints cover of a root. `git` is where the git root's files are, if there is one.
pub fn rules(launch: &Launch, root: &Root, git: Option<&Path>) -> Rules {
    let rules =
        Rules::new(&Patterns { include: launch.include.clone(), exclude: launch.exclude.clone() });
    match (root.kind, git) {
        (RootKind::Git, _) => Rules::everything(),
        (RootKind::Project, Some(git)) => rules.with_index(&git.join(launch.own_git_folder.path())),
        _ => rules,
    }
}

/// The least that lets the helper start.
pub fn bare(machine: &Machine, container: Option<&Container>) -> io::Result<BoxPlan> {
    let helper = RunFolder::in_box().helper();
    let mounts = match container {
        None => {
            [system_mounts(), vec![Mount::new(&helper, Source::ReadOnly(machine.binary.clone()))]]
                .concat()
        }
        Some(_) => {
            let scratch =
                ["/tmp", "/var/tmp", BOX_FOLDER].map(|at| Mount::new(at, Source::Scratch));
            [scratch.into(), portable::mounts(&machine.binary, &helper, &wall::folder(machine))?]
                .concat()
        }
    };
    let user = user(machine, container, false);
    Ok(BoxPlan { user, mounts, init: helper, shares_network: false, is_admin: false, name: None })
}

pub fn user(machine: &Machine, container: Option<&Container>, is_admin: bool) -> User {
    let user = User::current(machine.env.get("USER").and_then(|name| name.to_str()));
    match container.map(|it| if is_admin { (0, 0) } else { it.engine.ids() }) {
        Some((0, gid)) => User { name: "root".into(), uid: 0, gid },
        _ => user,
    }
}

/// The user's tools as the launch's variables name them: mounts, and files for the box's home.
pub fn tools(launch: &Launch) -> (Vec<Mount>, Vec<(PathBuf, Vec<u8>)>) {
    let variable = |name: &str| {
        launch
            .env
            .get(name)
            .or(launch.rc_env.get(name))
            .map(|value| value.path().to_owned())
            .filter(|path| path.is_absolute())
    };
    let writable = writable_roots(launch);
    let mut tools = Toolchains::new(launch.home.path(), &variable, &writable);
    if launch.container.is_some() {
        // An image has its own tools, but not the scripts that the user's settings name.
        let own = launch.packages.iter().chain(&launch.programs).map(|it| it.path());
        own.filter(|it| it.starts_with(launch.home.path())).for_each(|it| tools.add(it));
        return (tools.mounts(), Vec::new());
    }
    [&launch.env, &launch.rc_env]
        .iter()
        .flat_map(|it| it.get("PATH"))
        .for_each(|path| tools.add_search_path(&path.0));
    launch.rc_env.keys().for_each(|name| tools.add_manager_named(name));
    launch.packages.iter().for_each(|package| tools.add(package.path()));
    let programs = launch
        .shells
        .values()
        .chain([&launch.program])
        .chain(&launch.programs)
        .map(|program| program.path());
    programs
        .filter(|program| !program.starts_with(BOX_FOLDER))
        .for_each(|program| tools.add_program(program));
    (tools.mounts(), tools.home_files)
}

#[derive(Clone, Copy)]
pub struct How<'a> {
    pub container: Option<&'a Container>,
    pub shares_network: bool,
    pub is_admin: bool,
}

/// `own` has the mounts that differ between a live run and a replay: roots, home and tools.
pub fn full(
    machine: &Machine,
    launch: &Launch,
    scratch: &Scratch,
    certificate: &str,
    own: Vec<Mount>,
    how: How<'_>,
) -> io::Result<BoxPlan> {
    let project = launch.roots.first().map_or(&[][..], |root| root.path.bytes());
    let mut plan = BoxPlan {
        user: user(machine, how.container, how.is_admin),
        shares_network: how.shares_network,
        is_admin: how.is_admin,
        name: Some(format!("runpen-{}-{}", short_hash(project), &scratch.name()[..8])),
        ..bare(machine, how.container)?
    };
    plan.mounts.extend(made_files(&plan.user, launch, scratch, certificate, how)?);
    plan.mounts.extend(aftermath::own_hooks(launch, &own, scratch)?);
    let links = run_links(launch, &RunFolder::in_box());
    plan.mounts
        .extend(links.into_iter().map(|(at, target)| Mount::new(at, Source::Symlink(target))));

    let lent = launch.lent.iter().filter(|(from, _)| from.path().exists());
    let lent =
        lent.map(|(from, at)| Mount::new(at.path(), Source::ReadOnly(from.path().to_owned())));
    for mount in own.into_iter().chain(lent) {
        if !is_already_there(&mount, launch, &plan.mounts) {
            plan.mounts.push(mount);
        }
    }
    let read_only = launch
        .roots
        .iter()
        .filter(|root| root.kind == RootKind::ReadOnly)
        .map(|root| root.path.path());
    plan.mounts.extend(read_only.filter(|path| path.exists()).map(Mount::read_only));
    plan.mounts.extend(links_from_home(launch, &plan.mounts));
    if let Some(at) = aftermath::beside_project(launch, &plan.mounts) {
        plan.mounts.push(Mount::new(at, Source::Writable(scratch.folder("beside")?)));
    }
    // It must exist to be hidden.
    runpen_files::create_private_dir(&machine.store)?;
    hide_own_folders(machine, &mut plan);
    Ok(plan)
}

/// The links in the run's folder, each with its target.
pub fn run_links(launch: &Launch, folder: &RunFolder) -> Vec<(PathBuf, PathBuf)> {
    let shims = launch.shells.keys().map(|name| folder.shims().join(name));
    let stand_ins = launch.caught_on_path.iter().map(|name| folder.stand_ins().join(name));
    let built_in = Some(launch.program.path().to_owned()).filter(|it| it.starts_with(&folder.0));
    let roles: BTreeSet<_> = shims
        .chain(stand_ins)
        .chain([folder.stand_in(), folder.workdir_hook(), folder.connector(), folder.browser()])
        .chain(built_in)
        .collect();
    let real = launch
        .shells
        .iter()
        .map(|(name, shell)| (folder.real_shell(name), shell.path().to_owned()));
    roles.into_iter().map(|link| (link, folder.helper())).chain(real).collect()
}

/// The files in the run's folder, each with its content.
pub fn run_files(
    launch: &Launch,
    folder: &RunFolder,
    certificates: &str,
) -> Vec<(PathBuf, Vec<u8>)> {
    let own =
        launch.run_files.iter().map(|(path, text)| (folder.0.join(path), text.bytes().to_vec()));
    let hooks = folder.entry_files().map(|(path, text)| (path, text.into()));
    own.chain(hooks).chain([(folder.certificates(), certificates.into())]).collect()
}

/// The files that are written for this box alone.
fn made_files(
    user: &User,
    launch: &Launch,
    scratch: &Scratch,
    certificate: &str,
    how: How<'_>,
) -> io::Result<Vec<Mount>> {
    let folder = scratch.folder("system")?;
    let shell = launch.command_env.get("SHELL").map_or(launch.env.get("SHELL"), Option::as_ref);
    let shell = match launch.agent_shell.as_ref().filter(|_| launch.shim_in_passwd) {
        Some(name) => RunFolder::in_box().shims().join(name),
        None => shell.map_or("/bin/sh".into(), |shell| shell.path().to_owned()),
    };
    let others = how.container.map(|it| [&*it.contents.passwd, &it.contents.group]);
    let mut files =
        if how.container.is_none() { name_files(how.shares_network) } else { Vec::new() };
    // A package manager must be able to replace the image's own files.
    files.extend(
        account_files(user, launch.home.path(), &shell, others)
            .into_iter()
            .filter(|_| !how.is_admin),
    );
    let ssh =
        if how.is_admin { "/etc/ssh/ssh_config.d/runpen.conf" } else { "/etc/ssh/ssh_config" };
    files.push((ssh.into(), outfit::ssh_config(launch.open_door.is_none()).into()));
    files.extend(run_files(launch, &RunFolder::in_box(), certificate));
    let dir = Dir::open(&folder)?;
    let write = |(number, (at, content)): (usize, (PathBuf, Vec<u8>))| {
        dir.create(number.to_string(), 0o644)?.write_all(&content)?;
        Ok(Mount::new(at, Source::ReadOnly(folder.join(number.to_string()))))
    };
    files.into_iter().enumerate().map(write).collect()
}

/// Whether another mount shows this host path. It may be a link, on which nothing can be mounted.
fn is_already_there(mount: &Mount, launch: &Launch, others: &[Mount]) -> bool {
    let is_host_path =
        |mount: &Mount| matches!(&mount.source, Source::ReadOnly(from) if *from == mount.at);
    // The private home covers what a mount above it would show.
    let showing = others
        .iter()
        .filter(|other| is_host_path(other) && !launch.home.path().starts_with(&other.at));
    let mut above =
        showing.map(|other| &*other.at).chain(launch.roots.iter().map(|root| root.path.path()));
    (is_host_path(mount) || matches!(mount.source, Source::Symlink(_)))
        && above.any(|above| mount.at.starts_with(above))
}

/// With the home behind a link, the roots are at their real paths, and `~/project` must lead there.
fn links_from_home(launch: &Launch, others: &[Mount]) -> Vec<Mount> {
    let home = launch.home.path();
    let Some(real_home) = home.canonicalize().ok().filter(|real| real != home) else {
        return Vec::new();
    };
    let mut links: Vec<Mount> = Vec::new();
    for root in launch.roots.iter().map(|root| root.path.path()) {
        let Ok(at) = root.strip_prefix(&real_home).map(|rest| home.join(rest)) else { continue };
        let mut in_home = others
            .iter()
            .chain(&links)
            .map(|other| &other.at)
            .filter(|other| other.starts_with(home) && *other != home);
        if !in_home.any(|other| other.starts_with(&at) || at.starts_with(other)) {
            links.push(Mount::new(at, Source::Symlink(root.into())));
        }
    }
    links
}

/// A read-only mount of tools may happen to hold the store or the settings.
fn hide_own_folders(machine: &Machine, plan: &mut BoxPlan) {
    let own: Vec<_> =
        machine.own_folders().iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let mut covers = Vec::new();
    for mount in &plan.mounts {
        let Source::ReadOnly(from) = &mount.source else { continue };
        let from = from.canonicalize().unwrap_or_else(|_| from.clone());
        let inside = own.iter().filter_map(|folder| folder.strip_prefix(&from).ok());
        covers.extend(inside.map(|rest| Mount::new(mount.at.join(rest), Source::Scratch)));
    }
    plan.mounts.extend(covers);
}
