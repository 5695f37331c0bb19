//! The user's programs and toolchains that a box gets, read-only.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use runpen_files::OsText;
use runpen_guest::BOX_FOLDER;
use runpen_host::Machine;
use runpen_sandbox::{Mount, Toolchains};

use crate::launch::definition::{Launch, NamedInSettings};
use crate::launch::restart::local_tool_variables;

/// What a box needs in order to run the user's tools.
#[derive(Default)]
pub struct Tools {
    pub mounts: Vec<Mount>,
    /// Files that the tools need in the box's home, each with its content.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
}

impl Tools {
    pub fn of(machine: &Machine, launch: &Launch) -> Self {
        if launch.lineage.imported.is_none() {
            return Self::find(
                launch,
                &launch.folders.home,
                &launch.env.agent,
                &launch.env.rc,
                &launch.named,
            );
        }
        // A stranger's variables could name any folder, so an import gets what any run of this user's does.
        let mut env: BTreeMap<_, _> = local_tool_variables(machine).collect();
        env.insert("PATH".into(), machine.search_path().into());
        Self::find(launch, &machine.home, &env, &BTreeMap::new(), &NamedInSettings::default())
    }

    /// Finds the tools that the agent's variables, the user's rc and the agent's settings name.
    fn find(
        launch: &Launch,
        home: &Path,
        agent_env: &BTreeMap<String, OsText>,
        rc_env: &BTreeMap<String, OsText>,
        named: &NamedInSettings,
    ) -> Self {
        let folder_named_by = |name: &str| {
            let value = agent_env.get(name).or(rc_env.get(name))?;
            value.path().is_absolute().then(|| value.path().to_owned())
        };
        let writable = launch.folders.writable_paths();
        let mut tools = Toolchains::new(home, &folder_named_by, &writable);
        if launch.image.is_some() {
            // An image has its own tools, but not the scripts that the user's settings name.
            for path in named.packages.iter().chain(&named.programs).map(OsText::path) {
                if path.starts_with(home) {
                    tools.add(path);
                }
            }
            return Self { mounts: tools.mounts(), home_files: Vec::new() };
        }
        for search_path in [agent_env, rc_env].iter().filter_map(|env| env.get("PATH")) {
            tools.add_search_path(&search_path.0);
        }
        for name in rc_env.keys() {
            tools.add_manager_named(name);
        }
        for package in &named.packages {
            tools.add(package.path());
        }
        let shells = launch.shims.shells.values().map(OsText::path);
        for program in
            shells.chain([&*launch.program.path]).chain(named.programs.iter().map(OsText::path))
        {
            if !program.starts_with(BOX_FOLDER) {
                tools.add_program(program);
            }
        }
        Self { mounts: tools.mounts(), home_files: tools.home_files }
    }
}
