//! `runpen list`: the project's runs, as a table.

use std::path::Path;

use runpen_host::{Error, Machine, counted};
use runpen_report::{json, list_runs};
use runpen_store::{Exit, Status, Summary};

use crate::args::ListArgs;
use crate::output;
use crate::output::{BOLD, local_time, one_line};

pub fn list(machine: &Machine, project: &Path, args: &ListArgs) -> Result<Exit, Error> {
    let list = list_runs(machine, if args.all { None } else { Some(project) })?;
    if args.json {
        output::print_json(&json::run_list(&list))?;
    } else if !list.runs.is_empty() {
        output::print(&table(&list.runs, args))?;
    } else if list.in_other_projects > 0 {
        output::note(&format!(
            "no runs in this project; `runpen list --all` shows {} in others",
            counted(list.in_other_projects, "run")
        ));
    } else {
        output::note("no runs yet; record one with `runpen claude`, or try `runpen demo`");
    }
    Ok(Exit::SUCCESS)
}

fn table(runs: &[(Summary, Status)], args: &ListArgs) -> String {
    let heading = row(["RUN", "STARTED", "AGENT", "STATUS", "STEPS", "TASK"]);
    let mut text = format!("{BOLD}{heading}{BOLD:#}\n");
    for (summary, status) in runs {
        let status = match (status, summary.exit) {
            (Status::Finished, Some(exit)) => exit.to_string(),
            (Status::Running, _) => "running".into(),
            _ => "interrupted".into(),
        };
        text += &row([
            &summary.id,
            &local_time(summary.started_us),
            &summary.agent,
            &status,
            &summary.steps.to_string(),
            &task(summary, args),
        ]);
        text.push('\n');
    }
    text
}

fn row([id, started, agent, status, steps, task]: [&str; 6]) -> String {
    format!("{id:10}  {started:16}  {agent:8}  {status:11}  {steps:>5}  {task}")
}

/// The run's title, after where the run came from.
fn task(summary: &Summary, args: &ListArgs) -> String {
    let mut task = one_line(&summary.title, 60);
    if let Some(parent) = &summary.parent {
        task = format!("fork of {parent}: {task}");
    }
    if summary.is_imported {
        task = format!("imported: {task}");
    }
    if args.all {
        task = format!("{}: {task}", one_line(&summary.project.lossy(), 60));
    }
    task
}
