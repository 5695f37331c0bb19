//! `runpen replay`

use std::sync::Arc;

use runpen_replay::{Difference, Judgement, Kind, Verdict};
use runpen_run::{Error, Machine, Recorded, ReplayWish, Replayed};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use serde_json::json;

use crate::args::Replay;
use crate::output::{self, GREEN, RED, YELLOW, counted, one_line};
use crate::report::gap_lines;
use crate::{plan, runs, settings};

pub fn replay(machine: &Machine, timeline: Timeline, args: &Replay) -> Result<Exit, Error> {
    let timeline = Arc::new(timeline);
    let id = &timeline.run.summary.id;
    let settings =
        args.loose.then(|| settings::load_own(machine, Some(timeline.run.summary.project.path())));
    let plan = settings.transpose()?.map(|it| plan::for_today(machine, &timeline, &it));
    let wish = ReplayWish {
        is_frozen: args.frozen,
        loose: plan.as_ref(),
        patience: args.patience,
        progress: &output::note,
    };
    let Replayed { judgement, live, notices } =
        runpen_run::replay(machine, timeline.clone(), wish)?;
    let gaps = timeline.gaps();
    // It is only for the viewer, so a store that cannot be written is no failure.
    let kept =
        json!({"verdict": judgement.verdict, "first_difference": judgement.first_difference});
    let _ = runpen_store::Store::open(&machine.store)?.keep_verdict(id, &kept);
    if args.json {
        let (verdict, difference) = (judgement.verdict, &judgement.first_difference);
        output::print_json(
            &json!({"run": id, "verdict": verdict, "first_difference": difference, "live_run": live, "notes": notices, "gaps": gaps}),
        )?;
    } else {
        output::print(&verdict(&timeline, &judgement))?;
        notices.iter().for_each(|notice| output::note(notice));
        // A verdict says nothing of what the recording lacks.
        output::tell(&gap_lines(&gaps));
    }
    let Some(live) = live else { return Ok(status(&judgement, args.strict)) };
    output::note(
        "it went on live from the first request that had no answer, on a copy of the project",
    );
    let exit = runs::open(machine, &live)?.exit.unwrap_or(super::SUCCESS);
    super::run::close(
        machine,
        &Recorded { id: Some(live), exit, notices: Vec::new(), timeline: None },
    );
    Ok(exit)
}

pub fn status(judgement: &Judgement, is_strict: bool) -> Exit {
    let has_failed = judgement.verdict == Verdict::Diverged
        || is_strict && judgement.verdict == Verdict::Drifted;
    Exit::Code(has_failed.into())
}

pub fn verdict(timeline: &Timeline, judgement: &Judgement) -> String {
    let id = &timeline.run.summary.id;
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
        Kind::File => format!("the file {place}"),
        Kind::Git => format!("git's state, {place}"),
        Kind::ExitCode => format!("the status of {place}"),
        Kind::Output => format!("the output of {place}"),
        Kind::Step | Kind::Mcp | Kind::Command | Kind::Request => place,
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
