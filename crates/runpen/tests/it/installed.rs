//! What must hold from one version to the next, and what comes with an installation.

use serde_json::json;

use crate::{pick, world};

#[test]
fn a_store_of_format_1_opens_whole_and_replays() {
    let world = world();
    world.sh(concat!(
        "mkdir -p ~/.local/share; cp -r '",
        env!("CARGO_MANIFEST_DIR"),
        "/tests/stores/1' ~/.local/share/runpen; $RUNPEN verify"
    ));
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
    world.sh("$RUNPEN gc; $RUNPEN verify");
}

#[test]
fn completions_work_in_bash_and_the_manual_has_every_command() {
    let world = world();
    let complete = "cd ~; . <($RUNPEN completions bash); COMP_WORDS=(runpen co) COMP_CWORD=1; _runpen runpen co runpen; echo ${COMPREPLY[@]}";
    assert_eq!(world.sh(complete), "compare completions codex\n");
    world.sh("$RUNPEN completions zsh | zsh -n");
    let page = world.runpen(&["man"]).ok().stdout;
    assert!(page.contains(".SH \"runpen undo\"") && page.contains("last\\-prompt"), "{page}");
}
