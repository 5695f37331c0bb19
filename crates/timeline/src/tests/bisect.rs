//! Which states `runpen bisect` tries, and whom it names.

use super::fixture::Act::{self, Put, Shell, Step};
use super::fixture::Call::Tool;
use super::fixture::Fixture;
use crate::bisect::Candidates;
use crate::runs;

const SCRIPT: &[Act<'_>] = &[
    Shell("ls", &[]),
    Shell("make", &[Put("a", "1"), Put("b", "1")]),
    Shell("git status", &[Put(".git/index", "refreshed")]),
    Step(&[Tool("Edit", "a")]),
    Put("a", "2"),
    Shell("git commit", &[Put(".git/refs/heads/main", "moved")]),
    Step(&[]),
    Put("a", "the user's"),
];

/// What led to each state after the first.
fn states(first_step: Option<u32>, last_step: Option<u32>) -> Result<Vec<String>, String> {
    let fixture = Fixture::new(&[(".git/refs/heads/main", "first")]);
    let run = runs::open(&fixture.machine, &fixture.record(SCRIPT)).unwrap();
    let history = run.history().unwrap();
    let candidates = Candidates::new(&run, &history, first_step, last_step)
        .map_err(|error| error.to_string())?;
    let describe = |state: usize| {
        let suspects = candidates.between(state - 1, state);
        let mut names = suspects.commands;
        names.extend(suspects.tools.into_iter().map(|label| label.tool));
        names.extend(suspects.includes_outside.then(|| "outside".into()));
        format!("{:?} {}", suspects.steps, names.join(", "))
    };
    Ok((1..candidates.states.len()).map(describe).collect())
}

#[test]
fn only_a_change_to_a_file_or_a_ref_makes_a_state() {
    assert_eq!(
        states(None, None).unwrap(),
        ["{2} make", "{4} Edit", "{5} git commit", "{6} outside"]
    );
}

#[test]
fn a_range_of_steps_includes_both_ends() {
    assert_eq!(states(Some(4), Some(5)).unwrap(), ["{4} Edit", "{5} git commit"]);
    assert_eq!(states(Some(6), Some(6)).unwrap(), ["{6} outside"]);
    assert!(states(None, Some(1)).unwrap().is_empty());
    assert!(states(Some(5), Some(4)).unwrap_err().contains("comes after"));
    assert!(states(None, Some(7)).unwrap_err().contains("has no step 7"));
}
