//! A replay's verdict and its differences, in words.

use runpen_host::counted;
use runpen_matching::{Difference, DifferenceKind, Judgement, Verdict};
use runpen_timeline::Timeline;

use crate::output::{GREEN, RED, YELLOW, one_line};

const MAX_WIDTH: usize = 200;
const MAX_SHOWN: usize = 20;

pub fn render(timeline: &Timeline, judgement: &Judgement) -> String {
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
    for (index, difference) in judgement.differences.iter().take(MAX_SHOWN).enumerate() {
        text += if index == 0 { "first difference, " } else { "also " };
        text += &describe(difference);
    }
    if judgement.differences.len() > MAX_SHOWN {
        text += &format!(
            "and {} more, which `--json` lists\n",
            judgement.differences.len() - MAX_SHOWN
        );
    }
    text
}

fn describe(difference: &Difference) -> String {
    let place = one_line(&difference.place, MAX_WIDTH);
    let subject = match difference.kind {
        DifferenceKind::File => format!("the file {place}"),
        DifferenceKind::Git => format!("git's state, {place}"),
        DifferenceKind::ExitCode => format!("the status of {place}"),
        DifferenceKind::Output => format!("the output of {place}"),
        DifferenceKind::Step
        | DifferenceKind::Mcp
        | DifferenceKind::Command
        | DifferenceKind::Request => place,
    };
    let shown = |side: &Option<String>| {
        side.as_deref().map_or("(nothing)".into(), |text| one_line(text, MAX_WIDTH))
    };
    let step = difference.step;
    let recorded = shown(&difference.recorded);
    let replayed = shown(&difference.replayed);
    format!("at step {step}: {subject}\n  recorded: {recorded}\n  replayed: {replayed}\n")
}
