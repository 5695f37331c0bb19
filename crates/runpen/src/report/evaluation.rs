//! An evaluation in words: a row for each task, and one for each variant.

use runpen_report::evaluation::{Evaluation, Task, VariantSums};

use super::table::{self, Align, Column};
use crate::output::{duration, one_line};

const MAX_NAME_WIDTH: usize = 40;
const LEGEND: &str = "In brackets are 95% intervals, for these tasks. The difference from the first variant is in\npercentage points. The time is one trial's, on average.\n";

pub fn render(evaluation: &Evaluation) -> String {
    format!("{}\n{}\n{LEGEND}", task_grid(evaluation), variant_table(&evaluation.sums()))
}

fn task_grid(evaluation: &Evaluation) -> String {
    let column = |heading, cell: &dyn Fn(&Task) -> String| Column {
        heading,
        align: Align::Left,
        cells: evaluation.tasks.iter().map(cell).collect(),
    };
    let headings: Vec<_> =
        evaluation.variants.iter().map(|variant| one_line(&variant.name, MAX_NAME_WIDTH)).collect();
    let mut columns = vec![column("TASK", &|task| one_line(&task.name, MAX_NAME_WIDTH))];
    for (variant, heading) in evaluation.variants.iter().zip(&headings) {
        columns.push(column(heading, &|task| {
            let results: Vec<_> = evaluation
                .trials_of(&task.name, &variant.name)
                .map(|trial| trial.result.passed)
                .collect();
            let count = |wanted| results.iter().filter(|passed| **passed == wanted).count();
            let rate = format!("{}/{}", count(Some(true)), results.len() - count(None));
            match count(None) {
                0 => rate,
                open => format!("{rate}, {open} with no result"),
            }
        }));
    }
    let flag =
        |task: &Task| if task.passes_at_start == Some(true) { "passes at its start" } else { "" };
    columns.push(column("NOTE", &|task| flag(task).into()));
    table::render(columns, None)
}

fn variant_table(variants: &[VariantSums<'_>]) -> String {
    let column = |heading, align, cell: &dyn Fn(&VariantSums<'_>) -> String| Column {
        heading,
        align,
        cells: variants.iter().map(cell).collect(),
    };
    let columns = vec![
        column("VARIANT", Align::Left, &|sums| one_line(sums.name, MAX_NAME_WIDTH)),
        column("PASSED", Align::Right, &|sums| format!("{}/{}", sums.passed, sums.total)),
        column("RATE", Align::Left, &|sums| sums.rate_text()),
        column("DIFFERENCE", Align::Left, &|sums| sums.difference_text()),
        column("COST", Align::Right, &|sums| sums.cost_text()),
        column("TIME", Align::Left, &|sums| duration(sums.mean_duration_ms.saturating_mul(1000))),
    ];
    table::render(columns, None)
}
