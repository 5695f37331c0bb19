//! Money in words: the table of `runpen cost`, its cache misses, and how to go on after a cap.

use runpen_agents::AgentKind;
use runpen_cost::{CacheMiss, Total, dollars_text};
use runpen_run::{Capped, Finished};
use runpen_store::Exit;
use runpen_timeline::Timeline;

use crate::output;
use crate::output::{BOLD, DIM, FAILURE, GREEN, RED, duration, one_line};
use crate::report::phrases::abbreviated;

/// After a pause this long, a provider may have dropped a prompt from its cache.
const USUAL_CACHE_LIFE_MS: u64 = 5 * 60_000;

/// A row for each of `rows`, whose names are a `noun` each, and one for their `sum`.
pub fn table(noun: &str, rows: &[Total], sum: &Total) -> String {
    let cells = |name: &str, row: &Total| {
        [
            one_line(name, 80),
            row.runs.to_string(),
            row.calls.to_string(),
            abbreviated(row.usage.input),
            abbreviated(row.usage.cache_read),
            abbreviated(row.usage.cache_write),
            abbreviated(row.usage.output),
            row.cost.cell(),
        ]
    };
    let heading = [noun, "runs", "calls", "in", "cache read", "cache write", "out", "cost"];
    let mut lines = vec![heading.map(str::to_uppercase)];
    lines.extend(rows.iter().map(|row| cells(&row.name, row)));
    lines.push(cells("total", sum));

    let width_of = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..heading.len()).filter_map(width_of).collect();
    let mut text = String::new();
    for (index, [name, numbers @ ..]) in lines.iter().enumerate() {
        let mut line = format!("{name:0$}", widths[0]);
        for (number, &width) in numbers.iter().zip(&widths[1..]) {
            line += &format!("  {number:>width$}");
        }
        let is_row = (1..=rows.len()).contains(&index);
        text += &if is_row { format!("{line}\n") } else { format!("{BOLD}{line}{BOLD:#}\n") };
    }
    text
}

/// Each miss with its price and its cause. Empty if there is none.
pub fn miss_lines(misses: &[CacheMiss]) -> String {
    if misses.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{BOLD}The costliest cache misses{BOLD:#}\n");
    for miss in misses {
        text += &format!(
            "{} more for {} tokens in run {}, step {} {DIM}(requests {} and {}){DIM:#}\n",
            dollars_text(miss.cost),
            abbreviated(miss.tokens),
            miss.run,
            miss.step,
            miss.previous_exchange,
            miss.exchange,
        );
        text += &cause_lines(miss);
    }
    text
}

fn cause_lines(miss: &CacheMiss) -> String {
    let pause = (miss.pause_ms >= USUAL_CACHE_LIFE_MS).then(|| {
        format!("the cache may have expired in a pause of {}", duration(miss.pause_ms * 1000))
    });
    let Some(change) = &miss.change else {
        let cause = pause.unwrap_or("the provider did not use its cache".into());
        return format!("  nothing changed in the prompt; {cause}\n");
    };
    let also = pause.map(|pause| format!("; also, {pause}")).unwrap_or_default();
    let mut lines = format!("  the first change is in `{}`{also}\n", one_line(&change.place, 120));
    for (style, sign, excerpt) in [(RED, '-', &change.before), (GREEN, '+', &change.after)] {
        if let Some(excerpt) = excerpt {
            lines += &format!("  {style}{sign}{style:#} {}\n", one_line(excerpt, 130));
        }
    }
    lines
}

/// Says which cap has stopped a run, and how to go on. `run` is `None` if there is no record.
pub fn print_stop(Capped { stop, caps }: &Capped, run: Option<&Timeline>) {
    let options: Vec<_> = caps.iter().map(|cap| cap.to_string()).collect();
    let command =
        run.and_then(command_to_go_on).map(|command| format!("{command} {}", options.join(" ")));
    let hint = if let Some(error) = stop.error() {
        output::error(&error);
        command.map(|command| format!("then, to go on: `{command}`"))
    } else {
        output::warning(&format!("the run was stopped at `{}`", stop.cap));
        Some(match command {
            Some(command) => format!("to go on for as much again: `{command}`"),
            None => format!("to let it go further, start it with a higher `{}`", stop.cap.option()),
        })
    };
    output::print_stderr(&hint.map(|hint| output::hint_line(&hint)).unwrap_or_default());
}

fn command_to_go_on(run: &Timeline) -> Option<String> {
    let id = run.id();
    let is_agent = matches!(run.agent.kind(), AgentKind::Known | AgentKind::Profiled);
    match run.steps() {
        0 => None,
        last if run.launch.parent.is_some() => Some(format!("runpen fork {id} --from {last}")),
        _ => (is_agent && run.agent.profile().forking.is_some())
            .then(|| format!("runpen resume {id}")),
    }
}

/// How runpen ends after a run: as the agent did, unless a cap could not be kept.
pub fn exit_of(finished: &Finished) -> Exit {
    let error = finished.capped.as_ref().and_then(|capped| capped.stop.error());
    if error.is_some() { Exit::Code(FAILURE) } else { finished.exit }
}
