//! Starts a run that came from elsewhere with this machine's programs.
//!
//! Invariant: nothing that its launch names decides what of the host is in the box.

use runpen_files::find_program;
use runpen_sandbox::{Mount, Toolchains};
use runpen_store::Launch;

use crate::{Error, Machine, launch, layout};

pub fn adopt(machine: &Machine, launch: &mut Launch) -> Result<(), Error> {
    let program = launch.program.path();
    if !layout::brings_program(launch) {
        let agent = runpen_agents::by_name(&launch.agent).unwrap_or(runpen_agents::EXEC);
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let find = |name: &str| find_program(name, machine.search_path());
        let found =
            find(&name).or_else(|| agent.install_command().and_then(|_| find(agent.name())));
        let missing = || {
            Error::new(format!("the run needs `{name}`, which is not on your PATH"))
                .hint(agent.install_command().unwrap_or("install it"))
        };
        launch.program = found.ok_or_else(missing)?.into();
    }
    let own = launch::real_shells(machine);
    launch.shells = launch
        .shells
        .keys()
        .filter_map(|name| Some((name.clone(), own.get(name)?.clone())))
        .collect();
    if let Some(path) = launch.env.get_mut("PATH") {
        path.0.extend([":".as_ref(), machine.search_path()]);
    }
    launch.env.extend(tool_variables(machine));
    Ok(())
}

fn tool_variables(machine: &Machine) -> impl Iterator<Item = (String, runpen_files::OsText)> {
    let given = Toolchains::variables()
        .filter_map(|name| Some((name.to_owned(), machine.env.get(name)?.into())));
    Toolchains::usual_folders(&machine.home).map(|(name, it)| (name.into(), it.into())).chain(given)
}

/// Those that any run of this user's gets. `launch` has been adopted.
pub fn tools(machine: &Machine, launch: &Launch) -> Vec<Mount> {
    let own = Launch {
        home: (&machine.home).into(),
        env: tool_variables(machine)
            .chain([("PATH".into(), machine.search_path().into())])
            .collect(),
        roots: launch.roots.clone(),
        program: launch.program.clone(),
        shells: launch.shells.clone(),
        ..Launch::default()
    };
    layout::tools(&own).0
}
