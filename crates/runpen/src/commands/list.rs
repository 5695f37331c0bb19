//! `runpen list`

use std::path::Path;

use runpen_run::{Error, Machine};
use runpen_store::{Exit, Status, Store};

use super::SUCCESS;
use crate::args::List;
use crate::output::{self, BOLD, counted, local_time, one_line};
use crate::report::json;

pub fn list(machine: &Machine, project: &Path, args: &List) -> Result<Exit, Error> {
    let (runs, elsewhere): (Vec<_>, Vec<_>) = Store::open(&machine.store)?
        .runs()?
        .into_iter()
        .partition(|(summary, _)| args.all || summary.project.path() == project);
    if args.json {
        output::print_json(
            &runs.iter().map(|(summary, status)| json::summary(summary, *status)).collect(),
        )?;
        return Ok(SUCCESS);
    }
    if runs.is_empty() {
        output::note(&match elsewhere.len() {
            0 => "no runs yet; record one with `runpen claude`, or try `runpen demo`".into(),
            count => format!(
                "no runs in this project; `runpen list --all` shows {} in others",
                counted(count, "run")
            ),
        });
        return Ok(SUCCESS);
    }
    let row = |cells: [&str; 6]| {
        let [id, started, agent, status, steps, title] = cells;
        format!("{id:10}  {started:16}  {agent:8}  {status:11}  {steps:>5}  {title}")
    };
    let mut text =
        format!("{BOLD}{}{BOLD:#}\n", row(["RUN", "STARTED", "AGENT", "STATUS", "STEPS", "TASK"]));
    for (summary, status) in &runs {
        let status = match (status, summary.exit) {
            (Status::Finished, Some(exit)) => exit.to_string(),
            (Status::Running, _) => "running".into(),
            _ => "interrupted".into(),
        };
        let mut title = one_line(&summary.title, 60);
        if let Some(parent) = &summary.parent {
            title = format!("fork of {parent}: {title}");
        }
        if summary.is_imported {
            title = format!("imported: {title}");
        }
        if args.all {
            title = format!("{}: {title}", one_line(&summary.project.lossy(), 60));
        }
        text += &row([
            &summary.id,
            &local_time(summary.started_us),
            &summary.agent,
            &status,
            &summary.steps.to_string(),
            &title,
        ]);
        text.push('\n');
    }
    output::print(&text)?;
    Ok(SUCCESS)
}
