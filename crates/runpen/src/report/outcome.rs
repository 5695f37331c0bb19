//! How a fork came out, in words: alone, or in a table beside other forks.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use runpen_cost::Cost;
pub use runpen_report::Outcome;
use runpen_report::{limit_reached, lost_in_translation};
use runpen_store::Exit;
use runpen_timeline::Timeline;

use super::excerpts::{Extent, output_lines};
use crate::output::{BOLD, GREEN, RED, duration, one_line, safe};

/// How much of a failed check's output is shown.
pub(super) const CHECK_OUTPUT: Extent = Extent { lines: 10, width: 200 };
const COLUMNS: [&str; 11] = [
    "MODEL",
    "RUN",
    "STEPS",
    "IN",
    "CACHE READ",
    "CACHE WRITE",
    "OUT",
    "COST",
    "TIME",
    "LINES",
    "RESULT",
];
/// The columns that hold numbers, and are aligned to the right.
const NUMERIC_COLUMNS: Range<usize> = 2..10;

type Row = [String; COLUMNS.len()];

/// The cap that stopped a run, and the lines that only a fork has: what its translation lost, and its check.
pub fn fork_lines(run: &Timeline) -> io::Result<String> {
    let mut lines = String::new();
    if let Some(limit) = limit_reached(run) {
        lines += &format!("It was {}.\n", one_line(&limit, 300));
    }
    let lost = lost_in_translation(run);
    if !lost.is_empty() {
        let is_translated = run.launch.fork.as_ref().is_some_and(|fork| fork.destination.is_some());
        let place = if is_translated { "in translation" } else { "of its requests" };
        lines += &format!("Left out {place}: {}.\n", safe(&lost.join(", ")));
    }
    let Some((command, exit, output)) = run.fork_check() else { return Ok(lines) };
    let command = one_line(command, 200);
    if exit == Exit::SUCCESS {
        lines += &format!("`{command}` {GREEN}passed{GREEN:#}.\n");
        return Ok(lines);
    }
    lines += &format!("`{command}` {RED}failed{RED:#}, with {exit}.\n");
    lines += &output_lines(&run.record.body(output)?, "  ", CHECK_OUTPUT);
    Ok(lines)
}

/// `passed`, `failed` or the exit code, and why the fork stopped early, if it did.
pub fn result_text(outcome: &Outcome) -> String {
    let result = match (outcome.passed, outcome.exit_code) {
        (Some(true), _) => "passed".into(),
        (Some(false), _) | (_, None) => "failed".into(),
        (None, Some(code)) => format!("exit {code}"),
    };
    match &outcome.error {
        Some(error) => format!("{result} ({})", one_line(error, 100)),
        None => result,
    }
}

/// The table that `runpen compare` prints, with a row for each fork.
pub fn table(outcomes: &[Outcome]) -> String {
    let heading = COLUMNS.map(str::to_owned);
    let rows: Vec<Row> = outcomes.iter().map(row).collect();
    let mut widths = COLUMNS.map(str::len);
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let body: String = rows.iter().map(|row| aligned(row, &widths) + "\n").collect();
    format!("{BOLD}{}{BOLD:#}\n{body}{}", aligned(&heading, &widths), lost_lines(outcomes))
}

/// A line for each model whose requests lacked something, since that may explain its result.
fn lost_lines(outcomes: &[Outcome]) -> String {
    let mut by_model: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for outcome in outcomes {
        for what in &outcome.lost {
            by_model.entry(outcome.model.as_deref().unwrap_or_default()).or_default().insert(what);
        }
    }
    let line = |(model, lost)| {
        let line = format!("Left out for {model}: {}.", Vec::from_iter(lost).join(", "));
        format!("{}\n", safe(&line))
    };
    by_model.into_iter().map(line).collect()
}

fn row(outcome: &Outcome) -> Row {
    [
        one_line(outcome.model.as_deref().unwrap_or_default(), 60),
        outcome.run.clone().unwrap_or("-".into()),
        outcome.steps.to_string(),
        outcome.usage.input.to_string(),
        outcome.usage.cache_read.to_string(),
        outcome.usage.cache_write.to_string(),
        outcome.usage.output.to_string(),
        outcome.cost_details.as_ref().map_or("unknown".into(), Cost::cell),
        duration(outcome.duration_ms * 1000),
        format!("+{} -{}", outcome.added, outcome.removed),
        result_text(outcome),
    ]
}

fn aligned(row: &Row, widths: &[usize]) -> String {
    let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, &width))| {
        if NUMERIC_COLUMNS.contains(&column) {
            format!("{cell:>width$}")
        } else {
            format!("{cell:width$}")
        }
    });
    cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
}
