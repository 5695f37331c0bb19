//! What `list` and `show` report. `output.rs` has their exact words.

use serde_json::json;

use crate::{pick, world};

#[test]
fn list_is_this_projects_runs_newest_first() {
    let world = world();
    assert_eq!(world.runpen(&["list", "--json"]).ok().json(), json!([]));
    world.sh("mkdir ~/other; cd ~/other; $RUNPEN exec -- true");
    world.in_box("exit 3");
    let _live = world.start(&["exec", "--", "sh", "-c", "touch ready; sleep 999"]);
    world.wait_for_file("ready");
    let listed = world.runpen(&["list", "--json"]).ok().json();
    assert_eq!(
        pick(&listed, &["agent", "status", "exit_code"]),
        json!([["exec", "running", null], ["exec", "finished", 3]])
    );
    assert_eq!(world.show()["id"], listed[0]["id"]);
    assert_eq!(world.runpen(&["list", "--project", "../other"]).ok().stdout.lines().count(), 2);
    assert_eq!(world.runpen(&["list", "--all"]).ok().stdout.lines().count(), 4);
    assert!(world.runpen(&["replay"]).stderr.contains("is still going"));
}

#[test]
fn a_run_with_no_model_exchange_says_so_loudly() {
    let world = world();
    let run = world.runpen(&["exec", "--", "true"]).ok();
    assert_eq!(run.stdout, "");
    assert!(
        run.stderr.contains("record incomplete")
            && run.stderr.contains("warning: no model exchange was recorded"),
        "{run:?}"
    );
    assert_eq!(world.show()["coverage"]["complete"], false);
}

#[test]
fn recorded_text_cannot_steer_the_terminal_and_a_closed_pipe_is_quiet() {
    let mut world = world();
    world.in_box(r#"$SHELL -c "$(printf 'touch "\033]0;x\a"; echo "\033[2J"; seq 100000')" > ~/out; true"#).ok();
    world.set("CLICOLOR_FORCE", "1");
    let story = world.runpen(&["show"]).ok().stdout;
    assert!(
        story.contains("\\u{1b}[2J")
            && story.contains("more lines")
            && !story.contains("\x1b]")
            && !story.contains("\x1b[2J"),
        "{story}"
    );
    assert_eq!(
        world.sh("$RUNPEN show --full 2>~/err | true; echo ${PIPESTATUS[0]}; cat ~/err"),
        "0\n"
    );
}
