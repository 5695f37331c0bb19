//! `gc`, the quota, `verify` and `scrub`.

use runpen_testkit::World;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::forks::{last_run_id, local_provider};
use crate::undo::record;
use crate::{pick, world};

const SECRET: &str = "made-up-Secret-0123";

/// The ids of every project's runs, newest first.
fn run_ids(world: &World) -> Vec<String> {
    world
        .runpen(&["list", "--all", "--json"])
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["id"].as_str().unwrap().into())
        .collect()
}

#[track_caller]
fn gc(world: &World, args: &[&str]) -> Value {
    world.runpen(&[&["gc", "--json"], args].concat()).ok().json()
}

/// Records a run that leaves 200 kB which no other run has, and returns its id.
fn record_heavy_run(world: &World) -> String {
    world.in_box("head -c 200000 /dev/urandom > blob").ok();
    last_run_id(world)
}

#[test]
fn gc_keeps_parents_live_runs_and_what_an_undo_saved() {
    let mut world = world();
    record(&mut world, &["echo 1 > a"]);
    world.env.remove("HTTP_PROXY");
    let parent = last_run_id(&world);
    let _provider = local_provider(&world, "local", 0, &["echo 2 > a"]);
    let old_runs = [record_heavy_run(&world), record_heavy_run(&world)];
    world.sh(
        "rm blob; $RUNPEN exec -- sh -c 'echo theirs > b'; echo MINE > b; $RUNPEN undo --force",
    );
    let undone = last_run_id(&world);
    world.runpen(&["fork", &parent, "--from", "1", "--model", "local/m"]).ok();
    let fork = last_run_id(&world);
    let all_runs = run_ids(&world);

    // Keeping two runs also keeps the fork's parent, and what the undo saved.
    assert_eq!(gc(&world, &["--older-than", "1d"])["removed"], json!([]));
    let planned = gc(&world, &["--keep", "2", "--dry-run"]);
    assert!(
        planned["removed"] == json!([old_runs[1], old_runs[0]])
            && planned["freed"].as_u64() > Some(400_000)
            && run_ids(&world) == all_runs,
        "{planned}"
    );
    let done = gc(&world, &["--keep", "2"]);
    assert!(
        done["freed"].as_u64() > Some(400_000) && run_ids(&world) == [fork, undone, parent],
        "{done}"
    );
    assert_eq!(world.sh("$RUNPEN verify >&2; $RUNPEN redo >&2; cat b"), "MINE\n");

    // The live run has the removed run's content only by reference.
    record_heavy_run(&world);
    let live = world.start(&[
        "exec",
        "--",
        "sh",
        "-c",
        "cksum blob > sum; rm blob; touch ready; until [ -e go ]; do sleep 0.05; done",
    ]);
    world.wait_for_file("ready");
    assert_eq!(
        (&gc(&world, &["--keep", "0"])["deferred"], run_ids(&world).len()),
        (&json!(true), 1)
    );
    world.write("go", "");
    live.wait().ok();
    assert_eq!(world.sh("s=$(cat sum); $RUNPEN undo >&2; $RUNPEN verify >&2; [ \"$s\" = \"$(cksum blob)\" ]; ls ~/.local/share/runpen | grep -c due || true"), "0\n");
    assert_eq!(gc(&world, &["--older-than", "0s"])["size"], 0);
    record_heavy_run(&world);
    world.runpen(&["verify"]).ok();
}

#[test]
fn the_quota_takes_the_oldest_but_no_projects_newest() {
    let mut world = world();
    world.write("~/.config/runpen/config.toml", "store.quota = '1.2 MB'");
    world.sh("mkdir ~/other; cd ~/other; $RUNPEN exec -- true");
    let other_projects_runs = run_ids(&world);
    let heavy_runs: Vec<_> = (0..8).map(|_| record_heavy_run(&world)).collect();
    let kept = run_ids(&world);
    assert!(
        kept.ends_with(&other_projects_runs)
            && kept.starts_with(&[heavy_runs[7].clone(), heavy_runs[6].clone()])
            && !kept.contains(&heavy_runs[0]),
        "{kept:?} of {heavy_runs:?}"
    );
    assert!(gc(&world, &["--dry-run"])["size"].as_u64() < Some(1_200_000));

    // However small the quota, each project keeps its newest run.
    world.write("~/.config/runpen/config.toml", "store.quota = '1 kB'\n");
    let newest = record_heavy_run(&world);
    assert_eq!(run_ids(&world), [newest, other_projects_runs[0].clone()]);
    world.sh("$RUNPEN verify; $RUNPEN undo");

    // The forks of one comparison, and their parent, are kept together.
    record(&mut world, &["true"]);
    world.env.remove("HTTP_PROXY");
    let _provider = local_provider(&world, "local", 0, &[]);
    world.runpen(&["compare", "--models", "local/m", "--repeat", "3", "--jobs", "1"]).ok();
    assert_eq!(run_ids(&world).len(), 5);

    // A quota needs its unit.
    world.write("~/.config/runpen/config.toml", "store.quota = 10");
    assert!(world.runpen(&["gc"]).stderr.contains("such as \"10 GB\""));
}

