//! What `list`, `show`, `search` and `why` report. `output.rs` has their exact words.

use runpen_scripted::Turn;
use runpen_testkit::Screen;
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

#[test]
fn scrub_and_gc_reach_what_a_search_has_kept() {
    let world = world();
    for text in ["made-up-Secret-0123", "of-the-old-run", "of-the-new-run"] {
        world.write("~/bin/text", text);
        world.runpen(&["--add-dir", "~/bin:ro", "shell", "cat ~/bin/text"]).ok();
    }
    let hits = |text| world.runpen(&["search", text, "--json"]).ok().json();
    let cached = || world.sh("cat ~/.local/state/runpen/search/* | tr -cd '[:print:]' || true");
    assert_eq!(pick(&hits("SECRET-01"), &["step", "kind"]), json!([[0, "output"]]));
    assert!(cached().contains("made-up-Secret-0123"));

    world.runpen(&["scrub", "--match", "made-up-Secret-0123"]).ok();
    world.assert_not_stored("made-up-Secret-0123");
    assert_eq!(hits("SECRET-01"), json!([]));

    world.runpen(&["gc", hits("the-old")[0]["run"].as_str().unwrap()]).ok();
    assert!(!cached().contains("of-the-old-run") && cached().contains("of-the-new-run"));
    assert_eq!(pick(&hits("of-the-"), &["text"]), json!([["of-the-new-run"]]));
    world.runpen(&["gc"]).ok();
    assert_eq!(cached(), "");
}

#[test]
fn only_what_is_longer_than_the_screen_goes_to_the_pager() {
    let mut world = world();
    world.runpen(&["shell", r"seq 100; printf '\033[31mred\033[0m'"]).ok();
    world.write_program("less", "#!/bin/sh\necho planted");
    world.put_on_path(".");
    let mut screen = Screen::shell(&world);
    let mut shows = |line: &str, text: &str| {
        screen.type_in(&format!("clear; {line}; echo ended$?\r"));
        screen.wait_for("ended0");
        let shown = screen.text();
        screen.type_in("clear; echo cleared$?\r");
        screen.wait_for("cleared0");
        assert!(shown.contains(text) && !shown.contains("planted"), "{line}: {shown}");
    };
    shows("PAGER='sed s/^/paged:/' $RUNPEN show --full", "paged:Record complete");
    shows("PAGER='cat -v' $RUNPEN show --full", "^[[31mred^[[0m");
    shows("PAGER='sed s/^/paged:/' $RUNPEN show", "\nRecord complete");
    shows("RUNPEN_PAGER= PAGER=true $RUNPEN show --full", "\nRecord complete");
    shows("PAGER=no-such-pager $RUNPEN show --full", "\nRecord complete");
    shows("PAGER='less | cat' $RUNPEN show --full; $RUNPEN search 99", "step 0  output    99");
}

#[test]
fn a_line_is_followed_into_an_applied_branch_and_past_one_that_is_not() {
    let world = world();
    world.sh("git init -q; echo old > f; git add f; git commit -qm first");
    for branch in ["taken", "left"] {
        world.runpen(&["--branch", branch, "shell", "echo new >> f"]).ok();
    }
    world.sh("$RUNPEN apply taken; $RUNPEN shell 'sed -i 1itop f'");
    let why = |place| world.runpen(&["why", place, "--json"]).ok().json();
    assert_eq!(
        pick(&why("f:3"), &["branch", "line"]),
        json!([["taken", 3], [null, null], ["left", null]])
    );
    assert_eq!(why("f:2"), json!([]));
}

#[test]
fn the_end_of_a_long_prompt_is_searched_and_a_step_is_shown_as_json() {
    let mut world = crate::output::project();
    let _provider =
        crate::output::script(&mut world, ["echo 1 > a", "echo 2 > b"].map(Turn::shell).into());
    let prompt = "filler\n".repeat(1000) + "the last words";
    world.runpen(&["exec", "--", "runpen-demo-agent", &prompt]).ok();
    let hits = world.runpen(&["search", "last words", "--json"]).ok().json();
    assert_eq!(pick(&hits, &["step", "kind", "text"]), json!([[1, "prompt", "the last words"]]));

    let step = world.runpen(&["show", "--step", "2", "--json"]).ok().json();
    assert_eq!(pick(&step["commands"], &["command"]), json!([["echo 2 > b"]]));
    assert_eq!(pick(&step["changes"], &["path"]), json!([["b"]]));
    assert_eq!((pick(&step["exchanges"], &["step"]), &step["prompts"]), (json!([[2]]), &json!([])));
}

#[test]
fn a_rename_is_two_files_in_json_and_a_path_may_look_like_a_run() {
    let world = world();
    world.write("old", "text\n");
    world.in_box("mv old last; touch other").ok();
    let files = |args: &[&str]| {
        let diff = world.runpen(&[&["diff", "--json"], args].concat()).ok().json();
        pick(&diff["files"], &["path", "kind", "renamed_from", "renamed_to"])
    };
    assert_eq!(files(&["last", "old"]), json!([["old", "deleted", null, "last"]]));
    assert_eq!(files(&["--", "last"]), json!([["last", "added", "old", null]]));
    assert!(!world.runpen(&["diff", "--no-renames"]).ok().stdout.contains("rename"));
}

#[test]
fn an_imports_replay_names_what_it_lacks_in_one_note_and_its_verdict_says_frozen() {
    let world = world();
    world.sh("mkdir -p .venv node_modules a/__pycache__; touch .venv/pyvenv.cfg; $RUNPEN shell true; $RUNPEN export -o ../run.runpen");
    world.sh("touch .venv/changed; $RUNPEN import ../run.runpen");
    let replay = world.runpen(&["replay", "--frozen", "--json"]).ok().json();
    assert_eq!(replay["notes"][0], "not in the bundle: `.venv`, `node_modules`");
    let verdict =
        world.store().join("runs").join(replay["run"].as_str().unwrap()).join("verdict.json");
    assert!(std::fs::read_to_string(verdict).unwrap().contains(r#""frozen":true"#));
}

#[test]
fn a_long_runs_story_is_kept_until_a_scrub_and_follows_the_options() {
    let mut world = world();
    let mut commands = vec!["true"; 200];
    // The record has the secret in two pieces, so only the story has it whole.
    commands[0] = "printf m4deUp7H; sleep 0.3; echo q2xN5vLp9";
    crate::undo::record(&mut world, &commands);
    let show = |options: &[&str]| world.runpen(&[&["show"], options].concat()).ok().stdout;
    let cache = || world.sh("stat -c '%i %z' ~/.local/share/runpen/runs/*/shown");
    let first = show(&[]);
    let kept = cache();
    assert_eq!((show(&[]), cache()), (first.clone(), kept));
    world.sh("cp $RUNPEN ~/copy; ~/copy show");
    let kept = cache();
    world.sh("ln ~/copy ~/link; ~/copy show");
    assert_eq!(cache(), kept);
    assert_ne!(show(&["--oneline"]), first);
    assert_eq!(show(&[]), first);
    world.sh("grep -q m4deUp7Hq2xN5vLp9 ~/.local/share/runpen/runs/*/shown");
    world.runpen(&["scrub", "--match", "m4deUp7Hq2xN5vLp9"]).ok();
    world.sh("! grep -rq m4deUp7Hq2xN5vLp9 ~/.local/share/runpen");
}
