//! Tests of long content, which is stored in chunks, and of sweeping it.

use std::collections::HashSet;
use std::io::{Seek, Write};

use crate::chunks::{ChunkList, MAX_CHUNK_LEN};
use crate::index::{Index, Location, ROW_LEN, encode_row};
use crate::tests::{listed_run, noise, pack_bytes, store};
use crate::{Exit, Hash, Objects, Store};

fn put_as_file(objects: &Objects, bytes: &[u8]) -> Hash {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file.rewind().unwrap();
    objects.put_file(&mut file, bytes.len() as u64).unwrap()
}

/// Records a finished run with these contents, and returns their hashes.
fn finished_run<const N: usize>(store: &Store, contents: [&[u8]; N]) -> [Hash; N] {
    let run = listed_run(store);
    let hashes = contents.map(|bytes| run.objects().put(bytes).unwrap());
    run.finish(Exit::SUCCESS).unwrap();
    hashes
}

fn sweep(store: &Store, needed: &[Hash]) -> bool {
    let upkeep = store.lock_for_maintenance(true).unwrap().unwrap();
    upkeep.begin_sweep().unwrap().unwrap().finish(needed.iter().copied().collect()).unwrap()
}

/// Reads content as a run that starts now would.
fn read(store: &Store, hash: Hash) -> std::io::Result<Vec<u8>> {
    store.objects_of_run(1).get(hash)
}

#[test]
fn content_of_any_length_keeps_the_hash_of_its_bytes() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let lengths = [0, MAX_CHUNK_LEN, MAX_CHUNK_LEN + 1, 4 << 20, (4 << 20) + 1, 9 << 20];
    for bytes in lengths.map(|len| noise(len as u64, len)).into_iter().chain([vec![0; 20 << 20]]) {
        let hash = put_as_file(run.objects(), &bytes);
        assert_eq!(hash, Hash::of(&bytes));
        assert!(run.objects().get_at_most(hash, bytes.len() as u64).unwrap() == bytes);
        if let Some(too_little) = (bytes.len() as u64).checked_sub(1) {
            let error = run.objects().get_at_most(hash, too_little).unwrap_err();
            assert!(error.to_string().contains("larger than it may be"), "{error}");
        }
    }
}

#[test]
fn a_change_costs_little_more_than_itself() {
    let (_folder, store) = store();
    let mut bytes = noise(1, 9 << 20);
    finished_run(&store, [&bytes]);
    let run = listed_run(&store);
    let edits: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.extend(b"appended"),
        |bytes| bytes[5 << 20] ^= 1,
        |bytes| bytes.insert(0, 7),
        |bytes| drop(bytes.drain(1 << 20..2 << 20)),
    ];
    for edit in edits {
        let before = pack_bytes(&store);
        edit(&mut bytes);
        let hash = put_as_file(run.objects(), &bytes);
        // An edit can touch the chunk at each of its two ends.
        let cost = pack_bytes(&store) - before;
        assert!(cost < 2 * MAX_CHUNK_LEN as u64, "{cost}");
        assert!(run.objects().get(hash).unwrap() == bytes);
    }
}

#[test]
fn copies_that_are_stored_at_once_are_stored_once() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let bytes = noise(1, 3 << 20);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| run.objects().put(&bytes).unwrap());
        }
    });
    let rows = crate::pack::Packs::new(store.root()).all_rows().unwrap();
    assert_eq!(rows.values().map(Location::len_with_row).sum::<u64>(), pack_bytes(&store));
}

#[test]
fn a_sweep_keeps_the_chunks_that_a_newer_version_shares() {
    let (_folder, store) = store();
    let old = noise(1, 3 << 20);
    let new = [&old[..2 << 20], b"new end"].concat();
    let [old_hash] = finished_run(&store, [&old]);
    let [new_hash] = finished_run(&store, [&new]);
    assert!(sweep(&store, &[new_hash]));
    assert!(read(&store, new_hash).unwrap() == new && read(&store, old_hash).is_err());
    assert!(pack_bytes(&store) < new.len() as u64 + 50_000);
}

#[test]
fn a_sweep_beside_a_live_run_frees_all_that_the_run_does_not_rely_on() {
    let (_folder, store) = store();
    let [early, reused, dropped] = [1, 2, 3].map(|seed| noise(seed, 1 << 20));
    let [.., dropped_hash] = finished_run(&store, [&early, &reused, &dropped]);
    let live = store.create_run().unwrap();
    live.objects().put(&early).unwrap();
    let upkeep = store.lock_for_maintenance(true).unwrap().unwrap();
    assert!(upkeep.begin_sweep().unwrap().is_none(), "a run that is not listed has the lock");
    live.summarise(|_| {}).unwrap();

    let begun = upkeep.begin_sweep().unwrap().unwrap();
    let edited = [&reused[..], b"more"].concat();
    live.objects().put(&edited).unwrap();
    assert!(!begun.finish(HashSet::new()).unwrap());
    assert!(read(&store, dropped_hash).is_err() && pack_bytes(&store) < 2_200_000);

    // The run has read the index before the sweep, and must not trust that now.
    live.objects().put(&dropped).unwrap();
    assert!(live.objects().get(Hash::of(&early)).unwrap() == early);
    live.finish(Exit::SUCCESS).unwrap();
    for bytes in [early, edited, dropped] {
        assert!(read(&store, Hash::of(&bytes)).unwrap() == bytes);
    }
}

