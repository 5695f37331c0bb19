//! `runpen AGENT` and `runpen exec`, with the closing summary.

use runpen_run::{Error, Machine, Plan, Recorded, Voice};

use crate::output::{self, BOLD, DIM, YELLOW};
use crate::report::{allowing, gap_lines, totals};
use crate::runs;

pub fn run(machine: &Machine, plan: &Plan) -> Result<Recorded, Error> {
    let recorded =
        runpen_run::record(machine, plan, &Voice { note: &output::note, warn: &output::warning })?;
    close(machine, &recorded);
    Ok(recorded)
}

pub fn close(machine: &Machine, recorded: &Recorded) {
    // The agent's status must get through, whatever became of the record.
    if let Some(Err(error)) = recorded.id.as_ref().map(|id| summarise(machine, id)) {
        output::warning(&error.message);
    }
    recorded.notices.iter().for_each(|notice| output::warning(notice));
    recorded.id.iter().for_each(|id| super::gc::keep_to_quota(machine, id));
}

fn summarise(machine: &Machine, id: &str) -> Result<(), Error> {
    let timeline = runs::open(machine, id)?;
    let gaps = timeline.gaps();
    let coverage =
        if gaps.is_empty() { "complete".into() } else { format!("{YELLOW}incomplete{YELLOW:#}") };
    let changes = timeline.changes()?;
    let undo = match timeline.launch.parent {
        Some(_) if timeline.launch.imported.is_some() => format!(", `runpen diff {id}`"),
        Some(_) => format!(", `runpen apply {id}`"),
        None if changes.iter().any(|it| !it.is_outside) => ", `runpen undo`".into(),
        None => String::new(),
    };
    let replay = if timeline.agent.name() == runpen_agents::ATTACHED.name() {
        format!(", or `runpen attach --replay {id}`")
    } else {
        format!(", or `runpen replay {id}`")
    };
    output::tell(&format!(
        "{DIM}runpen:{DIM:#} recorded {BOLD}{id}{BOLD:#}: {}\n{DIM}runpen:{DIM:#} coverage {coverage}; next: `runpen show {id}`{undo}{replay}\n{}",
        totals(&timeline, &changes),
        gap_lines(&gaps),
    ));
    if let Some(options) = allowing(&timeline) {
        output::note(&format!("some hosts were refused; to allow them: `{options}`"));
    }
    Ok(())
}
