use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use runpen_checkpoint::{KeyFilter, Patterns, Rules, Scanner};
use runpen_files::Dir;
use runpen_store::{RootKind, Store};

use crate::hard_links::HardLinks;
use crate::saver::{Saver, Threat};
use crate::{Effect, Journal, Location, Original, SavedChange, SavedList, Write};

/// One root, and a saver for it.
struct Fixture {
    top: tempfile::TempDir,
    roots: [Dir; 1],
    saver: Saver,
}

fn at(path: &str) -> Location {
    Location { root: 0, path: path.into() }
}

impl Fixture {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir(top.path().join("root")).unwrap();
        let roots = [Dir::open(&top.path().join("root")).unwrap()];
        Self { saver: Saver::new(top.path().join("saved")), roots, top }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.top.path().join("root").join(name)
    }

    fn host_writes(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn box_opens(&mut self, name: &str) {
        self.saver.save(&self.roots, &at(name), self.roots[0].meta(name).ok(), Threat::Overwriting);
    }

    fn box_writes(&mut self, name: &str, text: &str) {
        self.box_opens(name);
        self.host_writes(name, text);
    }

    /// Takes the checkpoint that ends a step in which the box touched `name`.
    fn end_step(&mut self, name: &str) {
        self.saver.note_result(&at(name), self.roots[0].meta(name).ok());
        self.saver.checkpoint += 1;
        self.saver.step += 1;
    }

    fn change(&self, name: &str, checkpoint: usize) -> Option<SavedChange> {
        let list = SavedList { folder: self.top.path().join("saved") };
        list.changes_since(checkpoint).unwrap().remove(&at(name))
    }

    /// The text to which `name` goes back at this checkpoint, or else a word on why it has none.
    fn original(&self, name: &str, checkpoint: usize) -> String {
        match self.change(name, checkpoint).map(|change| change.original) {
            Some(Original::File { number, .. }) => {
                fs::read_to_string(self.top.path().join(format!("saved/{number}"))).unwrap()
            }
            Some(Original::Unsaved(_)) => "unsaved".into(),
            Some(other) => format!("{other:?}"),
            None => "unchanged".into(),
        }
    }
}

#[test]
fn a_file_is_saved_before_its_first_change_in_each_step() {
    let mut fixture = Fixture::new();
    fixture.box_writes("a", "1");
    fixture.box_writes("a", "22");
    fixture.end_step("a");
    fixture.box_writes("a", "333");
    fixture.end_step("a");
    assert_eq!([0, 1, 2].map(|since| fixture.original("a", since)), ["Nothing", "22", "unchanged"]);
    assert!(!fixture.change("a", 0).unwrap().has_interleaved_change);
}

#[test]
fn a_change_by_somebody_else_between_two_of_the_boxs_is_noticed() {
    let mut fixture = Fixture::new();
    fixture.box_writes("a", "1");
    fixture.end_step("a");
    fixture.host_writes("a", "mine");
    fixture.box_writes("a", "22");
    fixture.end_step("a");
    assert!(fixture.change("a", 0).unwrap().has_interleaved_change);
    assert!(!fixture.change("a", 1).unwrap().has_interleaved_change);
}

#[test]
fn opening_a_file_is_no_change() {
    let mut fixture = Fixture::new();
    fixture.host_writes("a", "old");
    fixture.box_opens("a");
    fixture.end_step("a");
    assert_eq!(fixture.original("a", 0), "unchanged");
    fixture.host_writes("a", "mine");
    fixture.box_writes("a", "1");
    fixture.end_step("a");
    assert_eq!(fixture.original("a", 0), "mine");
    assert!(!fixture.change("a", 0).unwrap().has_interleaved_change);
}

#[test]
fn a_file_that_stays_open_cannot_go_back_to_a_later_step() {
    let mut fixture = Fixture::new();
    fixture.host_writes("a", "old");
    fixture.box_writes("a", "1");
    fixture.end_step("a");
    fixture.host_writes("a", "22");
    fixture.end_step("a");
    assert_eq!([0, 1].map(|since| fixture.original("a", since)), ["old", "unsaved"]);
}