#[test]
fn the_quota_holds_during_a_run_which_can_still_be_undone() {
    let world = world();
    world.write("~/.config/runpen/config.toml", "store.quota = '3 MB'");
    record_heavy_run(&world);
    let before = world.sh("cksum blob");
    let rewrites = "for n in $(seq 20); do $SHELL -c 'head -c 500000 /dev/urandom > blob'; done";
    let ran = world.in_box(rewrites).ok();
    assert!(ran.stderr.contains("removed the oldest 1 run"), "{ran:?}");
    assert!(pick(&world.show()["coverage"]["gaps"], &["kind"]).to_string().contains("quota"));
    assert!(gc(&world, &["--dry-run"])["size"].as_u64() < Some(4_200_000));
    assert_eq!(world.sh("$RUNPEN verify >&2; $RUNPEN undo >&2; cksum blob"), before);
}

#[test]
fn the_quota_frees_space_beside_a_live_run_and_spares_its_caches() {
    let world = world();
    world.write("~/.config/runpen/config.toml", "store.quota = '1 MB'");
    let waits = "head -c 500000 /dev/urandom > ~/.npm/package; touch ready; until [ -e go ]; do sleep 0.05; done; cksum ~/.npm/package";
    let live = world.start(&["exec", "--", "sh", "-c", waits]);
    world.wait_for_file("ready");
    world.sh("mkdir ~/other; cd ~/other; for n in 1 2 3 4 5; do $RUNPEN exec -- sh -c 'head -c 200000 /dev/urandom > blob'; done");
    let report = gc(&world, &["--dry-run"]);
    assert!(report["size"].as_u64() < Some(500_000), "{report}");
    world.write("go", "");
    live.wait().ok();
    world.runpen(&["verify"]).ok();
}

/// Records `program`, and returns the peak memory of runpen's `command` and the length of what that prints, in MB.
fn memory_and_output(world: &World, program: &str, command: &str) -> (i64, i64) {
    const MEASURE: &str = "import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
printed = len(child.stdout.read())
_, status, usage = os.wait4(child.pid, 0)
print([usage.ru_maxrss >> 10, printed >> 20])
sys.exit(status != 0)";
    world.sh(&format!("$RUNPEN exec -- sh -c '{program}' | cat > /dev/null"));
    serde_json::from_str(&world.sh(&format!("python3 -c '{MEASURE}' $RUNPEN {command}"))).unwrap()
}

#[test]
fn long_output_is_shown_and_replayed_in_little_memory() {
    let world = world();
    let print = "yes 0123456789abcdef0123456789abcdef | head -c";
    for (command, program, least_printed) in [
        ("show --json", format!("for n in $(seq 16); do $SHELL -c \"{print} 1M\"; done"), 16),
        ("replay", format!("{print} 30M"), 0),
    ] {
        let (usual, _) = memory_and_output(&world, "true", command);
        let (peak, printed) = memory_and_output(&world, &program, command);
        assert!(
            peak - usual < 15 && printed >= least_printed,
            "{command}: {usual} to {peak} MB for {printed}"
        );
    }
}

#[test]
fn verify_names_the_run_and_the_file_or_request() {
    let mut world = world();
    let heavy_run = record_heavy_run(&world);
    world.sh("rm blob");
    record(&mut world, &["seq 9999"]);
    let conversation_run = last_run_id(&world);
    let flip_a_bit = |path: String| {
        let mut bytes = std::fs::read(world.store().join(&path)).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 4;
        std::fs::write(world.store().join(path), bytes).unwrap();
    };
    let damaged_places = || {
        let verified = world.runpen(&["verify", "--json"]);
        assert_eq!(verified.status.code(), Some((verified.json()["ok"] == false).into()));
        pick(&verified.json()["damage"], &["run", "place"]).to_string()
    };
    assert_eq!(damaged_places(), "[]");
    flip_a_bit(format!("packs/{heavy_run}"));
    assert_eq!(damaged_places(), json!([[heavy_run, "the file `blob`"]]).to_string());
    flip_a_bit(format!("runs/{conversation_run}/bodies"));
    assert!(
        damaged_places().contains(&json!([conversation_run, "request 2"]).to_string()),
        "{}",
        damaged_places()
    );
    flip_a_bit(format!("runs/{conversation_run}/events"));
    assert!(damaged_places().contains(&json!([conversation_run, "its events"]).to_string()));
    world.sh(&format!("echo '{{' > {}/runs/{heavy_run}/summary.json", world.store().display()));
    assert!(damaged_places().contains(&json!([heavy_run, "its summary"]).to_string()));
    gc(&world, &["--keep", "0"]);
    assert_eq!(damaged_places(), "[]");
}

