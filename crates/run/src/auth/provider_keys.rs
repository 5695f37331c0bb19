//! The provider keys that a recorded run's agent would have today.

use std::ffi::OsString;
use std::path::Path;

use runpen_agents::SetupContext;
use runpen_host::Machine;
use runpen_secrets::Masker;
use runpen_timeline::Timeline;

use crate::launch::placement;
use crate::launch::placement::PermissionPrompts;

/// A checkpoint has a placeholder for each that a file held.
pub fn current_provider_keys(machine: &Machine, run: &Timeline) -> Masker {
    let (launch, mut env) = (&run.launch, machine.env.clone());
    let global = machine.global_dot_env().and_then(|it| std::fs::read(it).ok());
    env.extend(
        runpen_files::parse_dotenv(&global.unwrap_or_default())
            .variables
            .into_iter()
            .map(|(name, it)| (name, it.into())),
    );
    let project = run.project();
    let host = SetupContext {
        env: &env,
        home: &machine.settings_home,
        box_home: &machine.home,
        cwd: if launch.imported.is_some() { project } else { launch.cwd.path() },
        project,
        repository: project,
        writable: &launch.covered_roots().map(|root| root.path.path()).collect::<Vec<_>>(),
        program: Path::new(""),
        version_in_image: Some(""),
        box_logins: &machine.state.join("logins"),
        login_shell: None,
        find_program: &|_| None,
        placement: &placement::in_box(PermissionPrompts::Kept),
    };
    let (args, keys): (Vec<OsString>, _) = (
        launch.args.iter().filter(|_| launch.imported.is_none()).map(|it| it.0.clone()).collect(),
        Masker::default(),
    );
    run.agent
        .set_up(&host, &args)
        .keys
        .iter()
        .for_each(|key| keys.add(&key.real, &key.placeholder));
    keys
}
