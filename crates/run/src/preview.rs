//! What a run would be able to read, write and reach, worked out without starting it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use runpen_proxy::HostRule;
use runpen_sandbox::Source;
use runpen_store::RootKind;

use crate::dot_env::ProjectEnv;
use crate::launch::{self, Resolved};
use crate::{Error, Machine, Plan, environment, layout};

pub struct Preview {
    pub command: Vec<String>,
    pub writable: Vec<PathBuf>,
    pub read_only: BTreeSet<PathBuf>,
    /// The user's files that the box gets a copy of.
    pub copied: BTreeSet<PathBuf>,
    /// Those that it may reach whatever their address.
    pub named_hosts: BTreeSet<String>,
    pub variables: BTreeSet<String>,
    pub project_variables: Vec<String>,
}

pub fn preview(machine: &Machine, plan: &Plan) -> Result<Preview, Error> {
    let Resolved { launch, setup, .. } =
        launch::resolve(machine, plan, &environment::in_box(!plan.switches.no_box))?;
    let system =
        if plan.container.is_some() { Vec::new() } else { runpen_sandbox::system_mounts() };
    let mounted =
        system.into_iter().chain(layout::tools(&launch).0).filter_map(|it| match it.source {
            Source::ReadOnly(from) => Some(from),
            _ => None,
        });
    let added = launch.roots.iter().filter(|it| it.kind == RootKind::ReadOnly).map(|it| &it.path);
    let lent = added.chain(launch.lent.iter().map(|(from, _)| from)).map(|it| it.path().to_owned());
    Ok(Preview {
        command: [&launch.program]
            .into_iter()
            .chain(&launch.full_args)
            .map(|it| it.lossy().into_owned())
            .collect(),
        writable: layout::writable_roots(&launch).into_iter().map(Into::into).collect(),
        read_only: mounted.chain(lent).collect(),
        copied: setup.files.iter().map(|it| it.origin.clone()).filter(|it| it.is_file()).collect(),
        named_hosts: crate::credentials::named_hosts(plan, &setup)
            .iter()
            .map(HostRule::to_string)
            .collect(),
        project_variables: ProjectEnv::read(&launch, &plan.project)
            .variables
            .into_iter()
            .map(|(name, _)| name)
            .collect(),
        variables: launch.env.into_keys().collect(),
    })
}
