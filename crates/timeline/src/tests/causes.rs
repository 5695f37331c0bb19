//! Whose doing each change is.

use super::fixture::Act::{self, End, Put, Shell, Start, Step};
use super::fixture::Call::{Bash, Tool};
use super::fixture::Fixture;
use crate::{CallPosition, Cause, runs};

const OUTSIDE: Cause = Cause::Outside(Vec::new());

fn by_run(commands: &[usize], calls: &[CallPosition]) -> Cause {
    Cause::Run { commands: commands.into(), calls: calls.into() }
}

/// `expected` has the path and the cause of each edit of the run `id`.
#[track_caller]
fn check_run(fixture: &Fixture, id: &str, expected: &[(&str, Cause)]) {
    let run = runs::open(&fixture.machine, id).unwrap();
    let history = runs::history(&fixture.machine, &run).unwrap();
    let found: Vec<_> = history
        .iter()
        .map(|edit| (edit.change.path.to_str().unwrap(), edit.cause.clone()))
        .collect();
    assert_eq!(found, expected);
}

#[track_caller]
fn check(script: &[Act<'_>], expected: &[(&str, Cause)]) {
    let fixture = Fixture::new(&[]);
    check_run(&fixture, &fixture.record(script), expected);
}

#[test]
fn a_change_belongs_to_the_commands_that_were_running() {
    check(
        &[Shell("one", &[Put("a", "1")]), Shell("two", &[Put("b", "1")])],
        &[("a", by_run(&[0], &[])), ("b", by_run(&[1], &[]))],
    );
    check(
        &[Step(&[]), Start("one"), Start("two"), Put("a", "1"), End(1), Put("b", "1"), End(2)],
        &[("a", by_run(&[0, 1], &[])), ("b", by_run(&[1], &[]))],
    );
}

#[test]
fn a_change_belongs_to_the_tool_call_that_names_the_file() {
    check(
        &[Step(&[Tool("Write", "src/a.rs")]), Put("src/a.rs", "1"), Step(&[])],
        &[("src", by_run(&[], &[(1, 0)])), ("src/a.rs", by_run(&[], &[(1, 0)]))],
    );
    check(
        &[Step(&[Tool("Write", "a"), Bash("sleep")]), Start("sleep"), Put("a", "1"), End(1)],
        &[("a", by_run(&[], &[(1, 0)]))],
    );
}

#[test]
fn any_other_change_is_from_outside() {
    let scripts: [&[Act<'_>]; 4] = [
        &[Shell("ls", &[]), Put("a.rs", "1")],
        &[Step(&[Tool("Read", "a.rs")]), Put("a.rs", "1")],
        &[Step(&[Tool("Write", "data.rs")]), Put("a.rs", "1")],
        &[Step(&[Tool("Write", "a.rs")]), Step(&[]), Put("a.rs", "1")],
    ];
    for script in scripts {
        check(script, &[("a.rs", OUTSIDE)]);
    }
}

#[test]
fn a_background_command_is_only_a_suspect_unless_it_exits() {
    let server = [Step(&[Bash("serve")]), Start("serve"), Put("a", "1"), Step(&[]), Put("b", "1")];
    check(&server, &[("a", by_run(&[0], &[])), ("b", Cause::Outside(vec![0]))]);
    check(
        &[&server[..], &[End(1)]].concat(),
        &[("a", by_run(&[0], &[])), ("b", by_run(&[0], &[]))],
    );
}

#[test]
fn a_change_may_be_the_programs_where_not_all_commands_are_seen() {
    check(&[Step(&[Bash("unseen")]), Put("a", "1"), Step(&[])], &[("a", Cause::Program)]);

    let fixture = Fixture::new(&[]);
    let exec = fixture.start_with(|launch| launch.agent = "exec".into());
    check_run(&fixture, &exec.play(&[Put("a", "1")]).finish(), &[("a", Cause::Program)]);
    let no_shell = fixture.start_with(|launch| launch.switches.no_shell = true);
    check_run(&fixture, &no_shell.play(&[Put("b", "1")]).finish(), &[("b", Cause::Program)]);
}

#[test]
fn of_overlapping_runs_the_one_that_names_the_file_made_the_change() {
    let fixture = Fixture::new(&[]);
    let sleeper = fixture.start().play(&[Step(&[Bash("sleep")]), Start("sleep")]);
    let writer = fixture.record(&[Shell("touch a", &[Put("a", "1"), Put("b", "1")])]);
    let sleeper = sleeper.play(&[End(1)]).finish();

    check_run(&fixture, &sleeper, &[("a", OUTSIDE), ("b", by_run(&[0], &[]))]);
    check_run(&fixture, &writer, &[("a", by_run(&[0], &[])), ("b", by_run(&[0], &[]))]);
}

#[test]
fn a_later_run_takes_no_change_from_an_earlier_one() {
    let fixture = Fixture::new(&[]);
    let earlier = fixture.record(&[Shell("make", &[Put("a", "1")])]);
    fixture.put("a", "2");
    fixture.record(&[Shell("touch a", &[Put("a", "1")])]);
    check_run(&fixture, &earlier, &[("a", by_run(&[0], &[]))]);
}

#[test]
fn a_step_is_not_settled_while_a_command_runs() {
    let fixture = Fixture::new(&[]);
    let id = fixture.record(&[Step(&[]), Start("build"), Step(&[]), End(1), Step(&[])]);
    let run = runs::open(&fixture.machine, &id).unwrap();
    assert_eq!([1, 2, 3].map(|step| run.is_settled_at(step)), [true, false, true]);
}
