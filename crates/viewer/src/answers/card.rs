//! What a list shows of a run.

use runpen_agents::AUXILIARY_THREAD;
use runpen_cost::Cost;
use runpen_report::RunFacts;
use runpen_store::{Exit, Status, Summary};
use runpen_undo::Fate;

use crate::api::{Badge, RunCard, Tone};
use crate::run_view::RunView;

pub fn card(summary: &Summary, status: Status, facts: RunFacts, fate: Option<Fate>) -> RunCard {
    let ending = match (status, summary.exit) {
        (Status::Running, _) => Some(Badge::new("running", Tone::Live)),
        // Beside a check's result, that the agent ended well is no news.
        (Status::Finished, Some(Exit::SUCCESS)) => (facts.passed.is_none() && !facts.is_cut_off)
            .then(|| Badge::new("finished", Tone::Plain)),
        (Status::Finished, Some(exit)) => Some(Badge::new(exit.to_string(), Tone::Bad)),
        _ => Some(Badge::new("interrupted", Tone::Warn)),
    };
    let cut_off =
        (facts.is_cut_off && status == Status::Finished).then(|| Badge::new("cut off", Tone::Warn));
    let check = facts.passed.map(|has_passed| match has_passed {
        true => Badge::new("check passed", Tone::Good),
        false => Badge::new("check failed", Tone::Bad),
    });
    let fate = fate.map(|fate| match fate {
        Fate::Undone => Badge::new("undone", Tone::Warn),
        Fate::PartlyUndone => Badge::new("partly undone", Tone::Warn),
        Fate::Applied => Badge::new("applied", Tone::Good),
    });
    RunCard {
        id: summary.id.clone(),
        title: summary.title.clone(),
        agent: summary.agent.clone(),
        model: summary.model.clone(),
        project: summary.project.lossy().into(),
        parent: summary.parent.clone(),
        branch: summary.branch.clone(),
        is_imported: summary.is_imported,
        started_ms: summary.started_us / 1000,
        duration_ms: summary.duration_us / 1000,
        steps: summary.steps,
        files: facts.files,
        cost: Cost::of_run(summary).to_string(),
        states: [ending, cut_off, check, fate].into_iter().flatten().collect(),
        is_live: status == Status::Running,
    }
}

/// The card of an open run. `summary` is the run's own, with its cost up to date.
pub fn card_of(view: &RunView, summary: &Summary, fate: Option<Fate>) -> RunCard {
    let run = &view.run;
    let facts = RunFacts::of_history(run, view.has_files().then_some(&view.history));
    RunCard { steps: run.steps(), ..card(summary, run.record.status, facts, fate) }
}

pub fn is_waiting_for_user(view: &RunView) -> bool {
    let run = &view.run;
    let has_open_call = run
        .exchanges
        .iter()
        .any(|exchange| exchange.response.is_none() && exchange.request.thread != AUXILIARY_THREAD);
    view.is_live() && run.launch.interactive && !run.is_busy() && !has_open_call
}
