//! Puts together the plan of a box. A replay's box differs from a live one only in its [`BoxContents`].

use std::io::{self, Write};
use std::path::PathBuf;

use runpen_audit::{
    BESIDE_FOLDER, copy_hooks_for_box, folder_beside_project, worktree_placeholders,
};
use runpen_files::Dir;
use runpen_guest::RunFolder;
use runpen_host::{Machine, Scratch};
use runpen_sandbox::{
    Backend, BoxNetwork, BoxPlan, Mount, MountSource, Privilege, account_files, covering_mounts,
    short_hash,
};
use runpen_secrets::Masker;
use runpen_store::RootKind;

use crate::context::RunContext;
use crate::launch::definition::Launch;
use crate::mounts::host_files::{self, EarlySurvey};
use crate::mounts::managed_settings::managed_mounts;
use crate::mounts::temporary::put_on_disk;
use crate::network::variables::COMMANDS_PROXY;
use crate::trusted::mounts::protecting_mounts;

/// What differs from one box to another.
pub struct BoxContents<'a> {
    /// The home, the tools, the roots and the caches.
    pub mounts: Vec<Mount>,
    /// Where the host has the files of each writable root.
    pub root_files: &'a [PathBuf],
    /// The certificates that the agent is to trust, in PEM.
    pub certificates: &'a str,
    /// Masks the provider keys.
    pub keys: &'a Masker,
    pub network: BoxNetwork,
    pub privilege: Privilege,
    pub etc: &'a EarlySurvey,
}

/// Plans the whole box: the system, runpen's own files and links, and then `contents`.
pub fn box_plan(
    context: RunContext<'_>,
    launch: &Launch,
    backend: &dyn Backend,
    contents: BoxContents<'_>,
) -> io::Result<BoxPlan> {
    let RunContext { machine, scratch, .. } = context;
    let project = launch.folders.project();
    let project_hash = short_hash(project.as_os_str().as_encoded_bytes());
    let mut plan = BoxPlan {
        user: backend.user(machine, contents.privilege),
        network: contents.network,
        privilege: contents.privilege,
        name: Some(format!("runpen-{project_hash}-{}", &scratch.name()[..8])),
        ..backend.minimal_plan(machine)?
    };
    let listed_etc = host_files::take_listed_etc(launch, &mut plan);
    if let Some(setup) = &launch.host_setup {
        plan.own_names = setup.own_names.clone();
        plan.own_names.retain(|(_, names)| names.iter().all(|name| is_host_name(name)));
    }
    if !machine.skips_managed_settings {
        plan.mounts.extend(managed_mounts(scratch, contents.keys)?);
    }
    if launch.shims.covers_shells {
        plan.mounts.extend(covering_mounts(backend.system_shells(machine), &plan.mounts));
    }
    if cfg!(target_os = "linux") && backend.image().is_some() && !launch.is_in_pod() {
        let folder = MountSource::ReadOnly(scratch.folder("handover")?);
        plan.mounts.push(Mount::new(RunFolder::in_box().handover(), folder));
    }
    let mut files = system_files(&plan, launch, backend);
    files.extend(launch.shims.file_contents(&RunFolder::in_box(), contents.certificates));
    plan.mounts.extend(write_files(scratch, "system", files)?);
    let root_files = contents.root_files.iter().map(PathBuf::as_path);
    plan.mounts
        .extend(copy_hooks_for_box(launch.folders.writable_roots().zip(root_files), scratch)?);
    for (at, target) in launch.shims.links(&RunFolder::in_box(), &launch.program.path) {
        plan.mounts.push(Mount::new(at, MountSource::Symlink(target)));
    }

    let read_only = launch.folders.read_only_mounts.iter().filter(|(from, _)| from.path().exists());
    let read_only = read_only
        .map(|(from, at)| Mount::new(at.path(), MountSource::ReadOnly(from.path().into())));
    for mut mount in contents.mounts.into_iter().chain(read_only) {
        // Nothing can be mounted on a link that the box has already, so it gets what the link leads to.
        if let MountSource::ReadOnly(from) = &mount.source
            && *from != mount.at
            && mount.at.is_symlink()
            && mount.at.canonicalize().is_ok_and(|real| real == *from)
        {
            let link = Mount::read_only(runpen_files::absolute_path("/".as_ref(), &mount.at));
            if is_already_there(&link, launch, &plan.mounts) {
                mount = Mount::read_only(from);
            }
        }
        if !is_already_there(&mount, launch, &plan.mounts) {
            plan.mounts.push(mount);
        }
    }
    for root in &launch.folders.roots {
        if root.kind == RootKind::ReadOnly && root.path.path().exists() {
            plan.mounts.push(Mount::read_only(root.path.path()));
        }
    }
    plan.mounts.extend(links_from_home(launch, &plan.mounts));
    plan.mounts.extend(host_files::mounts(context, launch, &plan.mounts)?);
    if let Some(at) = folder_beside_project(project, &plan.mounts) {
        plan.mounts.push(Mount::new(at, MountSource::Writable(scratch.folder(BESIDE_FOLDER)?)));
    }
    let root_files = contents.root_files.iter().map(PathBuf::as_path);
    let roots = launch.folders.writable_roots().zip(root_files);
    plan.mounts.extend(worktree_placeholders(roots, &plan.mounts, scratch)?);
    // The store must exist to be hidden.
    runpen_files::create_private_dir(&machine.store)?;
    hide_own_folders(machine, &mut plan);
    plan.mounts.extend(protecting_mounts(&launch.folders, contents.root_files, &plan.mounts));
    put_on_disk(&mut plan, backend, scratch, "agent")?;
    host_files::add_system_folders(context, listed_etc, contents.etc, &mut plan);
    Ok(plan)
}

