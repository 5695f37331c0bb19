//! Tests of the store as a whole, in a temporary folder.

use std::io::{Seek, Write};

use super::*;

pub fn store() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("store")).unwrap();
    (folder, store)
}

pub fn listed_run(store: &Store) -> RunWriter {
    let run = store.create_run().unwrap();
    run.summarise(|summary| summary.agent = "test".into()).unwrap();
    run
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn pack_bytes(store: &Store) -> u64 {
    let packs = std::fs::read_dir(store.root().join("packs")).unwrap();
    packs.map(|pack| pack.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_run_is_running_then_finished_or_interrupted() {
    let (_folder, store) = store();
    let status = |id: &str| store.open_run(id).unwrap().status;
    let finishing = listed_run(&store);
    let dying = listed_run(&store);
    assert_eq!(status(finishing.id()), Status::Running);
    finishing.finish(Exit::Code(3)).unwrap();
    assert_eq!(status(finishing.id()), Status::Finished);

    let id = dying.id().to_owned();
    let hash = dying.objects().put(b"unpublished").unwrap();
    drop(dying);
    assert_eq!(status(&id), Status::Interrupted);
    assert_eq!(store.open_run(&id).unwrap().objects.get(hash).unwrap(), b"unpublished");
}

#[test]
fn content_is_shared_among_runs() {
    let (_folder, store) = store();
    let content = noise(1, 5 << 20);
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&content).unwrap();
    for _ in 0..3 {
        let run = listed_run(&store);
        file.rewind().unwrap();
        let hash = run.objects().put_file(&mut file, content.len() as u64).unwrap();
        run.finish(Exit::Code(0)).unwrap();
        assert_eq!(store.open_run(run.id()).unwrap().objects.get(hash).unwrap(), content);
    }
    assert!(pack_bytes(&store) < 6 << 20);
}

#[test]
fn bodies_read_back_across_frames_and_segments() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let shared = noise(2, 100_000);
    let mut stored = Vec::new();
    for turn in 0..5 {
        let request = [&shared[..], &noise(turn + 10, 3000), &shared].concat();
        stored.push((run.request_body(&request).unwrap(), request));
        let output = noise(turn + 20, 9000).repeat(1100);
        stored.push((run.body(&output).unwrap(), output));
    }
    stored.push((run.request_body(b"").unwrap(), Vec::new()));
    let reader = store.open_run(run.id()).unwrap();
    for (body, expected) in stored {
        assert!(reader.body(body).unwrap() == expected);
    }
}

#[test]
fn a_cut_or_flipped_log_gives_its_intact_start() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    for rows in 0..5 {
        run.event(Event::Resize { rows, columns: 80 }).unwrap();
    }
    run.finish(Exit::Code(0)).unwrap();
    let path = store.run_folder(run.id()).join("events");
    let whole = std::fs::read(&path).unwrap();
    let records = store.open_run(run.id()).unwrap().records;
    assert_eq!(records.len(), 6);
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x90;
        for damaged in [&whole[..at], &flipped] {
            std::fs::write(&path, damaged).unwrap();
            let reader = store.open_run(run.id()).unwrap();
            assert_eq!(reader.status, Status::Interrupted, "at byte {at}");
            assert!(records.starts_with(&reader.records), "at byte {at}");
        }
    }
}

#[test]
fn changed_content_is_refused() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let hash = run.objects().put(&noise(3, 1000)).unwrap();
    let path = store.root().join("packs").join(run.id());
    let mut pack = std::fs::read(&path).unwrap();
    pack[500] ^= 1;
    std::fs::write(&path, pack).unwrap();
    assert!(run.objects().get(hash).unwrap_err().to_string().contains("has changed"));
}

#[test]
fn damage_can_be_told_by_its_type() {
    let (_folder, store) = store();
    let hash = Hash::of(b"never stored");
    let error = listed_run(&store).objects().get(hash).unwrap_err();

    let Damaged(problem) = error.get_ref().unwrap().downcast_ref().unwrap();
    assert_eq!(*problem, format!("content {} is missing", hash.short()));
    assert_eq!(error.to_string(), format!("the store is damaged: {problem}"));
    assert_eq!(error.kind(), std::io::ErrorKind::InvalidData);
}

#[test]
fn a_store_of_another_format_is_refused() {
    let (_folder, store) = store();
    listed_run(&store);
    std::fs::write(store.root().join("format"), "3\n").unwrap();
    assert!(matches!(Store::open(store.root()), Err(Error::Format { .. })));
}

#[test]
fn events_read_back_across_segments_also_where_one_is_longer_than_a_frame() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let lengths = [10, 700_000, 700_000, 0, 9 << 20, 5].into_iter().chain([900; 3000]);
    let events = Vec::from_iter(lengths.map(|len| Event::Lost { what: "x".repeat(len) }));
    for event in &events {
        run.event(event.clone()).unwrap();
    }
    let read = store.open_run(run.id()).unwrap();
    assert!(read.records.iter().map(|record| &record.event).eq(&events) && !read.is_damaged);
}

#[test]
fn a_piece_that_a_kill_cut_short_is_not_taken_for_whole() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let id = run.id().to_owned();
    let hashes = [1, 2].map(|seed| run.objects().put(&noise(seed, 900)).unwrap());
    drop(run);
    let pack =
        std::fs::File::options().write(true).open(store.root().join("packs").join(&id)).unwrap();
    pack.set_len(pack_bytes(&store) - 1).unwrap();
    let objects = store.open_run(&id).unwrap().objects;
    assert_eq!(hashes.map(|hash| objects.contains(hash)), [true, false]);
}
