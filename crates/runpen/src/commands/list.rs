//! `runpen list`: the project's branches and runs, as tables.

use std::path::Path;

use runpen_branch::Branch;
use runpen_config::CurrentPrices;
use runpen_cost::Cost;
use runpen_host::{Error, Machine, counted};
use runpen_report::{json, list_runs};
use runpen_store::{Exit, Status, Summary};
use runpen_undo::branch::BranchState;

use super::undo::reading_context;
use crate::args::ListArgs;
use crate::output;
use crate::output::{BOLD, local_time, one_line};

pub fn list(machine: &Machine, project: &Path, args: &ListArgs) -> Result<Exit, Error> {
    let mut list = list_runs(machine, if args.all { None } else { Some(project) })?;
    let mut prices = CurrentPrices::new(machine, &output::Stderr);
    for (summary, _) in &mut list.runs {
        prices.update(summary);
    }
    let mut branches = Branch::all(&machine.state);
    branches.retain(|branch| {
        args.all
            || branch.project() == project
            || list.runs.iter().any(|(run, _)| branch.has_run(run))
    });
    let context = reading_context(machine);
    // A branch whose files cannot be compared is still listed.
    let with_state = |branch| (branch, runpen_undo::branch::state(&context, branch).ok());
    let branches: Vec<_> = branches.iter().map(with_state).collect();
    if args.json {
        let mut runs = json::run_list(&list);
        for (index, (run, _)) in list.runs.iter().enumerate() {
            if let Some((_, state)) = branches.iter().find(|(branch, _)| branch.has_run(run)) {
                runs[index]["branch_state"] = serde_json::json!(state);
            }
        }
        output::print_json(&runs)?;
    } else if !list.runs.is_empty() {
        output::print(&branch_table(&branches, &list.runs))?;
        output::print(&table(&list.runs, project, args))?;
        if let Some(legend) = Cost::legend(list.runs.iter().map(|(run, _)| Cost::of_run(run))) {
            output::note(&legend);
        }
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

/// Each branch with its state, and the task of its newest run. Empty if there is no branch.
fn branch_table(branches: &[(&Branch, Option<BranchState>)], runs: &[(Summary, Status)]) -> String {
    let Some(width) = branches.iter().map(|(branch, _)| branch.name.chars().count().max(10)).max()
    else {
        return String::new();
    };
    let mut text = format!("{BOLD}{:width$}  {:16}  TASK{BOLD:#}\n", "BRANCH", "STATE");
    for (branch, state) in branches {
        let state = match state {
            Some(BranchState::Working) => "working",
            Some(BranchState::Waiting) => "waiting for you",
            Some(BranchState::Unapplied) => "not applied",
            Some(BranchState::Applied) => "nothing to apply",
            None => "unknown",
        };
        let newest = runs.iter().find(|(run, _)| branch.has_run(run));
        let task = newest.map(|(run, _)| one_line(&run.title, 60)).unwrap_or_default();
        text += &format!("{:width$}  {state:16}  {task}\n", branch.name);
    }
    text + "\n"
}

fn table(runs: &[(Summary, Status)], project: &Path, args: &ListArgs) -> String {
    let heading = row(["RUN", "STARTED", "AGENT", "STATUS", "STEPS", "COST", "TASK"]);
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
            &Cost::of_run(summary).cell(),
            &task(summary, project, args),
        ]);
        text.push('\n');
    }
    text
}

fn row([id, started, agent, status, steps, cost, task]: [&str; 7]) -> String {
    format!("{id:10}  {started:16}  {agent:8}  {status:11}  {steps:>5}  {cost:>9}  {task}")
}

/// The run's title, after where the run came from.
fn task(summary: &Summary, project: &Path, args: &ListArgs) -> String {
    let mut task = one_line(&summary.title, 60);
    if let Some(parent) = &summary.parent {
        task = format!("fork of {parent}: {task}");
    }
    if let Some(branch) = &summary.branch {
        task = format!("on {}: {task}", one_line(branch, 60));
    }
    if summary.is_imported {
        task = format!("imported: {task}");
    }
    if args.all || summary.project.path() != project {
        task = format!("{}: {task}", one_line(&summary.project.lossy(), 60));
    }
    task
}
