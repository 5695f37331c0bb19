//! The project, the script and the agent of `runpen demo`.

use std::path::Path;
use std::sync::Arc;

use runpen_agents::{Agent, KNOWN};
use runpen_files::Dir;
use runpen_host::{Error, ErrorKind, Machine};
use runpen_run::LiveOptions;
use runpen_sandbox::Bubblewrap;
use runpen_scripted::{Action, Turn};
use runpen_store::Exit;

use crate::installed_agent::InstalledAgent;
use crate::rehearsal::Rehearsal;

const PROMPT: &str = "The test fails. Please fix it.";
const BUG: &str = "  echo $((price + count))";
const FIX: &str = "  echo $((price * count))";
const TEST: &str = r#". ./cart.sh
got=$(total 4 3)
if [ "$got" = 12 ]; then echo "ok: 3 at 4 each is 12"; else echo "FAILED: 3 at 4 each is not $got"; exit 1; fi
"#;

/// A scratch project with a bug, and a scripted model that has an agent fix it.
pub struct Demo {
    rehearsal: Rehearsal,
    /// The first installed agent, else the built-in one.
    installed: InstalledAgent,
}

impl Demo {
    pub fn new(machine: &Machine) -> Result<Self, Error> {
        let rehearsal = Rehearsal::new(machine, |project| script(&project.join("cart.sh")))?;
        let dir = Dir::open(&rehearsal.project)?;
        dir.write(
            "cart.sh",
            format!("total() {{\n  price=$1 count=$2\n{BUG}\n}}\n").as_bytes(),
            0o644,
        )?;
        dir.write("test.sh", TEST.as_bytes(), 0o644)?;
        let installed = KNOWN.into_iter().find_map(|agent| InstalledAgent::find(machine, agent));
        Ok(Self { rehearsal, installed: installed.unwrap_or_else(InstalledAgent::built_in) })
    }

    pub fn agent(&self) -> &'static dyn Agent {
        self.installed.agent
    }

    /// The user's store and tools, but none of their keys or settings.
    pub fn machine(&self) -> &Machine {
        &self.rehearsal.machine
    }

    /// The run that fixes the bug, in bubblewrap.
    pub fn options(&self) -> Result<LiveOptions, Error> {
        let bubblewrap = Bubblewrap::find(self.machine(), &[&self.rehearsal.project])?;
        Ok(self.rehearsal.options(&self.installed, PROMPT, Some(Arc::new(bubblewrap))))
    }

    /// Stops the scripted model once the agent has ended with `exit`, and fails if the agent did.
    pub fn finish(&mut self, exit: Exit) -> Result<(), Error> {
        self.rehearsal.stop_model();
        if exit == Exit::SUCCESS {
            return Ok(());
        }
        let message = format!("the agent ended with {exit}: {}", self.rehearsal.output_tail());
        Err(Error::new(ErrorKind::Agent, message).hint("runpen doctor"))
    }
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
