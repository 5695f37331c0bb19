//! `gc`, the quota, `verify` and `scrub`.

use runpen_testkit::World;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::forks::{id, local};
use crate::undo::record;
use crate::{pick, world};

const SECRET: &str = "made-up-Secret-0123";

fn ids(world: &World) -> Vec<String> {
    world
        .runpen(&["list", "--all", "--json"])
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["id"].as_str().unwrap().into())
        .collect()
}

#[track_caller]
fn gc(world: &World, args: &[&str]) -> Value {
    world.runpen(&[&["gc", "--json"], args].concat()).ok().json()
}

/// A run that leaves 200 kB which no other run has.
fn heavy(world: &World) -> String {
    world.in_box("head -c 200000 /dev/urandom > blob").ok();
    id(world)
}

#[test]
fn gc_keeps_parents_live_runs_and_what_an_undo_saved() {
    let mut world = world();
    record(&mut world, &["echo 1 > a"]);
    world.env.remove("HTTP_PROXY");
    let (parent, _provider) = (id(&world), local(&world, "local", 0, &["echo 2 > a"]));
    let old = [heavy(&world), heavy(&world)];
    world.sh(
        "rm blob; $RUNPEN exec -- sh -c 'echo theirs > b'; echo MINE > b; $RUNPEN undo --force",
    );
    let undone = id(&world);
    world.runpen(&["fork", &parent, "--from", "1", "--model", "local/m"]).ok();
    let (fork, all) = (id(&world), ids(&world));
    assert_eq!(gc(&world, &["--older-than", "1d"])["removed"], json!([]));
    let planned = gc(&world, &["--keep", "2", "--dry-run"]);
    assert!(
        planned["removed"] == json!([old[1], old[0]])
            && planned["freed"].as_u64() > Some(400_000)
            && ids(&world) == all,
        "{planned}"
    );
    let done = gc(&world, &["--keep", "2"]);
    assert!(
        done["freed"].as_u64() > Some(400_000) && ids(&world) == [fork, undone, parent],
        "{done}"
    );
    assert_eq!(world.sh("$RUNPEN verify >&2; $RUNPEN redo >&2; cat b"), "MINE\n");

    // The live run has the removed run's content only by reference.
    heavy(&world);
    let live = world.start(&[
        "exec",
        "--",
        "sh",
        "-c",
        "cksum blob > sum; rm blob; touch ready; until [ -e go ]; do sleep 0.05; done",
    ]);
    world.wait_for_file("ready");
    assert_eq!((&gc(&world, &["--keep", "0"])["deferred"], ids(&world).len()), (&json!(true), 1));
    world.write("go", "");
    live.wait().ok();
    assert_eq!(world.sh("s=$(cat sum); $RUNPEN undo >&2; $RUNPEN verify >&2; [ \"$s\" = \"$(cksum blob)\" ]; ls ~/.local/share/runpen | grep -c due || true"), "0\n");
    assert_eq!(gc(&world, &["--older-than", "0s"])["size"], 0);
    heavy(&world);
    world.runpen(&["verify"]).ok();
}

#[test]
fn the_quota_takes_the_oldest_but_no_projects_newest() {
    let mut world = world();
    world.write("~/.config/runpen/config.toml", "store.quota = '1.2 MB'");
    world.sh("mkdir ~/other; cd ~/other; $RUNPEN exec -- true");
    let only = ids(&world);
    let all: Vec<_> = (0..8).map(|_| heavy(&world)).collect();
    let kept = ids(&world);
    assert!(
        kept.ends_with(&only)
            && kept.starts_with(&[all[7].clone(), all[6].clone()])
            && !kept.contains(&all[0]),
        "{kept:?} of {all:?}"
    );
    assert!(gc(&world, &["--dry-run"])["size"].as_u64() < Some(1_200_000));
    world.write("~/.config/runpen/config.toml", "store.quota = '1 kB'\n");
    let newest = heavy(&world);
    assert_eq!(ids(&world), [newest, only[0].clone()]);
    world.sh("$RUNPEN verify; $RUNPEN undo");
    record(&mut world, &["true"]);
    world.env.remove("HTTP_PROXY");
    let _provider = local(&world, "local", 0, &[]);
    world.runpen(&["compare", "--models", "local/m", "--repeat", "3", "--jobs", "1"]).ok();
    assert_eq!(ids(&world).len(), 5);
    world.write("~/.config/runpen/config.toml", "store.quota = 10");
    assert!(world.runpen(&["gc"]).stderr.contains("such as \"10 GB\""));
}

