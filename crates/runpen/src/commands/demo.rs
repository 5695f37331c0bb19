//! `runpen demo`: the whole path, in a scratch project, with a scripted model.

use runpen_config::LiveConfig;
use runpen_doctor::Demo;
use runpen_host::{Error, Machine};
use runpen_store::Exit;
use runpen_timeline::runs;

use super::{replay, run};
use crate::args::ReplayArgs;
use crate::output;
use crate::output::BOLD;
use crate::report::story;

pub fn demo(machine: &Machine) -> Result<Exit, Error> {
    let mut demo = Demo::new(machine)?;
    let about_agent = if demo.agent().is_known() {
        format!("The agent is your real `{}`, without your settings or login.", demo.agent().name())
    } else {
        "No agent is installed, so a small built-in one stands in.".into()
    };
    output::print(&format!(
        "The model in this demo is scripted: it needs no key and no network.\n{about_agent}\n"
    ))?;

    heading("1. Record: the agent fixes a bug, in a box")?;
    let finished = run::record(
        demo.machine(),
        &LiveConfig { options: demo.options()?, quota: runpen_config::Quota::default() },
    )?;
    demo.finish(finished.exit)?;
    let id = finished.id.unwrap_or_default();
    let timeline = runs::open(demo.machine(), &id)?;

    heading(&format!("2. runpen show {id}"))?;
    output::print(&story::render(&timeline, &timeline.history()?, story::Detail::Short)?)?;

    heading(&format!("3. runpen replay {id}, now that the scripted model is gone"))?;
    let exit =
        replay::replay(demo.machine(), timeline, &ReplayArgs { run: id, ..ReplayArgs::default() })?;
    output::print("\nNow try it on your own work: `runpen`, in a project.\n")?;
    Ok(exit)
}

/// The built-in agent's `main`.
pub fn run_built_in_agent() -> Result<Exit, Error> {
    let prompt = std::env::args_os().nth(1).unwrap_or_default();
    output::print(&(runpen_scripted::run_agent(&prompt.to_string_lossy())? + "\n"))?;
    Ok(Exit::SUCCESS)
}

fn heading(text: &str) -> Result<(), Error> {
    output::print(&format!("\n{BOLD}== {text}{BOLD:#}\n"))
}
