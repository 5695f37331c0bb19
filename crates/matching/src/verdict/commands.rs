//! Compares the commands that the agent ran, their exit codes and their output.

use std::collections::BTreeSet;
use std::io;
use std::ops::RangeInclusive;

use runpen_store::{Exit, Stream};
use runpen_timeline::{Command, Timeline};

use super::comparison::{Comparison, Found, describe_exit};
use super::drift::Origin;
use crate::difference::{Difference, DifferenceKind, Sides, excerpt, excerpts};
use crate::normalise::{Normalisers, escape_invalid_utf8};

/// Finds the commands in these steps that only one side ran, or that ended otherwise. Output that
/// differs is noted as drift.
pub fn compare(comparison: &mut Comparison<'_>, steps: &RangeInclusive<u32>) -> Found {
    let expected = commands_in(comparison.recorded, steps, comparison);
    let mut unmatched = commands_in(comparison.replayed, steps, comparison);
    let mut found = Vec::new();
    for (index, command) in expected.iter().enumerate() {
        let step = step_of(command);
        let Some(rerun) = take_rerun(command, &expected[index + 1..], &mut unmatched) else {
            let instead =
                unmatched.iter().position(|ran| !expected.iter().any(|known| is_same(known, ran)));
            let sides = match instead {
                Some(position) => describe_both(command, unmatched.remove(position)),
                None => [Some(describe_with_cwd(command)), None],
            };
            found.push(Difference::new(step, DifferenceKind::Command, "a command", sides));
            continue;
        };
        if command.exit != rerun.exit {
            let exits = [command.exit, rerun.exit].map(describe_exit);
            found.push(Difference::new(step, DifferenceKind::ExitCode, describe(command), exits));
        }
        // A kill cuts a server's output anywhere. What the model saw of it is in the requests.
        let was_killed =
            comparison.is_background(command) && !matches!(command.exit, Some(Exit::Code(_)));
        if !was_killed {
            compare_output(comparison, command, rerun)?;
        }
    }
    found.extend(unmatched.iter().map(|extra| {
        let sides = [None, Some(describe(extra))];
        Difference::new(step_of(extra), DifferenceKind::Command, "a command", sides)
    }));
    Ok(found)
}

/// The commands of one side that are compared with these steps.
///
/// A side thread keeps no time with the main one, so its commands are compared with the last step.
/// So are commands in the background, which a replay that stopped early has cut off.
fn commands_in<'a>(
    side: &'a Timeline,
    steps: &RangeInclusive<u32>,
    comparison: &Comparison<'_>,
) -> Vec<&'a Command> {
    let last_step = comparison.recorded.steps();
    let compared_at = |command: &Command| match command.step {
        Some(step) if !comparison.is_background(command) => step,
        _ => last_step,
    };
    side.commands.iter().filter(|command| steps.contains(&compared_at(command))).collect()
}

/// Takes the replay's run of a recorded `command` out of `unmatched`. The calls of one answer run
/// side by side, so their order does not count: if the command occurs again among the `later` ones,
/// a run with the same exit is preferred.
fn take_rerun<'a>(
    command: &Command,
    later: &[&Command],
    unmatched: &mut Vec<&'a Command>,
) -> Option<&'a Command> {
    let first = unmatched.iter().position(|ran| is_same(ran, command))?;
    let with_same_exit = if later.iter().any(|other| is_same(other, command)) {
        unmatched.iter().position(|ran| is_same(ran, command) && ran.exit == command.exit)
    } else {
        None
    };
    Some(unmatched.remove(with_same_exit.unwrap_or(first)))
}

fn is_same(a: &Command, b: &Command) -> bool {
    a.text == b.text && a.cwd == b.cwd
}

fn compare_output(
    comparison: &mut Comparison<'_>,
    command: &Command,
    rerun: &Command,
) -> io::Result<()> {
    let expected = normalised_output(comparison.recorded, command, &comparison.normalisers)?;
    let found = normalised_output(comparison.replayed, rerun, &comparison.normalisers)?;
    // Where only one side had a single file for both streams, the order of lines cannot be
    // compared.
    let is_order_lost = command.merged != rerun.merged;
    if expected == found || is_order_lost && line_set(&expected) == line_set(&found) {
        return Ok(());
    }
    let origin =
        Origin { step: step_of(command), kind: DifferenceKind::Output, place: &describe(command) };
    comparison.drift.compare_texts(origin, &expected, &found);
    Ok(())
}

fn normalised_output(
    side: &Timeline,
    command: &Command,
    normalisers: &Normalisers,
) -> io::Result<String> {
    let bytes =
        [side.output(command, Stream::Stdout)?, side.output(command, Stream::Stderr)?].concat();
    Ok(normalisers.text(&escape_invalid_utf8(&bytes)))
}

fn line_set(text: &str) -> BTreeSet<&str> {
    text.lines().collect()
}

fn step_of(command: &Command) -> u32 {
    command.step.unwrap_or(command.during_step)
}

fn describe(command: &Command) -> String {
    format!("`{}`", excerpt(&command.text.lossy()))
}

fn describe_with_cwd(command: &Command) -> String {
    format!("{} in {}", describe(command), command.cwd.lossy())
}

/// Two commands that start alike are shown from where they differ.
fn describe_both(expected: &Command, ran: &Command) -> Sides {
    if expected.text != ran.text && describe(expected) == describe(ran) {
        return excerpts(&expected.text.lossy(), &ran.text.lossy());
    }
    [expected, ran].map(|command| Some(describe_with_cwd(command)))
}
