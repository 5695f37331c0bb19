//! `runpen list`: the project's branches and runs, as tables.

use std::num::NonZero;
use std::path::Path;

use runpen_branch::Branch;
use runpen_config::CurrentPrices;
use runpen_cost::Cost;
use runpen_host::{Error, Machine, counted};
use runpen_report::{RunFacts, facts_of_runs, json, list_runs};
use runpen_store::{Exit, Status, Summary};
use runpen_undo::Fate;
use runpen_undo::branch::BranchState;

use super::undo::reading_context;
use crate::args::ListArgs;
use crate::output::{BOLD, Stderr, duration, local_time, one_line};
use crate::report::run_title;
use crate::report::table::Align::{Left, Right};
use crate::report::table::{self, Column};
use crate::{output, pager};

/// All that is shown of one run.
struct Row<'a> {
    summary: &'a Summary,
    status: Status,
    facts: RunFacts,
    fate: Option<Fate>,
}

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
    let branch_table = branch_table(&branches, &list.runs);
    let count_of_all = list.runs.len();
    list.runs.retain(|(run, _)| args.since_us.is_none_or(|since_us| run.started_us >= since_us));
    list.runs.truncate(args.limit.map_or(usize::MAX, NonZero::get));
    let facts = facts_of_runs(machine, &list.runs, &Stderr);
    let fates = runpen_undo::fates(machine, list.runs.iter().map(|(run, _)| run))?;
    let rows = list.runs.iter().zip(facts).map(|((summary, status), facts)| Row {
        summary,
        status: *status,
        facts,
        fate: fates.get(&summary.id).copied(),
    });
    let rows: Vec<_> = rows.collect();
    if args.json {
        let mut runs = json::run_list(&list);
        for (index, Row { summary: run, facts, fate, .. }) in rows.iter().enumerate() {
            runs[index]["files"] = serde_json::json!(facts.files);
            runs[index]["passed"] = serde_json::json!(facts.passed);
            runs[index]["cut_off"] = facts.is_cut_off.into();
            runs[index]["undone"] = matches!(fate, Some(Fate::Undone | Fate::PartlyUndone)).into();
            runs[index]["partly_undone"] = (*fate == Some(Fate::PartlyUndone)).into();
            runs[index]["applied"] = (*fate == Some(Fate::Applied)).into();
            if let Some((_, state)) = branches.iter().find(|(branch, _)| branch.has_run(run)) {
                runs[index]["branch_state"] = serde_json::json!(state);
            }
        }
        output::print_json(&runs)?;
    } else if !list.runs.is_empty() {
        let own_project = (!args.all).then_some(project);
        pager::print(machine, project, &(branch_table + &run_table(&rows, own_project)))?;
        if let Some(legend) = Cost::legend(list.runs.iter().map(|(run, _)| Cost::of_run(run))) {
            output::note(&legend);
        }
    } else if count_of_all > 0 {
        output::note(&format!(
            "no run is that recent; `runpen list` shows {}",
            counted(count_of_all, "run")
        ));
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

fn run_table(rows: &[Row<'_>], own_project: Option<&Path>) -> String {
    let column = |heading, align, cell: &dyn Fn(&Row<'_>) -> String| Column {
        heading,
        align,
        cells: rows.iter().map(cell).collect(),
    };
    let columns = vec![
        column("RUN", Left, &|row| row.summary.id.clone()),
        column("STARTED", Left, &|row| local_time(row.summary.started_us)),
        column("AGENT", Left, &|row| one_line(&row.summary.agent, 16)),
        column("MODEL", Left, &|row| model_name(row.summary)),
        column("STEPS", Right, &|row| row.summary.steps.to_string()),
        column("FILES", Right, &|row| {
            row.facts.files.map_or("-".into(), |count| count.to_string())
        }),
        column("COST", Right, &|row| Cost::of_run(row.summary).cell()),
        column("TIME", Right, &|row| duration(row.duration_us())),
        column("STATUS", Left, &|row| row.status_text()),
        column("TASK", Left, &|row| run_title(row.summary, own_project)),
    ];
    table::render(columns, output::screen_size().map(|(_, columns)| columns))
}

/// The model's name, less the provider or the path that some put before it.
fn model_name(summary: &Summary) -> String {
    let name = summary.model.as_deref().and_then(|model| model.rsplit('/').next());
    one_line(name.unwrap_or_default(), 28)
}

impl Row<'_> {
    /// A live run's summary has its length as of its last step.
    fn duration_us(&self) -> u64 {
        let now_us = || std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        match self.status {
            Status::Running => now_us().saturating_sub(self.summary.started_us),
            _ => self.summary.duration_us,
        }
    }

    /// How the run ended, how its check came out, and what became of its changes.
    fn status_text(&self) -> String {
        let ending = match (self.status, self.summary.exit) {
            (Status::Finished, Some(exit)) => exit.to_string(),
            (Status::Running, _) => "running".into(),
            _ => "interrupted".into(),
        };
        let check =
            self.facts.passed.map(|passed| if passed { "check passed" } else { "check failed" });
        let fate = self.fate.map(|fate| match fate {
            Fate::Undone => "undone",
            Fate::PartlyUndone => "partly undone",
            Fate::Applied => "applied",
        });
        // Beside a check's result, that the agent ended well is no news.
        let ending =
            (check.is_none() || self.summary.exit != Some(Exit::SUCCESS)).then_some(&*ending);
        let cut_off =
            (self.facts.is_cut_off && self.status == Status::Finished).then_some("cut off");
        Vec::from_iter([ending, cut_off, check, fate].into_iter().flatten()).join(", ")
    }
}
