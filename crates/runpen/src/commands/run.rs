//! `runpen AGENT` and `runpen exec`, with the closing summary.

use std::path::{Path, PathBuf};

use runpen_run::{Error, Machine, Plan, Recorded, Voice};
use runpen_store::Exit;
use runpen_timeline::Timeline;

use crate::args::{RunOptions, Start};
use crate::output::{self, BOLD, DIM, YELLOW};
use crate::report::{allowing, gap_lines, totals};
use crate::{plan, report, runs};

pub fn start(
    machine: &Machine,
    cwd: &Path,
    project: PathBuf,
    options: RunOptions,
    start: Start,
) -> Result<Exit, Error> {
    let (is_dry, is_verbose) = (options.dry_run, options.verbose);
    let plan = plan::resolve(machine, cwd, project, options, start);
    let preview = |plan: &Plan| {
        runpen_run::preview(machine, plan).map(|it| report::preview::tell(machine, plan, &it))
    };
    if is_dry {
        return output::print(&preview(&plan?)?).map(|()| super::SUCCESS);
    }
    // The arguments may hold a prompt.
    let bare = plan
        .as_ref()
        .ok()
        .filter(|_| is_verbose)
        .and_then(|it| preview(&Plan { args: Vec::new(), ..it.clone() }).ok());
    let outcome = plan.and_then(|plan| run(machine, &plan));
    match is_verbose.then(|| report::log::write(machine, &bare.unwrap_or_default(), &outcome)) {
        Some(Ok(file)) => {
            output::note(&format!("the log for a bug report is `{}`", file.display()))
        }
        Some(Err(error)) => output::warning(&format!("cannot write the log: {}", error.message)),
        None => {}
    }
    outcome.map(|recorded| recorded.exit)
}

pub fn run(machine: &Machine, plan: &Plan) -> Result<Recorded, Error> {
    let recorded =
        runpen_run::record(machine, plan, &Voice { note: &output::note, warn: &output::warning })?;
    close(machine, &recorded);
    // Not after a fork, whose siblings the user has yet to look at.
    recorded.id.iter().for_each(|id| super::gc::keep_to_quota(machine, id));
    Ok(recorded)
}

pub fn close(machine: &Machine, recorded: &Recorded) {
    // The agent's status must get through, whatever became of the record.
    let told = match (&recorded.timeline, &recorded.id) {
        (Some(timeline), _) => summarise(timeline),
        (None, Some(id)) => runs::open(machine, id).and_then(|it| summarise(&it)),
        (None, None) => Ok(()),
    };
    if let Err(error) = told {
        output::warning(&error.message);
    }
    recorded.notices.iter().for_each(|notice| output::warning(notice));
}

fn summarise(timeline: &Timeline) -> Result<(), Error> {
    let (id, gaps) = (&timeline.run.summary.id, timeline.gaps());
    let coverage =
        if gaps.is_empty() { "complete".into() } else { format!("{YELLOW}incomplete{YELLOW:#}") };
    let changes = timeline.changes()?;
    let undo = match timeline.launch.parent {
        Some(_) if timeline.launch.imported.is_some() => format!(", `runpen diff {id}`"),
        Some(_) if timeline.steps() == 0 => String::new(),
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
        totals(timeline, &changes),
        gap_lines(&gaps),
    ));
    if let Some(options) = allowing(timeline) {
        output::note(&format!("some hosts were refused; to allow them: `{options}`"));
    }
    Ok(())
}