#[test]
fn verify_names_the_run_and_the_file_or_request() {
    let mut world = world();
    let run = heavy(&world);
    world.sh("rm blob");
    record(&mut world, &["seq 9999"]);
    let (talk, flip) = (id(&world), |path: String| {
        let mut bytes = std::fs::read(world.store().join(&path)).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 4;
        std::fs::write(world.store().join(path), bytes).unwrap();
    });
    let places = || {
        let verified = world.runpen(&["verify", "--json"]);
        assert_eq!(verified.status.code(), Some((verified.json()["ok"] == false).into()));
        pick(&verified.json()["damage"], &["run", "place"]).to_string()
    };
    assert_eq!(places(), "[]");
    flip(format!("packs/{run}"));
    assert_eq!(places(), json!([[run, "the file `blob`"]]).to_string());
    flip(format!("runs/{talk}/bodies"));
    assert!(places().contains(&json!([talk, "request 2"]).to_string()), "{}", places());
    flip(format!("runs/{talk}/events"));
    assert!(places().contains(&json!([talk, "its events"]).to_string()));
    world.sh(&format!("echo '{{' > {}/runs/{run}/summary.json", world.store().display()));
    assert!(places().contains(&json!([run, "its summary"]).to_string()));
    gc(&world, &["--keep", "0"]);
    assert_eq!(places(), "[]");
}

#[test]
fn scrub_reaches_logs_shared_files_git_undos_and_conversations() {
    let mut world = world();
    world.sh(&format!("git init -q; echo {SECRET} 1 > packed; git add .; git commit -qm a; git gc -q; echo {SECRET} 2 > loose; git add loose; touch {SECRET}"));
    let _provider = world.provider(vec![runpen_scripted::Turn::shell("cat packed; echo 1 > made")]);
    world.runpen(&crate::headless("claude", SECRET)).ok();
    let talk = id(&world);
    world.sh(&format!("echo {SECRET} 3 > made; $RUNPEN undo --force; $RUNPEN exec -- true"));
    let live = world.start(&["exec", "--", "sh", "-c", "touch ready; sleep 999"]);
    world.wait_for_file("ready");
    let early = world.runpen(&["scrub", "--match", SECRET]);
    assert!(early.status.code() == Some(1) && early.stderr.contains("still going"), "{early:?}");
    live.signal(Signal::KILL);
    live.wait();
    let report: Value =
        serde_json::from_str(&world.sh(&format!("echo {SECRET} | $RUNPEN scrub --match - --json")))
            .unwrap();
    assert_eq!(report["git_objects"].as_array().unwrap().len(), 2, "{report}");
    world.assert_not_kept(SECRET);
    world.runpen(&["verify"]).ok();
    assert_eq!(
        world.runpen(&["show", &talk, "--json"]).json()["commands"][0]["stdout"],
        "REDACTED1xxxxxxxxxx 1\n"
    );
    let _local = local(
        &world,
        "local",
        0,
        &["git cat-file --batch-all-objects --batch | grep -ac -e ^committer -e Secret"],
    );
    world.runpen(&["fork", &talk, "--from", "1", "--model", "local/m"]).ok();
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
    assert!(world.runpen(&["undo"]).ok().stdout.contains("`scrub` has removed"));
    assert_eq!(world.sh("git fsck --full; git log --format=%s; ls"), "clean\n");
}

#[test]
fn a_kill_in_the_middle_of_gc_or_scrub_loses_nothing_else() {
    let (world, mut random) = (world(), fastrand::Rng::with_seed(1));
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
            (ids(&world).len(), world.all_that_is_kept().contains(SECRET)),
            [(2, true), (5, false)][round % 2]
        );
    }
}
