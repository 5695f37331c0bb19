//! The terminal, pipes and signals behave as without runpen.

use std::os::unix::process::ExitStatusExt;

use runpen_testkit::Screen;
use rustix::process::Signal;

use crate::{RUNPEN, world};

#[test]
fn the_exit_status_or_the_fatal_signal_is_the_agents() {
    let world = world();
    assert_eq!(world.in_box("exit 7").status.code(), Some(7));
    assert_eq!(world.in_box("kill -TERM $$").status.signal(), Some(15));
    assert_eq!((&world.show()["exit_code"], &world.show()["signal"]), (&143.into(), &15.into()));
}

#[test]
fn signals_to_runpen_reach_the_agent() {
    let world = world();
    for (signal, name) in [(Signal::TERM, "TERM"), (Signal::HUP, "HUP"), (Signal::USR1, "USR1")] {
        let script = format!("trap 'exit 9' {name}; touch {name}; while :; do sleep 0.05; done");
        let run = world.start(&["exec", "--", "bash", "-c", &script]);
        world.wait_for_file(name);
        run.signal(signal);
        assert_eq!(run.wait().status.code(), Some(9), "{name}");
    }
}

#[test]
fn pipes_carry_every_byte_and_close() {
    let world = world();
    let script =
        "head -c 3000000 /dev/urandom > ~/noise; cat ~/noise | $RUNPEN exec -- cat | cmp - ~/noise
        $RUNPEN exec -- yes | head -1; echo ${PIPESTATUS[0]}
        yes | $RUNPEN exec -- head -1
        $RUNPEN exec -- sh -c 'echo err >&2' 2>&1 >/dev/null | head -1";
    assert_eq!(world.sh(script), "y\n141\ny\nerr\n");
}

#[test]
fn only_the_input_that_the_agent_reads_is_taken() {
    let world = world();
    let body = "while read line; do echo outer $line; $RUNPEN exec -- sh -c 'read line; echo inner $line'; done";
    let expected = "outer 1\ninner 2\nouter 3\ninner 4\n";
    assert_eq!(world.sh(&format!("seq 4 | {body}")), expected);
    assert_eq!(world.sh(&format!("seq 4 > ~/list; {body} < ~/list")), expected);
}

#[test]
fn a_resize_and_ctrl_c_reach_the_agent() {
    let world = world();
    let script = "trap 'stty size' WINCH; trap 'echo caught; exit 5' INT; stty size; tty; while :; do sleep 0.05; done";
    let mut screen = Screen::start(&world, RUNPEN, &["exec", "--", "bash", "-c", script]);
    screen.wait_for("50 140\n/dev/");
    assert!(!screen.is_cooked());
    screen.resize(40, 120);
    screen.wait_for("40 120");
    screen.type_in("\x03");
    screen.wait_for("caught");
    assert_eq!(screen.wait_for_exit().code(), Some(5));
    assert!(screen.is_cooked());
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    let world = world();
    world.write_program("agent", "#!/bin/sh\necho ready >&2; read line; echo \"got $line\"");
    for (command, shown) in [
        ("$RUNPEN exec -- ./agent", "got more"),
        ("$RUNPEN exec -- ./agent | tr a-z A-Z", "GOT MORE"),
    ] {
        let mut screen = Screen::shell(&world);
        screen.type_in(&format!("{command}\r"));
        screen.wait_for("ready");
        screen.type_in("\x1a");
        screen.wait_for("Stopped");
        screen.type_in("echo $((6 * 7)); fg; echo status $?\r");
        screen.wait_for("42\n$RUNPEN");
        screen.type_in("more\r");
        screen.wait_for(shown);
        screen.wait_for("status 0");
    }
}

#[test]
fn in_a_pipeline_the_terminal_is_shared_until_the_agent_asks_for_it() {
    let world = world();
    let script = "echo ready >&2; sleep 0.3; cat; stty -echo; echo secret: >&2; read word; stty echo; echo length ${#word}";
    world.write_program("agent", &format!("#!/bin/sh\n{script}"));
    let mut screen = Screen::shell(&world);
    screen.type_in("$RUNPEN exec -- ./agent | tr a-z A-Z\r");
    screen.wait_for("ready");
    assert!(screen.is_cooked());
    screen.type_in("linx\x7fe\r\x04");
    screen.wait_for("secret:");
    runpen_testkit::wait_until(|| !screen.is_cooked(), || "for the terminal to be taken".into());
    screen.type_in("hunter2\r");
    screen.wait_for("LENGTH 7\nrunpen: recorded");
    assert!(screen.text().contains("LINE\n"));
    assert!(!screen.text().contains("hunter2"));
    world.assert_not_stored("hunter2");
}

#[test]
fn a_run_in_the_background_leaves_the_keyboard_alone() {
    let world = world();
    let mut screen = Screen::shell(&world);
    screen.type_in("$RUNPEN exec -- sh -c 'touch ready; until [ -e go ]; do sleep 0.05; done' &\r");
    world.wait_for_file("ready");
    screen.type_in("touch go; wait $!; echo status $?\r");
    screen.wait_for("status 0");
}

#[test]
fn a_command_on_the_terminal_keeps_it_and_is_recorded() {
    let world = world();
    let script = "echo before; $SHELL -c '[ -t 0 ] && [ -t 1 ] && echo on a terminal'; echo after";
    let mut screen = Screen::start(&world, RUNPEN, &["exec", "--", "bash", "-c", script]);
    assert!(screen.wait_for_exit().success());
    assert_eq!(world.show()["commands"][0]["stdout"], "on a terminal\n");
    assert_eq!(world.runpen(&["replay", "--json"]).json()["verdict"], "identical");
}

#[test]
fn ctrl_c_ends_a_pipeline_and_the_run_is_finished() {
    let world = world();
    let mut screen = Screen::shell(&world);
    screen.type_in("$RUNPEN exec -- sh -c 'touch ready; exec sleep 999' | cat\r");
    world.wait_for_file("ready");
    screen.type_in("\x03");
    screen.wait_for("runpen: recorded");
    assert_eq!(
        crate::pick(&serde_json::json!([world.show()]), &["status", "signal"]),
        serde_json::json!([["finished", 2]])
    );
}
