//! The results of `runpen eval`, as grids of tasks and variants.

use std::path::Path;

use runpen_report::evaluation::{Evaluation, Task, Trial, saved_evaluations};
use runpen_store::Store;

use crate::api::{Badge, EvaluationGrid, GridTask, GridTrial, GridVariant, Tone};

pub fn grids(state: &Path, store: &Store, project: Option<&Path>) -> Vec<EvaluationGrid> {
    saved_evaluations(state, project).iter().map(|evaluation| grid(evaluation, store)).collect()
}

fn grid(evaluation: &Evaluation, store: &Store) -> EvaluationGrid {
    let sums = evaluation.sums();
    let ended: usize = sums.iter().map(|sums| sums.total).sum();
    let state = if !evaluation.is_whole() {
        Badge::new(format!("{ended} of {} trials", evaluation.planned), Tone::Warn)
    } else if sums.iter().any(|sums| sums.is_below_threshold()) {
        Badge::new("below its threshold", Tone::Bad)
    } else {
        Badge::new("finished", Tone::Good)
    };
    let variants = sums.iter().map(|sums| GridVariant {
        name: sums.name.into(),
        rate: sums.rate_text(),
        difference: sums.difference_text(),
        cost: sums.cost_text(),
        mean_duration_ms: sums.mean_duration_ms,
    });
    let task = |task: &Task| {
        let cell = |variant: &str| {
            evaluation.trials_of(&task.name, variant).map(|own| trial(own, store)).collect()
        };
        GridTask {
            name: task.name.clone(),
            passes_at_start: task.passes_at_start == Some(true),
            trials: sums.iter().map(|sums| cell(sums.name)).collect(),
        }
    };
    let shard = evaluation.shard.as_ref().map(|shard| format!(", shard {shard}"));
    EvaluationGrid {
        name: format!("{}{}", evaluation.suite, shard.unwrap_or_default()),
        project: evaluation.project.clone(),
        started_ms: evaluation.started_ms,
        state,
        variants: variants.collect(),
        tasks: evaluation.tasks.iter().map(task).collect(),
    }
}

fn trial(Trial { result, .. }: &Trial, store: &Store) -> GridTrial {
    let state = match (result.passed, &result.error) {
        (Some(true), _) => Badge::new("passed", Tone::Good),
        (Some(false), _) => Badge::new("failed", Tone::Bad),
        (None, Some(_)) => Badge::new("error", Tone::Warn),
        (None, None) => Badge::new("to do", Tone::Plain),
    };
    let run = result.run.clone().filter(|id| store.has_run(id));
    GridTrial { state, run, note: result.error.clone().or(result.stopped.clone()) }
}