#[test]
fn a_list_is_read_although_a_kill_kept_its_chunks_out_of_the_index() {
    let (_folder, store) = store();
    let bytes = noise(1, 1 << 20);
    let [hash] = finished_run(&store, [&bytes]);
    let index = Index::new(store.root());
    index.replace(&index.entries().filter(|(_, location)| location.is_list).collect()).unwrap();
    assert!(read(&store, hash).unwrap() == bytes);
}

#[test]
fn a_pack_that_is_cut_anywhere_claims_only_content_that_it_has_whole() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let id = run.id().to_owned();
    let hashes = [1, 2].map(|seed| run.objects().put(&noise(seed, 200_000)).unwrap());
    drop(run);
    let path = store.root().join("packs").join(&id);
    let pack = std::fs::File::options().write(true).open(path).unwrap();
    for (len, expected) in
        [(401_000, [true, false]), (210_000, [true, false]), (199_000, [false; 2])]
    {
        pack.set_len(len).unwrap();
        let objects = store.open_run(&id).unwrap().objects;
        assert_eq!(hashes.map(|hash| objects.contains(hash)), expected);
        assert_eq!(hashes.map(|hash| objects.get(hash).is_ok()), expected);
    }
}

#[test]
fn a_forged_list_is_refused() {
    let (_folder, store) = store();
    let list = |depth, hashes: &[Hash]| ChunkList { depth, hashes: hashes.into() }.encode();
    let [empty, chunk] = finished_run(&store, [b"", &noise(1, 5000)]);
    let [group] = finished_run(&store, [&list(0, &[chunk])]);
    let name = Hash::of(b"the content that it claims to be");
    let cases = [
        (list(0, &[chunk]), "has changed"),
        (list(0, &[chunk; 100]), "larger than it may be"),
        (list(0, &[Hash::of(b"absent")]), "is missing"),
        (list(0, &[empty, empty]), "malformed"),
        (list(0, &[]), "malformed"),
        (list(1, &[name]), "malformed"),
        (list(2, &[group]), "malformed"),
        (list(200, &[group]), "malformed"),
    ];
    for (forged, problem) in cases {
        let packed = zstd::bulk::compress(&forged, 1).unwrap();
        let location =
            Location { pack: 7, at: ROW_LEN as u64, len: packed.len() as u64, is_list: true };
        let pack = [encode_row(name, location), packed].concat();
        std::fs::write(store.root().join("packs/0000000007"), pack).unwrap();
        let objects = store.objects_of_run(7);
        objects.scan_own_pack();
        let error = objects.get_at_most(name, 100_000).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn an_older_store_keeps_its_format_until_something_is_added() {
    let (_folder, store) = store();
    let [hash] = finished_run(&store, [b"old"]);
    let format = store.root().join("format");
    let additions: [fn(&Store); 2] = [
        |store| drop(store.create_run().unwrap()),
        |store| assert!(store.objects_of_run(2).put(b"what an undo saves").is_ok()),
    ];
    for add in additions {
        std::fs::write(&format, "1\n").unwrap();
        let store = Store::open(store.root()).unwrap();
        assert!(sweep(&store, &[hash]));
        assert_eq!(std::fs::read_to_string(&format).unwrap(), "1\n");
        add(&store);
        assert_eq!(std::fs::read_to_string(&format).unwrap(), "2\n");
    }
}

#[test]
fn a_large_file_is_stored_as_it_is_whatever_became_of_its_start() {
    let (_folder, store) = store();
    let run = listed_run(&store);
    let mut file = tempfile::tempfile().unwrap();
    let mut bytes = noise(1, 5 << 20);
    let edits: [fn(&mut Vec<u8>); 10] = [
        |_| {},
        |bytes| bytes.extend(b"appended"),
        |bytes| bytes.extend(noise(2, 5 << 20)),
        |bytes| bytes[100] ^= 1,
        |bytes| bytes.truncate(bytes.len() - 10),
        |bytes| bytes.truncate(6 << 20),
        |bytes| bytes.insert(0, 7),
        |bytes| bytes.truncate(10),
        |bytes| bytes.extend(noise(3, 5 << 20)),
        |bytes| bytes.extend(noise(4, 100_000)),
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        edit(&mut bytes);
        file.rewind().unwrap();
        file.write_all(&bytes).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        // A size that is too large is that of a file which has shrunk since it was looked at.
        let size = if number % 3 == 1 { 20 << 20 } else { bytes.len() as u64 };
        file.rewind().unwrap();
        let hash = run.objects().put_file(&mut file, size).unwrap();
        assert!(hash == Hash::of(&bytes) && run.objects().get(hash).unwrap() == bytes);
        assert!(crate::chunks::cut(&bytes).all(|chunk| run.objects().contains(Hash::of(chunk))));
    }
}
