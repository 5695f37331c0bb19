//! `--dry-run`: what a run would be able to read, write and reach, worked out without starting it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use runpen_files::OsText;
use runpen_host::{Error, Machine, Silent};
use runpen_proxy::HostRule;
use runpen_sandbox::MountSource;
use runpen_store::RootKind;

use crate::auth::credentials::named_hosts;
use crate::auth::secret_plan::{SecretPlan, SecretReport};
use crate::host_setup::inventory::Inventory;
use crate::host_setup::listing::full_inventory;
use crate::launch::definition::Launch;
use crate::launch::instructions::UserFiles;
use crate::launch::options::LiveOptions;
use crate::launch::placement;
use crate::launch::placement::PermissionPrompts;
use crate::launch::resolve::{Resolved, resolve};
use crate::mounts::managed_settings::managed_folders;
use crate::mounts::tools::Tools;
use crate::session::dot_env::ProjectEnv;
use crate::trusted::protection::Protection;

/// What a run would get.
pub struct Preview {
    pub command: Vec<String>,
    pub writable: Vec<PathBuf>,
    /// The paths in the writable folders that are read-only, each with the reason.
    pub protected: Vec<String>,
    /// Those at which a change is held back after the run, each with the reason.
    pub held_back: Vec<String>,
    /// The patterns of the files whose change is warned of, beyond the usual ones.
    pub watched: Vec<String>,
    pub read_only: BTreeSet<PathBuf>,
    /// The user's files that the box gets a copy of.
    pub copied: BTreeSet<PathBuf>,
    /// The tools' settings, and the secrets that stay outside.
    pub secrets: SecretReport,
    /// The hosts that the box may reach whatever their address.
    pub named_hosts: BTreeSet<String>,
    /// The names of the agent's variables.
    pub variables: BTreeSet<String>,
    /// The names of the variables that commands get from the project's `.env`.
    pub project_variables: Vec<String>,
    /// What the box has of the rest of the user's set-up, and what it lacks.
    pub inventory: Inventory,
}

/// Works out what a live run with `options` would get, and changes none of the user's files.
pub fn preview(machine: &Machine, options: &LiveOptions) -> Result<Preview, Error> {
    let prompts = if options.backend.is_some() {
        PermissionPrompts::Skipped
    } else {
        PermissionPrompts::Kept
    };
    let Resolved { mut launch, setup, shell, mut host_network } =
        resolve(machine, options, &placement::in_box(prompts), UserFiles::ReadOnly)?;
    let secrets = SecretPlan::apply(machine, options, &mut launch, &mut host_network, &setup.keys);
    secrets.give_tool_variables(&mut launch);
    let inventory = full_inventory(
        machine,
        &secrets.guarding_caches(options),
        &mut launch,
        &setup,
        shell.as_ref(),
    );
    let program = launch.program.path.to_string_lossy();
    let args = launch.program.args.iter().map(OsText::lossy);
    let hosts = named_hosts(options.agent, &options.access, &setup);
    let dot_env = ProjectEnv::read(&launch, &options.project, &Silent);
    let roots = launch.folders.writable_paths();
    let protection = match options.backend {
        Some(_) => Protection::of_run(machine, &roots, &setup, shell.as_ref()).enforceable()?,
        None => Protection::default(),
    };
    Ok(Preview {
        inventory,
        protected: protection.describe_read_only(&options.project),
        held_back: protection.describe_held_back(&options.project),
        watched: protection.after_run(machine, &roots, &options.watch).watched,
        command: [program].into_iter().chain(args).map(Into::into).collect(),
        writable: launch.folders.writable_paths().into_iter().map(Into::into).collect(),
        read_only: read_only_paths(machine, &launch),
        copied: setup
            .files
            .into_iter()
            .map(|file| file.origin)
            .filter(|path| path.is_file())
            .collect(),
        secrets: secrets.report(),
        named_hosts: hosts.iter().chain(&secrets.reachable).map(HostRule::to_string).collect(),
        project_variables: dot_env.variables.into_iter().map(|(name, _)| name).collect(),
        variables: launch.env.agent.into_keys().collect(),
    })
}

fn read_only_paths(machine: &Machine, launch: &Launch) -> BTreeSet<PathBuf> {
    let mut mounts = Tools::of(machine, launch).mounts;
    if launch.image.is_none() {
        let system = runpen_sandbox::system_mounts().into_iter();
        mounts.extend(system.filter(|mount| !mount.at.starts_with("/etc")));
        mounts.extend(runpen_sandbox::hardware_mounts());
    }
    let mounted = mounts.into_iter().filter_map(|mount| match mount.source {
        MountSource::ReadOnly(path) => Some(path),
        _ => None,
    });
    let added = launch
        .folders
        .roots
        .iter()
        .filter(|root| root.kind == RootKind::ReadOnly)
        .map(|root| &root.path);
    let named_by_agent = launch.folders.read_only_mounts.iter().map(|(from, _)| from);
    mounted
        .chain(managed_folders())
        .chain(added.chain(named_by_agent).map(|path| path.path().to_owned()))
        .collect()
}