/// An imported run may have any text in a name's place.
fn is_host_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// The files in `/etc` that are made for this box alone, each with its content.
fn system_files(plan: &BoxPlan, launch: &Launch, backend: &dyn Backend) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = backend.resolver_files(plan);
    // An admin's package manager must be able to replace the image's own files.
    let ssh_config_path = match plan.privilege {
        Privilege::Admin => "/etc/ssh/ssh_config.d/runpen.conf",
        Privilege::User => {
            let accounts =
                backend.image().map(|image| [&*image.contents.passwd, &image.contents.group]);
            files.extend(account_files(
                &plan.user,
                &launch.folders.home,
                &account_shell(launch),
                accounts,
            ));
            "/etc/ssh/ssh_config"
        }
    };
    files.push((ssh_config_path.into(), ssh_config(launch).into()));
    files
}

/// The shell that the box's account record names.
fn account_shell(launch: &Launch) -> PathBuf {
    if launch.shims.is_in_passwd
        && let Some(name) = &launch.shims.agent_shell
    {
        return RunFolder::in_box().shims().join(name);
    }
    let shell =
        launch.env.commands.get("SHELL").map_or(launch.env.agent.get("SHELL"), Option::as_ref);
    shell.map_or("/bin/sh".into(), |shell| shell.path().to_owned())
}

/// The box's settings for ssh, which lead it through the proxy unless it has the host's network.
fn ssh_config(launch: &Launch) -> String {
    // Nobody is there to say yes to a new host.
    let mut config = "StrictHostKeyChecking accept-new\n".to_owned();
    if launch.network.host_proxy_port.is_none() {
        let connector = RunFolder::in_box().connector();
        config += &format!("ProxyCommand {} {COMMANDS_PROXY} %h %p\n", connector.display());
    }
    config
}

/// Writes each file into a `subfolder` of the scratch folder, and returns the mounts that put them at
/// their paths.
pub fn write_files(
    scratch: &Scratch,
    subfolder: &str,
    files: Vec<(PathBuf, Vec<u8>)>,
) -> io::Result<Vec<Mount>> {
    let folder = scratch.folder(subfolder)?;
    let dir = Dir::open(&folder)?;
    let mut mounts = Vec::new();
    for (number, (at, content)) in files.into_iter().enumerate() {
        let name = number.to_string();
        dir.create(&name, 0o644)?.write_all(&content)?;
        mounts.push(Mount::new(at, MountSource::ReadOnly(folder.join(name))));
    }
    Ok(mounts)
}

/// Whether another mount shows this host path. The path may be a link, on which nothing can be mounted.
fn is_already_there(mount: &Mount, launch: &Launch, others: &[Mount]) -> bool {
    let is_host_path =
        |mount: &Mount| matches!(&mount.source, MountSource::ReadOnly(from) if *from == mount.at);
    // The private home covers what a mount above it would show.
    let showing = others
        .iter()
        .filter(|other| is_host_path(other) && !launch.folders.home.starts_with(&other.at));
    let mut above = showing
        .map(|other| &*other.at)
        .chain(launch.folders.roots.iter().map(|root| root.path.path()));
    (is_host_path(mount) || matches!(mount.source, MountSource::Symlink(_)))
        && above.any(|above| mount.at.starts_with(above))
}

/// With the home behind a link, the roots are at their real paths, and `~/project` must lead there.
fn links_from_home(launch: &Launch, others: &[Mount]) -> Vec<Mount> {
    let home = &*launch.folders.home;
    let Some(real_home) = home.canonicalize().ok().filter(|real| real != home) else {
        return Vec::new();
    };
    let mut links: Vec<Mount> = Vec::new();
    for root in launch.folders.roots.iter().map(|root| root.path.path()) {
        let Ok(at) = root.strip_prefix(&real_home).map(|rest| home.join(rest)) else { continue };
        let mut in_home = others
            .iter()
            .chain(&links)
            .map(|other| &other.at)
            .filter(|other| other.starts_with(home) && *other != home);
        if !in_home.any(|other| runpen_files::paths_overlap(other, &at)) {
            links.push(Mount::new(at, MountSource::Symlink(root.into())));
        }
    }
    links
}

/// Covers runpen's store and settings, wherever a read-only mount of tools happens to hold them.
fn hide_own_folders(machine: &Machine, plan: &mut BoxPlan) {
    let own_folders: Vec<_> =
        machine.own_folders().iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let mut covers = Vec::new();
    for mount in &plan.mounts {
        let MountSource::ReadOnly(from) = &mount.source else { continue };
        let from = from.canonicalize().unwrap_or_else(|_| from.clone());
        let inside = own_folders.iter().filter_map(|folder| folder.strip_prefix(&from).ok());
        covers.extend(inside.map(|rest| Mount::new(mount.at.join(rest), MountSource::Scratch)));
    }
    plan.mounts.extend(covers);
}