#[test]
fn scrub_reaches_logs_shared_files_git_undos_and_conversations() {
    let mut world = world();
    world.sh(&format!("git init -q; echo {SECRET} 1 > packed; git add .; git commit -qm a; git gc -q; echo {SECRET} 2 > loose; git add loose; touch {SECRET}"));
    let _provider = world.provider(vec![runpen_scripted::Turn::shell("cat packed; echo 1 > made")]);
    world.runpen(&crate::headless("claude", SECRET)).ok();
    let conversation_run = last_run_id(&world);
    world.sh(&format!("echo {SECRET} 3 > made; $RUNPEN undo --force; $RUNPEN exec -- true"));

    // A scrub fails while a run is still going.
    let live = world.start(&["exec", "--", "sh", "-c", "touch ready; sleep 999"]);
    world.wait_for_file("ready");
    let early = world.runpen(&["scrub", "--match", SECRET]);
    assert!(early.status.code() == Some(1) && early.stderr.contains("still going"), "{early:?}");
    live.signal(Signal::KILL);
    live.wait();

    // Afterwards a scrub removes the secret everywhere, and the store stays whole.
    let report: Value =
        serde_json::from_str(&world.sh(&format!("echo {SECRET} | $RUNPEN scrub --match - --json")))
            .unwrap();
    assert_eq!(report["git_objects"].as_array().unwrap().len(), 2, "{report}");
    world.assert_not_stored(SECRET);
    world.runpen(&["verify"]).ok();
    assert_eq!(
        world.runpen(&["show", &conversation_run, "--json"]).json()["commands"][0]["stdout"],
        "REDACTED1xxxxxxxxxx 1\n"
    );

    // A fork of the scrubbed run has the commit, and no git object with the secret.
    let _local = local_provider(
        &world,
        "local",
        0,
        &["git cat-file --batch-all-objects --batch | grep -ac -e ^committer -e Secret"],
    );
    world.runpen(&["fork", &conversation_run, "--from", "1", "--model", "local/m"]).ok();
    assert_eq!(world.show()["commands"][0]["stdout"], "1\n");
    assert!(world.runpen(&["scrub", "--match", "true"]).stderr.contains("by chance"));
}

#[test]
fn an_undo_after_a_scrub_moves_no_ref_to_an_object_that_is_gone() {
    let mut world = world();
    world.sh(&format!("git init -q; git commit -q --allow-empty -m {SECRET}"));
    record(
        &mut world,
        &[
            "touch a; git commit -q --amend --allow-empty -m clean; git reflog expire --expire=now --all; git gc -q --prune=now",
        ],
    );
    world.runpen(&["scrub", "--match", SECRET]).ok();
    let undone = world.runpen(&["undo"]);
    assert!(undone.status.code() == Some(1) && undone.stdout.contains("`scrub` has removed"));
    assert_eq!(world.sh("git fsck --full; git log --format=%s; ls"), "clean\n");
}

#[test]
fn a_kill_in_the_middle_of_gc_or_scrub_loses_nothing_else() {
    let world = world();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5 {
        world
            .in_box(&format!(
                "for n in $(seq 60); do echo $RANDOM {SECRET} > $((RANDOM % 90)); done"
            ))
            .ok();
    }
    world.sh("cp -a ~/.local/share/runpen ~/whole");
    for round in 0..16 {
        world.sh("rm -r ~/.local/share/runpen; cp -a ~/whole ~/.local/share/runpen");
        let args = [["gc", "--keep", "2"], ["scrub", "--match", SECRET]][round % 2];
        let running = world.start(&args);
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..150)));
        drop(running);
        world.runpen(&["verify"]).ok();
        world.runpen(&args).ok();
        world.runpen(&["verify"]).ok();
        assert_eq!(
            (run_ids(&world).len(), world.stored_text().contains(SECRET)),
            [(2, true), (5, false)][round % 2]
        );
    }
}
