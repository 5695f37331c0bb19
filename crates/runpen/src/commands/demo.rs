//! `runpen demo`: the whole path, in a scratch project, with a scripted model.

use std::path::Path;

use runpen_agents::NAMED;
use runpen_files::Dir;
use runpen_run::{Error, Machine};
use runpen_scripted::{Action, Turn};
use runpen_store::Exit;

use super::{SUCCESS, replay, run};
use crate::args::Replay;
use crate::output::{self, BOLD};
use crate::rehearsal::{Rehearsal, built_in_agent};
use crate::report::story;
use crate::{program, runs};

const PROMPT: &str = "The test fails. Please fix it.";
const BUG: &str = "  echo $((price + count))";
const FIX: &str = "  echo $((price * count))";
const TEST: &str = r#". ./cart.sh
got=$(total 4 3)
if [ "$got" = 12 ]; then echo "ok: 3 at 4 each is 12"; else echo "FAILED: 3 at 4 each is not $got"; exit 1; fi
"#;

pub fn demo(machine: &Machine) -> Result<Exit, Error> {
    let mut rehearsal = Rehearsal::new(machine, |project| script(&project.join("cart.sh")))?;
    let dir = Dir::open(&rehearsal.project)?;
    dir.write(
        "cart.sh",
        format!("total() {{\n  price=$1 count=$2\n{BUG}\n}}\n").as_bytes(),
        0o644,
    )?;
    dir.write("test.sh", TEST.as_bytes(), 0o644)?;

    let installed =
        NAMED.into_iter().find_map(|agent| Some((agent, program::installed(machine, agent)?)));
    let who = match &installed {
        Some((agent, _)) => {
            format!("The agent is your real `{}`, without your settings or login.", agent.name())
        }
        None => "No agent is installed, so a small built-in one stands in.".into(),
    };
    output::print(&format!(
        "The model in this demo is scripted: it needs no key and no network.\n{who}\n"
    ))?;
    let plan = rehearsal.plan(installed.unwrap_or_else(built_in_agent), PROMPT);

    heading("1. Record: the agent fixes a bug, in a box")?;
    let recorded = run::run(&rehearsal.machine, &plan)?;
    rehearsal.end_the_model();
    let (machine, id) = (&rehearsal.machine, recorded.id.clone().unwrap_or_default());
    if recorded.exit != SUCCESS {
        return Err(Error::new(format!(
            "the agent ended with {}: {}",
            recorded.exit,
            rehearsal.last_words()
        ))
        .hint("runpen doctor"));
    }
    let timeline = runs::open(machine, &id)?;
    heading(&format!("2. runpen show {id}"))?;
    output::print(&story::tell(&timeline, &timeline.changes()?, false)?)?;
    heading(&format!("3. runpen replay {id}, now that the scripted model is gone"))?;
    let exit = replay::replay(machine, timeline, &Replay { run: id, ..Replay::default() })?;
    output::print("\nNow try it on your own work: `runpen`, in a project.\n")?;
    Ok(exit)
}

/// The built-in agent's `main`.
pub fn be_the_agent() -> Result<Exit, Error> {
    let prompt = std::env::args_os().nth(1).unwrap_or_default();
    output::print(&(runpen_scripted::run_agent(&prompt.to_string_lossy())? + "\n"))?;
    Ok(SUCCESS)
}

fn heading(text: &str) -> Result<(), Error> {
    output::print(&format!("\n{BOLD}== {text}{BOLD:#}\n"))
}

fn script(file: &Path) -> Vec<Turn> {
    let test = || Action::Shell("sh test.sh".into());
    let edit = Action::Edit { path: file.to_owned(), old: BUG.into(), new: FIX.into() };
    vec![
        Turn::say("I'll run the test first.").and(test()),
        Turn::say("The total is wrong. Let me read the code.").and(Action::Read(file.to_owned())),
        Turn::say("It adds where it should multiply.").and(edit),
        Turn::say("Once more.").and(test()),
        Turn::say("Fixed: `total` now multiplies the price by the count."),
    ]
}
