//! The provider keys that a recorded run's agent would have today.

use std::ffi::OsString;
use std::path::Path;

use runpen_agents::Host;
use runpen_secrets::Masker;
use runpen_timeline::Timeline;

use crate::{Machine, environment, layout};

/// A checkpoint has a placeholder for each that a file held.
pub fn keys_today(machine: &Machine, run: &Timeline) -> Masker {
    let (launch, mut env) = (&run.launch, machine.env.clone());
    let global = machine.global_dot_env().and_then(|it| std::fs::read(it).ok());
    env.extend(
        runpen_files::parse_dotenv(&global.unwrap_or_default())
            .variables
            .into_iter()
            .map(|(name, it)| (name, it.into())),
    );
    let project = run.run.summary.project.path();
    let host = Host {
        env: &env,
        home: &machine.settings_home,
        box_home: &machine.home,
        cwd: if launch.imported.is_some() { project } else { launch.cwd.path() },
        project,
        repository: project,
        writable: &layout::writable_roots(launch),
        program: Path::new(""),
        version_in_image: Some(""),
        own_logins: &machine.state.join("logins"),
        login_shell: None,
        find: &|_| None,
        place: &environment::in_box(false),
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
