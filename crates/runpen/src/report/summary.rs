//! The lines that close a run: what it did, what its record lacks, and what to do next.

use runpen_agents::AgentKind;
use runpen_host::{Error, Machine, first_few};
use runpen_run::Finished;
use runpen_timeline::{Diff, Edit, Timeline, runs};

use crate::findings::RunReporter;
use crate::output;
use crate::output::{BOLD, DIM, YELLOW};
use crate::report::cost::print_stop;
use crate::report::obstacles::obstacle_lines;
use crate::report::phrases::{
    allow_host_options, change_text, commit_lines, cut_off_line, gap_lines, journal_line,
    limit_lines, saved_line, totals,
};

const MAX_FILES: usize = 4;

/// Prints the summary, and then the findings that `reporter` has held back.
pub fn print(machine: &Machine, finished: &Finished, reporter: RunReporter) {
    let printed = match (&finished.timeline, &finished.id) {
        (Some(timeline), _) => print_summary(machine, timeline),
        (None, Some(id)) => {
            runs::open(machine, id).and_then(|timeline| print_summary(machine, &timeline))
        }
        (None, None) => Ok(()),
    };
    // The agent's status must get through, whatever became of the record.
    if let Err(error) = printed {
        output::warning(&error.to_string());
    }
    if let Some(capped) = &finished.capped {
        print_stop(capped, finished.timeline.as_ref());
    }
    drop(reporter);
}

fn print_summary(machine: &Machine, timeline: &Timeline) -> Result<(), Error> {
    let id = timeline.id();
    let gaps = timeline.gaps();
    let history = runs::history(machine, timeline)?;
    let diff = Diff::with_renames(timeline, &history);
    let work = work_lines(timeline, &history, &diff);
    let saved = saved_line(timeline);
    let completeness =
        if gaps.is_empty() { "complete".into() } else { format!("{YELLOW}incomplete{YELLOW:#}") };
    let command_for_files = match timeline.launch.parent {
        Some(_) if timeline.launch.imported.is_some() => format!(", `runpen diff {id}`"),
        Some(_) if timeline.steps() == 0 => String::new(),
        Some(_) => format!(", `runpen apply {id}`"),
        None if let Some(name) = &timeline.record.summary.branch => {
            format!(", `runpen diff {name}`, `runpen apply {name}`")
        }
        None if saved.is_some() || !work.is_empty() => ", `runpen undo`".into(),
        None => String::new(),
    };
    let replay =
        if timeline.agent.kind() == AgentKind::Attached { "attach --replay" } else { "replay" };
    output::print_stderr(&format!(
        "{DIM}runpen:{DIM:#} recorded {BOLD}{id}{BOLD:#}: {}\n{work}\
         {DIM}runpen:{DIM:#} record {completeness}; next: `runpen show {id}`{command_for_files}, or `runpen {replay} {id}`\n{}",
        totals(timeline, &diff),
        gap_lines(&gaps),
    ));
    let notes = [cut_off_line(timeline), saved, journal_line(timeline), resume_line(timeline)];
    for note in notes.into_iter().flatten() {
        output::note(&note);
    }
    output::print_stderr(&limit_lines(timeline));
    if let Some(flags) = allow_host_options(timeline) {
        output::note(&format!("some hosts were refused; to allow them: `{flags}`"));
    }
    for line in obstacle_lines(timeline) {
        output::note(&line);
    }
    Ok(())
}

/// The first files that the run changed, and its commits. Empty if it has neither.
fn work_lines(timeline: &Timeline, history: &[Edit], diff: &Diff<'_>) -> String {
    let files = first_few(diff.files.iter().map(|file| change_text(file, 60)), MAX_FILES);
    let commits = commit_lines(timeline, history);
    let lines = (!files.is_empty()).then_some(files).into_iter().chain(commits);
    lines.map(|line| format!("{DIM}runpen:{DIM:#} {line}\n")).collect()
}

/// The agent's own line for this would start it with no box.
fn resume_line(run: &Timeline) -> Option<String> {
    let is_agent = matches!(run.agent.kind(), AgentKind::Known | AgentKind::Profiled);
    let can_resume = is_agent
        && run.agent.profile().forking.is_some()
        && run.steps() > 0
        && run.launch.parent.is_none()
        // After a cap, the line to go on has the caps too.
        && runpen_report::limit_reached(run).is_none();
    can_resume
        .then(|| format!("to go on with this conversation, in a box: `runpen resume {}`", run.id()))
}
