//! Which tool call each command is joined to.

use super::fixture::Act::{self, Start, Step, Subagent};
use super::fixture::Call::{Bash, Refused, Tool};
use super::fixture::Fixture;
use crate::{CallPosition, Timeline, runs};

fn read(script: &[Act<'_>]) -> Timeline {
    let fixture = Fixture::new(&[]);
    runs::open(&fixture.machine, &fixture.record(script)).unwrap()
}

/// `expected` has each command's shown text and its call.
#[track_caller]
fn check(script: &[Act<'_>], expected: &[(&str, Option<CallPosition>)]) {
    let run = read(script);
    let commands = run.commands.iter();
    let found: Vec<_> =
        commands.map(|command| (command.text.0.to_str().unwrap(), command.call)).collect();
    assert_eq!(found, expected);
}

#[test]
fn commands_are_paired_by_text_and_not_by_position() {
    check(
        &[Step(&[Bash("ls"), Bash("pwd")]), Start("pwd"), Start("ls")],
        &[("pwd", Some((1, 1))), ("ls", Some((1, 0)))],
    );
    check(
        &[Step(&[Refused("rm x"), Tool("Read", "x"), Bash("ls")]), Start("ls")],
        &[("ls", Some((1, 2)))],
    );
}

#[test]
fn a_trimmed_or_wrapped_command_shows_the_models_text() {
    check(&[Step(&[Bash("cd src && make")]), Start("make")], &[("cd src && make", Some((1, 0)))]);
    check(&[Step(&[Bash("make")]), Start("{ make; } 2>&1")], &[("make", Some((1, 0)))]);
}

#[test]
fn an_equal_text_wins_over_a_nested_one() {
    check(
        &[Step(&[Bash("make"), Bash("make test")]), Start("make test"), Start("make")],
        &[("make test", Some((1, 1))), ("make", Some((1, 0)))],
    );
}

#[test]
fn a_call_is_used_once_and_only_by_a_later_command() {
    check(&[Step(&[Bash("ls")]), Start("ls"), Start("ls")], &[("ls", Some((1, 0))), ("ls", None)]);
    check(&[Step(&[]), Start("ls"), Step(&[Bash("ls")])], &[("ls", None)]);
    check(&[Step(&[Refused("ls")]), Step(&[Bash("ls")]), Start("ls")], &[("ls", Some((2, 0)))]);
}

#[test]
fn a_subagents_command_has_no_step() {
    let run = read(&[Step(&[Bash("ls")]), Start("ls"), Subagent(&[Bash("pwd")]), Start("pwd")]);
    let steps: Vec<_> =
        run.commands.iter().map(|command| (command.step, command.during_step)).collect();
    assert_eq!(steps, [(Some(1), 1), (None, 1)]);
}

#[test]
fn only_a_command_of_the_last_step_counts_as_cut_off_by_the_end() {
    let cut_off = |script: &[Act<'_>]| read(script).cut_off_command().map(|command| command.number);
    assert_eq!(cut_off(&[Step(&[Bash("make")]), Start("make")]), Some(1));
    assert_eq!(cut_off(&[Step(&[Bash("make")]), Start("make"), Act::End(1)]), None);
    assert_eq!(cut_off(&[Step(&[Bash("serve")]), Start("serve"), Step(&[])]), None);
    assert_eq!(cut_off(&[Step(&[Bash("serve")]), Step(&[]), Start("serve")]), None);
    assert_eq!(cut_off(&[Step(&[]), Start("a hook")]), None);
    for (code, expected) in [(1, None), (143, Some(1))] {
        let exit = runpen_store::Exit::Code(code);
        let end = runpen_store::Event::CommandEnd {
            command: 1,
            exit,
            cwd: None,
            note: None,
            lost: None,
            limit: None,
        };
        assert_eq!(cut_off(&[Step(&[Bash("make")]), Start("make"), Act::Log(&end)]), expected);
    }
}
