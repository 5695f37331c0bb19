//! Tests of what a collection and the quota remove, in a temporary folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use runpen_host::Notices;
use runpen_store::{Event, Exit, RunWriter};

use super::*;

const MB: u64 = 1_000_000;

struct Fixture {
    _folder: tempfile::TempDir,
    machine: Machine,
    store: Store,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [store, state] = ["store", "state"].map(|name| folder.path().join(name));
        let machine = Machine { store, state, ..Machine::default() };
        Self { store: Store::open(&machine.store).unwrap(), machine, _folder: folder }
    }

    fn live_run(&self, project: &str) -> RunWriter {
        let run = self.store.create_run().unwrap();
        run.summarise(|summary| summary.project = project.into()).unwrap();
        run
    }

    /// Records a run of 1 MB in the project `/a`, and returns its id.
    fn finished_run(&self) -> String {
        let run = self.live_run("/a");
        grow(&run);
        run.finish(Exit::SUCCESS).unwrap();
        run.id().into()
    }

    /// Writes a file below the state folder.
    fn write(&self, path: impl AsRef<Path>, len: u64) -> PathBuf {
        let path = self.machine.state.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, noise(len)).unwrap();
        path
    }

    fn project(&self, project: &str) -> PathBuf {
        project_folder(&self.machine.state, project.as_ref())
    }

    /// Ends a run under this quota, and returns what the user is told.
    fn keep_to(&self, quota: u64) -> String {
        let notices = Notices::default();
        QuotaKeeper::new(&self.machine).finish("none", Some(quota), &notices);
        notices.take().join("\n")
    }

    fn have_runs<const N: usize>(&self, ids: &[String; N]) -> [bool; N] {
        ids.each_ref().map(|id| self.store.has_run(id))
    }
}

/// Bytes that no other call returns, and that cannot be compressed.
fn noise(len: u64) -> Vec<u8> {
    static SEED: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    let mut bytes = vec![0; len as usize];
    fastrand::Rng::with_seed(SEED.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
        .fill(&mut bytes);
    bytes
}

/// Adds 1 MB of content to a run.
fn grow(run: &RunWriter) {
    let snapshot = run.objects().put(&noise(MB)).unwrap();
    run.event(Event::Shell { step: 0, snapshot }).unwrap();
}

#[test]
fn the_quota_frees_space_beside_a_live_run() {
    let fixture = Fixture::new();
    let live = fixture.live_run("/b");
    grow(&live);
    let ids = [(); 5].map(|()| fixture.finished_run());
    assert!(fixture.keep_to(4 * MB).starts_with("removed the oldest 3 runs"));
    assert_eq!(fixture.have_runs(&ids), [false, false, false, true, true]);
    assert!(fixture.store.size() < 3_100_000);
    assert!(crate::verify(&fixture.machine).unwrap().damage.is_empty());
}

#[test]
fn the_quota_removes_no_run_while_it_cannot_free_content() {
    let fixture = Fixture::new();
    let ids = [(); 3].map(|()| fixture.finished_run());
    let viewer = File::open(&fixture.machine.store).unwrap();
    viewer.lock_shared().unwrap();
    assert!(fixture.keep_to(2 * MB).contains("more than `store.quota`"));
    assert_eq!(fixture.have_runs(&ids), [true; 3]);
}

#[test]
fn a_growing_run_takes_the_room_of_old_runs_and_then_has_none() {
    let fixture = Fixture::new();
    let ids = [(); 3].map(|()| fixture.finished_run());
    let live = fixture.live_run("/a");
    let mut keeper = QuotaKeeper::new(&fixture.machine);
    let mut grown = 0;
    while keeper.make_room(live.id(), Some(5 * MB)) {
        assert!(fixture.store.size() <= 5 * MB);
        grow(&live);
        grown += 1;
    }
    assert_eq!((grown, fixture.have_runs(&ids)), (5, [false; 3]));
    assert!(keeper.make_room(live.id(), Some(50 * MB)), "the user has raised the quota");
}

#[test]
fn caches_that_take_more_than_their_share_go_before_runs() {
    let fixture = Fixture::new();
    let ids = [(); 3].map(|()| fixture.finished_run());
    let copy = fixture.write("copies/c/file", 2 * MB);
    let cache = fixture.write(fixture.project("/a").join("caches/npm/file"), 3 * MB);
    let history = fixture.write(fixture.project("/a").join("caches/history"), 10);
    assert!(fixture.keep_to(5 * MB).starts_with("removed 2 caches"));
    assert_eq!([copy, cache, history].map(|path| path.exists()), [false, false, true]);
    assert_eq!(fixture.have_runs(&ids), [true; 3]);
}

#[test]
fn a_cache_in_use_stays_and_does_not_cost_the_runs_their_share() {
    let fixture = Fixture::new();
    let ids = [(); 2].map(|()| fixture.finished_run());
    let cache = fixture.write(fixture.project("/a").join("caches/npm/file"), 7 * MB);
    let live_box = File::open(fixture.project("/a")).unwrap();
    live_box.lock_shared().unwrap();
    assert!(fixture.keep_to(6 * MB).starts_with("runpen keeps 9.0 MB"));
    assert!(cache.exists() && fixture.have_runs(&ids) == [true; 2]);
}

#[test]
fn kept_and_held_files_count_and_go_with_their_run() {
    let fixture = Fixture::new();
    let ids = [(); 3].map(|()| fixture.finished_run());
    let files = [("kept", 0), ("held", 0), ("kept", 2)]
        .map(|(folder, run)| fixture.write(format!("{folder}/{}/file", ids[run]), MB));
    fixture.keep_to(5_500_000);
    assert_eq!(fixture.have_runs(&ids), [false, true, true]);
    assert_eq!(files.map(|path| path.exists()), [false, false, true]);
}

#[test]
fn gc_takes_the_caches_of_a_project_with_its_last_run_but_no_conversation() {
    let fixture = Fixture::new();
    fixture.finished_run();
    let cache = fixture.write(fixture.project("/a").join("caches/npm/file"), MB);
    let unrecorded = fixture.write("kept/0123456789abcdef/file", MB);
    let conversation = fixture.write(fixture.project("/a").join("claude/talk"), 10);
    let files = [cache, unrecorded, conversation];
    let collect = |keep, is_dry_run| {
        let retention = Retention { keep: Some(keep), ..Retention::default() };
        let report = gc(&fixture.machine, &GcOptions { retention, is_dry_run }).unwrap();
        (report.collected.freed_bytes / MB, files.each_ref().map(|path| path.exists()))
    };
    assert_eq!(collect(1, false), (0, [true; 3]));
    assert_eq!(collect(0, true), (3, [true; 3]));
    assert_eq!(collect(0, false), (3, [false, false, true]));
}
