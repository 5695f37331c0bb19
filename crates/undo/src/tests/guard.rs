//! No undo, redo or apply writes what a box made for the host to obey.

use runpen_store::Event;

use super::driver::{on, skipped};
use super::fixture::Act::{Log, Put, Remove, Shell};
use super::fixture::Fixture;
use crate::{BackTo, UndoOptions};

const CONFIG: &str = ".git/config";
const HOOK: &str = ".git/hooks/pre-push";
const USERS_CONFIG: &str = "[core]\n\tpager = mine\n[include]\n\tpath = ../shared\n";
const PLANTED: &str = "[core]\n\tpager = mine\n\tfsmonitor = planted\n[include]\n\tpath = ../shared\n[user]\n\tname = Bo\n";
const REPOSITORY: &[(&str, &str)] =
    &[(".git/HEAD", "ref: refs/heads/main\n"), (CONFIG, USERS_CONFIG), (HOOK, "mine")];

fn has_plant(fixture: &Fixture, path: &str) -> bool {
    fixture.read(path).is_some_and(|text| text.contains("planted"))
}

#[test]
fn going_back_to_a_step_writes_nothing_that_the_box_had_planted_by_then() {
    for (path, content) in [
        (CONFIG, PLANTED),
        ("shared", PLANTED),
        (HOOK, "planted"),
        (".git/rebase-merge/git-rebase-todo", "exec planted\n"),
        (".git/objects/info/alternates", "/planted\n"),
        ("lib/.git", "gitdir: /planted\n"),
        ("dotfiles/zshrc", "planted"),
    ] {
        let fixture = Fixture::new(REPOSITORY);
        let clear = if path == CONFIG { Put(path, USERS_CONFIG) } else { Remove(path) };
        fixture.record(&[
            Shell("plant", &[Put(path, content)]),
            Shell("clear", &[clear, Put("a", "")]),
        ]);

        let options = UndoOptions { back_to: BackTo::Step(2), ..UndoOptions::default() };
        let report = on(&fixture).forced().undo_with(&options).unwrap();

        assert!(!has_plant(&fixture, path), "{path}");
        assert_eq!(skipped(&report), [path]);
        let kept = report.skipped[0].reason.rsplit('`').nth(1).unwrap();
        assert_eq!(std::fs::read_to_string(kept).unwrap(), content);
        if path == CONFIG {
            assert_eq!(fixture.read(path).unwrap(), PLANTED.replace("\tfsmonitor = planted\n", ""));
        }
    }
}

#[test]
fn the_users_own_settings_and_hooks_come_back() {
    let fixture = Fixture::new(REPOSITORY);
    fixture.record(&[Shell("rm", &[Remove(".git")])]);
    let report = on(&fixture).undo();
    assert!(report.skipped.is_empty() && report.box_made.is_empty());
    assert_eq!([CONFIG, HOOK].map(|path| fixture.read(path).unwrap()), [USERS_CONFIG, "mine"]);
}

#[test]
fn what_another_box_may_have_put_into_the_first_checkpoint_is_not_written() {
    let fixture = Fixture::new(&[REPOSITORY, &[(CONFIG, PLANTED)]].concat());
    fixture.record(&[Log(&Event::OtherBoxAtStart), Shell("clear", &[Put(CONFIG, USERS_CONFIG)])]);
    assert_eq!(skipped(&on(&fixture).undo()), [CONFIG]);
    assert!(!has_plant(&fixture, CONFIG));
}

#[test]
fn a_redo_does_not_plant_again_what_an_undo_took_out() {
    let fixture = Fixture::new(REPOSITORY);
    fixture.record(&[Shell("plant", &[Put(CONFIG, PLANTED), Put(".envrc", "a")])]);
    on(&fixture).undo();
    let report = on(&fixture).redo().unwrap();
    assert_eq!(skipped(&report), [CONFIG]);
    assert!(!has_plant(&fixture, CONFIG));
    assert_eq!(report.box_made, [fixture.project.join(".envrc")]);
}

#[test]
fn an_apply_brings_no_exec_line_and_no_bare_repositorys_hook_or_setting() {
    let todo = ".git/rebase-merge/git-rebase-todo";
    let fixture = Fixture::new(REPOSITORY);
    let acts = [
        Put(todo, "exec planted\n"),
        Put("data/HEAD", "ref: refs/heads/main\n"),
        Put("data/objects/aa/aa", ""),
        Put("data/refs/heads/main", "aaaa\n"),
        Put("data/config", "[core]\n\tbare = true\n\tpager = planted\n"),
        Put("data/hooks/update", "planted"),
        Put("src/hooks/update", "planted"),
    ];
    let fork = fixture.start_fork(&fixture.record(&[]), 0, REPOSITORY);
    let report = on(&fixture).apply(&fork.play(&[Shell("plant", &acts)]).finish()).unwrap();

    assert_eq!(skipped(&report), [todo, "data/config", "data/hooks/update"]);
    assert_eq!(fixture.read("data/config").unwrap(), "[core]\n\tbare = true\n");
    assert!(!has_plant(&fixture, todo) && has_plant(&fixture, "src/hooks/update"));
}

#[test]
fn an_apply_neither_writes_nor_removes_a_file_that_the_host_trusts() {
    let files = [("dotfiles/zshrc", "mine")];
    for act in [Put("dotfiles/zshrc", "planted"), Remove("dotfiles/zshrc")] {
        let fixture = Fixture::new(&files);
        let fork = fixture.start_fork(&fixture.record(&[]), 0, &files);
        let acts = [act, Put("dotfiles/notes", "new")];
        let report = on(&fixture).apply(&fork.play(&[Shell("edit", &acts)]).finish()).unwrap();

        assert_eq!(skipped(&report), ["dotfiles/zshrc"]);
        assert_eq!(fixture.read("dotfiles/zshrc").unwrap(), "mine");
        assert_eq!(fixture.read("dotfiles/notes").unwrap(), "new");
    }
}

#[test]
fn an_apply_plants_no_repository_among_gits_data() {
    let fixture = Fixture::new(REPOSITORY);
    let acts =
        ["HEAD", "config", "objects/a", "refs/a"].map(|name| format!(".git/lost-found/r/{name}"));
    let acts = acts.each_ref().map(|path| Put(path, "planted"));
    let fork = fixture.start_fork(&fixture.record(&[]), 0, REPOSITORY);
    on(&fixture).apply(&fork.play(&[Shell("plant", &acts)]).finish()).unwrap();
    assert!(!has_plant(&fixture, ".git/lost-found/r/config"));
}
