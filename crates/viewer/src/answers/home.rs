//! What is shown of many runs together: their list, their spending, their branches, and a search.

use std::path::Path;

use parking_lot::Mutex;
use runpen_branch::Branch;
use runpen_cost::{Cost, Grouping, totals};
use runpen_host::{Error, Level, Machine, Reporter, Silent, quoted};
use runpen_report::{RunFacts, facts_of_runs};
use runpen_search::Query;
use runpen_store::{Status, Store, Summary};

use super::card::card;
use crate::api::{Badge, BranchCard, Day, Found, Hit, Home, RunCard, RunHits, Tone};

const MAX_FOUND_RUNS: usize = 100;
const MAX_HITS_OF_A_RUN: usize = 4;

/// `runs` are those of `project`, newest first, with their costs up to date.
pub fn home(
    machine: &Machine,
    project: Option<&Path>,
    runs: &[(Summary, Status)],
) -> Result<Home, Error> {
    let summaries: Vec<_> = runs.iter().map(|(summary, _)| summary.clone()).collect();
    let fates = runpen_undo::fates(machine, &summaries)?;
    // The facts of a live run would have to be read anew each time, and the page has them from `live`.
    let ended: Vec<_> =
        runs.iter().filter(|(_, status)| *status != Status::Running).cloned().collect();
    let mut facts_of_ended = facts_of_runs(machine, &ended, &Silent).into_iter();
    let cards = runs.iter().map(|(summary, status)| {
        let facts = match status {
            Status::Running => RunFacts::default(),
            _ => facts_of_ended.next().unwrap_or_default(),
        };
        card(summary, *status, facts, fates.get(&summary.id).copied())
    });
    let cards: Vec<_> = cards.collect();
    let store = Store::open(&machine.store)?;
    let branches = Branch::all(&machine.state).into_iter().filter_map(|branch| {
        let own_runs: Vec<_> =
            summaries.iter().zip(&cards).filter(|(run, _)| branch.has_run(run)).collect();
        let is_listed =
            !own_runs.is_empty() || project.is_none_or(|project| project == branch.project());
        is_listed.then(|| branch_card(&store, &branch, &own_runs))
    });
    let branches = branches.collect();
    let (sum, days) = totals(&summaries, Grouping::Day);
    let days = days.into_iter().map(|day| Day {
        date: day.name,
        dollars: day.cost.known,
        cost: day.cost.to_string(),
        runs: day.runs,
    });
    Ok(Home {
        project: project.map(|project| project.to_string_lossy().into()),
        runs: cards,
        branches,
        cost: sum.cost.to_string(),
        days: days.collect(),
        evaluations: super::evaluations::grids(&machine.state, &store, project),
    })
}

/// `runs` are the branch's own, newest first. The state comes from their records: to read the branch's
/// files would keep it mounted for as long as the viewer runs.
fn branch_card(store: &Store, branch: &Branch, runs: &[(&Summary, &RunCard)]) -> BranchCard {
    let mut cost = Cost::default();
    for (run, _) in runs {
        cost.add(Cost::of_run(run));
    }
    let applied_us =
        branch.first_run.as_ref().and_then(|first| runpen_undo::last_applied_us(store, first));
    let has_new_work =
        runs.iter().any(|(run, card)| card.files != Some(0) && Some(run.started_us) > applied_us);
    let state = if runs.iter().any(|(_, card)| card.is_live) {
        Badge::new("running", Tone::Live)
    } else if has_new_work {
        Badge::new("not applied", Tone::Warn)
    } else if applied_us.is_some() {
        Badge::new("applied", Tone::Good)
    } else {
        Badge::new("no run changed a file", Tone::Plain)
    };
    BranchCard {
        name: branch.name.clone(),
        project: branch.project().to_string_lossy().into(),
        apply_line: (state.tone == Tone::Warn)
            .then(|| format!("runpen apply {}", quoted(&branch.name))),
        state,
        runs: runs.iter().map(|(run, _)| run.id.clone()).collect(),
        cost: cost.to_string(),
    }
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Reporter for Warnings {
    fn report(&self, level: Level, message: &str) {
        if level == Level::Warning {
            self.0.lock().push(message.into());
        }
    }
}

pub fn search(machine: &Machine, runs: &[(Summary, Status)], text: &str) -> Result<Found, Error> {
    let warnings = Warnings::default();
    let found = runpen_search::search(machine, runs, &Query::new(text)?, &warnings);
    let total = found.len();
    let runs = found.into_iter().take(MAX_FOUND_RUNS).map(|found| {
        let total = found.hits.len();
        let hits = found.hits.into_iter().take(MAX_HITS_OF_A_RUN);
        let hits =
            hits.map(|hit| Hit { step: hit.step, kind: hit.kind.word().into(), text: hit.text });
        RunHits { id: found.run.id.clone(), total, hits: hits.collect() }
    });
    Ok(Found { total, runs: runs.collect(), warnings: warnings.0.into_inner() })
}
