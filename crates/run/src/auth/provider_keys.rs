//! The provider keys that a recorded run's agent would have today.

use std::path::Path;

use runpen_agents::SetupContext;
use runpen_host::Machine;
use runpen_secrets::Masker;
use runpen_timeline::Timeline;

use crate::launch::placement;
use crate::launch::placement::PermissionPrompts;

/// A masker for the keys that the agent of `run` would have today. Where a file held one of them, a
/// checkpoint has its placeholder.
pub fn current_provider_keys(machine: &Machine, run: &Timeline) -> Masker {
    let launch = &run.launch;
    let dot_env = machine.global_dot_env().and_then(|path| std::fs::read(path).ok());
    let mut env = machine.env.clone();
    for (name, value) in runpen_files::parse_dotenv(&dot_env.unwrap_or_default()).variables {
        env.insert(name, value.into());
    }
    let project = run.project();
    let context = SetupContext {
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
    // An imported run's arguments are a stranger's.
    let args = match launch.imported {
        Some(_) => Vec::new(),
        None => launch.args.iter().map(|arg| arg.0.clone()).collect(),
    };
    let masker = Masker::default();
    for key in &run.agent.set_up(&context, &args).keys {
        masker.add(&key.real, &key.placeholder);
    }
    masker
}
