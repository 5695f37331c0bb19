//! `runpen replay`

use std::sync::Arc;

use runpen_host::{Error, Machine, counted};
use runpen_matching::{Difference, DifferenceKind, Judgement, Verdict};
use runpen_run::{ReplayOptions, Replayed};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use serde_json::json;

use crate::args::Replay;
use crate::output;
use crate::output::{GREEN, RED, RunReporter, Stderr, YELLOW, one_line};
use crate::report::{gap_lines, summary};

pub fn replay(machine: &Machine, timeline: Timeline, args: &Replay) -> Result<Exit, Error> {
    let timeline = Arc::new(timeline);
    let access =
        args.loose.then(|| runpen_config::loose_access(machine, &timeline, &Stderr)).transpose()?;
    let options = ReplayOptions {
        is_frozen: args.frozen,
        loose: access.as_ref(),
        idle_timeout: args.patience,
    };
    let reporter = RunReporter::default();
    let Replayed { judgement, live_run, notes } =
        runpen_run::replay(machine, timeline.clone(), options, &reporter)?;
    let gaps = timeline.gaps();
    if args.json {
        output::print_json(&json!({
            "run": timeline.id(),
            "verdict": judgement.verdict,
            "first_difference": judgement.first_difference,
            "live_run": live_run.as_ref().and_then(|run| run.id.as_ref()),
            "notes": notes,
            "gaps": gaps,
        }))?;
    } else {
        output::print(&verdict(&timeline, &judgement))?;
        for note in &notes {
            output::note(note);
        }
        // A verdict says nothing of what the recording lacks.
        output::tell(&gap_lines(&gaps));
    }
    let Some(live_run) = live_run else { return Ok(status(&judgement, args.strict)) };
    output::note(
        "it went on live from the first request that had no answer, on a copy of the project",
    );
    summary::print(machine, &live_run, reporter);
    Ok(live_run.exit)
}

pub fn status(judgement: &Judgement, is_strict: bool) -> Exit {
    let has_failed = judgement.verdict == Verdict::Diverged
        || is_strict && judgement.verdict == Verdict::Drifted;
    Exit::Code(has_failed.into())
}

pub fn verdict(timeline: &Timeline, judgement: &Judgement) -> String {
    let id = timeline.id();
    let mut text = match judgement.verdict {
        Verdict::Identical => format!(
            "{GREEN}identical{GREEN:#}: run {id} came out the same offline ({}, {})\n",
            counted(timeline.steps(), "step"),
            counted(timeline.commands.len(), "command"),
        ),
        Verdict::Drifted => format!(
            "{YELLOW}drifted{YELLOW:#}: run {id} had the same steps, exit codes and files, but some text differs\n"
        ),
        Verdict::Diverged => {
            format!("{RED}diverged{RED:#}: run {id} did not come out the same\n")
        }
    };
    text.extend(judgement.first_difference.as_ref().map(describe));
    text
}

fn describe(difference: &Difference) -> String {
    let place = one_line(&difference.place, 200);
    let what = match difference.kind {
        DifferenceKind::File => format!("the file {place}"),
        DifferenceKind::Git => format!("git's state, {place}"),
        DifferenceKind::ExitCode => format!("the status of {place}"),
        DifferenceKind::Output => format!("the output of {place}"),
        DifferenceKind::Step
        | DifferenceKind::Mcp
        | DifferenceKind::Command
        | DifferenceKind::Request => place,
    };
    let value = |value: &Option<String>| {
        value.as_deref().map_or("(nothing)".into(), |value| one_line(value, 200))
    };
    let (step, recorded, replayed) =
        (difference.step, value(&difference.recorded), value(&difference.replayed));
    format!(
        "first difference, at step {step}: {what}\n  recorded: {recorded}\n  replayed: {replayed}\n"
    )
}
