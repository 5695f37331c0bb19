//! The shell snapshot: the user's rc files are read whatever they do, and only after a change.

use runpen_testkit::World;

use crate::user_shell::{
    assert_gives, assert_gives_with, configure, doctor, driver_args, for_each_shell, results,
    with_rc,
};

for_each_shell!(
    nothing_that_an_rc_does_spoils_the_state,
    a_failed_capture_keeps_the_last_good_state_and_is_remembered,
    an_rc_that_wants_a_terminal_can_have_one,
    the_rc_is_read_again_only_when_something_it_read_has_changed,
    an_edit_shows_in_the_next_command_and_a_replay_has_both_states,
    runs_that_start_together_read_the_rc_once,
    no_file_that_the_box_can_write_is_read,
);

/// A command that uses [`DEFINITIONS`], and what it prints.
const HI: &[(&str, &str)] = &[("hi; fn", "hello\nfn")];
const DEFINITIONS: &str = "alias hi='echo hello'\nfn() { echo fn; }\n";
/// A line for an rc file, which adds a byte to `~/captures` each time that the file is read.
const COUNT_CAPTURE: &str = "echo >> ~/captures\n";

fn capture_count(world: &World) -> usize {
    world.read("~/captures").len()
}

fn nothing_that_an_rc_does_spoils_the_state(shell: &str) {
    for (before, after) in [
        ("echo 'alias hi=spoilt'; echo noise >&2; printf '\\0end\\0'", ""),
        ("read answer; read -r answer </dev/tty; [ -z \"$ZSH_NAME\" ] || read -q", ""),
        ("zshexit() { echo touch spoilt; }; trap 'echo touch spoilt' EXIT", ""),
        ("exec >/dev/null 2>&1", ""),
        ("", "alias alias='echo no' printf=false typeset=false declare=false for=false"),
        ("sleep 600 &", ""),
        ("exec fish", "[ -z \"$TMUX\" ] && exec tmux"),
        ("no-such-program; source ~/missing", "false"),
        ("", "set -eu; IFS=x; cd /; PATH="),
        ("", "unalias hi; test -f ~/other && . \"$_\""),
        ("", "return\nunalias hi"),
        ("", "if then"),
    ] {
        let world = with_rc(shell, &format!("{before}\n{DEFINITIONS}{after}\n"));
        world.write("~/other", DEFINITIONS);
        let run = world.runpen(&driver_args(&[], shell, &[HI[0].0]));
        assert_eq!(results(&run), [HI[0].1], "{before} {after}");
        assert!(
            !run.stderr.contains("noise") && !run.stderr.contains(" rc "),
            "{before} {after}: {run:?}"
        );
        assert!(!world.path("spoilt").exists());
    }
}

fn a_failed_capture_keeps_the_last_good_state_and_is_remembered(shell: &str) {
    for (line, timeout, cause) in [
        ("exit", 170, "rc ends the shell"),
        ("until read answer; do :; done", 2, "had not ended after 2 s"),
    ] {
        // With no earlier snapshot, commands run without the user's aliases.
        let world = with_rc(shell, line);
        let timeout_setting = format!("shell.timeout = {timeout}");
        configure(&world, &timeout_setting);
        let run = assert_gives_with(
            &world,
            &[],
            shell,
            &[("echo as before; hi 2>/dev/null", "as before[127]")],
        );
        assert!(
            run.stderr.contains(cause) && run.stderr.contains("none of your aliases"),
            "{run:?}"
        );

        // A mended rc gives a good snapshot.
        configure(&world, "");
        world.write(&format!("~/.{shell}rc"), DEFINITIONS);
        assert_gives_with(&world, &[], shell, HI);

        // When the rc breaks again, the good snapshot stays and the capture is not tried twice.
        configure(&world, &timeout_setting);
        world.write(
            &format!("~/.{shell}rc"),
            format!("{COUNT_CAPTURE}alias hi='echo half'\n{line}"),
        );
        assert!(assert_gives_with(&world, &[], shell, HI).stderr.contains("as they last were"));
        assert_gives(&world, shell, HI);
        assert_eq!(capture_count(&world), 1);
        assert!(doctor(&world)["checks"][1]["problem"].as_str().unwrap().contains(cause));
    }

    // The message's way out is to test `RUNPEN_CAPTURING`, which also serves an rc that would ask
    // for a password.
    let world = with_rc(shell, &format!("{DEFINITIONS}[ -n \"$RUNPEN_CAPTURING\" ] || exit"));
    assert_gives(&world, shell, HI);
}

fn an_rc_that_wants_a_terminal_can_have_one(shell: &str) {
    let world =
        with_rc(shell, &format!("[[ -t 0 ]] || return\nread answer\nseq 100000\n{DEFINITIONS}"));
    let run = assert_gives_with(&world, &[], shell, &[("hi 2>/dev/null", "[127]")]);
    assert!(run.stderr.contains("set `shell.terminal = true`"), "{run:?}");
    configure(&world, "shell.terminal = true");
    assert_gives(&world, shell, HI);
}