#[test]
fn half_the_budget_is_kept_for_files_that_are_not_saved_yet() {
    let mut fixture = Fixture::new();
    fixture.saver.budget = 3 * 4096;
    for name in ["a", "b", "c", "d"] {
        fixture.host_writes(name, name);
    }
    for (name, text) in [("a", "11"), ("a", "222"), ("b", "11"), ("c", "11"), ("d", "11")] {
        fixture.box_writes(name, text);
        fixture.end_step(name);
    }
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| fixture.original(name, 0)),
        ["a", "b", "c", "unsaved"]
    );
    assert_eq!(fixture.original("a", 1), "unsaved");
}

#[test]
fn a_list_that_a_kill_has_cut_says_what_it_can() {
    let mut fixture = Fixture::new();
    fixture.host_writes("a", "old");
    fixture.box_writes("a", "1");
    fixture.end_step("a");
    let list = fs::File::options().write(true).open(fixture.top.path().join("saved/list")).unwrap();
    list.set_len(list.metadata().unwrap().len() - 5).unwrap();
    assert_eq!(fixture.original("a", 0), "old");
    assert_eq!(fixture.change("a", 0).unwrap().left_as, None);
}

#[test]
fn only_a_file_with_a_name_outside_gets_a_copy_and_its_names_inside_share_that() {
    let fixture = Fixture::new();
    let inode = |name| fs::metadata(fixture.path(name)).unwrap().ino();
    fixture.host_writes("a", "text");
    fs::hard_link(fixture.path("a"), fixture.path("twin")).unwrap();
    let first = inode("a");
    let mut links = HardLinks::default();
    let names = links.names_of(&fixture.roots, &at("a"), first);
    links.detach(&fixture.roots, &names).unwrap();
    assert_eq!(inode("a"), first);

    fs::hard_link(fixture.path("a"), fixture.path("../outside")).unwrap();
    links.detach(&fixture.roots, &names).unwrap();
    assert!(inode("a") != first && inode("twin") == inode("a") && inode("../outside") == first);
    assert_eq!(fs::read_to_string(fixture.path("twin")).unwrap(), "text");
}

#[test]
fn a_path_belongs_to_the_innermost_root() {
    let roots = ["/p", "/p/inner"].map(PathBuf::from);
    let find = |path: &str| Location::find(&roots, path.as_ref());
    assert_eq!(find("/p/a"), Some(at("a")));
    assert_eq!(find("/p/inner/a"), Some(Location { root: 1, path: "a".into() }));
    assert_eq!([find("/p/inner"), find("/pp/a")], [None, None]);
}

#[test]
fn a_busy_thread_keeps_the_file_that_it_has_emptied_only_for_a_moment() {
    let fixture = Fixture::new();
    let root = fixture.path("");
    let run = Store::open(&fixture.top.path().join("store")).unwrap().create_run().unwrap();
    let rules = Rules::for_root(RootKind::Project, &Patterns::default(), None);
    let mut scanners = [Scanner::new(&root, rules, KeyFilter::new(Default::default()))];
    scanners[0].checkpoint(run.objects()).unwrap();
    let mut journal = Journal::new(&[root], fixture.top.path().join("saved")).unwrap();
    let open = Write {
        location: at("notes"),
        effect: Effect::Open,
        is_by_descriptor: false,
        writer: Some(1),
        thread: 7,
    };
    journal.before_write(&open, &mut scanners, |_, _| {}).unwrap();
    fixture.host_writes("notes", "");

    let start = Instant::now();
    let files_after = [0, 500, 2000].map(|millis| {
        journal.still_writing(start + Duration::from_millis(millis), |_| true, Vec::new).0.len()
    });
    assert_eq!(files_after, [1, 1, 0]);
}
