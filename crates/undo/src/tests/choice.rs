//! Which run is taken back, and how far.

use runpen_host::ErrorKind;
use runpen_store::Import;

use super::driver::{check_files, on};
use super::fixture::Act::{self, Prompt, Put, Remove, Shell, Start, Step, UnansweredStep};
use super::fixture::Fixture;
use crate::{BackTo, SideEffect, UndoOptions};

#[test]
fn the_newest_run_that_changed_a_file_is_meant() {
    let fixture = Fixture::new(&[]);
    assert_eq!(on(&fixture).undo_paths(&[]).unwrap_err().kind(), ErrorKind::NotFound);
    let wrote_a = fixture.record(&[Shell("make", &[Put("a", "1")])]);
    let wrote_b = fixture.record(&[Shell("make", &[Put("b", "1"), Put(".git/HEAD", "1")])]);
    let looked = fixture.record(&[Shell("ls", &[])]);
    let idled = fixture.record(&[Step(&[]), Put("mine", "1")]);

    let driver = on(&fixture).dry_run();
    assert_eq!(driver.undo().run, wrote_b);
    assert_eq!(driver.undo().passed_over, [&*idled, &*looked]);
    assert_eq!(driver.undo_run("last").unwrap().run, idled);
    assert_eq!(driver.undo_paths(&["a"]).unwrap().run, wrote_a);
    assert_eq!(driver.undo_run(&wrote_a[..8]).unwrap().run, wrote_a);
    assert_eq!(driver.undo_paths(&["c"]).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(driver.undo_paths(&["a", "b"]).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn an_undo_goes_back_to_the_step_or_prompt_that_is_asked_for() {
    let cases = [
        (BackTo::Start, Ok("0")),
        (BackTo::LastPrompt, Ok("1")),
        (BackTo::Step(3), Ok("2")),
        (BackTo::Step(4), Err(ErrorKind::NotFound)),
    ];
    for (back_to, expected) in cases {
        let fixture = Fixture::new(&[("a", "0")]);
        fixture.record(&[
            Prompt("first"),
            Shell("one", &[Put("a", "1")]),
            Prompt("second"),
            Shell("two", &[Put("a", "2")]),
            Shell("three", &[Put("a", "3")]),
        ]);
        let undone = on(&fixture).undo_with(&UndoOptions { back_to, ..UndoOptions::default() });
        let text = fixture.read("a").unwrap();
        assert_eq!(undone.map(|_| &*text).map_err(|error| error.kind()), expected, "{back_to:?}");
    }
}

#[test]
fn a_fork_an_import_and_a_run_with_no_files_are_refused() {
    let fixture = Fixture::new(&[]);
    let no_files = fixture.start_with(|launch| launch.switches.no_fs = true).finish();
    let import = fixture.start_with(|launch| launch.imported = Some(Import::Bundle)).finish();
    let fork = fixture.start_fork(&import, 0, &[]).finish();
    let cases =
        [(no_files, ErrorKind::NotFound), (import, ErrorKind::Usage), (fork, ErrorKind::Usage)];
    for (id, kind) in cases {
        assert_eq!(on(&fixture).undo_run(&id).unwrap_err().kind(), kind);
    }
}

#[test]
fn a_live_run_is_taken_back_only_while_its_agent_is_idle() {
    let cases: [(&[Act<'_>], _); 4] = [
        (&[Step(&[])], None),
        (&[Start("serve"), Step(&[])], None),
        (&[UnansweredStep], Some(ErrorKind::Busy)),
        (&[Step(&[]), Start("build")], Some(ErrorKind::Busy)),
    ];
    for (ending, refusal) in cases {
        let fixture = Fixture::new(&[]);
        fixture.start().play(&[Shell("make", &[Put("a", "1")])]).play(ending).keep_running();
        assert_eq!(on(&fixture).undo_paths(&[]).err().map(|error| error.kind()), refusal);
        on(&fixture).forced().undo();
        check_files(&fixture, &[]);
    }
}

#[test]
fn a_second_undo_only_suggests_the_run_before() {
    let fixture = Fixture::new(&[]);
    let earlier = fixture.record(&[Shell("make", &[Put("a", "1")])]);
    fixture.record(&[Shell("make", &[Put("b", "1")])]);
    let options = UndoOptions { suggests_earlier_run: true, ..UndoOptions::default() };
    let driver = on(&fixture);

    assert!(driver.undo_with(&options).unwrap().has_written());
    assert!(driver.notices.take().is_empty());
    assert!(!driver.undo_with(&options).unwrap().has_written());
    assert_eq!(
        driver.notices.take(),
        [format!("for the run before this one: `runpen undo {earlier}`")]
    );
    check_files(&fixture, &[("a", "1")]);
}

#[test]
fn publishing_commands_after_the_checkpoint_are_side_effects() {
    let fixture = Fixture::new(&[]);
    fixture.record(&[
        Shell("npm publish", &[]),
        Shell("git status; echo push", &[Put("a", "1")]),
        Shell("make && git -C . push", &[]),
    ]);
    let options = UndoOptions { back_to: BackTo::Step(2), ..UndoOptions::default() };
    assert_eq!(
        on(&fixture).undo_with(&options).unwrap().side_effects,
        [SideEffect::PublishingCommand { text: "make && git -C . push".into(), step: 3 }]
    );
}

#[test]
fn a_run_that_changed_only_the_index_or_an_uncovered_folder_is_not_passed_over() {
    for harm in [Put(".git/index", "other"), Remove("node_modules")] {
        let fixture = Fixture::new(&[(".git/index", "staged"), ("node_modules/a", "0")]);
        fixture.record(&[Shell("make", &[Put("a", "1")])]);
        let harmful = fixture.record(&[Shell("harm", &[harm])]);
        assert_eq!(on(&fixture).undo().run, harmful);
    }
}

#[test]
fn a_run_that_recorded_no_files_is_not_passed_over() {
    let fixture = Fixture::new(&[]);
    fixture.record(&[Shell("make", &[Put("a", "1")])]);
    fixture.start_with(|launch| launch.switches.no_fs = true).finish();
    assert_eq!(on(&fixture).undo_paths(&[]).unwrap_err().kind(), ErrorKind::NotFound);
    check_files(&fixture, &[("a", "1")]);
}
