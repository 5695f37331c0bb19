//! Works out what a live box has of the user's machine besides its tools and the agent's settings.
//!
//! The result is the launch's [`HostSetup`], from which `mounts` builds the box, so a replay has the same.

mod approvals;
pub mod direnv;
mod git;
pub mod inventory;
pub mod listing;
mod own_names;

use std::path::{Path, PathBuf};

use runpen_agents::AgentKind;
use runpen_files::OsText;
use runpen_host::Machine;
use runpen_store::HostSetup;

use self::inventory::Inventory;
use crate::home::dotfiles::HomeFiles;
use crate::launch::definition::Launch;
use crate::launch::options::LiveOptions;
use crate::launch::vouching::Vouching;
use crate::mounts::{host_caches, lasting_caches};

/// Fills in `launch`, and returns the files for the box's home, with what to tell the user.
/// `hook_folders` are the ones that the user's own git settings name.
pub fn add_host_setup(
    machine: &Machine,
    options: &LiveOptions,
    hook_folders: &[PathBuf],
    launch: &mut Launch,
) -> (HomeFiles, Inventory) {
    let mut inventory = Inventory::default();
    let vouching = Vouching::new(machine, options);
    let loaded = direnv::loaded_variables(machine, options);
    // A project's `.envrc` must not decide which of the host's folders count as caches.
    let variable =
        |name: &str| machine.env.get(name).filter(|_| !loaded.contains_key(name)).cloned();
    let caches = host_caches::choice::choose(machine, options, &variable, launch, &mut inventory);
    let own_addresses = own_names::own_addresses();
    let is_for_model = options.backend.is_some() && options.agent.kind() != AgentKind::UserShell;
    let as_texts = |paths: &[PathBuf]| paths.iter().map(OsText::from).collect();
    launch.host_setup = Some(HostSetup {
        own_names: own_names::own_names(&own_addresses),
        own_addresses,
        caches,
        kept_in_cache: lasting_caches::kept_in_cache(&machine.state, launch),
        hook_files: git::add_hooks(
            machine,
            options,
            hook_folders,
            &vouching,
            launch,
            &mut inventory,
        ),
        devices: as_texts(&options.host.devices),
        writable_files: as_texts(&options.host.writable_files),
        direnv_variables: direnv::variables_for_box(loaded, launch, &mut inventory),
        tells_model: options.host.tells_model && is_for_model,
    });
    git::add_borrowed_objects(machine, options, &vouching, launch, &mut inventory);
    add_device_variables(machine, &options.host.devices, launch);
    let files = approvals::home_files(machine, launch, &vouching, &mut inventory);
    (files, inventory)
}

/// Variables such as `CUDA_VISIBLE_DEVICES` say which of the devices the user's programs are to use.
fn add_device_variables(machine: &Machine, devices: &[impl AsRef<Path>], launch: &mut Launch) {
    for (name, value) in machine.env.iter().filter(|_| !devices.is_empty()) {
        if name.ends_with("_VISIBLE_DEVICES") {
            launch.env.agent.entry(name.clone()).or_insert(value.into());
        }
    }
}
