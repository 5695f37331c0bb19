//! `runpen cost`: what the runs have cost, and their costliest cache misses.

use std::path::Path;

use runpen_config::CurrentPrices;
use runpen_cost::{
    Cost, Grouping, Total, costliest_misses, price_hint, spending_since, table_date, totals,
};
use runpen_host::{Error, Machine, counted};
use runpen_report::list_runs;
use runpen_store::{Exit, Status, Summary};
use runpen_timeline::runs;
use serde_json::{Value, json};

use crate::args::{CostArgs, CostRows};
use crate::output;
use crate::output::Stderr;
use crate::report::cost::{miss_lines, table};

const MAX_MISSES: usize = 5;

pub fn cost(machine: &Machine, project: &Path, args: &CostArgs) -> Result<Exit, Error> {
    let list = list_runs(machine, if args.all { None } else { Some(project) })?;
    let since_us = args.since.unwrap_or(0);
    let recent = list.runs.into_iter().filter(|(run, status)| {
        *status == Status::Running || run.started_us.saturating_add(run.duration_us) >= since_us
    });
    // Somebody else has paid for an import.
    let (imported, mut own): (Vec<_>, Vec<_>) =
        recent.map(|(run, _)| run).partition(|run| run.is_imported && !run.is_fork_of_import);

    let mut prices = CurrentPrices::new(machine, &Stderr);
    for summary in &mut own {
        if summary.started_us >= since_us {
            prices.update(summary);
        } else {
            // Only the log can tell which of this run's calls are recent enough.
            let run = runs::open(machine, &summary.id).ok();
            summary.spending =
                run.map(|run| spending_since(&run, prices.of(run.project()), since_us));
        }
    }
    let (grouping, noun) = match args.by {
        CostRows::Day => (Grouping::Day, "day"),
        CostRows::Project => (Grouping::Project, "project"),
        CostRows::Model => (Grouping::Model, "model"),
        CostRows::Agent => (Grouping::Agent, "agent"),
    };
    let (sum, rows) = totals(&own, grouping);
    let pricing_of = |run: &Summary| prices.of(run.project.path()).clone();
    let misses = costliest_misses(machine, &own, pricing_of, since_us, MAX_MISSES);

    if args.json {
        output::print_json(&json!({
            "total": sum.cost.dollars(),
            "cost_details": sum.cost,
            "by": noun,
            "rows": rows.iter().map(row_json).collect::<Value>(),
            "cache_misses": misses,
            "prices_of": table_date(),
        }))?;
        return Ok(Exit::SUCCESS);
    }
    if rows.is_empty() {
        let place = if args.all { "" } else { " in this project" };
        let time = if args.since.is_some() { " in that time" } else { "" };
        output::note(&format!("no run{place} has called a model{time}"));
    } else {
        output::print(&(table(noun, &rows, &sum) + &miss_lines(&misses)))?;
        print_notes(&rows, &sum);
    }
    if !imported.is_empty() {
        output::note(&format!("not counted: {}", counted(imported.len(), "imported run")));
    }
    if list.in_other_projects > 0 {
        let others = counted(list.in_other_projects, "run");
        output::note(&format!("`--all` adds {others} in other projects"));
    }
    Ok(Exit::SUCCESS)
}

fn row_json(row: &Total) -> Value {
    json!({
        "name": row.name,
        "runs": row.runs,
        "calls": row.calls,
        "usage": row.usage,
        "cost": row.cost.dollars(),
        "cost_details": row.cost,
    })
}

fn print_notes(rows: &[Total], sum: &Total) {
    if let Some(legend) = Cost::legend(rows.iter().chain([sum]).map(|row| row.cost.clone())) {
        output::note(&legend);
    }
    let unpriced = Vec::from_iter(&sum.cost.unpriced);
    if let Some(models) = output::listed(&unpriced) {
        output::warning(&format!(
            "there is no price for {models}; the built-in ones are of {}",
            table_date()
        ));
        output::print_stderr(&output::hint_line(&price_hint(unpriced[0])));
    }
    if sum.cost.has_unread_calls {
        output::warning("some runs or model calls cannot be read, so their cost is unknown");
    }
}