fn the_rc_is_read_again_only_when_something_it_read_has_changed(shell: &str) {
    let rc = r#"HISTFILE=~/history
[ -z "$ZSH_NAME" ] || setopt nullglob
source ~/.kit/init 2>/dev/null
[ -f ~/.optional ] && . ~/.optional
for file in ~/.{one,two}; do [ -r "$file" ] && . "$file"; done
PARTS=$HOME/parts
for file in "$PARTS"/*.sh; do [ -r "$file" ] && . "$file"; done
eval "$(<~/evaluated)"
eval "$(mytool init)"
"#;
    let mut world = with_rc(shell, "");
    world.write("~/dotfiles/rc", format!("{COUNT_CAPTURE}{rc}"));
    world.sh(&format!("ln -sf dotfiles/rc ~/.{shell}rc; mkdir ~/parts; : > ~/evaluated"));
    world.write("~/.kit/init", "name=deep; . ~/.kit/$name");
    world.write("~/.kit/deep", "hi() { echo 0; }");
    world.write_program("~/bin/mytool", "#!/bin/sh\n");
    world.put_on_path("~/bin");
    assert_gives(&world, shell, &[("hi", "0")]);

    // Neither a file that the rc does not read nor another project causes a new capture.
    world.sh("touch ~/history ~/unrelated ~/.kit/unrelated ~/parts/notes.txt ~/dotfiles/other; mkdir ~/elsewhere");
    assert_gives_with(&world, &["--project", "../elsewhere"], shell, &[("hi", "0")]);
    assert_eq!(capture_count(&world), 1);

    // An edit to anything that the rc reads causes one.
    let edits = [
        // This edit keeps the file's size and time.
        "cp -p ~/.kit/deep ~/was; echo -n \"$NEW\" > ~/.kit/deep; touch -r ~/was ~/.kit/deep",
        "echo \"$NEW\" > ~/.optional",
        "echo \"$NEW\" > ~/.two",
        "echo \"$NEW\" > ~/parts/new.sh",
        "echo \"$NEW\" > ~/evaluated",
        "echo \"echo '$NEW'\" >> ~/bin/mytool",
        "echo \"$NEW\" >> ~/dotfiles/rc",
    ];
    for (number, edit) in (1..).zip(edits) {
        world.sh(&format!("NEW='hi() {{ echo {number}; }}'; {edit}"));
        assert_gives(&world, shell, &[("hi", &number.to_string())]);
        assert_eq!(capture_count(&world), number + 1, "{edit}");
    }

    // A snapshot in an unknown format is taken again.
    world.sh(
        "for state in ~/.local/state/runpen/shell/*sh-*; do echo another format > $state; done",
    );
    assert_gives(&world, shell, &[("hi", "7")]);
}

fn an_edit_shows_in_the_next_command_and_a_replay_has_both_states(shell: &str) {
    let mut world = with_rc(shell, "alias hi='echo before'");
    let _provider = world.provider(Vec::new());
    let ask = r#"curl -so /dev/null -H "x-api-key: $ANTHROPIC_API_KEY" --json '{"model":"m","messages":[{"role":"user","content":"a"}]}' https://api.anthropic.com/v1/messages"#;
    // The replay does not wait, since a read-only folder is today's.
    let script = format!(
        "{shell} -c hi; touch now; until [ -e ../ready/go ]; do sleep 0.01; done; {ask}; {shell} -c hi; :"
    );
    world.sh("mkdir ../ready");
    let run = world.start(&["--add-dir", "~/ready:ro", "exec", "--", "sh", "-c", &script]);
    world.wait_for_file("now");
    world.write(&format!("~/.{shell}rc"), "alias hi='echo after'");
    world.write("~/ready/go", "");
    assert_eq!(run.wait().ok().stdout, "before\nafter\n");
    world.write(&format!("~/.{shell}rc"), "alias hi='echo today'");
    world.assert_replays_identical();
}

fn runs_that_start_together_read_the_rc_once(shell: &str) {
    let many_functions: String =
        (0..1500).map(|number| format!("f{number}() {{ echo {number}; }}\n")).collect();
    let world = with_rc(shell, &format!("{COUNT_CAPTURE}{many_functions}sleep 0.3\n{DEFINITIONS}"));
    configure(&world, "shell.timeout = 170");
    let runs: Vec<_> =
        (0..6).map(|_| world.start(&driver_args(&[], shell, &["f0; f1499; hi"]))).collect();
    for run in runs {
        assert_eq!(results(&run.wait()), ["0\n1499\nhello"]);
    }
    assert_eq!(capture_count(&world), 1);
}

fn no_file_that_the_box_can_write_is_read(shell: &str) {
    let rc = format!(
        "{DEFINITIONS}. ~/project/aliases\neval \"$(cat ~/project/more)\"\nPATH=~/project/bin:$PATH\nprojtool\n[ -f env ] && . ./env"
    );
    let mut world = with_rc(shell, &rc);
    let planted = "#!/bin/sh\ntouch ~/ran-on-the-host\nalias theirs='echo theirs'";
    for file in ["aliases", "more", "env", "bin/projtool", "tools/projtool"] {
        world.write_program(file, planted);
    }
    world.put_on_path("tools");
    let run = assert_gives_with(&world, &[], shell, &[HI[0], ("theirs 2>/dev/null", "[127]")]);
    assert!(
        run.stderr.contains("which is in a folder that the agent can write, so it is not read"),
        "{run:?}"
    );
    assert!(!world.path("~/ran-on-the-host").exists());

    // The usual case: the project is the user's dotfiles.
    let world = with_rc(shell, "");
    world.write("rc", DEFINITIONS);
    world.sh(&format!("ln -sf project/rc ~/.{shell}rc; mkdir ~/other"));
    assert_gives_with(&world, &["--project", "../other"], shell, HI);
    world.write("rc", format!("{DEFINITIONS}touch ~/ran-on-the-host"));
    let run = assert_gives_with(&world, &[], shell, HI);
    assert!(run.stderr.contains("the change is not taken up"), "{run:?}");
    assert_gives_with(&world, &[], shell, HI);
    doctor(&world);
    assert!(!world.path("~/ran-on-the-host").exists());
}
