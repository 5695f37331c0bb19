//! What must hold from one version to the next, and what comes with an installation.

use runpen_testkit::World;
use serde_json::json;

use crate::{pick, world};

const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");

#[test]
fn a_store_of_format_1_opens_whole_and_replays() {
    let world = world();
    world.sh(&format!("mkdir -p ~/.local/share; cp -r '{STORES}/1' ~/.local/share/runpen"));
    world.runpen(&["verify"]).ok();
    let listed = world.runpen(&["list", "--all", "--json"]).ok().json();
    assert_eq!(
        pick(&listed, &["status", "steps"]),
        json!([["interrupted", 0], ["finished", 1], ["finished", 2]])
    );
    let [killed, fork, run] = [0, 1, 2].map(|index| listed[index]["id"].as_str().unwrap());
    let show = |id| world.runpen(&["show", id, "--json"]).ok().json();
    assert_eq!(pick(&show(run)["commands"], &["step", "stdout"]), json!([[1, "new\n"]]));
    assert_eq!(pick(&show(run)["exchanges"], &["text"]), json!([["Hello."], ["Hello."]]));
    assert_eq!(
        (&show(fork)["parent"], pick(&show(killed)["changes"], &["path"])),
        (&json!(run), json!([["late"]]))
    );
    assert!(world.runpen(&["diff", run]).ok().stdout.ends_with("-old\n+new\n"));
    assert_eq!(world.runpen(&["replay", run, "--json"]).json()["verdict"], "identical");
    assert_eq!(pick(&listed, &["files"]), json!([[1], [0], [1]]));
    let hits = world.runpen(&["search", "--all", "LATE", "--json"]).ok().json();
    assert!(
        hits.as_array().unwrap().iter().any(|hit| hit["run"] == killed && hit["kind"] == "path")
    );
    let found = world.runpen(&["bisect", run, "--json", "--", "! grep -rqx new ."]).ok().json();
    assert_eq!(found["step"], 1);
    world.runpen(&["export", run, "-o", "../old.md"]).ok();
    assert!(world.read("../old.md").contains("(+1 -1)"));
    world.sh("$RUNPEN gc; $RUNPEN verify");
}

/// The runs in the store of format 2, and in the bundles, add a line to a file of 2.5 MB.
#[track_caller]
fn assert_long_file_replays(world: &World) {
    world.runpen(&["verify"]).ok();
    let listed = world.runpen(&["list", "--all", "--json"]).ok().json();
    let run = listed[0]["id"].as_str().unwrap();
    let shown = world.runpen(&["show", run, "--json"]).ok().json();
    assert!(shown["commands"][0]["stdout"].as_str().unwrap().ends_with(" 2500004 log\n"));
    assert_eq!(world.runpen(&["replay", run, "--json"]).json()["verdict"], "identical");
}

#[test]
fn a_store_of_format_2_opens_whole_and_replays() {
    let world = world();
    world.sh(&format!("mkdir -p ~/.local/share; cp -r '{STORES}/2' ~/.local/share/runpen"));
    assert_long_file_replays(&world);
    world.sh("$RUNPEN gc; $RUNPEN verify");
}

#[test]
fn a_bundle_of_each_format_imports_and_replays() {
    for format in [1, 2] {
        let world = world();
        world.runpen(&["import", &format!("{STORES}/{format}.runpen")]).ok();
        assert_long_file_replays(&world);
    }
}

#[test]
fn completions_work_in_bash_and_the_manual_has_every_command() {
    let world = world();
    let complete = "cd ~; . <($RUNPEN completions bash); COMP_WORDS=(runpen co) COMP_CWORD=1; _runpen runpen co runpen; echo ${COMPREPLY[@]}";
    assert_eq!(world.sh(complete), "cost compare completions codex copilot\n");
    world.sh("$RUNPEN completions zsh | zsh -n");
    let page = world.runpen(&["man"]).ok().stdout;
    assert!(page.contains(".SH \"runpen undo\"") && page.contains("last\\-prompt"), "{page}");
}
