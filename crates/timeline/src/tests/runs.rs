//! Finding a run by what the user typed.

use std::path::Path;

use runpen_host::ErrorKind;

use super::fixture::Fixture;
use crate::runs;

#[track_caller]
fn check(fixture: &Fixture, wanted: &str, expected: Result<&str, ErrorKind>) {
    let found = runs::find(&fixture.machine, &fixture.project, wanted);
    assert_eq!(found.as_ref().map(|run| run.id()).map_err(|error| error.kind()), expected);
}

#[test]
fn a_run_is_found_by_its_id_by_the_start_of_that_or_as_the_last() {
    let fixture = Fixture::new(&[]);
    check(&fixture, "last", Err(ErrorKind::NotFound));
    let older = fixture.record(&[]);
    check(&fixture, "", Err(ErrorKind::NotFound));
    let newer = fixture.record(&[]);

    check(&fixture, &older, Ok(&older));
    check(&fixture, &older[..9], Ok(&older));
    check(&fixture, &older[1..], Err(ErrorKind::NotFound));
    check(&fixture, "last", Ok(&newer));
    check(&fixture, fixture.project.to_str().unwrap(), Err(ErrorKind::Usage));
    assert!(runs::find(&fixture.machine, Path::new("/another/project"), "last").is_err());
}

#[test]
fn a_start_that_two_ids_share_is_refused() {
    let fixture = Fixture::new(&[]);
    let mut first_digits = std::collections::HashSet::new();
    // There are only 16 digits, so this ends.
    let shared = loop {
        let digit = fixture.start().kill()[..1].to_owned();
        if !first_digits.insert(digit.clone()) {
            break digit;
        }
    };
    check(&fixture, &shared, Err(ErrorKind::Usage));
}

#[test]
fn a_projects_runs_come_newest_first_and_without_forks() {
    let fixture = Fixture::new(&[]);
    let older = fixture.record(&[]);
    let newer = fixture.record(&[]);
    fixture.start_fork(&newer, 0, &[]).finish();
    let runs = runs::in_project(&fixture.machine, &fixture.project).unwrap();
    assert_eq!(runs.map(|run| run.id().to_owned()).collect::<Vec<_>>(), [newer, older]);
}
